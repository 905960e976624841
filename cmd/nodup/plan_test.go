package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"

	"example.com/nodup/internal/record/differ"
)

// advice is what a program reads of nodup plan --json.
type advice struct {
	Keys   float64
	Sample struct {
		Records    int
		CutBy      string  `json:"cut_by"`
		StateBytes float64 `json:"state_bytes"`
	}
	Key struct {
		Fields       string
		Lost, Missed int
		Narrow       any `json:"too_narrow"`
		Wide         any `json:"too_wide"`
	}
	Horizon struct {
		Latest float64 `json:"latest_seconds"`
		Steps  []struct {
			TTL         float64 `json:"ttl_seconds"`
			Escaped     float64
			InEventTime float64 `json:"escaped_in_event_time"`
		}
	}
	Approaches []struct {
		Disk float64 `json:"disk_bytes"`
	}
	Commands []struct{ Line string }
}

func runForJSON[T any](t *testing.T, args ...string) (result T) {
	t.Helper()
	cmd, stderr := exec.CommandContext(t.Context(), "nodup", args...), new(strings.Builder)
	cmd.Stderr, cmd.Env = stderr, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	out, err := cmd.Output()
	if err = cmp.Or(err, json.Unmarshal(out, &result)); err != nil {
		t.Fatalf("nodup %v: %v\n%s", args, err, stderr)
	}
	return result
}

func advise(t *testing.T, args ...string) advice {
	t.Helper()
	return runForJSON[advice](t, append([]string{"plan", "--json"}, args...)...)
}

// runPlanned returns how many events a real run passes on, and the size of its state.
func runPlanned(t *testing.T, args ...string) (unique, stateBytes float64) {
	t.Helper()
	state := filepath.Join(t.TempDir(), "state")
	counts := runForJSON[struct{ Unique float64 }](t, append([]string{"run", "--state", state, "--out", state + ".out", "--stats", "-"}, args...)...)
	files, err := filepath.Glob(filepath.Join(state, "*"))
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			t.Fatal(err)
		}
		if info.Name() != differ.FileName { // It has a small bound, and plan leaves it out.
			stateBytes += float64(info.Size())
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return counts.Unique, stateBytes
}

func wantWithinATenth(t *testing.T, what string, predicted, measured float64) {
	t.Helper()
	t.Logf("%s: predicted %.0f, measured %.0f", what, predicted, measured)
	if measured == 0 || math.Abs(predicted-measured) > measured/10 {
		t.Errorf("%s is not within 10%%", what)
	}
}

