//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"
)

const (
	uniqueEvents    = `nodup_events_total{verdict="unique"}`
	duplicateEvents = `nodup_events_total{verdict="duplicate"}`
)

func requestsTo(system string) string { return `nodup_requests_total{system="` + system + `"}` }

// twiceAndOnce has one duplicate.
var twiceAndOnce = []string{`{"id":"s3cret-a"}`, `{"id":"s3cret-a"}`, `{"id":"s3cret-b"}`}

// TestListen runs every command that has --listen, and holds the alert rules and the manual to the metrics that they give.
func TestListen(t *testing.T) {
	t.Parallel()
	const rules = "../../examples/alerts.yml"
	promtool(t, "", "check", "rules", rules)
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")

	var mu sync.Mutex
	var scraped []string
	commands := map[string]func(*testing.T) string{
		"event time": listenInEventTime, "bitmap": listenToBitmap, "conflicts": listenToConflicts, "sql": listenToSQL, "worker": listenToWorker, "topic": listenToTopic,
		"table and relay": listenToTableAndRelay, "redis": listenToRedis, "serve": listenToServe, "proxy": listenToProxy,
	}
	t.Run("commands", func(t *testing.T) {
		for name, run := range commands {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				metrics := run(t)
				mu.Lock()
				defer mu.Unlock()
				scraped = append(scraped, metrics)
			})
		}
	})
	if len(scraped) < len(commands) {
		return // Some metrics are unknown, as a command has failed or been skipped.
	}
	all := strings.Join(scraped, "")
	for _, path := range []string{rules, "../../docs/monitoring.md"} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`nodup_[a-z_]+`).FindAllString(string(text), -1) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(all) {
				t.Errorf("%s names %s, which no command gives", path, name)
			}
		}
		for _, m := range regexp.MustCompile(`# TYPE (nodup_\w+)`).FindAllStringSubmatch(all, -1) {
			if path != rules && !strings.Contains(string(text), m[1]) {
				t.Errorf("%s leaves out %s", path, m[1])
			}
		}
	}
}

func listenInEventTime(t *testing.T) string {
	w := startWatched(t, "run", "--key", "source,id", "--time", "at", "--ttl", "1h", "--state", "state", "--out", "out", "--on-invalid", "pass", "--token", secret)
	event := func(id, at string) string {
		return fmt.Sprintf(`{"source":"web","id":"s3cret-%s","at":"2020-01-01T%s:00Z"}`, id, at)
	}
	w.write(event("a", "00:00"), event("b", "00:01"), event("a", "00:40"), event("c", "03:00"), event("d", "03:00"), event("b", "03:01"), event("e", "01:00"), "{")
	metrics := w.inspect(map[string]float64{
		uniqueEvents: 6, duplicateEvents: 1, `nodup_events_total{verdict="invalid"}`: 1, "nodup_late_events_total": 1,
		"nodup_escaped_duplicates_total": 1, "nodup_duplicate_age_seconds_sum": 2400, "nodup_old_duplicates_total": 1,
		"nodup_watermark_lag_seconds": some, "nodup_state_bytes": some, "nodup_live_keys": some, "nodup_checkpoint_bytes": some, "nodup_requests_total": 0,
	})
	w.wantText(w.call(w.url+"/api/status", ""), "--key source,id", "1h of event time", "at least once")
	w.wantText(w.why("web,s3cret-c"), "401")
	w.token = secret
	w.wantText(w.why("web,s3cret-c"), `"remembered":true`, `"line":4`, `"expires":"2020-01-01T04:00:00Z"`)
	w.wantText(w.why(event("z", "00:00")), `"remembered":false`)
	w.wantText(w.why("web"), "400", "give 2 parts")
	w.stop()
	return metrics
}

func listenToBitmap(t *testing.T) string {
	w := startWatched(t, "run", "--key", "id", "--store", "bitmap", "--state", "state")
	w.write(`{"id":7}`, `{"id":7}`, `{"id":8}`)
	metrics := w.inspect(map[string]float64{duplicateEvents: 1, "nodup_live_keys": 2, "nodup_state_bytes": some, "nodup_duplicate_age_seconds_count": 0})
	w.wantText(w.why("8"), `"remembered":true`)
	w.wantText(w.call(w.url+"/api/hot", ""), `"parts":["7"],"duplicates":1`)
	w.stop()
	return metrics
}

