package bitmap_test

import (
	"errors"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/bitmap"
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

func open(tb testing.TB, dir string, o bitmap.Options) *bitmap.Store {
	tb.Helper()
	s, err := bitmap.Open(dir, o)
	must(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Config{
		Open: func(dir string, o storetest.Options) (storetest.Store, error) {
			return bitmap.Open(dir, bitmap.Options{Horizon: o.Horizon, Scratch: o.Scratch, FS: o.FS})
		},
		Verify: bitmap.Verify,
		Linger: 1.0 / 8,
	})
}

func TestIDsNeverCollide(t *testing.T) {
	var events []nodup.Event
	for _, scope := range [][]byte{nil, storetest.Key(0), storetest.Key(0, 0), nodup.AppendKeyPart(nil, nil)} {
		for id := range strings.FieldsSeq(`0 1 -1 63 64 65536 4294967295 4294967296 -4294967296 9223372036854775807
			9223372036854775808 -9223372036854775808 18446744073709551615 18446744069414584320`) {
			events = append(events, nodup.Event{Key: nodup.AppendKeyPart(scope[:len(scope):len(scope)], []byte(id))})
		}
	}
	o := bitmap.Options{FS: crashfs.New(0)}
	for _, want := range []int{len(events), 0} {
		s := open(t, "state", o)
		if got := storetest.Passed(t, s, epoch, events); got != want {
			t.Errorf("%d passed, want %d", got, want)
		}
		must(t, errors.Join(s.Checkpoint(nil), s.Close()))
	}
}

func FuzzKey(f *testing.F) {
	for _, id := range []string{
		"7", "-7", "0", "007", "+7", "1.5", "-0", "-", "", "seven", "7e3", " 7", "٧", "1_0", "18446744073709551615",
		"18446744073709551616", "-9223372036854775808", "-9223372036854775809", "99999999999999999999",
	} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		s := open(t, "", bitmap.Options{})
		_ = bitmap.CheckKey([]byte(id)) // Bytes that are not parts must not panic.
		n, ok := new(big.Int).SetString(id, 10)
		valid := ok && n.String() == id && (n.IsInt64() || n.IsUint64())
		events := []nodup.Event{{Key: nodup.AppendKeyPart(storetest.Key(1), []byte(id))}}
		err := bitmap.CheckKey(events[0].Key)
		if passed := storetest.Passed(t, s, epoch, events) == 1; passed != valid || (err == nil) != valid {
			t.Fatalf("%q is %v, and CheckKey gave %v", id, events[0].Verdict, err)
		}
		if !valid && (events[0].Err == nil || len(id) <= 64 && !strings.Contains(err.Error(), strconv.Quote(id))) {
			t.Fatalf("%q gave the reasons %v and %v", id, err, events[0].Err)
		}
	})
}

// A workload makes the nth key, reusing key.
type workload func(key []byte, n int64) []byte

func appendID(key []byte, id int64) []byte {
	var text [20]byte
	return nodup.AppendKeyPart(key, strconv.AppendInt(text[:0], id, 10))
}

func workloads() map[string]workload {
	order := rand.New(rand.NewPCG(1, 1)).Perm(1000)
	scoped := func(scopes int64) workload {
		return func(key []byte, n int64) []byte { return appendID(appendID(key, n%scopes), n/scopes) }
	}
	return map[string]workload{
		"dense":         func(key []byte, n int64) []byte { return appendID(key, 5e9+n) },
		"shuffled":      func(key []byte, n int64) []byte { return appendID(key, n/1000*1000+int64(order[n%1000])) },
		"gaps":          func(key []byte, n int64) []byte { return appendID(key, n+n/9) },
		"300 scopes":    scoped(300),
		"200000 scopes": scoped(200_000),
		"random":        func(key []byte, n int64) []byte { return appendID(key, int64(rand.NewPCG(uint64(n), 0).Uint64())) },
	}
}

func (w workload) fill(events []nodup.Event, first int64) []nodup.Event {
	for i := range events {
		events[i].Key = w(events[i].Key[:0], first+int64(i))
	}
	return events
}

