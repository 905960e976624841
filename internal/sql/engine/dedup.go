package engine

import (
	"bytes"
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/types"
)

// aboveAll sorts after every packed value.
const aboveAll = 0xfe

func packDedup(tag []byte, d *plan.Dedup) packer {
	return func(f *feeder, c *change) error {
		c.key, c.row = f.packKey(tag, d.Keys), f.packRow(d.Kept)
		order := len(f.text)
		for _, key := range d.Order {
			start := len(f.text)
			if v := f.eval(key.Value); v.Valid || !key.NullsHigh {
				f.text = key.Value.Type.PackFrom(f.text, v)
			} else {
				f.text = append(f.text, aboveAll)
			}
			if key.Descending {
				types.Reverse(f.text[start:])
			}
		}
		c.order = f.since(order)
		if d.Due != nil {
			c.time = f.eval(d.Due).N
		}
		return f.env.Err
	}
}

// packAhead makes a row's key, and also the record that it becomes if it is the first. A fault in that waits until it is.
func packAhead(tag []byte, keys []*expr.Expr, after []plan.Step, record packer) packer {
	return func(f *feeder, c *change) error {
		c.key = f.packKey(tag, keys)
		if f.env.Err != nil {
			return f.env.Err
		}
		passed, _, err := f.run(after, c.op)
		c.hidden = !passed
		c.err = err
		if passed {
			c.err = record(f, c)
		}
		return nil
	}
}

// firsts passes the first arrival of each key.
type firsts struct {
	base
	direct *output // if the rows are records already
	first  []bool
}

func (o *firsts) process(changes []change) {
	o.first = slices.Grow(o.first[:0], len(changes))[:len(changes)]
	o.state.Claim(o.first, func(i int) []byte { return changes[i].key })
	for i := range changes {
		switch c := &changes[i]; {
		case c.kind == row && !o.first[i]:
			o.countDuplicate(c)
			c.kind = nothing
		case o.direct == nil && c.kind == row:
			o.out.emit(codec.Insert, c.row, c.origin)
			if !o.out.pause() {
				return
			}
		case o.direct == nil:
			o.out.pass(c)
		case c.kind == row:
			o.fail(c.origin, c.err)
		}
	}
	if o.direct != nil {
		o.direct.process(changes)
	} else {
		o.out.pause()
	}
}

// A winner is stored as: len(order) | order | the rest.
func cutWinner(value []byte) (order, rest []byte) {
	size, rest := types.UnpackInt(value)
	return rest[:size], rest[size:]
}

func sizeOf(order []byte, room *[16]byte) []byte { return types.PackInt(room[:0], int64(len(order))) }

func beats(c *change, order []byte, laterWins bool) bool {
	comparison := bytes.Compare(c.order, order)
	return comparison < 0 || comparison == 0 && laterWins
}

// best keeps each key's best row so far, and replaces it when a better one comes.
type best struct {
	base
	laterWins bool
}

func (o *best) process(changes []change) {
	o.each(changes, nil, func(c *change) {
		op := codec.Insert
		if value, found := o.state.Get(c.key); found {
			// By arrival alone, Flink repeats an identical row only to renew a TTL.
			order, old := cutWinner(value)
			if !beats(c, order, o.laterWins) || len(order) == 0 && o.query.TTL == 0 && bytes.Equal(old, c.row) {
				o.countDuplicate(c)
				return
			}
			o.out.emit(codec.UpdateBefore, old, c.origin)
			op = codec.UpdateAfter
		}
		o.out.emit(op, c.row, c.origin)
		o.state.Remember(c.key, sizeOf(c.order, new([16]byte)), c.order, c.row)
	})
}

// held emits each key's best row once, when it is due. Until then the row is in
// a timer, and the key's value is a winner with that timer's identity. After, the value is empty.
type held struct {
	base
	*plan.Dedup
	timers *timers
}

func (o *held) process(changes []change) {
	o.each(changes, func(signal *change) {
		o.timers.fire(signal, func(_ int64, key, row []byte, at nodup.Origin) { o.release(key, row, at) })
	}, o.take)
}

func (o *held) release(key, row []byte, at nodup.Origin) {
	o.out.emit(codec.Insert, row, at)
	o.state.Remember(key)
}

func (o *held) take(c *change) {
	value, found := o.state.Get(c.key)
	if found {
		o.countDuplicate(c)
		if len(value) == 0 {
			return
		}
		order, timer := cutWinner(value)
		if !beats(c, order, o.LaterWins) {
			return
		}
		o.timers.tree.Delete(timer)
	}
	if passed := o.timers.watermark; c.time < passed || c.time == passed && o.Windowed {
		o.release(c.key, c.row, c.origin)
		if !found {
			*o.late++
		}
		return
	}
	o.state.Keep(c.key, sizeOf(c.order, new([16]byte)), c.order, o.timers.set(c, o.state.Next(), c.row))
}

// upserted gives each update and delete the row that it replaces.
type upserted struct{ base }

func (o *upserted) process(changes []change) {
	o.each(changes, nil, func(c *change) {
		switch old, found := o.state.Get(c.key); {
		case !c.op.Adds() && found:
			o.out.emit(codec.Delete, old, c.origin)
			o.state.Delete(c.key)
		case !c.op.Adds():
		case !found:
			o.out.emit(codec.Insert, c.row, c.origin)
			o.state.Keep(c.key, c.row)
		case bytes.Equal(old, c.row):
			o.countDuplicate(c)
		default:
			o.out.emit(codec.UpdateBefore, old, c.origin)
			o.out.emit(codec.UpdateAfter, c.row, c.origin)
			o.state.Keep(c.key, c.row)
		}
	})
}

// ranked has all the rows of a key in a tree, twice: to find the best, and to find one that is taken back.
//
//	byRank  | order | arrival, reversed if later rows win:  row
//	byValue | order | row | arrival:                        nothing
type ranked struct {
	base
	laterWins   bool
	rank, value []byte
}

const byRank, byValue = 0, 1

func (o *ranked) process(changes []change) { o.each(changes, nil, o.take) }

func (o *ranked) take(c *change) {
	tree := o.state.Tree(c.key)
	o.value = append(append(append(o.value[:0], byValue), c.order...), c.row...)
	var arrival int64
	if c.op.Adds() {
		arrival = o.state.Next()
	} else if found, _ := tree.Seek(o.value); bytes.HasPrefix(found, o.value) {
		arrival, _ = types.UnpackInt(found[len(o.value):])
	} else {
		return // It never came.
	}
	o.value = types.PackInt(o.value, arrival)
	if o.laterWins {
		arrival = -arrival
	}
	o.rank = types.PackInt(append(append(o.rank[:0], byRank), c.order...), arrival)
	top, winner := tree.Seek(nil)
	wins := top == nil || bytes.Compare(o.rank, top) <= 0
	if wins && top != nil {
		o.out.emit(codec.Delete, winner, c.origin)
	}
	if c.op.Adds() {
		tree.Set(o.rank, c.row)
		tree.Set(o.value)
	} else {
		tree.Delete(o.rank)
		tree.Delete(o.value)
	}
	if !wins && c.op.Adds() {
		o.countDuplicate(c)
	} else if top, winner = tree.Seek(nil); wins && top != nil {
		o.out.emit(codec.Insert, winner, c.origin)
	}
}