func listenToConflicts(t *testing.T) string {
	w := startWatched(t, "run", "--key", "id", "--compare", "amount")
	w.write(`{"id":7,"amount":1}`, `{"id":7,"amount":2}`, `{"id":7,"amount":2,"attempt":2}`, `{"id":7,"amount":1,"to":"s3cret"}`)
	metrics := w.inspect(map[string]float64{
		uniqueEvents: 2, "nodup_conflict_events_total": 1,
		"nodup_compared_duplicates_total": 2, "nodup_differing_duplicates_total": 1, `nodup_differing_fields_total{field="to"}`: 1,
	})
	w.wantText(w.why("7"), `"remembered":true`, `"line":1`)
	w.wantText(w.call(w.url+"/api/hot", ""), `"parts":["7"],"duplicates":2`)
	w.stop()
	return metrics
}

func listenToSQL(t *testing.T) string {
	dir := t.TempDir()
	script := fmt.Sprintf(`CREATE TABLE earlier (id STRING) WITH ('connector' = 'filesystem', 'path' = '%s/earlier.jsonl', 'format' = 'json');
		CREATE TABLE live (id STRING) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'json');
		SELECT DISTINCT id FROM earlier; SELECT DISTINCT id FROM live;`, dir)
	for name, text := range map[string]string{"job.sql": script, "earlier.jsonl": strings.Join(twiceAndOnce, "\n")} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	w := startWatched(t, "sql", filepath.Join(dir, "job.sql"))
	w.write(twiceAndOnce...)
	metrics := w.inspect(map[string]float64{uniqueEvents: 4, duplicateEvents: 2, "nodup_state_bytes": some})
	w.stop()
	return metrics
}

func produceLines(t *testing.T, addr, topic string, lines ...string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, line := range lines {
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(line)).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}

func listenToWorker(t *testing.T) string {
	addr := testenv.Kafka(t)
	in := testenv.Topic(t, addr, 2)
	produceLines(t, addr, in, twiceAndOnce...)
	args := []string{"run", "--key", "id", "--ttl", "1h", "kafka://" + addr + "/" + in, "--out", "kafka://" + addr + "/" + testenv.Name(t)}
	w := startWatched(t, args...)
	metrics := w.inspect(map[string]float64{
		uniqueEvents: 2, duplicateEvents: 1, "nodup_consumer_lag_records": 0, "nodup_shard_events_total": 3, "nodup_live_keys": 2, requestsTo("kafka"): some,
	})
	w.stop()

	// A worker without its disk replays the changelog, which is no new work, before it is ready.
	w = startWatched(t, args...)
	w.await(map[string]float64{"nodup_ready": 1})
	w.inspect(map[string]float64{"nodup_live_keys": 2, "nodup_shard_events_total": 0, "nodup_escaped_duplicates_total": 0})
	for _, key := range []string{"s3cret-a", "s3cret-b"} {
		w.wantText(w.why(key), `"remembered":true`, `"input":"`+in, `"offset":`)
	}
	w.stop()
	return metrics
}

// listenToTopic has a job that is stuck, because nobody reads its output.
func listenToTopic(t *testing.T) string {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in"))
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	addr, pipe := broker.ListenAddrs()[0], newPipe(t)
	w := startWatched(t, "run", "kafka://"+addr+"/in", "--out", pipe.Name())
	produceLines(t, addr, "in", strings.Repeat("x", 500_000))
	w.await(map[string]float64{"nodup_shard_events_total": 1})
	for lag := regexp.MustCompile(`nodup_consumer_lag_records\S+ [1-9]\d`); !lag.MatchString(w.await(nil)); {
		produceLines(t, addr, "in", "more")
	}
	go func() { _, _ = io.Copy(io.Discard, pipe) }()
	metrics := w.inspect(map[string]float64{"nodup_consumer_lag_records": 0, uniqueEvents: 2, requestsTo("kafka"): some})
	w.stop()
	return metrics
}

