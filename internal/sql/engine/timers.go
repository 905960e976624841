package engine

import (
	"example.com/nodup"
	"example.com/nodup/internal/sql/state"
	"example.com/nodup/internal/sql/types"
)

// timers are an operator's rows that wait for event time, in order of time and then of arrival.
//
//	key:    due | number
//	value:  input | line | len(key) | the row's key | row
type timers struct {
	base
	tree       state.Tree
	watermark  int64
	id, entry  []byte
	limit, due []byte // for fire
}

func newTimers(b base, stage int) *timers {
	return &timers{base: b, tree: b.state.Tree(extraTag(stage)), watermark: b.times.Watermark}
}

// set returns the timer's identity, which is valid until the next call.
func (t *timers) set(c *change, number int64, row []byte) (id []byte) {
	t.id = types.PackInt(types.PackInt(t.id[:0], c.time), number)
	t.entry = types.PackInt(types.PackInt(types.PackInt(t.entry[:0], c.origin.Input), c.origin.Line), int64(len(c.key)))
	t.tree.Set(t.id, t.entry, c.key, row)
	return t.id
}

// fire removes the timers that a signal makes due, and gives each to handle.
func (t *timers) fire(signal *change, handle func(number int64, key, row []byte, at nodup.Origin)) {
	t.limit = append(t.limit[:0], aboveAll)
	if signal.kind == watermark {
		t.limit = types.PackInt(t.limit[:0], signal.time+1)
		t.watermark = signal.time
	}
	for id, entry := range t.tree.Drain(t.limit, &t.due) {
		_, id = types.UnpackInt(id)
		number, _ := types.UnpackInt(id)
		var at nodup.Origin
		at.Input, entry = types.UnpackInt(entry)
		at.Line, entry = types.UnpackInt(entry)
		size, entry := types.UnpackInt(entry)
		handle(number, entry[:size], entry[size:], at)
		if !t.out.pause() {
			return
		}
	}
}
