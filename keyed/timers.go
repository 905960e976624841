package keyed

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"math"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
)

// A Domain is a kind of time.
type Domain uint8

const (
	// ProcessingTime is the pipeline's clock.
	ProcessingTime Domain = iota
	// EventTime is its watermark.
	EventTime
)

// A Timer is a moment, to the millisecond, at which a key wants a call.
type Timer struct {
	Domain Domain
	At     time.Time
}

type timerID struct {
	domain Domain
	at     int64
	key    string
}

type timer struct {
	timerID
	order int64 // Timers with the same time fire in the order in which they were set.
	slot  int64
	index int // index is its index in its queue.
}

// timers are stored in numbered slots, which are reused, so that opening reads
// only as many entries as were ever pending at once. An entry has the timer's
// time, its domain as the input, its order as the line, and its key as the value.
type timers struct {
	pending   map[timerID]*timer
	queues    [EventTime + 1]queue
	slots     int64
	free      []int64
	nextOrder int64
}

// slotsStep is how many slots are added at a time.
const slotsStep = 64

func slotKey(slot int64) []byte { return binary.AppendVarint([]byte{timerTag}, slot) }

func (ts *timers) load(store *exact.Store) error {
	count, _, err := store.Get([]byte{slotsTag})
	if err != nil {
		return err
	}
	ts.pending = map[timerID]*timer{}
	ts.slots = count.Line
	for slot := range ts.slots {
		e, found, err := store.Get(slotKey(slot))
		if err != nil {
			return err
		}
		if found {
			ts.enqueue(&timer{timerID: timerID{Domain(e.Input), e.Time, string(e.Value)}, order: e.Line, slot: slot})
		} else {
			ts.free = append(ts.free, slot)
		}
	}
	return nil
}

func (ts *timers) enqueue(t *timer) {
	ts.pending[t.timerID] = t
	ts.nextOrder = max(ts.nextOrder, t.order+1)
	heap.Push(&ts.queues[t.domain], t)
}

func (ts *timers) add(store *exact.Store, id timerID) error {
	if ts.pending[id] != nil {
		return nil
	}
	if len(ts.free) == 0 {
		for range slotsStep {
			ts.free = append(ts.free, ts.slots)
			ts.slots++
		}
		count := exact.Entry{Stamp: exact.Forever}
		count.Line = ts.slots
		if err := store.Put([]byte{slotsTag}, count); err != nil {
			return err
		}
	}
	t := &timer{timerID: id, order: ts.nextOrder, slot: ts.free[len(ts.free)-1]}
	ts.free = ts.free[:len(ts.free)-1]
	ts.enqueue(t)
	at := nodup.Sighting{Time: id.at, Origin: nodup.Origin{Input: int64(id.domain), Line: t.order}}
	return store.Put(slotKey(t.slot), exact.Entry{Stamp: exact.Forever, Sighting: at, Value: []byte(id.key)})
}

func (ts *timers) remove(store *exact.Store, id timerID) error {
	t := ts.pending[id]
	if t == nil {
		return nil
	}
	delete(ts.pending, id)
	heap.Remove(&ts.queues[id.domain], t.index)
	ts.free = append(ts.free, t.slot)
	return store.Put(slotKey(t.slot), exact.Entry{Stamp: exact.Deleted})
}

// due returns the domain's first timer, if now has reached it.
func (ts *timers) due(domain Domain, now int64) (timerID, bool) {
	if q := ts.queues[domain]; len(q) > 0 && q[0].at <= now {
		return q[0].timerID, true
	}
	return timerID{}, false
}

func (ts *timers) latest(domain Domain) int64 {
	latest := int64(math.MinInt64)
	for _, t := range ts.queues[domain] {
		latest = max(latest, t.at)
	}
	return latest
}

// A queue is a heap of timers, with the first due on top.
type queue []*timer

func (q queue) Len() int { return len(q) }

func (q queue) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(q[i].at, q[j].at), cmp.Compare(q[i].order, q[j].order)) < 0
}

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue) Push(t any) {
	t.(*timer).index = len(*q)
	*q = append(*q, t.(*timer))
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
