package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/postgres"
)

var (
	acknowledged = Result{Verdict: Acknowledged}
	refused      = Result{Verdict: Refused, Reason: "refused"}
	failing      = Result{Verdict: Failed, Reason: "failing"}
)

// A rig is an outbox on the real server, and the destination and log of its relays.
type rig struct {
	*testing.T
	conn               *pgx.Conn
	options            Options
	poll               time.Duration
	batch, concurrency int
	answer             func(context.Context, Entry) Result

	mu       sync.Mutex
	attempts []Entry
	log      strings.Builder
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigAt(t, testenv.Postgres(t))
}

func rigAt(t *testing.T, url string) *rig {
	r := &rig{T: t, conn: testenv.Connect(t, url), poll: 10 * time.Millisecond, batch: 1, concurrency: 1}
	r.answer = func(context.Context, Entry) Result { return acknowledged }
	config, err := pg.Config(url)
	r.check(err)
	r.options = Options{Database: config, Outbox: "outbox", Lease: time.Hour, KeepSent: -1}
	r.create()
	return r
}

func (r *rig) create() {
	_, err := postgres.OpenOutbox(r.Context(), r.conn, "outbox")
	r.check(err)
}

// asGuest has the relays connect as a new role, which has no rights yet.
func (r *rig) asGuest() (role string) {
	address, role := testenv.Guest(r, r.options.Database.ConnString())
	config, err := pg.Config(address)
	r.check(err)
	r.options.Database = config
	return role
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) exec(sql string, args ...any) {
	r.Helper()
	_, err := r.conn.Exec(r.Context(), sql, args...)
	r.check(err)
}

func (r *rig) schema() (name string) {
	r.check(r.conn.QueryRow(r.Context(), `SELECT current_schema()`).Scan(&name))
	return name
}

// add gives each entry its number as its key.
func (r *rig) add(from, to int) {
	r.Helper()
	r.exec(`INSERT INTO outbox (key, payload) SELECT n, to_json(n) FROM generate_series($1::int, $2) AS n`, from, to)
}

func (r *rig) rows(where string) (n int) {
	r.Helper()
	r.check(r.conn.QueryRow(r.Context(), `SELECT count(*) FROM outbox WHERE `+where).Scan(&n))
	return n
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s; the log:\n%s", what, r.logged())
		}
	}
}

func (r *rig) awaitRows(n int, where string) {
	r.Helper()
	r.await(fmt.Sprint(n, " rows where ", where), func() bool { return r.rows(where) == n })
}

func (r *rig) awaitLog(text string) {
	r.Helper()
	r.await(text, func() bool { return strings.Contains(r.logged(), text) })
}

func (r *rig) relay() *Relay {
	relay := New(r.options, r, slog.New(slog.NewTextHandler(r, nil)))
	relay.poll = r.poll
	relay.judge.firstWait = time.Millisecond
	return relay
}

// start runs a relay until stop is called, or the test ends.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	relay := r.relay()
	var wg sync.WaitGroup
	wg.Go(func() {
		if _, err := relay.Run(ctx); !errors.Is(err, context.Canceled) {
			r.Errorf("the relay ended with %v", err)
		}
	})
	stop = func() { cancel(); wg.Wait() }
	r.Cleanup(stop)
	return stop
}

// drain runs a relay to the end of the outbox.
func (r *rig) drain(want Counts, wantLeft Backlog) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	relay := r.relay()
	relay.options.UntilEnd = true
	left, err := relay.Run(ctx)
	r.check(err)
	if relay.Counts() != want || *left != wantLeft {
		r.Errorf("got %+v and %+v, want %+v and %+v", relay.Counts(), *left, want, wantLeft)
	}
}

func (r *rig) tried() []Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.attempts)
}

// expectEachOnce checks the keys from 1 to n.
func (r *rig) expectEachOnce(n int) {
	r.Helper()
	tried, keys := r.tried(), map[string]bool{}
	for _, e := range tried {
		keys[e.Key] = true
	}
	if missing, duplicate := n-len(keys), len(tried)-len(keys); missing != 0 || duplicate != 0 {
		r.Errorf("%d missing, %d duplicate", missing, duplicate)
	}
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) Limits() (batch, concurrency int) { return r.batch, r.concurrency }
func (r *rig) String() string                   { return "the rig" }

func (r *rig) Send(ctx context.Context, entries []Entry) (results []Result, _ error) {
	failedKeys := map[string]bool{}
	for _, e := range entries {
		if failedKeys[e.Key] {
			results = append(results, Result{Verdict: Skipped})
			continue
		}
		r.mu.Lock()
		r.attempts = append(r.attempts, e)
		r.mu.Unlock()
		result := r.answer(ctx, e)
		failedKeys[e.Key] = e.Ordered && result.Verdict != Acknowledged
		results = append(results, result)
	}
	return results, nil
}

// hold makes the attempts of one key hang until letGo is called.
func (r *rig) hold(key string) (letGo func()) {
	gate := make(chan struct{})
	r.answer = func(ctx context.Context, e Entry) Result {
		if e.Key == key {
			select {
			case <-gate:
			case <-ctx.Done():
				return failing
			}
		}
		return acknowledged
	}
	return func() { close(gate) }
}
