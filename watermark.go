package nodup

import (
	"math"
	"time"

	"example.com/nodup/internal/record/eventtime"
)

// A Watermark is how far event time has come: the slowest input's newest time,
// less the delay that events may have. It moves with each event, so it does not
// depend on how the input was cut into batches.
//
// It follows only times that most events confirm, both in their own input and in all inputs together. It goes back
// only if it has followed a wrong time nonetheless.
type Watermark struct {
	// Time is in milliseconds. It equals the zero [time.Time] until an input has shown a time.
	Time   int64                         `json:"time"`
	Inputs map[int64]*eventtime.Frontier `json:"inputs"`
	// Stream is the frontier of all inputs together.
	Stream *eventtime.Frontier `json:"stream,omitempty"`
}

// Timing says how a [Watermark] judges the times of events.
type Timing struct {
	// MaxDelay is how far events may be out of order.
	MaxDelay time.Duration
	// TTL is the horizon, if there is one. A leap in time must be confirmed by as many events as one horizon
	// holds.
	TTL time.Duration
	// Eager accepts a leap after only a few events. It suits timers, which must not be kept waiting.
	Eager bool
}

// NewWatermark returns a watermark that has no time yet.
func NewWatermark() *Watermark {
	return &Watermark{Time: eventtime.None, Inputs: map[int64]*eventtime.Frontier{}}
}

// Advance moves the watermark through a batch, and notes in the batch and its events where it stood.
func (w *Watermark) Advance(b *Batch, t Timing) {
	start := w.Time
	b.Watermark = time.UnixMilli(start).UTC()
	if len(b.Events) == 0 {
		return
	}
	rules := &eventtime.Rules{
		Delay:   t.MaxDelay.Milliseconds(),
		TTL:     t.TTL.Milliseconds(),
		Present: time.Now().UnixMilli(),
		Eager:   t.Eager,
	}
	delay := rules.Delay
	if w.Stream == nil {
		w.Stream = eventtime.Resume(w.newest(delay))
	}
	own, slowest := w.frontiers(b, delay)
	w.Time = max(w.Time, min(slowest, own.Newest, w.Stream.Newest)-delay)
	for i := range b.Events {
		e := &b.Events[i]
		if !e.NeedsVerdict() {
			continue
		}
		// An event may be late within its own input, while a slower input holds the watermark behind it. Its key
		// is then remembered for as long as that of a late event.
		linger := min(own.Newest, w.Stream.Newest) - delay - e.Time
		own.See(e.Time, rules)
		if w.Stream.See(e.Time, rules) && w.Stream.Newest-delay < w.Time {
			w.Time = w.Stream.Newest - delay
			clear(w.Inputs)
			own, slowest = w.frontiers(b, delay)
			linger = 0
			e.Rewinds = true
		}
		e.Advance = w.Time - start
		e.Linger = max(e.Linger, linger)
		e.Doubted = w.Stream.Doubts(e.Time, rules)
		w.Time = max(w.Time, min(slowest, own.Newest, w.Stream.Newest)-delay)
	}
	b.Rebase()
}

// frontiers returns the frontier of the batch's input, and the time of the slowest other input that lags. It
// forgets the frontiers of the inputs that do not lag.
func (w *Watermark) frontiers(b *Batch, delay int64) (own *eventtime.Frontier, slowest int64) {
	input := b.Events[0].Input
	// An input that is new, or was quiet, starts at the time that leaves the watermark where it is.
	neutral := w.newest(delay)
	own = w.Inputs[input]
	if own == nil {
		own = eventtime.NewFrontier(neutral)
	}
	kept := map[int64]*eventtime.Frontier{input: own}
	slowest = math.MaxInt64
	for _, other := range b.Lagging {
		switch frontier := w.Inputs[other]; {
		case other == input:
		case frontier == nil:
			slowest = min(slowest, neutral)
		default:
			slowest = min(slowest, frontier.Newest)
			kept[other] = frontier
		}
	}
	w.Inputs = kept
	return own, slowest
}

// newest returns the event time that would put the watermark where it is now.
func (w *Watermark) newest(delay int64) int64 {
	if w.Time <= eventtime.None {
		return eventtime.None
	}
	return w.Time + delay
}

// Clone returns a copy, or nil for nil.
func (w *Watermark) Clone() *Watermark {
	if w == nil {
		return nil
	}
	c := &Watermark{Time: w.Time, Inputs: map[int64]*eventtime.Frontier{}, Stream: w.Stream.Clone()}
	for number, in := range w.Inputs {
		c.Inputs[number] = in.Clone()
	}
	return c
}

// Rebase makes the batch's Watermark the lowest that any of its events came at, so that no Advance is negative.
func (b *Batch) Rebase() {
	var lowest int64
	for i := range b.Events {
		lowest = min(lowest, b.Events[i].Advance)
	}
	if lowest == 0 {
		return
	}
	b.Watermark = time.UnixMilli(b.Watermark.UnixMilli() + lowest).UTC()
	for i := range b.Events {
		b.Events[i].Advance -= lowest
	}
}
