package engine

import (
	"bytes"
	"slices"

	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/types"
)

// An operator takes changes in order. It may alter them, and must not keep them.
type operator interface{ process([]change) }

// connect builds the operators, from the sink back.
func (p *Processor) connect() {
	stages := p.query.Stages
	last := len(stages) - 1
	out := newOutput(p)
	var next operator = out
	pack := out.pack
	for i := last - 1; i >= 0; i-- {
		s, after := &stages[i], stages[i+1].Steps
		if last == 1 && s.Dedup != nil && s.Dedup.Rule == plan.First && !s.ReadsClock() && !stages[1].ReadsClock() {
			// The output row does not depend on the state, so it too is made on all cores.
			next, pack, out.borrows = &firsts{base: p.base(i, nil), direct: out}, packAhead(keyTag(i), s.Dedup.Keys, after, pack), true
			break
		}
		next, pack = p.operator(i, p.link(after, pack, next))
	}
	p.first = next
	if slices.ContainsFunc(stages, func(s plan.Stage) bool { return s.Waits() }) {
		p.first = &watermarks{p, next}
	}
	p.connectHead(pack, out)
}

// connectHead leaves to a link the steps that read the clock, which only the decide stage knows.
func (p *Processor) connectHead(pack packer, out *output) {
	head := &p.query.Stages[0]
	steps := head.Steps
	_, timed := p.first.(*watermarks)
	if head.ReadsClock() {
		n := slices.IndexFunc(steps, func(s plan.Step) bool { return s.Value.ReadsClock })
		if n < 0 {
			n = len(steps)
		}
		l := p.link(steps[n:], pack, p.first)
		l.timed = timed
		l.filtered = &p.tally.Filtered
		l.columns = slices.DeleteFunc(slices.Clone(p.query.Slots), func(x *expr.Expr) bool { return x == nil })
		p.first, steps, pack = relay{l}, steps[:n], func(f *feeder, c *change) error {
			c.row = f.packRow(l.columns)
			return f.env.Err
		}
	} else if len(p.query.Stages) == 1 && p.query.Source.Value.Name != codec.Debezium {
		out.borrows = true
	}
	p.newHead = func() *feeder {
		f := p.feeder(steps, pack)
		f.timed = timed
		return f
	}
}

func (p *Processor) operator(i int, out *link) (operator, packer) {
	s, b := &p.query.Stages[i], p.base(i, out)
	if s.Aggregate != nil {
		g := newGroups(b, s, i)
		return g, g.pack
	}
	out.columns = s.Dedup.Kept
	pack := packDedup(keyTag(i), s.Dedup)
	switch s.Dedup.Rule {
	case plan.First:
		return &firsts{base: b}, pack
	case plan.Held:
		return &held{base: b, Dedup: s.Dedup, timers: newTimers(b, i)}, pack
	case plan.Ranked:
		return &ranked{base: b, laterWins: s.Dedup.LaterWins}, pack
	case plan.Upserted:
		return &upserted{b}, pack
	}
	return &best{b, s.Dedup.LaterWins}, pack
}

// A base is what all operators with state have.
type base struct {
	*Processor
	out *link
	// Only the first of their kind count, and the others' counts go nowhere.
	duplicates *Counts
	late       *int64
	nullKey    []byte
}

func (p *Processor) base(stage int, out *link) base {
	b, before := base{Processor: p, out: out, duplicates: new(Counts), late: new(int64)}, p.query.Stages[:stage]
	isOwn := func(s plan.Stage) bool { return s.Dedup == nil || s.Dedup.Rule != plan.Upserted }
	if !slices.ContainsFunc(before, isOwn) {
		b.duplicates = &p.tally
	}
	if !slices.ContainsFunc(before, func(s plan.Stage) bool { return s.Waits() }) {
		b.late = &p.tally.Late
	}
	if d := p.query.Stages[stage].Dedup; d != nil && d.Keys != nil {
		b.nullKey = keyTag(stage)
		for _, key := range d.Keys {
			b.nullKey = key.Type.PackKey(b.nullKey, new(types.Value))
		}
	}
	return b
}

func (b *base) countDuplicate(c *change) {
	c.dropped = true
	b.duplicates.Duplicate++
	if bytes.Equal(c.key, b.nullKey) {
		b.duplicates.Keyless++
	}
}

// loadKeys is few enough to stay in the state, and in the processor's cache, until they are used.
const loadKeys = 2048

// each handles the changes in order, and reads their keys ahead. fire, if set, is given the moves of event time.
func (b *base) each(changes []change, fire func(*change), handle func(*change)) {
	for i := range changes {
		if i%loadKeys == 0 {
			b.state.Load(min(loadKeys, len(changes)-i), func(j int) []byte { return changes[i+j].key })
		}
		c := &changes[i]
		if c.kind == row {
			handle(c)
		} else {
			if fire != nil && (c.kind == watermark || c.kind == end) {
				fire(c)
			}
			b.out.pass(c)
		}
		if !b.out.pause() {
			return
		}
	}
}

// A relay hands rows from the decode stage to a link.
type relay struct{ out *link }

func (r relay) process(changes []change) {
	for i := range changes {
		if c := &changes[i]; c.kind == row {
			r.out.emit(c.op, c.row, c.origin)
		} else {
			r.out.pass(c)
		}
		if !r.out.pause() {
			return
		}
	}
}
