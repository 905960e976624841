//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"
)

// A supervised command is started again whenever it has ended, as a run does that finds the server down.
type supervised struct {
	args   []string
	cmd    *exec.Cmd
	exited chan struct{}
	stderr bytes.Buffer
}

func (s *supervised) keepUp(ctx context.Context, t *testing.T) {
	if s.cmd != nil {
		select {
		case <-s.exited:
		default:
			return
		}
	}
	cmd, exited := exec.CommandContext(ctx, "nodup", s.args...), make(chan struct{})
	cmd.Stderr = &s.stderr
	if cmd.Start() != nil {
		t.Fatalf("cannot start %s: %v", s.args[0], ctx.Err())
	}
	s.cmd = cmd
	s.exited = exited
	go func() { _ = cmd.Wait(); close(exited) }()
}

func (s *supervised) kill() {
	_ = s.cmd.Process.Kill()
	<-s.exited
}

// TestPostgresUnderRandomKills has two pipelines, from a topic and from a file, write the same events to one table.
func TestPostgresUnderRandomKills(t *testing.T) {
	t.Parallel()
	const faults, eventsPerStep = 16, 40
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, broker, dir := testenv.OwnPostgres(t), testenv.Kafka(t), t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	topic := testenv.Topic(t, broker, 3)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))
	must(err)
	defer client.Close()
	input, err := os.Create(filepath.Join(dir, "in.jsonl"))
	must(err)
	defer func() { must(input.Close()) }()

	var mu sync.Mutex
	delivered := map[int]map[string]bool{} // the ids under which each event came
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e struct{ ID int }
		if json.NewDecoder(r.Body).Decode(&e) != nil {
			w.WriteHeader(http.StatusRequestTimeout)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if delivered[e.ID] == nil {
			delivered[e.ID] = map[string]bool{}
		}
		delivered[e.ID][r.Header.Get("Idempotency-Key")] = true
	}))
	defer receiver.Close()

	run := func(state string, more ...string) *supervised {
		return &supervised{args: append([]string{"run", "--key", "id", "--out", server.Addr, "--table", "t", "--outbox", "o",
			"--state", filepath.Join(dir, state), "--memory", "64MiB"}, more...)}
	}
	relay := &supervised{args: []string{"relay", server.Addr, "--outbox", "o", "--to", receiver.URL, "--lease", "1s"}}
	all := []*supervised{run("topic", "kafka://"+broker+"/"+topic), run("file", input.Name(), "--follow"), relay}

	seed := fnv.New64()
	_, _ = seed.Write([]byte(os.Getenv("NODUP_TEST_SEED")))
	random, events := rand.New(rand.NewPCG(seed.Sum64(), 0)), 0
	// An event goes to either input or both, so each pipeline has some that only it can lose.
	feed := func() {
		for range eventsPerStep {
			for _, id := range []int{events, random.IntN(events + 1)} {
				value := fmt.Appendf(nil, `{"id":%d,"amount":%d.10}`, id, id)
				if id%3 != 0 {
					client.Produce(ctx, &kgo.Record{Key: fmt.Append(nil, random.Int()), Value: value}, func(_ *kgo.Record, err error) {
						if err != nil {
							t.Error(err)
						}
					})
				}
				if id%3 != 1 {
					_, err := input.Write(append(value[:len(value):len(value)], '\n'))
					must(err)
				}
			}
			events++
		}
	}
	progress := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(delivered)
	}
	for fault := range faults {
		// Each fault comes at a random moment while events flow.
		for before, steps := progress(), random.IntN(8); steps >= 0; time.Sleep(20 * time.Millisecond) {
			for _, s := range all {
				s.keepUp(ctx, t)
			}
			if progress() > before {
				steps--
			}
			must(ctx.Err())
			if events < progress()+20*eventsPerStep || progress() > before {
				feed()
			}
		}
		if fault%4 == 3 {
			server.Crash()
			server.Start()
		} else if all[fault%4].kill(); fault == 8 {
			must(os.RemoveAll(filepath.Join(dir, "topic")))
		}
	}
	must(client.Flush(ctx))
	for _, s := range all {
		s.kill()
		args := append(s.args[:len(s.args):len(s.args)], "--until-end")
		if s == all[1] {
			args = s.args[:len(s.args)-1]
		}
		if output, err := exec.CommandContext(ctx, "nodup", args...).CombinedOutput(); err != nil || strings.Contains(s.stderr.String(), "DATA RACE") {
			t.Fatalf("%v\n%s%s", err, &s.stderr, output)
		}
	}

	var rows, exact, entries, entryKeys int
	conn, err := pgx.Connect(ctx, server.Addr)
	must(err)
	must(conn.QueryRow(ctx, `SELECT count(*), count(*) FILTER (WHERE amount::text = id || '.10'), (SELECT count(*) FROM o), (SELECT count(DISTINCT key) FROM o) FROM t`).
		Scan(&rows, &exact, &entries, &entryKeys))
	must(conn.Close(ctx))
	receiver.Close()
	twice := 0
	for _, ids := range delivered {
		twice += len(ids) - 1
	}
	got := fmt.Sprintf("rows: %d missing, %d wrong; entries: %d missing, %d duplicate; deliveries: %d missing, %d under a second id",
		events-rows, rows-exact, events-entryKeys, entries-entryKeys, events-len(delivered), twice)
	t.Logf("%d events; %s", events, got)
	if rows != events || exact != events || entries != events || entryKeys != events || len(delivered) != events || twice != 0 {
		t.Errorf("%s\n%s\n%s", &all[0].stderr, &all[1].stderr, &relay.stderr)
	}
}