func listenToTableAndRelay(t *testing.T) string {
	database := testenv.Postgres(t) + "&sslpassword=" + secret
	args := []string{"run", "--key", "id", "--out", database, "--table", "events", "--outbox", "outbox"}
	w := startWatched(t, args...)
	w.write(twiceAndOnce[2])
	w.await(map[string]float64{uniqueEvents: 1, "nodup_checkpoint_duration_seconds_count": some, "nodup_live_keys": 1})
	w.stop()
	w = startWatched(t, args...)
	w.write(twiceAndOnce[0], twiceAndOnce[0], twiceAndOnce[0], twiceAndOnce[2])
	metrics := w.inspect(map[string]float64{
		uniqueEvents: 1, `nodup_duplicates_caught_total{layer="store"}`: 2, `nodup_duplicates_caught_total{layer="database"}`: 1, requestsTo("postgres"): some,
	})
	w.stop()

	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "s3cret-b") {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer receiver.Close()
	w = startWatched(t, "relay", database, "--outbox", "outbox", "--to", receiver.URL+"/"+secret, "--max-attempts", "1")
	metrics += w.inspect(map[string]float64{
		`nodup_relay_attempts_total{outcome="sent"}`: 1, `nodup_relay_attempts_total{outcome="failed"}`: 1,
		`nodup_relay_entries_total{outcome="died"}`: 1, requestsTo("postgres"): some,
	})
	w.stop()
	return metrics
}

func listenToRedis(t *testing.T) string {
	server := testenv.OwnRedis(t)
	w := startWatched(t, "run", "--key", "id", "--ttl", "1h", "--namespace", "n", "--store", server.Addr, "--on-store-error", "allow")
	proxy := startWatched(t, "proxy", "--store", server.Addr, "--http", "127.0.0.1:0", "--upstream", w.url)
	w.write(twiceAndOnce...)
	metrics := w.inspect(map[string]float64{uniqueEvents: 2, duplicateEvents: 1, requestsTo("redis"): some})
	proxy.inspect(map[string]float64{requestsTo("redis"): some})
	w.wantText(w.why("s3cret-a"), "404")

	server.Stop()
	w.write(`{"id":"c"}`)
	w.await(map[string]float64{"nodup_ready": 0, "nodup_ledger_errors_total": some, `nodup_unchecked_events_total{outcome="unguarded"}`: some})
	proxy.await(map[string]float64{"nodup_ready": 0})
	proxy.wantText(proxy.call(proxy.url+"/readyz", "")+proxy.call(proxy.url+"/healthz", ""), "503\nthe ledger does not answer", "200\nok")
	return metrics
}

func listenToServe(t *testing.T) string {
	w := startWatched(t, "serve", "--state", "state", "--resp", "127.0.0.1:0", "--http", "127.0.0.1:0")
	client := goredis.NewClient(&goredis.Options{Addr: strings.TrimPrefix(w.nextAddress(), "redis://"), ReadTimeout: -1})
	defer func() { _ = client.Close() }()
	api := w.nextAddress()
	for range 3 {
		w.must(client.SetNX(t.Context(), secret, 1, 0).Err())
	}
	w.must(client.Do(t.Context(), "NODUP.CLAIM", secret).Err())
	w.call(api+"/v1/claim", `{"namespace":"orders","key":"s3cret"}`)
	metrics := w.inspect(map[string]float64{
		`nodup_gate_claims_total{outcome="acquired"}`: 3, `nodup_gate_claims_total{outcome="completed"}`: 2, "nodup_live_keys": 3, "nodup_ledger_errors_total": 0,
	})
	w.stop()
	return metrics
}

func listenToProxy(t *testing.T) string {
	upstream := newShop(t, (*httptest.Server).Start)
	w := startWatched(t, "proxy", "--state", "state", "--http", "127.0.0.1:0", "--upstream", upstream.URL+"/"+secret)
	address := w.nextAddress()
	for _, body := range []string{"same", "same", "same", "other"} {
		w.call(address, body, "Idempotency-Key", secret, "Authorization", "Bearer "+secret)
	}
	metrics := w.inspect(map[string]float64{
		`nodup_gate_outcomes_total{outcome="ran"}`: 1, `nodup_gate_outcomes_total{outcome="replayed"}`: 2, `nodup_gate_outcomes_total{outcome="conflict"}`: 1,
	})
	w.stop()
	return metrics
}
