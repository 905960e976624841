package differ

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/record/flatten"
	"example.com/nodup/vfs"
)

// A feed decides records as a store would, and shows them to a sampler in batches.
type feed struct {
	*Sampler
	firsts map[int]nodup.Sighting
	batch  []nodup.Event
	lines  int64
	split  Splitter
}

func newFeed(key ...string) *feed {
	return &feed{Sampler: New(Options{Key: key, MemoryBytes: 4 << 20}), firsts: map[int]nodup.Sighting{}, split: JSON()}
}

func (f *feed) add(key int, record string) {
	f.lines++
	e := nodup.Event{Key: []byte(strconv.Itoa(key)), Record: []byte(record), Sighting: nodup.Sighting{Origin: nodup.Origin{Line: f.lines}}}
	if first, seen := f.firsts[key]; seen {
		e.Verdict = nodup.Duplicate
		e.First = first
	} else {
		f.firsts[key] = e.Sighting
	}
	f.batch = append(f.batch, e)
	if len(f.batch) == 1000 {
		f.flush()
	}
}

func (f *feed) flush() {
	f.Observe(f.split, f.batch)
	f.batch = f.batch[:0]
}

func (f *feed) fields() string {
	f.flush()
	var names []string
	for _, field := range f.Report().Fields {
		names = append(names, field.Field)
	}
	return strings.Join(names, " ")
}

func TestOnePair(t *testing.T) {
	for _, c := range []struct{ key, original, dropped, want string }{
		{"id", `{"to":"x"}`, `{"to":"y"}`, "to"},
		{"id", `{"date":"2026-01-01"}`, `{"date":"2026-02-01"}`, "date"},
		{"id", `{"dueAt":"2026-01-01T00:00:00Z"}`, `{"dueAt":"2026-02-01T00:00:00Z"}`, "dueAt"},
		{"id", `{"load_date":"2026-01-01"}`, `{"load_date":"2026-01-02","retry_reason":"timeout"}`, ""},
		{"id", `{"v":1}`, `{"v":2}`, "v"},
		{"id", `{"paid":true}`, `{"paid":false}`, "paid"},
		{"id", `{"a":{"b":1,"attempt":1},"c":[1,2]}`, `{"a":{"b":300,"attempt":2},"c":[2,1]}`, "a.b c"},
		{"id", `{"gone":"x"}`, `{"new":"x","a.b":"x"}`, `"a.b" gone new`},
		{"id", `{"amount_received":5}`, `{"amount_received":6}`, "amount_received"},
		{"id", `{"order_id":"a1"}`, `{"order_id":"b2"}`, "order_id"},
		{"id", `{"a":7,"b":"\u0041","c":null,"d":[{"x":1,"y":2}]}`, ` {"d":[{"y":2, "x":1}],"b":"A","a":7.0,"e":""}` + "\r\n", ""},
		{"id", `{"attempt":1,"retryCount":0}`, `{"attempt":2,"retryCount":1,"redelivered":true}`, ""},
		{"k", `{"sent_at":"2026-01-01T00:00:00Z","send_ts":5,"ts":100}`, `{"sent_at":"2026-01-01T00:00:09Z","send_ts":6,"ts":105}`, ""},
		{"id", `{"trace_id":"a","meta":{"spanId":"a"},"request_id":"r1","x-correlation-id":"c"}`, `{"trace_id":"b","meta":{"spanId":"b"},"request_id":"r2","x-correlation-id":"d"}`, ""},
		{"user_id", `{"ts":"2026-01-01T00:00:00Z","attempt":1}`, `{"ts":"2026-01-01T00:00:09Z","attempt":2}`, "ts"},
		{"@key", "\x00one", "\x00two", wholeValue},
		{"id", "{\"\xff\":\"a\"}", "{\"\xff\":\"b\"}", "\uFFFD"},
		{"id", `{"big":"a` + strings.Repeat("x", 5<<20) + `"}`, `{"big":"b` + strings.Repeat("x", 5<<20) + `"}`, "big"},
	} {
		f := newFeed(c.key)
		f.add(1, c.original)
		f.add(1, c.dropped)
		if got, r := f.fields(), f.Report(); got != c.want || r.Compared != 1 || (r.Differing == 1) != (c.want != "") {
			t.Errorf("%.80s and %.80s: got %q, %+v, want %q", c.original, c.dropped, got, r, c.want)
		}
	}
}

