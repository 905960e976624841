package engine

import (
	"bytes"
	"slices"

	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/types"
)

// An operator processes elements in order. It may alter them, and must not keep them.
type operator interface{ process([]element) }

// connect builds the operators, from the sink back.
func (p *Processor) connect() {
	stages := p.query.Stages
	last := len(stages) - 1
	out := newOutput(p)
	var next operator = out
	pack := out.pack
	for i := last - 1; i >= 0; i-- {
		s := &stages[i]
		after := stages[i+1].Steps
		if last == 1 && s.Dedup != nil && s.Dedup.Rule == plan.First && !s.ReadsClock() && !stages[1].ReadsClock() {
			// The output row does not depend on the state, so it too is made on all cores.
			next = &keepFirst{operatorBase: p.newBase(i, nil), direct: out}
			pack = packAhead(keyTag(i), s.Dedup.Keys, after, pack)
			out.borrows = true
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

// connectHead sets up the steps before the first operator. They run in the decode stage, up to the first that
// reads the clock. The rest run in a link, because only the decide stage knows the time.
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
		p.first = relay{l}
		steps = steps[:n]
		pack = func(f *feeder, c *element) error {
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
	s := &p.query.Stages[i]
	b := p.newBase(i, out)
	if s.Aggregate != nil {
		g := newAggregator(b, s, i)
		return g, g.pack
	}
	out.columns = s.Dedup.Kept
	pack := packDedup(keyTag(i), s.Dedup)
	switch s.Dedup.Rule {
	case plan.First:
		return &keepFirst{operatorBase: b}, pack
	case plan.Held:
		return &holdUntilDue{operatorBase: b, Dedup: s.Dedup, timers: newTimers(b, i)}, pack
	case plan.Ranked:
		return &rankRows{operatorBase: b, laterWins: s.Dedup.LaterWins}, pack
	case plan.Upserted:
		return &normalizeUpserts{b}, pack
	}
	return &keepBest{b, s.Dedup.LaterWins}, pack
}

// An operatorBase holds what all operators with state have in common.
type operatorBase struct {
	*Processor
	out *link
	// Only the first deduplication counts duplicates, and only the first operator that waits counts late rows. In
	// other operators, duplicates and late point to counters that nothing reads.
	duplicates *Counts
	late       *int64
	nullKey    []byte
}

func (p *Processor) newBase(stage int, out *link) operatorBase {
	b := operatorBase{Processor: p, out: out, duplicates: new(Counts), late: new(int64)}
	before := p.query.Stages[:stage]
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

func (b *operatorBase) countDuplicate(c *element) {
	c.dropped = true
	b.duplicates.Duplicate++
	if bytes.Equal(c.key, b.nullKey) {
		b.duplicates.Keyless++
	}
}

// loadKeys is how many keys are read ahead at once. They are few enough to stay in the state's cache, and in the
// CPU's, until they are used.
const loadKeys = 2048

// each calls handle for each row in order, reading their keys ahead, and passes the signals on. If fire is set,
// it is first called for each watermark and for the end of the input.
func (b *operatorBase) each(elements []element, fire func(*element), handle func(*element)) {
	for i := range elements {
		if i%loadKeys == 0 {
			b.state.Load(min(loadKeys, len(elements)-i), func(j int) []byte { return elements[i+j].key })
		}
		c := &elements[i]
		if c.kind == kindRow {
			handle(c)
		} else {
			if fire != nil && (c.kind == kindWatermark || c.kind == kindEnd) {
				fire(c)
			}
			b.out.pass(c)
		}
		if !b.out.flushIfFull() {
			return
		}
	}
}

// A relay hands rows from the decode stage to a link.
type relay struct{ out *link }

func (r relay) process(elements []element) {
	for i := range elements {
		if c := &elements[i]; c.kind == kindRow {
			r.out.emit(c.op, c.row, c.origin)
		} else {
			r.out.pass(c)
		}
		if !r.out.flushIfFull() {
			return
		}
	}
}
