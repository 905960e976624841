package drill

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/nodup/internal/connector/pg"
)

// The serials are the known answers, so a plain reading of the events must bear them out.
func TestSerialsAreWhatARightPipelineKeeps(t *testing.T) {
	for _, s := range Scenarios() {
		checkSerials(t, newGenerator(s, minEvents, time.Hour, true))
	}
	checkSerials(t, newGenerator(Replay, 1347, time.Hour, false))
}

func checkSerials(t *testing.T, g *generator) {
	type identity struct {
		Source string
		ID     int64 `json:"event_id"`
	}
	kept, bySource, reader := map[identity]time.Time{}, map[string]int64{}, newSerialReader()
	var passed, again int64
	for range g.total {
		e := g.next(nil)
		var fields struct {
			identity
			Time time.Time `json:"event_time"`
		}
		if err := json.Unmarshal(e.line, &fields); err != nil || reader.read(e.line) != e.serial || len(e.line) < eventBytes*9/10 {
			t.Fatalf("%s: %v", e.line, err)
		}
		first, known := kept[fields.identity]
		isNew := !known || g.forgets && fields.Time.Sub(first).Abs() >= time.Hour
		if isNew != (e.serial == passed) || e.serial > passed {
			t.Fatalf("%s: after %d kept events, new is %t for %s", g.scenario, passed, isNew, e.line)
		}
		bySource[fields.Source]++
		if isNew {
			kept[fields.identity], passed = fields.Time, passed+1
			if known {
				again++
			}
		}
	}
	if passed != g.serials || g.total-passed < g.total/30 || (again > 0) != (g.scenario == Replay && g.forgets) ||
		(bySource["s0"] > g.total*8/10) != (g.scenario == HotSource) {
		t.Errorf("%s: %d of %d pass, %d of them again; by source, %v", g.scenario, passed, g.total, again, bySource)
	}
}

func TestFigures(t *testing.T) {
	var tally tally
	var none, r Result
	tally.measure(&none)
	if none != (Result{}) || tally.firstSeenFrom(0, 0) != nil {
		t.Errorf("with no events: %+v", none)
	}
	// Event n is written at n ms, and waits n-99 ms. The last is lost.
	for n := range time.Duration(edgeEvents + 201) {
		tally.written = append(tally.written, n*time.Millisecond)
		tally.seen = append(tally.seen, (2*n-99)*time.Millisecond)
	}
	tally.seen[edgeEvents+200], r.Sent = 0, edgeEvents+399
	tally.measure(&r)
	if recovery := tally.firstSeenFrom(200, time.Millisecond); *r.P50Seconds != 0.101 || *r.P99Seconds != 0.199 || *r.EventsPerSecond != 1000 || *recovery != 0.3 {
		t.Errorf("p50 %v, p99 %v, %v a second, recovery %v", *r.P50Seconds, *r.P99Seconds, *r.EventsPerSecond, *recovery)
	}
}

func TestRequestsAreSummedOrUnknown(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "# TYPE nodup_requests_total counter\n"+
			"nodup_requests_total{system=\"kafka\"} 1.5e+06\nnodup_requests_total{system=\"postgres\"} 7\nnodup_state_bytes 9\n")
	}))
	defer server.Close()
	run := &trial{Options: &Options{}, requests: new(int64), process: &process{done: make(chan struct{})}}
	_, _ = fmt.Fprintln(run.process, "nodup: listening on", server.URL)
	run.countRequests(t.Context())
	run.countRequests(t.Context())
	if run.requests == nil || *run.requests != 2*1_500_007 {
		t.Fatalf("two lives made %v requests", run.requests)
	}
	close(run.process.done)
	run.countRequests(t.Context())
	if run.requests != nil {
		t.Errorf("a life that has ended unasked leaves %d", *run.requests)
	}
}

func FuzzWithoutPasswords(f *testing.F) {
	f.Add("p@ss:/?&=#% +word")
	f.Fuzz(func(t *testing.T, text string) {
		secret := strings.ReplaceAll(url.QueryEscape("x"+text), "+", "%20")
		for address, want := range map[string]string{
			"postgres://me:" + secret + "@a:1,b:2/db?options=-cx%20y":                 "postgres://me@a:1,b:2/db?options=-cx%20y",
			"postgres://db:5432/bank?password=" + secret + "&user=me@corp":            "postgres://db:5432/bank?user=me@corp",
			"postgresql://[::1]:5432?pass%77ord=" + secret + "&sslpassword=" + secret: "postgresql://[::1]:5432",
		} {
			if _, err := pg.Config(address); err != nil {
				continue
			}
			bare, keyPassword := withoutPasswords(address)
			if bare != want || (keyPassword == "x"+text) != strings.Contains(address, "&sslpassword=") {
				t.Errorf("%s gives %s and %q", address, bare, keyPassword)
			}
		}
	})
}
