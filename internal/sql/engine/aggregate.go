package engine

import (
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/types"
)

// groups has a row for each key. A group never expires: starting a total again would overwrite the true one.
type groups struct {
	base
	*plan.Aggregate
	tag, extra []byte
	inputs     []*expr.Expr // the keys, and then each call's value
	updating   bool
	timers     *timers // if the groups are windows

	group
	before, after []types.Value // results
	arena         types.Arena
	key, member   []byte
	packed        []byte
}

// A group is stored as: rows | number | shown | for each call, count | value.
type group struct {
	rows int64
	// number tells its timer and its sets from those of an earlier group with its key.
	number int64
	// shown is 1 once its row has been emitted.
	shown  int64
	totals []total
}

func newGroups(b base, s *plan.Stage, stage int) *groups {
	a := s.Aggregate
	g := &groups{base: b, Aggregate: a, tag: keyTag(stage), extra: extraTag(stage), inputs: slices.Clone(a.Keys), updating: s.Updating}
	g.before = make([]types.Value, len(a.Calls))
	g.after = make([]types.Value, len(a.Calls))
	for _, c := range a.Calls {
		g.inputs, g.totals = append(g.inputs, c.Value), append(g.totals, newTotal(c))
	}
	if a.Due != nil {
		g.timers = newTimers(b, stage)
	}
	return g
}

func (g *groups) pack(f *feeder, c *change) error {
	c.key, c.row = f.packKey(g.tag, g.Keys), f.packRow(g.inputs)
	if g.Due != nil {
		c.time = f.eval(g.Due).N
	}
	return f.env.Err
}

func (g *groups) process(changes []change) {
	g.each(changes, func(signal *change) {
		if g.timers != nil {
			g.timers.fire(signal, g.close)
		}
	}, g.take)
}

// load makes a key's group the current one, and puts its values in the row. It returns the rest of packed.
func (g *groups) load(key, packed []byte) (found bool, rest []byte) {
	for i, x := range g.Keys {
		packed = x.Type.UnpackTo(&g.out.row[g.KeySlots[i]], packed)
	}
	g.arena.Reset()
	value, found := g.state.Get(key)
	if !found {
		g.group = group{totals: g.totals}
		for i := range g.totals {
			g.totals[i].count = 0
			g.totals[i].value = types.Value{}
		}
		return false, packed
	}
	g.rows, value = types.UnpackInt(value)
	g.number, value = types.UnpackInt(value)
	g.shown, value = types.UnpackInt(value)
	for i := range g.totals {
		t := &g.totals[i]
		t.count, value = types.UnpackInt(value)
		value = t.kind.UnpackTo(&t.value, value)
	}
	return true, packed
}

// store must come after the last use of the group's values, which borrow from the state.
func (g *groups) store(key []byte) {
	g.packed = types.PackInt(types.PackInt(types.PackInt(g.packed[:0], g.rows), g.number), g.shown)
	for i := range g.totals {
		t := &g.totals[i]
		g.packed = t.kind.PackFrom(types.PackInt(g.packed, t.count), &t.value)
	}
	g.state.Keep(key, g.packed)
}

func (g *groups) finish(results []types.Value, at nodup.Origin) {
	for i := range g.totals {
		var err error
		if results[i], err = g.totals[i].result(); err != nil {
			g.fail(at, inColumn(g.totals[i].Name, err))
		}
	}
}

func (g *groups) emit(op codec.Op, results []types.Value, at nodup.Origin) {
	for i, c := range g.Calls {
		g.out.row[c.Result.Inputs[0]] = results[i]
	}
	g.out.emitRow(op, at)
}

func (g *groups) take(c *change) {
	found, values := g.load(c.key, c.row)
	step, open := int64(1), g.timers != nil && c.time > g.timers.watermark
	switch {
	case !c.op.Adds() && !found:
		return // It never came.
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
	g.finish(g.before, c.origin)
	g.rows += step
	for i := range g.totals {
		var v types.Value
		values = g.totals[i].Value.Type.UnpackTo(&v, values)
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
	g.finish(g.after, c.origin)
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

// changed is also true of a result that Flink would repeat, to renew the TTL of what follows.
func (g *groups) changed() bool {
	for i, c := range g.Calls {
		if a, b := g.before[i], g.after[i]; a.Valid != b.Valid || c.Result.Type.Compare(a, b) != 0 || g.query.TTL != 0 && g.timers == nil {
			return true
		}
	}
	return false
}

// close emits a window's row, unless its group was emptied meanwhile.
func (g *groups) close(number int64, key, keyValues []byte, at nodup.Origin) {
	if found, _ := g.load(key, keyValues); found && g.number == number {
		g.shown = 1
		g.finish(g.after, at)
		g.emit(codec.Insert, g.after, at)
		g.store(key)
	}
}
