package engine

import (
	"example.com/nodup"
	"example.com/nodup/internal/sql/state"
	"example.com/nodup/internal/sql/types"
)

// timers holds an operator's rows that wait for event time. They are in a tree, in order of time and then of
// arrival.
//
//	key:    due | number
//	value:  input | line | len(key) | the row's key | row
type timers struct {
	operatorBase
	tree       state.Tree
	watermark  int64
	id, entry  []byte
	limit, due []byte // These are buffers for fire.
}

func newTimers(b operatorBase, stage int) *timers {
	return &timers{operatorBase: b, tree: b.state.Tree(extraTag(stage)), watermark: b.times.Watermark}
}

// set stores a timer that fires at c's time. It returns the timer's identity, which is valid until the next
// call.
func (t *timers) set(c *element, number int64, row []byte) (id []byte) {
	t.id = types.PackInt(types.PackInt(t.id[:0], c.time), number)
	t.entry = types.PackInt(t.entry[:0], c.origin.Input)
	t.entry = types.PackInt(t.entry, c.origin.Line)
	t.entry = types.PackInt(t.entry, int64(len(c.key)))
	t.tree.Set(t.id, t.entry, c.key, row)
	return t.id
}

// fire removes the timers that a signal makes due, and gives each to handle.
func (t *timers) fire(signal *element, handle func(number int64, key, row []byte, at nodup.Origin)) {
	t.limit = append(t.limit[:0], aboveAll)
	if signal.kind == kindWatermark {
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
		if !t.out.flushIfFull() {
			return
		}
	}
}
