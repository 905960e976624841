package bloom_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/bloom"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/storetest"
)

var epoch = time.Unix(1_900_000_000, 0)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, dir string, o bloom.Options) *bloom.Store {
	tb.Helper()
	s, err := bloom.Open(dir, o)
	must(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

func TestConformance(t *testing.T) {
	for _, counting := range []bool{false, true} {
		t.Run(fmt.Sprint("counting ", counting), func(t *testing.T) {
			storetest.Run(t, storetest.Config{
				Open: func(dir string, o storetest.Options) (storetest.Store, error) {
					return bloom.Open(dir, bloom.Options{
						Horizon: o.Horizon, Scratch: o.Scratch, FS: o.FS,
						FalseDropRate: 1e-13, Capacity: 200, Counting: counting,
					})
				},
				Verify: bloom.Verify,
				Linger: 1.0 / 8,
			})
		})
	}
}

func TestReopenWithOtherOptions(t *testing.T) {
	fs := crashfs.New(0)
	for i, step := range []struct {
		options bloom.Options
		refusal string
	}{
		{bloom.Options{FalseDropRate: 1e-13, Capacity: 100}, ""},
		{bloom.Options{FalseDropRate: 1e-13, Capacity: 100_000}, ""},
		{bloom.Options{FalseDropRate: 1e-12, Capacity: 10}, ""},
		{bloom.Options{FalseDropRate: 1e-13}, "rate of 1e-12, and cannot keep 1e-13"},
		{bloom.Options{FalseDropRate: 1e-12, Counting: true}, "not a counting"},
		{bloom.Options{FalseDropRate: math.NaN()}, "want 1e-18 to 0.1"},
		{bloom.Options{Capacity: -1}, "capacity of -1"},
	} {
		step.options.FS = fs
		if step.refusal != "" {
			if _, err := bloom.Open("state", step.options); err == nil || !strings.Contains(err.Error(), step.refusal) {
				t.Errorf("got %v, want %q", err, step.refusal)
			}
			continue
		}
		s := open(t, "state", step.options)
		if got := storetest.Passed(t, s, epoch, storetest.Events(0, int64(i+1)*500)); got != 500 {
			t.Errorf("%+v: %d passed, want 500", step.options, got)
		}
		must(t, errors.Join(s.Checkpoint(nil), s.Close()))
		stats, err := bloom.ReadStats(fs, "state")
		if err != nil || stats.Keys != int64(i+1)*500 || stats.Capacity != step.options.Capacity {
			t.Errorf("%+v: got %+v, %v", step.options, stats, err)
		}
	}
}

// Recovery expects the output that it had, so even false drops must repeat.
func TestRestartsKeepFalseDrops(t *testing.T) {
	o := bloom.Options{FS: crashfs.New(0), FalseDropRate: 0.1, Capacity: 500, Horizon: nodup.Horizon{TTL: 16 * time.Second}}
	s := open(t, "state", o)
	o.Scratch = true
	twin := open(t, "state", o) // It has the same seed.
	o.Scratch = false
	for round := range int64(60) {
		now := epoch.Add(time.Duration(round) * time.Second)
		got, want := storetest.Events(round*200, round*200+200), storetest.Events(round*200, round*200+200)
		must(t, errors.Join(s.Decide(now, got), twin.Decide(now, want), s.Checkpoint(nil)))
		if !slices.EqualFunc(got, want, func(a, b nodup.Event) bool { return a.Verdict == b.Verdict }) {
			t.Fatalf("round %d differs", round)
		}
		if round%2 == 0 {
			must(t, s.Decide(now, storetest.Events(-1, 0))) // so that Close leaves the journal
		}
		must(t, s.Close())
		s = open(t, "state", o)
	}
}

func TestForget(t *testing.T) {
	o := bloom.Options{FS: crashfs.New(0), FalseDropRate: 1e-12, Capacity: 1000, Counting: true, Horizon: nodup.Horizon{TTL: time.Hour, Refresh: true}}
	s, later := open(t, "state", o), epoch.Add(30*time.Minute)
	storetest.Passed(t, s, epoch, storetest.Events(0, 3000))
	storetest.Passed(t, s, later, storetest.Events(0, 3000)) // Each key is now in two buckets.
	must(t, s.Checkpoint(nil))
	for _, e := range storetest.Events(-1000, 1000) {
		must(t, errors.Join(s.Forget(e.Key), s.Forget(e.Key)))
	}
	must(t, errors.Join(s.Checkpoint(nil), s.Close()))
	s = open(t, "state", o)
	duplicate := storetest.Passed(t, s, later, storetest.Events(1000, 3000))
	if missing := 1000 - storetest.Passed(t, s, later, storetest.Events(0, 1000)); missing != 0 || duplicate != 0 {
		t.Errorf("%d missing, %d duplicate", missing, duplicate)
	}
	if open(t, "", bloom.Options{}).Forget([]byte("a")) == nil {
		t.Error("a plain store forgot a key")
	}
}

func TestMemoryLimit(t *testing.T) {
	s := open(t, "", bloom.Options{MemoryBytes: 1 << 20, Capacity: 1e14})
	if err := s.Decide(epoch, storetest.Events(0, 1)); err == nil || !strings.Contains(err.Error(), "1.0 MiB of memory") {
		t.Fatalf("got %v", err)
	}
}

func TestNoAllocationPerEvent(t *testing.T) {
	s := open(t, t.TempDir(), bloom.Options{Capacity: 100_000})
	events := storetest.Events(0, 50_000)
	if n := testing.AllocsPerRun(40, func() {
		must(t, s.Decide(epoch, events[:1000]))
		events = events[1000:]
	}); n != 0 {
		t.Errorf("%g allocations a batch", n)
	}
}
