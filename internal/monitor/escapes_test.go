package monitor

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"example.com/nodup"
)

// decided stands for a store, where the events come with their verdicts.
var decided = slowStore{func() error { return nil }}

// A plant is a stream with known escapes: one event each millisecond.
type plant struct {
	events, batch int
	horizon       time.Duration
	share         float64 // of the events that are escapes
}

func watchDecided(horizon time.Duration) (*Stream, nodup.Store) {
	s := New("run", "test").Stream(StreamOptions{Horizon: nodup.Horizon{TTL: horizon}, Escapes: true})
	return s, s.Watch(Shard{}).Store(decided)
}

// run returns the number of escapes. Each comes one to five horizons after its original.
func (p plant) run(t *testing.T, s *Stream, store nodup.Store, seed uint64, from int) (planted float64) {
	random, horizon := rand.New(rand.NewPCG(seed, 1)), int(p.horizon.Milliseconds())
	events, ids, before := make([]nodup.Event, p.batch), make([]int, p.events), s.snapshot().escaped.above(-1)
	for n := 0; n < p.events; {
		for i := range events {
			e := &events[i]
			ids[n] = from + n
			if random.Float64() < p.share {
				if back := horizon + random.IntN(4*horizon); back <= n {
					ids[n] = ids[n-back]
					planted++
				}
			}
			e.Key = binary.AppendUvarint(binary.AppendUvarint(e.Key[:0], seed), uint64(ids[n]))
			e.Time = epoch.UnixMilli() + int64(from+n)
			e.Line = int64(from + n)
			n++
		}
		check(t, store.Decide(time.UnixMilli(events[0].Time), events))
		now := s.escapes.found.above(-1)
		if now < before {
			t.Fatalf("the estimate fell from %d to %d", before, now)
		}
		before = now
	}
	return planted
}

func TestEscapesAreEstimatedWithinAFifth(t *testing.T) {
	for name, p := range map[string]plant{
		"busy":                      {1e6, 1000, 30 * time.Second, 0.005},
		"more keys than room":       {1e6, 100, 80 * time.Second, 0.005},
		"the sample turns over":     {1e6, 100, time.Second, 0.005},
		"no escapes, and no alarms": {5e5, 100, 80 * time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, store := watchDecided(p.horizon)
			planted := p.run(t, s, store, 1, 0)
			now := s.snapshot()
			got := float64(now.escaped.above(-1))
			t.Logf("estimate %v, planted %v, level %d", got, planted, now.level)
			if math.Abs(got-planted) > 0.2*planted || planted < p.share*float64(p.events)/2 {
				t.Fail()
			}
		})
	}
}

func TestSamplingRecoversAfterABurst(t *testing.T) {
	p := plant{3e5, 100, time.Minute, 0}
	s, store := watchDecided(p.horizon)
	p.run(t, s, store, 1, 0)
	if s.snapshot().level == 0 {
		t.Fatal("the burst did not fill the sample")
	}
	later := epoch.Add(time.Hour)
	check(t, store.Decide(later, []nodup.Event{{Key: []byte("a"), Sighting: nodup.Sighting{Time: later.UnixMilli()}}}))
	p = plant{9e4, 100, time.Minute, 0.05}
	if planted, now := p.run(t, s, store, 2, 3_600_000), s.snapshot(); now.level != 0 || float64(now.escaped.above(-1)) != planted || planted == 0 {
		t.Errorf("at level %d the estimate is %d, want level 0 and exactly %v", now.level, now.escaped.above(-1), planted)
	}
}

func TestAnEventThatIsDecidedAgainIsNoEscape(t *testing.T) {
	s, store := watchDecided(time.Minute)
	for _, line := range []int64{7, 7, 8} {
		check(t, store.Decide(epoch, []nodup.Event{{Key: []byte("a"), Sighting: nodup.Sighting{Time: epoch.UnixMilli(), Origin: nodup.Origin{Line: line}}}}))
		if got := s.snapshot().escaped.above(-1); got != line-7 {
			t.Errorf("%d escapes after line %d", got, line)
		}
	}
}

func TestAKeyThatWasRefreshedForLongCanEscape(t *testing.T) {
	r := newRig(t, nodup.Horizon{TTL: time.Hour, Refresh: true})
	for at := time.Duration(0); at <= 20*time.Hour; at += 30 * time.Minute {
		r.decide(at, "a")
	}
	r.decide(22*time.Hour, "a")
	wantMetrics(t, r.Monitor, map[string]float64{"nodup_escaped_duplicates_total": 1})
}

// busyBatch has 24-byte keys, of which one in so many is a duplicate's. next makes them all new.
func busyBatch(every int) (events []nodup.Event, next func()) {
	events = make([]nodup.Event, 2048)
	for i := range events {
		e := &events[i]
		e.Key, e.Time = binary.AppendUvarint(make([]byte, 22), uint64(i)+128), epoch.UnixMilli()
		if rand.N(every) == 0 {
			e.Verdict, e.First.Time = nodup.Duplicate, e.Time-rand.Int64N(1<<rand.N(24))
		}
	}
	var n uint64
	return events, func() {
		n++
		for i := range events {
			binary.LittleEndian.PutUint64(events[i].Key, n)
		}
	}
}

func TestWatchingAllocatesNothing(t *testing.T) {
	_, store := watchDecided(time.Hour)
	events, next := busyBatch(5)
	if n := testing.AllocsPerRun(100, func() { next(); _ = store.Decide(epoch, events) }); n != 0 {
		t.Errorf("%v allocations for a batch", n)
	}
}

func BenchmarkWatch(b *testing.B) {
	for name, every := range map[string]int{"some duplicates": 10, "all duplicates": 1} {
		b.Run(name, func(b *testing.B) {
			_, store := watchDecided(24 * time.Hour)
			events, next := busyBatch(every)
			for b.Loop() {
				next()
				_ = store.Decide(epoch, events)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(events)), "ns/event")
		})
	}
}
