package monitor

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"pgregory.net/rapid"

	"example.com/nodup"
	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
)

func TestMetricsOfAStream(t *testing.T) {
	r := newRig(t, nodup.Horizon{TTL: time.Hour, EventTime: true})
	r.decide(0, "a", "b", "c", "a", "")
	r.decide(20*time.Second, "b")
	r.decide(45*time.Minute, "c")
	r.decide(3*time.Hour, "a", "d", "d")
	r.decide(20*time.Hour, "b") // past the sample's memory
	r.commit()
	r.record(time.Now())
	wantMetrics(t, r.Monitor, map[string]float64{
		`nodup_events_total{verdict="unique"}`: 6, `nodup_events_total{verdict="duplicate"}`: 4, `nodup_events_total{verdict="invalid"}`: 1,
		"nodup_hit_ratio": 4.0 / 11, "nodup_horizon_seconds": 3600, "nodup_ready": 1, "nodup_late_events_total": 0,
		`nodup_duplicate_age_seconds_bucket{le="0.01"}`: 2, `nodup_duplicate_age_seconds_bucket{le="30"}`: 3,
		`nodup_duplicate_age_seconds_bucket{le="1800"}`: 3, `nodup_duplicate_age_seconds_bucket{le="3600"}`: 4,
		"nodup_duplicate_age_seconds_sum": 20 + 45*60, "nodup_old_duplicates_total": 1,
		"nodup_escaped_duplicates_total": 1, "nodup_escape_sampling_ratio": 1, "nodup_checkpoint_duration_seconds_count": 1,
	})
	got := scrape(t, r.Monitor)
	if lag := time.Since(epoch.Add(20 * time.Hour)).Seconds(); math.Abs(got["nodup_watermark_lag_seconds"]-lag) > 600 {
		t.Errorf("watermark lag %v, want %v", got["nodup_watermark_lag_seconds"], lag)
	}
	problems, err := testutil.GatherAndLint(r.registry)
	check(t, err)
	if len(problems) > 0 {
		t.Errorf("lint: %v", problems)
	}
}

func TestSizeAndSkew(t *testing.T) {
	r := newRig(t, nodup.Horizon{TTL: time.Hour})
	r.decide(0, numbered("key", 5000)...)
	r.commit()
	full := scrape(t, r.Monitor)
	if full["nodup_live_keys"] != 5000 || full[stateBytes] < 5000*7 || full["nodup_checkpoint_bytes"] != full[stateBytes]+float64(len("position")) {
		t.Errorf("%v keys in %v bytes, after a checkpoint of %v", full["nodup_live_keys"], full[stateBytes], full["nodup_checkpoint_bytes"])
	}
	if skew := full["nodup_shard_skew_ratio"]; skew > 1.1 || full[`nodup_shard_events_total{shard="0"}`]+full[`nodup_shard_events_total{shard="1"}`] != 5000 {
		t.Errorf("skew %v, or the shards' events are not 5000", skew)
	}
	for range 20 {
		r.stream.fade()
	}
	r.decide(time.Minute, slices.Repeat([]string{"key1"}, 100)...)
	r.commit()
	wantMetrics(t, r.Monitor, map[string]float64{"nodup_checkpoint_bytes": float64(len("position")), "nodup_shard_skew_ratio": 2})
	r.decide(2 * time.Hour)
	r.commit()
	wantMetrics(t, r.Monitor, map[string]float64{"nodup_live_keys": 0})
}

func TestCountersNeverFall(t *testing.T) {
	m, count := New("run", "test"), int64(10)
	metric := Metric{Name: "nodup_test_total", Help: "A test.", Read: func() []Sample { return []Sample{Of(count)} }}
	m.Add(metric)
	wantMetrics(t, m, map[string]float64{metric.Name: 10})
	count = 7
	wantMetrics(t, m, map[string]float64{metric.Name: 10})
	count = 12
	m.Add(Metric{Name: metric.Name, Help: metric.Help, Read: func() []Sample { return []Sample{Of(3.0)} }})
	wantMetrics(t, m, map[string]float64{metric.Name: 15})
}

func TestAgesFallInTheirBuckets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := newAges(time.Duration(rapid.Int64Range(0, math.MaxInt64/1_000_000).Draw(t, "horizon")) * time.Millisecond)
		age := between(rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b"))
		a.add(age, 1)
		if want, _ := slices.BinarySearch(a.bounds, age); age < 0 || a.counts[want] != 1 || !slices.IsSorted(a.bounds) {
			t.Fatalf("%d among %v gives %v", age, a.bounds, a.counts)
		}
	})
}

func TestHottestKeys(t *testing.T) {
	r := newRig(t, nodup.Horizon{})
	crowd := numbered("cold", 40_000)
	r.decide(0, append(crowd, "hot", "warm")...)
	for batch := range slices.Chunk(crowd, 400) {
		r.decide(0, slices.Concat(batch, slices.Repeat([]string{"hot", "hot", "warm"}, 50))...)
	}
	got := r.hottest()
	if len(got) != 2 || got[0].Parts[0] != "hot" || got[1].Parts[0] != "warm" || !got[0].Estimated || math.Abs(float64(got[0].Duplicates)/10_000-1) > 0.2 {
		t.Errorf("the hottest are %+v, want hot with about 10000, then warm", got)
	}
	for range 20 {
		r.stream.fade()
	}
	for _, key := range numbered("new", hotShown) {
		r.decide(0, slices.Repeat([]string{key}, 10)...)
	}
	if got := r.hottest(); slices.ContainsFunc(got, func(k shownKey) bool { return !strings.HasPrefix(k.Parts[0], "new") || k.Duplicates != 9 }) {
		t.Errorf("after a while the hottest are %+v", got)
	}
}

