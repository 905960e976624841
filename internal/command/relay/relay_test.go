package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/postgres"
)

const isSent = "sent_at IS NOT NULL"

func TestOneAtATimeKeepsIDOrder(t *testing.T) {
	r := newRig(t)
	r.add(1, 300)
	r.exec(`UPDATE outbox SET key = key WHERE id % 3 = 0`) // The rows now lie out of order.
	r.drain(Counts{Sent: 300}, Backlog{})
	for i, e := range r.tried() {
		if want := strconv.Itoa(i + 1); e.Key != want || string(e.Payload) != want {
			t.Fatalf("attempt %s was %+v", want, e)
		}
	}
}

func TestLateCommitIsSentWithoutPolling(t *testing.T) {
	r := newRig(t)
	r.poll = time.Hour
	late, err := testenv.Connect(t, r.options.Database.ConnString()).Begin(t.Context())
	r.check(err)
	_, err = late.Exec(t.Context(), `INSERT INTO outbox (key, payload) VALUES ('1', '1')`)
	r.check(err)
	r.start()
	for n := 2; n <= 5; n++ {
		r.add(n, n)
		r.awaitRows(n-1, isSent)
	}
	r.check(late.Commit(t.Context()))
	r.awaitRows(5, isSent)
	r.expectEachOnce(5)
}

func TestPollingNeedsNoTrigger(t *testing.T) {
	r := newRig(t)
	r.exec(`DROP TRIGGER nodup_wake ON outbox`)
	r.start()
	for n := 1; n <= 3; n++ {
		r.add(n, n)
		r.awaitRows(n, isSent)
	}
}

func TestSeveralRelaysSendEachEntryOnce(t *testing.T) {
	r := newRig(t)
	const relays, entries = 3, 3000
	// No attempt ends before every relay has one.
	var waiting atomic.Int32
	all := make(chan struct{})
	r.answer = func(context.Context, Entry) Result {
		if waiting.Add(1) == relays {
			close(all)
		}
		<-all
		return acknowledged
	}
	for range relays {
		r.start()
	}
	for n := 0; n < entries; n += 300 {
		r.add(n+1, n+300)
	}
	r.awaitRows(entries, isSent)
	r.expectEachOnce(entries)
}

func TestSlowEntryKeepsItsLeaseAndHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.concurrency = 2
	r.options.Lease = time.Second
	letGo := r.hold("1")
	r.add(1, 200)
	r.start()
	r.awaitRows(199, isSent)
	r.awaitRows(1, `id = 1 AND due_at > now() AND now() > (SELECT max(sent_at) FROM outbox) + interval '1.5s'`)
	letGo()
	r.awaitRows(200, isSent)
	r.expectEachOnce(200)
}

func TestPoisonedEntryHoldsUpNoOther(t *testing.T) {
	for _, verdict := range []Verdict{Failed, Unavailable} {
		t.Run(fmt.Sprint(verdict), func(t *testing.T) {
			r := newRig(t)
			r.answer = func(_ context.Context, e Entry) Result {
				if e.Key == "1" {
					return Result{Verdict: verdict, Reason: "poison"}
				}
				return acknowledged
			}
			r.add(1, 100)
			r.start()
			r.awaitRows(99, isSent)
			r.awaitRows(1, `attempts > 3 AND last_error = 'poison' AND dead_at IS NULL`)
		})
	}
}

func TestRetryAfterStopsTheRelayAndFreesItsClaims(t *testing.T) {
	r := newRig(t)
	r.answer = func(context.Context, Entry) Result {
		return Result{Verdict: Unavailable, Reason: "busy", RetryAfter: 30 * time.Minute}
	}
	r.add(1, 100)
	stop := r.start()
	r.awaitRows(1, `attempts = 1 AND due_at > now() + interval '25 min'`)
	r.awaitRows(99, `attempts = 0 AND due_at IS NULL AND claimed_by IS NULL`)
	stop()
	r.expectEachOnce(1)
}

func TestDeadEntriesAreKeptAndRetried(t *testing.T) {
	r := newRig(t)
	r.batch = 1000
	r.options.KeepSent = 0
	const entries = 2*stepRows + 100
	r.answer = func(_ context.Context, e Entry) Result {
		return []Result{acknowledged, refused}[e.Key[len(e.Key)-1]%2]
	}
	r.add(1, entries)
	r.drain(Counts{Sent: entries / 2, Pruned: entries / 2, Failed: entries / 2, Died: entries / 2}, Backlog{Dead: entries / 2})
	r.awaitRows(entries/2, `last_error = 'refused' AND attempts = 1`)

	r.answer = func(context.Context, Entry) Result { return acknowledged }
	r.drain(Counts{}, Backlog{Dead: entries / 2})
	r.options.RetryDead = true
	r.drain(Counts{Revived: entries / 2, Sent: entries / 2, Pruned: entries / 2}, Backlog{})
	ids := map[string]bool{}
	for _, e := range r.tried() {
		ids[e.ID] = true
	}
	if len(ids) != entries {
		t.Errorf("%d ids for %d entries", len(ids), entries)
	}
}

func TestMaxAttempts(t *testing.T) {
	r := newRig(t)
	r.options.MaxAttempts = 3
	r.answer = func(context.Context, Entry) Result { return failing }
	r.add(1, 2)
	r.drain(Counts{Failed: 6, Died: 2}, Backlog{Dead: 2})
}

