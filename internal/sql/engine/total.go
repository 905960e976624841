package engine

import (
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/types"
)

// An accumulator computes one aggregate of a group. It holds the number of values, and either their sum or the
// one value that the function picks.
type accumulator struct {
	plan.Call
	// kind is the type of value.
	kind  *types.Type
	sums  bool
	count int64
	value types.Value
}

func newAccumulator(c plan.Call) accumulator {
	t := accumulator{Call: c, kind: c.Value.Type, sums: c.Function == "SUM" || c.Function == "AVG"}
	if t.sums && t.kind.Kind.IsExact() {
		t.kind = types.DecimalOf(2*types.MaxPrecision, t.kind.Scale)
	}
	return t
}

func (t *accumulator) result() (types.Value, error) {
	to := t.Result.Type
	count := types.Number{Value: types.Integer(t.count)}
	switch {
	case t.Function == "COUNT":
		return count.Value, nil
	case !t.sums:
		return t.value, nil
	case t.count == 0:
		return types.Value{}, nil
	case to.Kind.IsFloat() && t.Function == "SUM":
		return to.FitReal(t.value.Float()), nil
	case to.Kind.IsFloat():
		return to.FitReal(t.value.Float() / float64(t.count)), nil
	case t.Function == "SUM":
		return to.Fit(t.kind.Number(t.value))
	case to.Kind == types.Decimal:
		return to.Fit(t.kind.Number(t.value).Quo(count, to.Scale, types.HalfUp))
	}
	return to.Fit(t.kind.Number(t.value).Quo(count, 0, types.Down))
}

// add gives the ith accumulator a value that is not NULL. With a step of -1, it retracts the value instead.
func (g *aggregator) add(i int, v types.Value, step int64) {
	t := &g.accumulators[i]
	if t.Distinct && !g.countDistinct(i, v, step) {
		return
	}
	t.count += step
	switch {
	case t.Function == "COUNT":
	case t.sums && t.count == 0:
		t.value = types.Value{}
	case t.sums && t.kind.Kind.IsFloat():
		t.value = types.Real(t.value.Float() + float64(step)*v.Float())
	case t.sums && step > 0:
		t.value = t.kind.Number(t.value).Add(t.kind.Number(v)).Value
	case t.sums:
		t.value = t.kind.Number(t.value).Sub(t.kind.Number(v)).Value
	case g.updating:
		t.value = g.extreme(i, v, step)
	case !t.value.Valid, t.Function == "LAST_VALUE",
		t.Function == "MIN" && t.kind.Compare(v, t.value) < 0, t.Function == "MAX" && t.kind.Compare(v, t.value) > 0:
		t.value = v
	}
}

// setKey returns the prefix of the state keys under which the ith accumulator counts its values.
func (g *aggregator) setKey(i int) []byte {
	key := append(g.key[:0], g.extra...)
	key = types.PackInt(key, g.number)
	return types.PackInt(key, int64(i))
}

func countIn(value []byte) (n int64) {
	if len(value) > 0 {
		n, _ = types.UnpackInt(value)
	}
	return n
}

// countDistinct counts how often the group has a value. It reports whether the value has come for the first
// time, or gone for the last.
func (g *aggregator) countDistinct(i int, v types.Value, step int64) bool {
	g.key = g.accumulators[i].Value.Type.PackKey(g.setKey(i), &v)
	value, _ := g.state.Get(g.key)
	n := countIn(value)
	switch {
	case n+step <= 0:
		g.state.Delete(g.key)
	case n == 0 || g.updating:
		g.packed = types.PackInt(g.packed[:0], n+step)
		g.state.Keep(g.key, g.packed)
	}
	return min(n, n+step) == 0
}

// extreme counts each value in a tree, so that MIN or MAX can fall back on the next when one is retracted. It
// returns the current minimum or maximum.
func (g *aggregator) extreme(i int, v types.Value, step int64) types.Value {
	t := &g.accumulators[i]
	flip := func(packed []byte) []byte {
		if t.Function == "MAX" {
			types.Reverse(packed)
		}
		return packed
	}
	g.key = g.setKey(i)
	g.member = flip(t.kind.Pack(g.member[:0], v))
	tree := g.state.Tree(g.key)
	if n := countIn(tree.Get(g.member)) + step; n > 0 {
		g.packed = types.PackInt(g.packed[:0], n)
		tree.Set(g.member, g.packed)
	} else {
		tree.Delete(g.member)
	}
	first, _ := tree.Seek(nil)
	if first == nil {
		return types.Value{}
	}
	v, _ = t.kind.Unpack(flip(g.arena.Keep(append(g.arena.Room(), first...)).S))
	return v
}
