package engine

import (
	"math"
	"time"

	"example.com/nodup/internal/record/eventtime"
)

// maxLead is how far, in milliseconds, one row may move the watermark beyond what the other rows bear out.
// Within that, the watermark is Flink's.
const maxLead = int64(time.Hour / time.Millisecond)

// lead is maxLead for a stream that has shown its pace: the time that a thousand of its rows take, or at least a minute.
func lead(f *eventtime.Frontier) int64 {
	const minRows = 256
	if f.Seen < minRows {
		return maxLead
	}
	return min(max(int64(1000*f.Pace), time.Minute.Milliseconds()), maxLead)
}

// newRules returns how the rows' times are judged just now.
func (w *watermarks) newRules() *eventtime.Rules {
	return &eventtime.Rules{Delay: time.Minute.Milliseconds(), Present: w.batch.Now.UnixMilli()}
}

// see takes in a row's time. It reports whether that may move the watermark, and takes the watermark back if it was misled.
func (w *watermarks) see(time int64, rules *eventtime.Rules) (isCredible bool) {
	t := &w.times
	if t.Frontier == nil {
		t.Frontier = eventtime.Resume(max(t.Reached, eventtime.None))
	}
	f := t.Frontier
	f.See(time, rules)
	if f.Newest == eventtime.None {
		return true
	}
	if t.Reached > f.Newest+maxLead && !f.IsLeaping() {
		t.Reached = f.Newest
		t.Watermark = math.MinInt64
		for input, newest := range t.Inputs {
			t.Inputs[input] = min(newest, f.Newest)
		}
	}
	// Live rows must not wait for a vote after each quiet spell, so there only a time in the future is doubted.
	borneOut := f.Newest
	if w.Live {
		borneOut = max(borneOut, rules.Present)
	}
	return time <= borneOut+lead(f)
}
