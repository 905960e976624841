package engine

import (
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/types"
)

// An aggregator runs GROUP BY, and stores one group for each key. A group never expires, because a total that
// started again would overwrite the true one downstream.
type aggregator struct {
	operatorBase
	*plan.Aggregate
	tag, extra []byte
	inputs     []*expr.Expr // the keys, and then each call's value
	updating   bool
	// timers is nil unless the groups are windows.
	timers *timers

	group
	// before and after hold the group's results without and with the current row.
	before, after []types.Value
	arena         types.Arena
	key, member   []byte
	packed        []byte
}

// A group is stored as: rows | number | shown | for each call, count | value.
type group struct {
	rows int64
	// number tells the group's timer and value sets apart from those of an earlier group with the same key.
	number int64
	// shown is 1 once its row has been emitted.
	shown        int64
	accumulators []accumulator
}

func newAggregator(b operatorBase, s *plan.Stage, stage int) *aggregator {
	a := s.Aggregate
	g := &aggregator{operatorBase: b, Aggregate: a, tag: keyTag(stage), extra: extraTag(stage), inputs: slices.Clone(a.Keys), updating: s.Updating}
	g.before = make([]types.Value, len(a.Calls))
	g.after = make([]types.Value, len(a.Calls))
	for _, c := range a.Calls {
		g.inputs = append(g.inputs, c.Value)
		g.accumulators = append(g.accumulators, newAccumulator(c))
	}
	if a.Due != nil {
		g.timers = newTimers(b, stage)
	}
	return g
}

func (g *aggregator) pack(f *feeder, c *element) error {
	c.key = f.packKey(g.tag, g.Keys)
	c.row = f.packRow(g.inputs)
	if g.Due != nil {
		c.time = f.eval(g.Due).N
	}
	return f.env.Err
}

func (g *aggregator) process(elements []element) {
	g.each(elements, func(signal *element) {
		if g.timers != nil {
			g.timers.fire(signal, g.close)
		}
	}, g.take)
}

// load makes a key's group the current one, and puts its values in the row. It returns the rest of packed.
func (g *aggregator) load(key, packed []byte) (found bool, rest []byte) {
	for i, x := range g.Keys {
		packed = x.Type.UnpackTo(&g.out.row[g.KeySlots[i]], packed)
	}
	g.arena.Reset()
	value, found := g.state.Get(key)
	if !found {
		g.group = group{accumulators: g.accumulators}
		for i := range g.accumulators {
			g.accumulators[i].count = 0
			g.accumulators[i].value = types.Value{}
		}
		return false, packed
	}
	g.rows, value = types.UnpackInt(value)
	g.number, value = types.UnpackInt(value)
	g.shown, value = types.UnpackInt(value)
	for i := range g.accumulators {
		t := &g.accumulators[i]
		t.count, value = types.UnpackInt(value)
		value = t.kind.UnpackTo(&t.value, value)
	}
	return true, packed
}

// store writes the current group to the state. It must come after the last use of the group's values, which
// borrow from the state.
func (g *aggregator) store(key []byte) {
	g.packed = types.PackInt(g.packed[:0], g.rows)
	g.packed = types.PackInt(g.packed, g.number)
	g.packed = types.PackInt(g.packed, g.shown)
	for i := range g.accumulators {
		t := &g.accumulators[i]
		g.packed = t.kind.PackFrom(types.PackInt(g.packed, t.count), &t.value)
	}
	g.state.Keep(key, g.packed)
}

// computeResults puts the result of each accumulator in results.
func (g *aggregator) computeResults(results []types.Value, at nodup.Origin) {
	for i := range g.accumulators {
		var err error
		results[i], err = g.accumulators[i].result()
		if err != nil {
			g.fail(at, inColumn(g.accumulators[i].Name, err))
		}
	}
}

func (g *aggregator) emit(op codec.Op, results []types.Value, at nodup.Origin) {
	for i, c := range g.Calls {
		g.out.row[c.Result.Inputs[0]] = results[i]
	}
	g.out.emitRow(op, at)
}

func (g *aggregator) take(c *element) {
	found, values := g.load(c.key, c.row)
	step := int64(1)
	open := g.timers != nil && c.time > g.timers.watermark
	switch {
	case !c.op.Adds() && !found:
		return // The retracted row was never added.
	case !c.op.Adds():
		step = -1
	case g.timers != nil && !open:
		*g.late++
	}
	if !found {
		g.number = g.state.Next()
		if open {
			g.timers.set(c, g.number, c.row[:len(c.row)-len(values)])
		}
	}
	g.computeResults(g.before, c.origin)
	g.rows += step
	for i := range g.accumulators {
		var v types.Value
		values = g.accumulators[i].Value.Type.UnpackTo(&v, values)
		if v.Valid {
			g.add(i, v, step)
		}
	}
	if g.rows == 0 {
		if g.shown == 1 {
			g.emit(codec.Delete, g.before, c.origin)
		}
		g.state.Delete(c.key)
		return
	}
	g.computeResults(g.after, c.origin)
	switch {
	case g.shown == 0 && !open:
		g.shown = 1
		g.emit(codec.Insert, g.after, c.origin)
	case g.shown == 1 && g.changed():
		g.emit(codec.UpdateBefore, g.before, c.origin)
		g.emit(codec.UpdateAfter, g.after, c.origin)
	}
	g.store(c.key)
}

// changed reports whether the group's row must be emitted again. With a TTL, Flink repeats even an equal result,
// to renew the state of later operators, unless the group is a window.
func (g *aggregator) changed() bool {
	for i, c := range g.Calls {
		if a, b := g.before[i], g.after[i]; a.Valid != b.Valid || c.Result.Type.Compare(a, b) != 0 || g.query.TTL != 0 && g.timers == nil {
			return true
		}
	}
	return false
}

// close emits a window's row, unless its group was emptied meanwhile.
func (g *aggregator) close(number int64, key, keyValues []byte, at nodup.Origin) {
	if found, _ := g.load(key, keyValues); found && g.number == number {
		g.shown = 1
		g.computeResults(g.after, at)
		g.emit(codec.Insert, g.after, at)
		g.store(key)
	}
}
