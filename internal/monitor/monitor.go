// Package monitor shows a running command: as Prometheus metrics, as health
// and readiness, and as a status page.
//
// It knows no connector. A command hands it functions that read its own counts,
// and a [Stream] watches the stores that decide events.
package monitor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// A Fact is one line about a command, such as its horizon.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Metric is a counter if its name ends in _total, and otherwise a gauge.
type Metric struct {
	Name, Help string
	Labels     []string
	// Title, if set, lists the metric on the page.
	Title string
	// Unit marks the one counter that throughput is measured by. Hits are the
	// values of its first label that count towards the hit rate.
	Unit string
	Hits []string
	// Read must not wait for any work. Calls never overlap.
	Read func() []Sample
}

// A Sample is a metric's value for some values of its labels.
type Sample struct {
	Value  float64  `json:"value"`
	Labels []string `json:"labels,omitempty"`
}

// Of makes a sample.
func Of[N int64 | float64](value N, labels ...string) Sample { return Sample{float64(value), labels} }

// A Monitor may be used from many goroutines.
type Monitor struct {
	command, version string
	began            time.Time
	registry         *prometheus.Registry
	commitSeconds    prometheus.Histogram

	mu        sync.Mutex
	guarantee string
	facts     []Fact
	metrics   []*tracked
	history   history
	ready     func() error
	stopping  bool
	stream    *Stream
}

// New returns a monitor that is not ready until [Monitor.SetReady] says so.
func New(command, version string) *Monitor {
	m := &Monitor{
		command:  command,
		version:  version,
		began:    time.Now(),
		registry: prometheus.NewRegistry(),
		ready:    func() error { return errors.New("starting") },
		commitSeconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "nodup_checkpoint_duration_seconds", Help: "Time that a store took to prepare and commit a checkpoint.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}),
	}
	m.history.at = m.began
	m.registry.MustRegister(collector{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Describe sets the guarantee and facts that the page shows. Anyone who can reach the page sees
// them, so they must hold no secret.
func (m *Monitor) Describe(guarantee string, facts ...Fact) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.guarantee = guarantee
	m.facts = facts
}

// Add adds metrics. A metric replaces any earlier one with the same name, and a counter then
// continues from the earlier count.
func (m *Monitor) Add(metrics ...Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, metric := range metrics {
		i := slices.IndexFunc(m.metrics, func(old *tracked) bool { return old.Name == metric.Name })
		if i < 0 {
			m.metrics = append(m.metrics, &tracked{Metric: metric, highest: map[string]float64{}})
			continue
		}
		old := m.metrics[i]
		old.read()
		old.Metric = metric
		old.carried = maps.Clone(old.highest)
	}
}

// addSize adds the metrics of a state. The size counts only if it is known.
func (m *Monitor) addSize(size func() (keys, bytes int64, known bool)) {
	read := func(pick func(keys, bytes int64) int64) func() []Sample {
		return func() []Sample {
			if keys, bytes, known := size(); known {
				return []Sample{Of(pick(keys, bytes))}
			}
			return nil
		}
	}
	m.Add(
		Metric{Name: "nodup_live_keys", Help: "Keys in the state, some of which may have just expired.", Read: read(func(keys, _ int64) int64 { return keys })},
		Metric{Name: stateBytes, Help: "Size of the state.", Read: read(func(_, bytes int64) int64 { return bytes })},
	)
}

const stateBytes = "nodup_state_bytes"

// SetReady sets the function that says why the command is not ready. It must not block, and anyone may see its errors.
func (m *Monitor) SetReady(ready func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ready = ready
}

func (m *Monitor) whyNotReady() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopping {
		return errors.New("stopping")
	}
	return m.ready()
}

// Run keeps the history until ctx ends. From then on the command is not ready.
func (m *Monitor) Run(ctx context.Context) {
	for ticks, tick := 1, time.Tick(time.Second); ; ticks++ {
		select {
		case <-ctx.Done():
			m.mu.Lock()
			defer m.mu.Unlock()
			m.stopping = true
			return
		case now := <-tick:
			m.record(now)
			if s := m.currentStream(); s != nil && ticks%fadeSeconds == 0 {
				s.fade()
			}
		}
	}
}

func (m *Monitor) currentStream() *Stream {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stream
}

// A reading is a metric as it is now.
type reading struct {
	Metric
	samples []Sample
}

func (m *Metric) isCounter() bool { return strings.HasSuffix(m.Name, "_total") }

func (m *Monitor) read() (readings []reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.metrics {
		readings = append(readings, reading{t.Metric, t.read()})
	}
	return readings
}

// A tracked metric remembers two counts for each set of labels: the highest so far, and the one
// carried over from the metric that it replaced.
type tracked struct {
	Metric
	highest, carried map[string]float64
}

// read keeps counters from falling. A job takes back the counts of a transaction
// that was aborted, and Prometheus would take any fall for a restart.
func (t *tracked) read() []Sample {
	samples := t.Read()
	for i := 0; i < len(samples) && t.isCounter(); i++ {
		id := strings.Join(samples[i].Labels, "\x00")
		t.highest[id] = max(t.highest[id], t.carried[id]+samples[i].Value)
		samples[i].Value = t.highest[id]
	}
	return samples
}
