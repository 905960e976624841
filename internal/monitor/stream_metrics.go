package monitor

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"example.com/nodup/internal/record/eventtime"
)

func (s *Stream) metrics() []Metric {
	// gauge reads a value that may be unknown.
	gauge := func(of func(now *snapshot) (value float64, known bool)) func() []Sample {
		return func() []Sample {
			if value, known := of(s.snapshot()); known {
				return []Sample{Of(value)}
			}
			return nil
		}
	}
	ttl := s.Horizon.TTL
	return []Metric{{
		Name: "nodup_events_total", Help: "Events read, by verdict.", Labels: []string{"verdict"},
		Title: "Events", Unit: "events", Hits: []string{"duplicate"},
		Read: func() []Sample {
			c := s.Counts()
			return []Sample{Of(c.Unique, "unique"), Of(c.Duplicate, "duplicate"), Of(c.Invalid, "invalid")}
		},
	}, {
		Name: "nodup_late_events_total", Help: "Unique events that came behind the watermark.", Title: "Late events",
		Read: gauge(func(*snapshot) (float64, bool) { return float64(s.Counts().Late), s.Watermark }),
	}, {
		Name: "nodup_conflict_events_total", Help: "Unique events that had a known key and other values.", Title: "Conflicts",
		Read: gauge(func(*snapshot) (float64, bool) { return float64(s.Counts().Conflict), s.Conflicts }),
	}, {
		Name: "nodup_watermark_lag_seconds", Help: "How far the slowest watermark is behind the machine's clock.", Title: "Watermark lag",
		Read: gauge(func(now *snapshot) (float64, bool) {
			return float64(time.Now().UnixMilli()-now.clock) / 1000, s.Watermark && now.clock != eventtime.None
		}),
	}, {
		Name: "nodup_horizon_seconds", Help: "How long a key is remembered, unless that is for ever.",
		Read: gauge(func(*snapshot) (float64, bool) { return ttl.Seconds(), ttl != 0 }),
	}, {
		Name: "nodup_old_duplicates_total", Help: "Dropped duplicates that came over half a horizon after their originals.",
		Read: gauge(func(now *snapshot) (float64, bool) {
			return float64(now.dropped.above(ttl.Milliseconds() / 2)), ttl != 0 && !s.Opaque
		}),
	}, {
		Name: "nodup_escaped_duplicates_total", Help: "Estimate of the events passed on that repeat one from up to ten horizons before.",
		Read: gauge(func(now *snapshot) (float64, bool) { return float64(now.escaped.above(-1)), s.escapes != nil }),
	}, {
		Name: "nodup_escape_sampling_ratio", Help: "Share of the keys that the estimate of escapes has room for.",
		Read: gauge(func(now *snapshot) (float64, bool) { return math.Ldexp(1, -now.level), s.escapes != nil }),
	}, {
		Name: "nodup_checkpoint_bytes", Help: "Bytes of keys, values and position that each store's last checkpoint added, together.", Title: "Last checkpoint",
		Read: gauge(func(now *snapshot) (float64, bool) { return float64(now.checkpointBytes), true }),
	}, {
		Name: "nodup_shard_events_total", Help: "Events decided, by shard.", Labels: []string{"shard"},
		Read: func() []Sample { return s.snapshot().shards },
	}, {
		Name: "nodup_shard_skew_ratio", Help: "Recent events of this process's busiest shard, over the mean.", Title: "Shard skew",
		Read: gauge(func(now *snapshot) (float64, bool) { return now.skew, true }),
	}}
}

// A snapshot is a stream at one moment.
type snapshot struct {
	dropped, escaped             ages
	level                        int
	clock                        int64
	sized                        bool
	keys, bytes, checkpointBytes int64
	shards                       []Sample
	skew                         float64
}

func (s *Stream) snapshot() *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := &snapshot{dropped: s.dropped.clone(), clock: s.oldestClock(), skew: 1}
	if s.escapes != nil {
		now.escaped = s.escapes.found.clone()
		now.level = int(s.escapes.level)
	}
	var busiest, all, shards int64
	for _, w := range s.watches {
		now.sized = now.sized || w.sizer != nil
		now.keys += w.keys
		now.bytes += w.bytes
		now.checkpointBytes += w.checkpointBytes
		for _, l := range w.loads {
			busiest = max(busiest, l.recent)
			all += l.recent
			shards++
		}
	}
	if all > 0 {
		now.skew = float64(busiest) * float64(shards) / float64(all)
	}
	for _, shard := range slices.Sorted(maps.Keys(s.loads)) {
		now.shards = append(now.shards, Of(s.loads[shard].total, strconv.Itoa(shard)))
	}
	return now
}
