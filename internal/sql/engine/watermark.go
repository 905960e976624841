package engine

import (
	"maps"
	"math"
	"slices"

	"example.com/nodup"
)

// watermarkStep is Flink's: it publishes a watermark after any row that moves it further than this many milliseconds.
const watermarkStep = 200

// watermarks turns how far each input has come into the watermark: that of the slowest.
type watermarks struct {
	*Processor
	next operator
}

func (w *watermarks) process(changes []change) {
	t, rules := &w.times, w.newRules()
	for i := range changes {
		c, step := &changes[i], int64(0)
		if c.kind == reached && !w.see(c.time, rules) {
			c.kind = nothing
			continue
		}
		if c.kind == reached {
			t.Reached = max(t.Reached, w.slowest(c.origin.Input, c.time))
			step = watermarkStep
		} else if c.kind != quiet {
			continue
		}
		c.kind = nothing
		if t.Reached > t.Watermark+step {
			c.kind = watermark
			c.time = t.Reached
			t.Watermark = t.Reached
		}
	}
	w.next.process(changes)
}

func (w *watermarks) slowest(input, time int64) int64 {
	inputs, lagging := w.times.Inputs, w.batch.Lagging
	if newest, known := inputs[input]; known {
		time = max(time, newest)
	} else {
		maps.DeleteFunc(inputs, func(other, _ int64) bool { return !slices.Contains(lagging, other) })
	}
	inputs[input] = time
	for _, other := range lagging {
		newest, known := inputs[other]
		if !known {
			return math.MinInt64
		}
		time = min(time, newest)
	}
	return time
}

// Partitioned is a processor whose input is split into partitions, any of which may go quiet.
// A batch without events then tells it which of them still hold the watermark back.
type Partitioned struct{ *Processor }

// Process implements [nodup.Processor].
func (p Partitioned) Process(b *nodup.Batch) error {
	if len(b.Events) == 0 && !b.End {
		p.times.Reached = max(p.times.Reached, p.times.allowedBy(b.Lagging))
	}
	return p.Processor.Process(b)
}

// allowedBy is the time of the slowest input that lags or, if none does, of the fastest.
func (t *times) allowedBy(lagging []int64) int64 {
	time := int64(math.MinInt64)
	for _, newest := range t.Inputs {
		time = max(time, newest)
	}
	for _, input := range lagging {
		newest, known := t.Inputs[input]
		if !known {
			return math.MinInt64
		}
		time = min(time, newest)
	}
	return time
}