// plantedLines has ten events a second, whose ids are unique within a source. One in ten is retried up to
// three times, seconds to minutes apart. layout takes a delivery id, source, id, amount, event time, arrival and attempt.
func plantedLines(layout string, events int) (lines []string) {
	type line struct {
		at   time.Time
		text string
	}
	var all []line
	random, start := rand.New(rand.NewPCG(8, 8)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for n := range events {
		born, amount, attempts := start.Add(time.Duration(n)*100*time.Millisecond), random.Float64()*1000, 1
		if random.IntN(10) == 0 {
			attempts += 1 + random.IntN(3)
		}
		for attempt, at := 1, born; attempt <= attempts && at.Sub(start) < time.Duration(events)*100*time.Millisecond; attempt++ {
			all = append(all, line{at, fmt.Sprintf(layout, fmt.Sprintf("%016x", random.Uint64()), []string{"web", "ios", "pos"}[n%3],
				fmt.Sprint("evt-", 1e6+n/3), amount, born.Format(time.RFC3339Nano), at.UnixMilli(), attempt)})
			at = at.Add(time.Duration(math.Pow(200, random.Float64()) * float64(time.Second)))
		}
	}
	slices.SortStableFunc(all, func(a, b line) int { return a.at.Compare(b.at) })
	for _, l := range all {
		lines = append(lines, l.text)
	}
	return lines
}

func plantedFile(t *testing.T, name, header, layout string, events int) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(header+strings.Join(plantedLines(layout, events), "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const plantedJSON = `{"delivery_id":%q,"source":%q,"event_id":%q,"amount":%.2f,"event_time":%q,"ingested_at":%d,"attempt":%d}`

func TestPlanAgreesWithARun(t *testing.T) {
	const events = 4500
	for _, c := range []struct {
		file, header, layout          string
		source, id, retry, time, came string
		flags                         []string
	}{
		{"flat.jsonl", "", plantedJSON, "source", "event_id", "attempt", "event_time", "ingested_at", nil},
		{
			"nested.jsonl", "", `{"via":{"deliveryId":%q},"meta":{"source":%q,"id":%q},"data":{"amount":%.2f,"at":%q},"queue":{"receivedAt":%d,"retries":%d}}`,
			"meta.source", "meta.id", "queue.retries", "data.at", "queue.receivedAt", []string{"--ttl-refresh"},
		},
		{"table.csv", "Delivery ID,Source,Order ID,Amount,Placed,Received,Attempt\n", "%s,%s,%s,%.2f,%s,%d,%d", "Source", "Order ID", "Attempt", "Placed", "Received", nil},
	} {
		t.Run(c.file, func(t *testing.T) {
			path, key := plantedFile(t, c.file, c.header, c.layout, events), c.source+","+c.id
			horizon := append([]string{"--ttl", "45s", path}, c.flags...)
			found := advise(t, horizon...)
			if k := found.Key; k.Fields != key || k.Narrow != nil || k.Wide != nil {
				t.Fatalf("found %+v, want %s", k, key)
			}
			if k := advise(t, "--key", c.id, path).Key; k.Narrow == nil || k.Wide != nil || k.Lost != events*2/3 {
				t.Errorf("the narrow key: %+v", k)
			}
			if k := advise(t, "--key", key+","+c.retry, path).Key; k.Narrow != nil || k.Wide == nil || k.Missed != found.Sample.Records-events {
				t.Errorf("the wide key: %+v", k)
			}

			// A run by the time of arrival decides as a live one would have.
			live, _ := runPlanned(t, append([]string{"--key", key, "--time", c.came}, horizon...)...)
			byTime := append([]string{"--key", key, "--time", c.time}, horizon...)
			given := advise(t, byTime...)
			unique, _ := runPlanned(t, byTime...)
			compared := 0
			for _, a := range []advice{found, given} {
				for _, s := range a.Horizon.Steps {
					if s.TTL == 45 {
						wantWithinATenth(t, "live escapes", s.Escaped, live-events)
						compared++
						if compared == 2 {
							wantWithinATenth(t, "escapes in event time", s.InEventTime, unique-events)
						}
					}
				}
			}
			if compared != 2 || given.Key.Narrow != nil || given.Key.Wide != nil {
				t.Errorf("the right key: %+v", given)
			}
			_, size := runPlanned(t, append([]string{"--key", key}, horizon...)...)
			wantWithinATenth(t, "state", found.Sample.StateBytes, size)
		})
	}
}

func TestPlanProjectsASteadyState(t *testing.T) {
	// The real size swings round the projection as segments are freed. The horizon must hold several.
	path := plantedFile(t, "long.csv", "source,event_id,at\n", "%[2]s,%[3]s-of-a-rather-long-kind,%[6]d", 85_000)
	options := []string{"--key", "source,event_id", "--time", "at", "--ttl", "6000s", path}
	_, size := runPlanned(t, options...)
	wantWithinATenth(t, "state", advise(t, options...).Sample.StateBytes, size)
	a := advise(t, append(options, "--limit", "10000")...)
	wantWithinATenth(t, "live keys", a.Keys, 60_000)
	wantWithinATenth(t, "disk", a.Approaches[0].Disk, size)
}

func TestPlanPrintsACommandThatRuns(t *testing.T) {
	dir, name := t.TempDir(), "-it's $(a) sample.jsonl"
	record := `{"\u001b[2J'; touch obeyed; ' id":%d,"attempt":%d}` + "\n"
	if err := os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, record+record+record, 1, 1, 2, 1, 1, 2), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	line := advise(t, "--", name).Commands[0].Line
	if out, err := exec.CommandContext(t.Context(), "bash", "-c", line).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	got, _ := os.ReadFile("OUTPUT")
	if _, err := os.Stat("obeyed"); err == nil || string(got) != fmt.Sprintf(record+record, 1, 1, 2, 1) {
		t.Errorf("%s wrote %q", line, got)
	}
}

func TestPlanSamplesATopic(t *testing.T) {
	addr := testenv.Kafka(t)
	topic, lines := testenv.Topic(t, addr, 3), plantedLines(plantedJSON, 4000)
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	records := []*kgo.Record{{Key: []byte("a tombstone")}}
	for _, line := range lines {
		records = append(records, kgo.KeyStringRecord(line[strings.Index(line, `"source"`):strings.Index(line, `"amount"`)], line))
	}
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	input := "kafka://" + addr + "/" + topic
	got, want := advise(t, input), advise(t, plantedFile(t, "same.jsonl", "", plantedJSON, 4000))
	if got.Key != want.Key || got.Sample.CutBy != "" || got.Horizon.Latest != want.Horizon.Latest {
		t.Errorf("the topic gave %+v, and a file %+v", got, want)
	}
	if a := advise(t, "--key", "@key", "--limit", "3000", input); a.Key.Narrow != nil || a.Key.Wide != nil || a.Sample.CutBy != "limit" {
		t.Errorf("--key @key: %+v", a)
	}
}