func TestOnlyOldSentEntriesArePruned(t *testing.T) {
	r := newRig(t)
	r.add(1, 2*stepRows+3)
	r.exec(`UPDATE outbox SET created_at = now() - interval '9 days',
		sent_at = CASE WHEN id = 1 THEN now() - interval '23h' WHEN id > 3 THEN now() - interval '25h' END,
		dead_at = CASE WHEN id = 2 THEN now() - interval '9 days' END`)
	r.drain(Counts{Sent: 1}, Backlog{Dead: 1})
	r.options.KeepSent = 24 * time.Hour
	r.drain(Counts{Pruned: 2 * stepRows}, Backlog{Dead: 1})
	r.awaitRows(3, "id <= 3")
}

func TestStoppingFinishesTheAttemptAndFreesTheRest(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	r.answer = func(context.Context, Entry) Result {
		cancel()
		return acknowledged
	}
	r.add(1, 100)
	if left, err := r.relay().Run(ctx); !errors.Is(err, context.Canceled) || left == nil || left.Pending != 99 {
		t.Fatalf("left %+v, with %v", left, err)
	}
	r.awaitRows(99, `attempts = 0 AND due_at IS NULL AND sent_at IS NULL`)
}

func TestOldAcknowledgementSparesARecreatedOutbox(t *testing.T) {
	r := newRig(t)
	letGo := r.hold("1")
	r.add(1, 1)
	r.start()
	r.await("the attempt", func() bool { return len(r.tried()) == 1 })
	r.exec(`DROP TABLE outbox`)
	r.awaitLog("does not exist")
	tx, err := r.conn.Begin(t.Context())
	r.check(err)
	outbox, err := postgres.OpenOutbox(t.Context(), tx, "outbox")
	r.check(err)
	r.check(outbox.Add(t.Context(), tx, postgres.Message{Key: "2", Payload: []byte("2")}))
	r.exec(`UPDATE outbox SET due_at = now() + interval '1h'`)
	r.add(3, 3)
	r.check(tx.Commit(t.Context()))
	letGo()
	r.awaitRows(1, "key = '3' AND "+isSent)
	r.awaitRows(1, "id = 1 AND sent_at IS NULL AND attempts = 0")
}

func TestClaimsAreBoundedInBytes(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO outbox (key, payload) SELECT n, to_json(repeat('x', $1)) FROM generate_series(1, 3) AS n`, claimBytes/2)
	name, _, err := pg.Resolve(t.Context(), r.conn, "outbox")
	r.check(err)
	for _, want := range []int{2, 1, 0} {
		if claims, _, err := (&table{db: r.conn, name: name, lease: time.Hour}).claim(t.Context(), request{look: 1000, take: 1000}); err != nil || len(claims) != want {
			t.Fatalf("%d claims, want %d; %v", len(claims), want, err)
		}
	}
}

func TestOddNames(t *testing.T) {
	for i, name := range []string{"Order Outbox", `x"; SELECT 1; --`, "it's $$ 100%s $1", "a.b", "select", "again", strings.Repeat("é", 31)} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			r := newRig(t)
			r.options.Outbox = r.schema() + "." + pg.Quote(name)
			r.poll = time.Hour
			r.start()
			r.awaitLog("so it was created")
			for n := 1; n <= 3; n++ {
				r.exec(`INSERT INTO ` + pg.Quote(name) + ` (key, payload) VALUES ('k', '{}')`)
				r.await("the entry", func() bool { return len(r.tried()) == n })
			}
		})
	}
}

func TestRelayThatMayNotCreateWaitsForTheOutbox(t *testing.T) {
	r := newRig(t)
	role := r.asGuest()
	r.exec(fmt.Sprintf(`DROP TABLE outbox; ALTER DEFAULT PRIVILEGES IN SCHEMA %s GRANT SELECT, UPDATE, DELETE ON TABLES TO %s`, r.schema(), role))
	r.options.KeepSent = time.Hour
	r.start()
	r.awaitLog("waiting for another user")
	r.create()
	r.add(1, 1)
	r.awaitRows(1, isSent)
}

func TestServerCrashesDuringAnAttempt(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgres(t)
	r := rigAt(t, server.Addr)
	r.poll = time.Hour
	letGo := r.hold("50")
	r.add(1, 200)
	r.start()
	r.awaitRows(49, isSent)
	server.Crash()
	letGo()
	r.awaitLog("trying again")
	server.Start()
	r.conn = testenv.Connect(t, server.Addr)
	r.exec(`UPDATE outbox SET due_at = now() WHERE claimed_by IS NOT NULL`) // as after a long outage
	r.add(201, 201)
	r.awaitRows(201, isSent)
	r.add(202, 202)
	r.awaitRows(202, isSent)
	r.expectEachOnce(202)
}

type fullDisk struct{ once sync.Once }

func (f *fullDisk) Write(p []byte) (n int, err error) {
	err = errors.New("no space")
	f.once.Do(func() { n, err = len(p), nil })
	return n, err
}

func TestFailedWriteEndsTheRelayAndLosesNothing(t *testing.T) {
	r := newRig(t)
	r.add(1, 2500)
	if _, err := New(r.options, Lines{new(fullDisk)}, slog.New(slog.DiscardHandler)).Run(t.Context()); err == nil || !strings.Contains(err.Error(), "no space") {
		t.Fatalf("got %v", err)
	}
	r.batch = 1000
	r.drain(Counts{Sent: 1500}, Backlog{})
}

func TestLinesGiveUpOnAPipeThatNobodyReads(t *testing.T) {
	unread, out := io.Pipe()
	defer func() { _ = unread.Close() }()
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if results, err := (Lines{out}).Send(ctx, []Entry{{Payload: []byte("1")}}); results != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, %v", results, err)
	}
}
