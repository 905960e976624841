package monitor

import (
	"slices"
	"time"
)

const (
	historySeconds  = 300
	hitRatioSeconds = 60
)

// A point is what happened in the second before Time, which is in milliseconds.
type point struct {
	Time    int64   `json:"time"`
	Seconds float64 `json:"seconds"`
	Work    float64 `json:"work"`
	Hits    float64 `json:"hits"`
	Bytes   float64 `json:"bytes"`
}

// history holds the last few minutes' points, so that a page that has just been opened has something to draw.
type history struct {
	points     []point
	at         time.Time
	work, hits float64 // These are the totals up to the time at.
}

func (m *Monitor) record(now time.Time) {
	var work, hits, bytes float64
	for _, r := range m.read() {
		for _, s := range r.samples {
			if r.Name == stateBytes {
				bytes = s.Value
			} else if r.Unit != "" {
				work += s.Value
				if slices.Contains(r.Hits, s.Labels[0]) {
					hits += s.Value
				}
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &m.history
	if len(h.points) == historySeconds {
		h.points = slices.Delete(h.points, 0, 1)
	}
	h.points = append(h.points, point{now.UnixMilli(), now.Sub(h.at).Seconds(), work - h.work, hits - h.hits, bytes})
	h.at = now
	h.work = work
	h.hits = hits
}

func (m *Monitor) points() []point {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]point{}, m.history.points...)
}

// hitRatio is zero while there is no work.
func hitRatio(points []point) float64 {
	var work, hits float64
	for _, p := range points[max(0, len(points)-hitRatioSeconds):] {
		work += p.Work
		hits += p.Hits
	}
	return hits / max(work, 1)
}
