package bloom_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/bloom"
	"example.com/nodup/storetest"
)

const batch = 500

// A load is distinct keys, of which the nth comes at n*step.
type load struct {
	name    string
	horizon nodup.Horizon
	step    time.Duration
}

// loads have the given number of keys in each horizon.
func loads(keys int64) []load {
	ttl := time.Duration(keys) * time.Millisecond
	return []load{
		{"for ever", nodup.Horizon{}, time.Millisecond},
		{"burst", nodup.Horizon{TTL: ttl}, 0},
		{"steady", nodup.Horizon{TTL: ttl}, time.Millisecond},
		{"refresh", nodup.Horizon{TTL: ttl, Refresh: true}, time.Millisecond},
		{"event time", nodup.Horizon{TTL: ttl, EventTime: true}, time.Millisecond},
		{"newest first", nodup.Horizon{TTL: ttl, EventTime: true}, -time.Millisecond},
	}
}

// feed counts the keys from first up to end that pass.
func (l load) feed(tb testing.TB, s *bloom.Store, first, end int64) (passed int) {
	events := make([]nodup.Event, batch)
	for ; first < end; first += batch {
		for i := range events {
			e, n := &events[i], first+int64(i)
			e.Key = binary.LittleEndian.AppendUint64(e.Key[:0], uint64(n))
			e.Time = epoch.UnixMilli() + n*l.step.Milliseconds()
		}
		passed += storetest.Passed(tb, s, epoch.Add(time.Duration(first)*max(l.step, 0)), events)
	}
	return passed
}

func TestRateAtThreeTimesCapacity(t *testing.T) {
	const capacity, keys, rate = 100_000, 300_000, 1e-3
	for _, l := range loads(keys) {
		t.Run(l.name, func(t *testing.T) {
			s := open(t, "", bloom.Options{Horizon: l.horizon, Capacity: capacity, FalseDropRate: rate})
			missing := keys - l.feed(t, s, 0, keys)
			estimate := s.EstimatedFalseDrops()
			if math.Abs(float64(missing)-estimate) > 6*math.Sqrt(estimate)+0.1*estimate {
				t.Errorf("%d missing, but the estimate is %.1f", missing, estimate)
			}
			if duplicate := l.feed(t, s, 0, keys); duplicate != 0 {
				t.Errorf("%d duplicate", duplicate)
			}
			const more = keys / 3
			full := float64(more-l.feed(t, s, keys, keys+more)) / more
			t.Logf("%d missing while filling, %.0f estimated; then %.2f of the rate", missing, estimate, full/rate)
			if full > rate {
				t.Errorf("a full store drops %g", full)
			}
		})
	}
}

// Small filters stray furthest from the formula.
func TestRateOfSmallFilters(t *testing.T) {
	const keys, rate = 300_000, 1e-3
	l := load{horizon: nodup.Horizon{TTL: 20 * time.Second}, step: 20 * time.Millisecond}
	s := open(t, "", bloom.Options{Horizon: l.horizon, Capacity: 1, FalseDropRate: rate})
	if missing := keys - l.feed(t, s, 0, keys); missing > keys*rate {
		t.Errorf("%d missing", missing)
	}
}

func TestSizeAtCapacity(t *testing.T) {
	const capacity = 80_000
	for _, rate := range []float64{1e-2, 1e-6, 1e-12} {
		for _, l := range loads(capacity) {
			t.Run(fmt.Sprint(l.name, " ", rate), func(t *testing.T) {
				s := open(t, "", bloom.Options{Horizon: l.horizon, Capacity: capacity, FalseDropRate: rate})
				keys := int64(capacity)
				if l.horizon.TTL != 0 && l.step > 0 {
					keys = 2*capacity + 4*batch // Every bucket has been replaced, and the newest is nearly empty.
				}
				l.feed(t, s, 0, keys)
				bits := 8 * float64(s.MemoryBytes()) / capacity
				t.Logf("%.1f bits a key in %d filters, %.2f times theory", bits, s.Filters(), bits/s.TheoryBits())
				if bits > 1.5*s.TheoryBits() {
					t.Error("want at most 1.5 times")
				}
			})
		}
	}
}

func TestManyBucketsTakeMemoryByTheirKeys(t *testing.T) {
	const keys = 200_000
	l := load{horizon: nodup.Horizon{TTL: 80 * time.Millisecond, EventTime: true}, step: -time.Millisecond}
	s := open(t, "", bloom.Options{Horizon: l.horizon})
	l.feed(t, s, 0, batch)
	before := s.MemoryBytes()
	l.feed(t, s, batch, keys)
	perKey := (s.MemoryBytes() - before) / keys
	t.Logf("%d bytes a key in %d filters", perKey, s.Filters())
	if perKey > 100 {
		t.Error("want at most 100")
	}
}

// BenchmarkDecide fills a store to a capacity of b.N.
func BenchmarkDecide(b *testing.B) {
	for i, l := range loads(1) {
		b.Run(l.name, func(b *testing.B) {
			l := loads(int64(b.N))[i]
			l.feed(b, open(b, b.TempDir(), bloom.Options{Horizon: l.horizon, Capacity: int64(b.N)}), 0, int64(b.N))
		})
	}
}
