package monitor

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"
)

type collector struct{ *Monitor }

// Describe sends nothing, because metrics are added as the command starts.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	send := func(m Metric, samples ...Sample) {
		desc := prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)
		kind := prometheus.GaugeValue
		if m.isCounter() {
			kind = prometheus.CounterValue
		}
		for _, s := range samples {
			out <- prometheus.MustNewConstMetric(desc, kind, s.Value, s.Labels...)
		}
	}
	var ready int64
	if c.whyNotReady() == nil {
		ready = 1
	}
	send(Metric{Name: "nodup_ready", Help: "Whether /readyz succeeds."}, Of(ready))
	send(Metric{Name: "nodup_info", Help: "The command and its version.", Labels: []string{"command", "version"}}, Of(1.0, c.command, c.version))
	for _, r := range c.read() {
		send(r.Metric, r.samples...)
		if r.Hits != nil {
			send(Metric{Name: "nodup_hit_ratio", Help: "Share of the last minute's work that was a repeat."}, Of(hitRatio(c.points())))
		}
	}
	if s := c.currentStream(); s != nil {
		out <- c.commitSeconds
		if !s.Opaque {
			out <- histogramOf("nodup_duplicate_age_seconds", "Time between a dropped duplicate and its original.", s.snapshot().dropped)
		}
	}
}

func histogramOf(name, help string, a ages) prometheus.Metric {
	var count uint64
	buckets := map[float64]uint64{}
	for i, bound := range a.bounds {
		count += uint64(a.counts[i])
		if bound != math.MaxInt64 {
			buckets[float64(bound)/1000] = count
		}
	}
	return prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, nil), count, a.sumMillis/1000, buckets)
}