func TestDiskBitsPerKey(t *testing.T) {
	const keys, batch = 1_000_000, 5000
	limits := map[string]float64{"dense": 2, "shuffled": 2, "gaps": 2, "300 scopes": 2, "200000 scopes": 200, "random": 200}
	for name, w := range workloads() {
		t.Run(name, func(t *testing.T) {
			fs := crashfs.New(0)
			s := open(t, "state", bitmap.Options{FS: fs, Horizon: nodup.Horizon{TTL: keys * time.Second}})
			events, total := make([]nodup.Event, batch), int64(keys)
			if limits[name] > 2 {
				total /= 4
			}
			for n := int64(0); n < total; n += batch {
				if got := storetest.Passed(t, s, epoch.Add(time.Duration(n)*time.Second), w.fill(events, n)); got != batch {
					t.Fatalf("%d missing", batch-got)
				}
				must(t, s.Checkpoint(nil))
			}
			must(t, s.Close())
			stats, err := bitmap.ReadStats(fs, "state")
			must(t, err)
			bits := 8 * float64(stats.DiskBytes) / float64(total)
			t.Logf("%.3f bits a key, in %d buckets", bits, stats.Buckets)
			if bits >= limits[name] || stats.Keys != total {
				t.Errorf("want %d keys in under %g bits each: %+v", total, limits[name], stats)
			}
			s = open(t, "state", bitmap.Options{FS: fs})
			if got := storetest.Passed(t, s, epoch, w.fill(events, total/2)); got != 0 {
				t.Errorf("%d duplicate", got)
			}
		})
	}
}

func TestCheckpointWritesOnlyChanges(t *testing.T) {
	fs := crashfs.New(0)
	s := open(t, "state", bitmap.Options{FS: fs})
	var sizes []int64
	for i, keys := range []int{50_000, 10} {
		storetest.Passed(t, s, epoch, workloads()["random"].fill(make([]nodup.Event, keys), int64(i)<<20))
		must(t, s.Checkpoint(nil))
		stats, err := bitmap.ReadStats(fs, "state")
		must(t, err)
		sizes = append(sizes, stats.DiskBytes)
	}
	names, err := fs.List("state")
	must(t, err)
	if grown := sizes[1] - sizes[0]; grown > 200 || names[0] > "00000002.keys" {
		t.Errorf("ten keys added %d bytes, and left %v", grown, names)
	}
}

func TestMemoryLimit(t *testing.T) {
	s := open(t, "", bitmap.Options{MemoryBytes: 1 << 20})
	must(t, s.Decide(epoch, storetest.Events(0, 100_000)))
	err := s.Decide(epoch, workloads()["random"].fill(make([]nodup.Event, 100_000), 0))
	if err == nil || !strings.Contains(err.Error(), "1.0 MiB of memory") {
		t.Fatalf("got %v", err)
	}
	if _, again := s.Prepare(); !errors.Is(again, err) {
		t.Errorf("a full store went on to give %v", again)
	}
}

func TestNoAllocationPerEvent(t *testing.T) {
	for name, w := range workloads() {
		s := open(t, t.TempDir(), bitmap.Options{})
		events, n := make([]nodup.Event, 20_000), int64(0)
		for i := range events {
			events[i].Key = make([]byte, 0, 32)
		}
		allocations := testing.AllocsPerRun(20, func() {
			must(t, s.Decide(epoch, w.fill(events, n)))
			for i := range events[:1000] {
				must(t, bitmap.CheckKey(events[i].Key))
			}
			n += int64(len(events))
		})
		if allocations > float64(len(events))/100 {
			t.Errorf("%s: %g allocations for %d events", name, allocations, len(events))
		}
	}
}

// BenchmarkDecide spreads b.N new keys over one horizon, and makes them too.
func BenchmarkDecide(b *testing.B) {
	for name, w := range workloads() {
		b.Run(name, func(b *testing.B) {
			s := open(b, b.TempDir(), bitmap.Options{Horizon: nodup.Horizon{TTL: time.Duration(b.N) * time.Millisecond}})
			events := make([]nodup.Event, 1000)
			for n := int64(0); n < int64(b.N); n += 1000 {
				must(b, s.Decide(epoch.Add(time.Duration(n)*time.Millisecond), w.fill(events, n)))
			}
		})
	}
}
