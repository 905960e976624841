package drill

import (
	"slices"
	"sync"
	"time"
)

// A tally notes when each event was written, and when it was first seen in the output.
type tally struct {
	began time.Time

	mu sync.Mutex
	// These are indexed by serial, and hold times since began. Zero means not yet.
	written, seen []time.Duration
	progress      progress
}

type progress struct {
	written, seen int64
	// highest is one more than the highest serial seen.
	highest int64
}

func (t *tally) now() time.Duration { return max(time.Since(t.began), 1) }

func (t *tally) write(events []event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	for _, e := range events {
		if e.serial == t.progress.written {
			t.written = append(t.written, now)
			t.seen = append(t.seen, 0)
			t.progress.written++
		}
	}
}

func (t *tally) see(serial int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := &t.progress; serial >= 0 && serial < p.written && t.seen[serial] == 0 {
		t.seen[serial] = t.now()
		p.seen++
		p.highest = max(p.highest, serial+1)
	}
}

func (t *tally) soFar() progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress
}

// measure sets r's latencies and rate, leaving out the events that woke the pipeline. Nothing else may use t any more.
func (t *tally) measure(r *Result) {
	var waits []time.Duration
	for serial := edgeEvents; serial < len(t.seen); serial++ {
		if t.seen[serial] != 0 {
			waits = append(waits, t.seen[serial]-t.written[serial])
		}
	}
	if len(waits) == 0 {
		return
	}
	slices.Sort(waits)
	r.P50Seconds = seconds(waits[len(waits)/2])
	r.P99Seconds = seconds(waits[len(waits)*99/100])
	r.EventsPerSecond = new(int64(float64(r.Sent-edgeEvents) / max(slices.Max(t.seen)-t.written[edgeEvents], 1).Seconds()))
}

// firstSeenFrom is how long after a moment any event from a serial on was seen, if one was.
func (t *tally) firstSeenFrom(serial int64, moment time.Duration) *float64 {
	seen := slices.DeleteFunc(slices.Clone(t.seen[serial:]), func(at time.Duration) bool { return at == 0 })
	if len(seen) == 0 {
		return nil
	}
	return seconds(slices.Min(seen) - moment)
}

func seconds(d time.Duration) *float64 { return new(float64(d.Microseconds()) / 1e6) }
