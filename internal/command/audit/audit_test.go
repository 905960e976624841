package audit

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/nodup"
)

type event struct {
	key  string
	time int64
}

func place(side Side, at nodup.Origin) string { return fmt.Sprint(side, ":", at.Line) }

func keyOf(text string) []byte { return nodup.AppendKeyPart(nil, []byte(text)) }

func run(t *testing.T, o Options, in, out []event) *Report {
	t.Helper()
	o.Place = place
	a := New(o)
	for side, events := range [][]event{in, out} {
		for line, e := range events {
			at := nodup.Sighting{Time: e.time, Origin: nodup.Origin{Line: int64(line)}}
			if err := a.Add(Side(side), []nodup.Event{{Key: keyOf(e.key), Sighting: at}}); err != nil {
				t.Fatal(err)
			}
		}
	}
	r, err := a.Report(t.Context())
	if err := cmp.Or(err, a.Close()); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *Report) counts() [3]int64 { return [3]int64{r.Missing, r.Duplicate, r.Unexpected} }

// model compares every event with every other.
func model(o Options, in, out []event) (counts [3]int64) {
	near := func(events []event, e event) bool {
		return slices.ContainsFunc(events, func(other event) bool {
			return other.key == e.key && (o.TTL == 0 || max(other.time-e.time, e.time-other.time) < o.TTL.Milliseconds())
		})
	}
	byTime := func(events []event) []event {
		return slices.SortedFunc(slices.Values(events), func(a, b event) int { return cmp.Compare(a.time, b.time) })
	}
	var kept []event
	for _, e := range byTime(out) {
		if near(kept, e) {
			counts[1]++
		} else if kept = append(kept, e); !near(in, e) {
			counts[2]++
		}
	}
	covers := slices.Clone(out)
	spread := func() {
		for grown := o.Refresh; grown; {
			grown = false
			for _, e := range in {
				if !slices.Contains(covers, e) && near(covers, e) {
					covers, grown = append(covers, e), true
				}
			}
		}
	}
	for _, e := range byTime(in) {
		spread()
		if !near(covers, e) {
			counts[0]++
			covers = append(covers, e)
		}
	}
	return counts
}

// deduplicate is a right pipeline, for events that arrive in any order.
func deduplicate(o Options, in []event) (out []event) {
	for _, e := range in {
		if model(Options{TTL: o.TTL}, []event{e}, out)[0] == 1 {
			out = append(out, e)
		}
	}
	return out
}

func TestAgreesWithNaiveModel(t *testing.T) {
	var met [3]int64
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		o := Options{TTL: time.Duration(random.IntN(4)*5) * time.Millisecond, MemoryBytes: []int{0, 300, 1 << 20}[random.IntN(3)]}
		o.Refresh = o.TTL != 0 && random.IntN(3) == 0
		draw := func() (events []event) {
			for range random.IntN(30) {
				events = append(events, event{[]string{"a", "ab", "7", "07", "\xff"}[random.IntN(5)], random.Int64N(80) - 40})
			}
			return events
		}
		in, out := draw(), draw()
		want := model(o, in, out)
		if got := run(t, o, in, out).counts(); got != want {
			t.Fatalf("seed %d, %+v: missing, duplicate, unexpected are %v, want %v\nin  %v\nout %v", seed, o, got, want, in, out)
		}
		for i := range met {
			met[i] += want[i]
		}
		if got := run(t, o, in, deduplicate(o, in)).counts(); got != [3]int64{} {
			t.Fatalf("seed %d, %+v: a right output has the faults %v\nin %v", seed, o, got, in)
		}
	}
	if slices.Contains(met[:], 0) {
		t.Errorf("the cases lack a kind of fault: %v", met)
	}
}

func TestKeysOfOneRankDiffer(t *testing.T) {
	seen := map[uint64]string{}
	for n := 0; ; n++ {
		key := strconv.Itoa(n)
		if twin, found := seen[rank(keyOf(key))]; found {
			r := run(t, Options{}, []event{{key: twin}, {key: key}, {key: twin}}, []event{{key: twin}})
			if r.counts() != [3]int64{1, 0, 0} || r.Examples.Missing[0].Key != key {
				t.Errorf("%s and %s: %+v", twin, key, r)
			}
			return
		}
		seen[rank(keyOf(key))] = key
	}
}

func TestExamplesAreTheEarliest(t *testing.T) {
	var in []event
	var want []Example
	for line := range 100 {
		in = append(in, event{key: strconv.Itoa(line)})
		if line < maxExamples {
			want = append(want, Example{Key: strconv.Itoa(line), Place: "0:" + strconv.Itoa(line)})
		}
	}
	r := run(t, Options{MemoryBytes: 500}, in, []event{{key: "50"}, {key: "51"}, {key: "50"}})
	if !reflect.DeepEqual(r.Examples.Missing, want) || !reflect.DeepEqual(r.Examples.Duplicate, []Example{{Key: "50", Place: "1:2", First: "1:0"}}) {
		t.Errorf("%+v", r.Examples)
	}
}

// All of the key's input waits for the one output, which comes last in time.
func TestHotKeyStaysWithinMemory(t *testing.T) {
	const events, memoryBytes = 80_000, 128 << 10
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, most := live(), int64(0)
	a := New(Options{TTL: time.Hour, MemoryBytes: memoryBytes, Place: func(Side, nodup.Origin) string {
		most = max(most, live()) // The judge still holds what it has gathered.
		return ""
	}})
	batch := []nodup.Event{{Key: keyOf("hot")}}
	for n := range int64(events + 2) {
		batch[0].Time = n
		if err := a.Add(Side(n/events), batch); err != nil {
			t.Fatal(err)
		}
	}
	most = live()
	r, err := a.Report(t.Context())
	if err := cmp.Or(err, a.Close()); err != nil || r.counts() != [3]int64{0, 1, 0} || most-before > 4*memoryBytes {
		t.Errorf("%+v, %v, in %d bytes", r, err, most-before)
	}
}
