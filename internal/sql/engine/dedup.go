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

// packDedup returns the packer for a deduplication. It packs a row's key, its kept columns, its order and the
// time when it is due.
func packDedup(tag []byte, d *plan.Dedup) packer {
	return func(f *feeder, c *element) error {
		c.key = f.packKey(tag, d.Keys)
		c.row = f.packRow(d.Kept)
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

// packAhead returns a packer that makes a row's key, and also the sink's record for the row in case it is the
// first of that key. An error in making the record is kept in the element, and counts only if the row is the
// first.
func packAhead(tag []byte, keys []*expr.Expr, after []plan.Step, record packer) packer {
	return func(f *feeder, c *element) error {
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

// keepFirst passes the first arrival of each key.
type keepFirst struct {
	operatorBase
	// direct is set if the rows have been packed as the sink's records already.
	direct *output
	first  []bool
}

func (o *keepFirst) process(elements []element) {
	o.first = slices.Grow(o.first[:0], len(elements))[:len(elements)]
	o.state.Claim(o.first, func(i int) []byte { return elements[i].key })
	for i := range elements {
		switch c := &elements[i]; {
		case c.kind == kindRow && !o.first[i]:
			o.countDuplicate(c)
			c.kind = kindDiscarded
		case o.direct == nil && c.kind == kindRow:
			o.out.emit(codec.Insert, c.row, c.origin)
			if !o.out.flushIfFull() {
				return
			}
		case o.direct == nil:
			o.out.pass(c)
		case c.kind == kindRow:
			o.fail(c.origin, c.err)
		}
	}
	if o.direct != nil {
		o.direct.process(elements)
	} else {
		o.out.flushIfFull()
	}
}

// cutOrder splits a stored value, whose layout is: len(order) | order | the rest.
func cutOrder(value []byte) (order, rest []byte) {
	size, rest := types.UnpackInt(value)
	return rest[:size], rest[size:]
}

// packLength packs the length of order into room.
func packLength(order []byte, room *[16]byte) []byte {
	return types.PackInt(room[:0], int64(len(order)))
}

// beats reports whether c ranks before a stored row with the given order.
func beats(c *element, order []byte, laterWins bool) bool {
	comparison := bytes.Compare(c.order, order)
	return comparison < 0 || comparison == 0 && laterWins
}

// keepBest keeps each key's best row so far, and replaces it when a better one comes.
type keepBest struct {
	operatorBase
	laterWins bool
}

func (o *keepBest) process(elements []element) {
	o.each(elements, nil, func(c *element) {
		op := codec.Insert
		if value, found := o.state.Get(c.key); found {
			// When rows rank by arrival alone, Flink emits an identical row again only to renew a TTL.
			order, old := cutOrder(value)
			if !beats(c, order, o.laterWins) || len(order) == 0 && o.query.TTL == 0 && bytes.Equal(old, c.row) {
				o.countDuplicate(c)
				return
			}
			o.out.emit(codec.UpdateBefore, old, c.origin)
			op = codec.UpdateAfter
		}
		o.out.emit(op, c.row, c.origin)
		o.state.Remember(c.key, packLength(c.order, new([16]byte)), c.order, c.row)
	})
}

// holdUntilDue emits each key's best row once, when it is due. Until then the row waits in a timer, and the
// key's value holds the row's order and that timer's identity. Afterwards the value is empty.
type holdUntilDue struct {
	operatorBase
	*plan.Dedup
	timers *timers
}

func (o *holdUntilDue) process(elements []element) {
	o.each(elements, func(signal *element) {
		o.timers.fire(signal, func(_ int64, key, row []byte, at nodup.Origin) { o.release(key, row, at) })
	}, o.take)
}

func (o *holdUntilDue) release(key, row []byte, at nodup.Origin) {
	o.out.emit(codec.Insert, row, at)
	o.state.Remember(key)
}

func (o *holdUntilDue) take(c *element) {
	value, found := o.state.Get(c.key)
	if found {
		o.countDuplicate(c)
		if len(value) == 0 {
			return
		}
		order, timer := cutOrder(value)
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
	o.state.Keep(c.key, packLength(c.order, new([16]byte)), c.order, o.timers.set(c, o.state.Next(), c.row))
}

// normalizeUpserts gives each update and delete the row that it replaces.
type normalizeUpserts struct{ operatorBase }

func (o *normalizeUpserts) process(elements []element) {
	o.each(elements, nil, func(c *element) {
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

// rankRows deduplicates updating input. It keeps all the rows of a key in a tree, each under two entries: one to
// find the best row, and one to find a row that is retracted.
//
//	byRank  | order | arrival, reversed if later rows win:  row
//	byValue | order | row | arrival:                        nothing
type rankRows struct {
	operatorBase
	laterWins   bool
	rank, value []byte
}

const byRank, byValue = 0, 1

func (o *rankRows) process(elements []element) { o.each(elements, nil, o.take) }

func (o *rankRows) take(c *element) {
	tree := o.state.Tree(c.key)
	o.value = append(o.value[:0], byValue)
	o.value = append(o.value, c.order...)
	o.value = append(o.value, c.row...)
	var arrival int64
	if c.op.Adds() {
		arrival = o.state.Next()
	} else if found, _ := tree.Seek(o.value); bytes.HasPrefix(found, o.value) {
		arrival, _ = types.UnpackInt(found[len(o.value):])
	} else {
		return // The retracted row was never added.
	}
	o.value = types.PackInt(o.value, arrival)
	if o.laterWins {
		arrival = -arrival
	}
	o.rank = append(o.rank[:0], byRank)
	o.rank = append(o.rank, c.order...)
	o.rank = types.PackInt(o.rank, arrival)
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
		return
	}
	top, winner = tree.Seek(nil)
	if wins && top != nil {
		o.out.emit(codec.Insert, winner, c.origin)
	}
}
