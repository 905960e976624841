package monitor

import (
	"math"
	"time"
)

// status is all that the page shows, but for keys.
type status struct {
	Command   string        `json:"command"`
	Version   string        `json:"version"`
	Guarantee string        `json:"guarantee"`
	Facts     []Fact        `json:"facts"`
	Seconds   float64       `json:"seconds"`
	NotReady  string        `json:"not_ready,omitempty"`
	History   []point       `json:"history"`
	HitRatio  float64       `json:"hit_ratio"`
	Metrics   []shownMetric `json:"metrics"`
	Stream    *shownStream  `json:"stream,omitempty"`
}

type shownMetric struct {
	Name    string   `json:"name"`
	Title   string   `json:"title,omitempty"`
	Unit    string   `json:"unit,omitempty"`
	Hits    []string `json:"hits,omitempty"`
	Samples []Sample `json:"samples"`
}

type shownStream struct {
	Keys string `json:"keys"`
	Why  bool   `json:"why"`
	Ages []age  `json:"ages"`
}

// An age is a bucket of duplicates. The last has no bound.
type age struct {
	Seconds *float64 `json:"seconds"`
	Dropped int64    `json:"dropped"`
	Escaped int64    `json:"escaped"`
}

func (m *Monitor) status(a Access) status {
	st := status{Command: m.command, Version: m.version, Seconds: time.Since(m.began).Seconds(), History: m.points(), Metrics: []shownMetric{}}
	st.HitRatio = hitRatio(st.History)
	if err := m.whyNotReady(); err != nil {
		st.NotReady = err.Error()
	}
	for _, r := range m.read() {
		if len(r.samples) > 0 {
			st.Metrics = append(st.Metrics, shownMetric{r.Name, r.Title, r.Unit, r.Hits, r.samples})
		}
	}
	m.mu.Lock()
	s := m.stream
	st.Guarantee = m.guarantee
	st.Facts = m.facts
	m.mu.Unlock()
	if s == nil || s.Opaque {
		return st
	}
	now := s.snapshot()
	st.Stream = &shownStream{Keys: a.keys(), Why: s.ParseKey != nil}
	for i, bound := range now.dropped.bounds {
		bucket := age{Dropped: now.dropped.counts[i]}
		if bound != math.MaxInt64 {
			bucket.Seconds = new(float64(bound) / 1000)
		}
		if s.escapes != nil {
			bucket.Escaped = now.escaped.counts[i]
		}
		st.Stream.Ages = append(st.Stream.Ages, bucket)
	}
	return st
}