func TestAnyKeyIsShownAsText(t *testing.T) {
	for key, want := range map[string]string{
		"caf\xe9": `caf\xe9`, "café": "café", "a\u202eb\n": `a\u202eb\n`, `"\`: `"\`, "00ff": "00ff",
		strings.Repeat("x", 2000): strings.Repeat("x", maxHotBytes-2) + "…",
	} {
		r := newRig(t, nodup.Horizon{})
		r.decide(0, key, key)
		got := r.hottest()[0]
		if !slices.Equal(got.Parts, []string{want}) {
			t.Errorf("%q is shown as %q, want %q", key, got.Parts, want)
		}
		if _, body := request(r.local(), "/api/why", url.Values{"raw": {got.Raw}}); strings.Contains(body, `"remembered":true`) != (len(key) < maxHotBytes) {
			t.Errorf("why %q: %s", key, body)
		}
	}
}

// A slowStore does what it is told in the place of deciding and committing.
type slowStore struct{ work func() error }

func (s slowStore) Decide(time.Time, []nodup.Event) error { return s.work() }
func (s slowStore) Position() []byte                      { return nil }
func (s slowStore) Prepare() (nodup.Commit, error) {
	return func([]byte) error { return s.work() }, nil
}

func TestReadyOnlyWhileCommitsSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New("run", "test")
		want := func(reason string) {
			t.Helper()
			synctest.Wait()
			if status, body := request(m.local(), "/readyz", nil); !strings.Contains(body, reason) || status == http.StatusOK != (reason == "ok") {
				t.Errorf("/readyz: %d %q, want %q", status, body, reason)
			}
			if status, _ := request(m.local(), "/healthz", nil); status != http.StatusOK || scrape(t, m)["nodup_ready"] == 1 != (reason == "ok") {
				t.Errorf("/healthz is %d, or nodup_ready disagrees", status)
			}
		}
		want("starting")
		s := m.Stream(StreamOptions{Counts: func() nodup.Counts { return nodup.Counts{} }})
		m.SetReady(s.Committing)
		outcomes := make(chan error)
		store := s.Watch(Shard{}).Store(slowStore{func() error { return <-outcomes }})
		commit := func() {
			commit, _ := store.Prepare()
			_ = commit(nil)
		}
		go commit()
		want("not restored")
		outcomes <- nil
		want("ok")
		for _, work := range []func(){commit, func() { _ = store.Decide(epoch, nil) }} {
			go work()
			want("ok")
			time.Sleep(stuckAfter + time.Second)
			want("stuck")
			outcomes <- nil
			want("ok")
		}

		go func() { _ = store.Decide(epoch, nil) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), questionWait)
		defer cancel()
		if _, err := s.explain(ctx, []byte("key")); err == nil || !strings.Contains(err.Error(), "busy") {
			t.Errorf("a question to a store that hangs: %v", err)
		}
		outcomes <- nil

		go commit()
		outcomes <- errors.New("a secret")
		want("the store has failed")
		m.Run(ctx)
		want("stopping")
	})
}

func TestQuestionsAndScrapesBesideDecisions(t *testing.T) {
	r := newRig(t, nodup.Horizon{TTL: time.Hour})
	r.decide(0, "first")
	var askers sync.WaitGroup
	askers.Go(func() {
		for range 30 {
			if _, body := request(r.local(), "/api/why", url.Values{"key": {"first"}}); !strings.Contains(body, `"remembered":true`) {
				t.Error(body)
			}
			request(r.local(), "/api/status", nil)
			request(r.local(), "/api/hot", nil)
		}
	})
	for _, prefix := range numbered("batch", 30) {
		r.decide(0, numbered(prefix, 300)...)
		r.commit()
	}
	askers.Wait()
	r.watch.Close()
	if status, body := request(r.local(), "/api/why", url.Values{"key": {"first"}}); status != http.StatusServiceUnavailable {
		t.Errorf("why, of a store that is closed: %d %s", status, body)
	}
}

func TestAServedLedger(t *testing.T) {
	ledger, err := embedded.Open(t.TempDir(), embedded.Options{})
	check(t, err)
	m := New("serve", "test")
	counted := m.Answers().Ledger(ledger)
	claim := gate.Request{Op: gate.Claim, Key: gate.Key{ID: "a"}, Owner: "one", Lease: time.Hour}
	other := claim
	other.Owner = "two"
	replies, err := counted.Apply(t.Context(), []gate.Request{claim, other})
	check(t, err)
	_, err = counted.Apply(t.Context(), []gate.Request{{Op: gate.Complete, Key: claim.Key, Token: replies[0].Token, TTL: time.Hour}, other})
	check(t, err)
	_, _ = counted.Apply(t.Context(), []gate.Request{{Op: 99}})

	defer m.ProbeLedger(t.Context(), ledger)()
	await := func(ready bool) {
		for m.whyNotReady() == nil != ready {
			time.Sleep(10 * time.Millisecond)
		}
	}
	await(true)
	wantMetrics(t, m, map[string]float64{"nodup_live_keys": 1, "nodup_ledger_errors_total": 0})
	check(t, ledger.Close())
	await(false)
	_, _ = counted.Apply(t.Context(), []gate.Request{claim})
	wantMetrics(t, m, map[string]float64{
		`nodup_gate_claims_total{outcome="acquired"}`: 1, `nodup_gate_claims_total{outcome="pending"}`: 1, `nodup_gate_claims_total{outcome="completed"}`: 1,
		`nodup_gate_lease_steps_total{outcome="completed"}`: 1, "nodup_ledger_errors_total": 1,
	})
}