func TestFieldsThatOnlyManyPairsExplain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		write func(id, attempt int) string
		want  string
	}{
		"an unnamed counter":             {func(_, attempt int) string { return fmt.Sprintf(`{"e":%d}`, attempt) }, ""},
		"a status that seldom changes":   {func(id, attempt int) string { return fmt.Sprintf(`{"e":%d}`, attempt*(id%10/9)) }, "e"},
		"a status that always changes":   {func(_, attempt int) string { return fmt.Sprintf(`{"status":%d}`, attempt) }, "status"},
		"a flag that always changes":     {func(_, attempt int) string { return fmt.Sprintf(`{"paid":%t}`, attempt > 0) }, "paid"},
		"a nonce":                        {func(_, _ int) string { return fmt.Sprintf(`{"a":"%032x"}`, random.Uint64()) }, ""},
		"a recipient that is always new": {func(id, attempt int) string { return fmt.Sprintf(`{"recipient":"u%d-%d"}`, id, attempt) }, "recipient"},
	} {
		f := newFeed("id")
		for id := range 100 {
			f.add(id, c.write(id, 0))
			f.add(id, c.write(id, 1))
		}
		if got := f.fields(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASmallInputIsComparedInFull(t *testing.T) {
	const events = 10_000
	f := newFeed("id")
	for attempt := range 2 {
		for id := range events {
			to := "x"
			if attempt == 1 && id == events-7 {
				to = "y"
			}
			f.add(id, fmt.Sprintf(`{"to":%q,"attempt":%d,"pad":"%300s"}`, to, attempt, "x"))
		}
	}
	if got, r := f.fields(), f.Report(); got != "to" || r.Compared != events || r.Differing != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestAModestShareOfALargeInput(t *testing.T) {
	const events = 400_000
	for name, reach := range map[string]int{"near": 100, "anywhere": events} {
		f, random := newFeed("id"), rand.New(rand.NewPCG(2, 2))
		record := func(id int, to, attempt string) string {
			return `{"id":` + strconv.Itoa(id) + `,"to":"` + to + `","attempt":` + attempt + `}`
		}
		for id := range events {
			f.add(id, record(id, "x", "1"))
			if random.IntN(10) != 0 {
				continue
			}
			old, to := id-random.IntN(min(reach, id+1)), "x"
			if random.IntN(50) == 0 {
				to = "y"
			}
			f.add(old, record(old, to, "2"))
		}
		got, r := f.fields(), f.Report()
		if share := float64(r.Differing) / float64(r.Compared); got != "to" || share < 0.01 || share > 0.04 || r.Compared > events/10/2 {
			t.Errorf("%s: one in 50 differs, and a sample of them should show it: %+v", name, r)
		}
	}
}

func TestMemoryAndNamesAreBounded(t *testing.T) {
	f, random := newFeed("id"), rand.New(rand.NewPCG(3, 3))
	for id := range 3000 {
		f.add(id, fmt.Sprintf(`{"pad":"%s"}`, strings.Repeat("x", random.IntN(20_000))))
		f.add(id, fmt.Sprintf(`{"tags":{"t%d":"x"}}`, id))
	}
	names := strings.Split(strings.ReplaceAll(f.fields(), flatten.Others, "others"), " ")
	held := 0
	for _, o := range f.originals.list {
		held += o.size()
	}
	if held > 4<<20 || len(f.originals.places) != len(f.originals.list) || len(names) != MaxFields || !slices.Contains(names, "others") {
		t.Errorf("%d bytes are held, and the fields are %v", held, names)
	}
}

func TestAKeyThatWasKeptAgainIsNotComparedWithItsOldRecord(t *testing.T) {
	for name, dropped := range map[string]nodup.Event{
		"the store knows the original": {First: nodup.Sighting{Time: 1, Origin: nodup.Origin{Line: 9}}},
		"the horizon has passed":       {Sighting: nodup.Sighting{Time: 1000}},
	} {
		s := New(Options{TTL: time.Second, MemoryBytes: 1 << 20})
		s.Observe(JSON(), []nodup.Event{{Key: []byte("k"), Record: []byte(`{"to":"x"}`)}})
		dropped.Key = []byte("k")
		dropped.Record = []byte(`{"to":"y"}`)
		dropped.Verdict = nodup.Duplicate
		s.Observe(JSON(), []nodup.Event{dropped})
		if r := s.Report(); r.Compared != 0 {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestOriginalsOutlastARunWithoutTheirValues(t *testing.T) {
	dir, f := t.TempDir(), newFeed("id")
	f.add(1, `{"to":"private","gone":"x","attempt":1}`)
	f.add(2, `{}`)
	f.flush()
	if err := f.Save(vfs.OS{}, dir); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(filepath.Join(dir, FileName))
	if err != nil || strings.Contains(string(data), "private") {
		t.Fatalf("%v: %s", err, data)
	}
	f.Sampler = New(Options{MemoryBytes: 1 << 20})
	f.Load(vfs.OS{}, dir)
	f.add(1, `{"to":"other","attempt":2}`)
	f.add(2, `{}`)
	if got, r := f.fields(), f.Report(); got != "gone to" || r.Compared != 2 || r.Differing != 1 {
		t.Errorf("got %+v", r)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(`{"a":{"b":[1,{"c":2}]},"":1e5}`, `{"a":{},"a":"\ud800"}`)
	f.Fuzz(func(t *testing.T, original, dropped string) {
		feed := newFeed("id")
		feed.add(1, original)
		feed.add(1, original+" ")
		if got := feed.fields(); got != "" && got != wholeValue {
			t.Fatalf("a record differs from itself in %q", got)
		}
		feed.add(1, dropped)
		if got, r := feed.fields(), feed.Report(); r.Compared != 2 || (r.Differing > 0) != (got != "") {
			t.Fatalf("got %+v", r)
		}
	})
}
