package relay

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// addToKeys adds entries to keys in turn. Each payload counts its key's entries from 0.
func (r *rig) addToKeys(keys, from, to int) {
	r.Helper()
	r.exec(`INSERT INTO outbox (key, payload) SELECT n % $1, to_json(n / $1) FROM generate_series($2::int, $3 - 1) AS n`, keys, from, to)
}

// asReleased takes from the outbox what the first release did not give it.
func (r *rig) asReleased() {
	r.exec(`ALTER TABLE outbox DROP headers; DROP INDEX outbox_hashtextextended_id_idx`)
}

// asStranger has the relays use the outbox without owning it.
func (r *rig) asStranger() {
	r.exec(`GRANT SELECT, UPDATE, DELETE ON outbox TO ` + r.asGuest())
}

func TestEachKeyIsInOrderThroughFailuresAndRestarts(t *testing.T) {
	for seed, c := range []struct {
		relays, batch, concurrency, keys int
		released                         bool
	}{
		{relays: 3, batch: 1, concurrency: 8, keys: 40},
		{relays: 2, batch: 1, concurrency: 8, keys: 3},
		{relays: 2, batch: 1, concurrency: 1, keys: 10},
		{relays: 3, batch: 50, concurrency: 1, keys: 10},
		{relays: 2, batch: 1, concurrency: 8, keys: 10, released: true},
		{relays: 2, batch: 50, concurrency: 1, keys: 10, released: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			r := newRig(t)
			r.batch = c.batch
			r.concurrency = c.concurrency
			if c.released {
				r.asReleased()
				r.asStranger()
			}
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			next := map[string]int{}
			var early, repeated int
			r.answer = func(_ context.Context, e Entry) Result {
				mu.Lock()
				defer mu.Unlock()
				n, _ := strconv.Atoi(string(e.Payload))
				switch {
				case n > next[e.Key]:
					early++
				case n < next[e.Key]:
					repeated++
				case random.IntN(8) == 0:
					return failing
				default:
					next[e.Key]++
				}
				return acknowledged
			}
			const entries, step = 600, 150
			for range c.relays - 1 {
				r.start()
			}
			for n := 0; n < entries; n += step {
				stop := r.start()
				r.addToKeys(c.keys, n, n+step)
				r.await("progress", func() bool { return r.rows(isSent) >= n+step/3 })
				stop()
			}
			r.awaitRows(entries, isSent)
			mu.Lock()
			defer mu.Unlock()
			if early != 0 || repeated != 0 {
				t.Errorf("%d early, %d repeated", early, repeated)
			}
		})
	}
}

func TestOneSenderKeepsIDOrderWhenKeysRepeat(t *testing.T) {
	for _, batch := range []int{1, 50} {
		t.Run(fmt.Sprint(batch), func(t *testing.T) {
			r := newRig(t)
			r.batch = batch
			r.exec(`INSERT INTO outbox (key, payload) SELECT CASE WHEN n % 3 = 0 THEN n ELSE n % 2 END, to_json(n) FROM generate_series(0, 299) AS n`)
			r.drain(Counts{Sent: 300}, Backlog{})
			for i, e := range r.tried() {
				if string(e.Payload) != strconv.Itoa(i) {
					t.Fatalf("attempt %d was %s", i, e.Payload)
				}
			}
		})
	}
}

func TestOtherKeysPassALongQueue(t *testing.T) {
	r := newRig(t)
	r.concurrency = 3
	r.answer = func(ctx context.Context, e Entry) Result {
		switch e.Key {
		case "failing":
			return Result{Verdict: Failed, RetryAfter: time.Hour}
		case "slow", "slow too":
			<-ctx.Done()
			return failing
		}
		return acknowledged
	}
	r.exec(`INSERT INTO outbox (key, payload) SELECT key, '0' FROM unnest('{slow,slow too,failing}'::text[]) AS key, generate_series(1, 2000) ORDER BY key DESC`)
	r.add(1, 100)
	r.start()
	r.awaitRows(100, isSent)
	r.expectEachOnce(103)
}

func TestDeadEntryHoldsItsKey(t *testing.T) {
	r := newRig(t)
	r.answer = func(_ context.Context, e Entry) Result {
		if e.Key != "2" && string(e.Payload) == "1" {
			return refused
		}
		return acknowledged
	}
	r.addToKeys(3, 0, 300)
	r.drain(Counts{Sent: 102, Failed: 2, Died: 2}, Backlog{Pending: 196, Dead: 2})

	r.exec(`DELETE FROM outbox WHERE dead_at IS NOT NULL AND key = '0'`)
	r.drain(Counts{Sent: 98}, Backlog{Pending: 98, Dead: 1})

	r.answer = func(context.Context, Entry) Result { return acknowledged }
	r.options.RetryDead = true
	before := len(r.tried())
	r.drain(Counts{Revived: 1, Sent: 99}, Backlog{})
	for i, e := range r.tried()[before:] {
		if string(e.Payload) != strconv.Itoa(i+1) {
			t.Fatalf("attempt %d was %s", i, e.Payload)
		}
	}
}

func TestEntriesWithoutAnOrderWaitForNone(t *testing.T) {
	r := newRig(t)
	r.answer = func(_ context.Context, e Entry) Result {
		if string(e.Payload) == "0" {
			return refused
		}
		return acknowledged
	}
	r.exec(`INSERT INTO outbox (key, payload) SELECT key, to_json(n) FROM generate_series(0, 99) AS n, unnest('{"",k}'::text[]) AS key ORDER BY n`)
	r.drain(Counts{Sent: 99, Failed: 2, Died: 2}, Backlog{Pending: 99, Dead: 2})
	r.options.Unordered = true
	r.drain(Counts{Sent: 99}, Backlog{Dead: 2})
}

func TestReleasedOutboxIsUpgradedByItsOwner(t *testing.T) {
	r := newRig(t)
	r.asReleased()
	r.addToKeys(2, 0, 10)
	r.drain(Counts{Sent: 10}, Backlog{})
	r.exec(`SELECT headers, 'outbox_hashtextextended_id_idx'::regclass FROM outbox`)
	if strings.Contains(r.logged(), "WARN") {
		t.Error(r.logged())
	}
}

func TestReleasedOutboxOfAnotherRoleIsUpgradedAsTheWarningSays(t *testing.T) {
	r := newRig(t)
	r.asReleased()
	r.asStranger()
	r.add(1, 1)
	stop := r.start()
	r.awaitRows(1, isSent)
	_, quoted, _ := strings.Cut(r.logged(), "msg=")
	quoted, err := strconv.QuotedPrefix(quoted)
	r.check(err)
	warning, err := strconv.Unquote(quoted)
	r.check(err)
	for _, statement := range strings.Split(warning, "\n")[1:] {
		r.exec(statement)
	}
	r.exec(`INSERT INTO outbox (key, payload, headers) VALUES ('2', '2', '{"a": "b"}')`)
	r.awaitRows(2, isSent)
	if got := r.tried()[1].Headers["a"]; got != "b" {
		t.Errorf("the running relay sent the header %q", got)
	}
	stop()
	r.drain(Counts{}, Backlog{})
	if strings.Count(r.logged(), "WARN") != 1 {
		t.Error(r.logged())
	}
}

func TestHeadersReachTheLines(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO outbox (delivery_id, key, payload, headers) SELECT '00000000-0000-0000-0000-000000000000', k, '1', h::jsonb FROM (VALUES
		('a', '{"type": "say \"hi\"", "try": 2, "none": null}'), ('b', '["x"]'), ('c', NULL), ('b', NULL), ('d', 'null')) AS v(k, h)`)
	var out strings.Builder
	relay := r.relay()
	relay.to = Lines{&out}
	relay.options.UntilEnd = true
	left, err := relay.Run(t.Context())
	r.check(err)
	const want = `{"id":"0","key":"a","payload":1,"headers":{"try":"2","type":"say \"hi\""}}
{"id":"0","key":"c","payload":1}
{"id":"0","key":"d","payload":1}
`
	if got := strings.ReplaceAll(out.String(), "00000000-0000-0000-0000-000000000000", "0"); got != want || *left != (Backlog{Pending: 1, Dead: 1}) {
		t.Errorf("got %+v and\n%s", *left, got)
	}
	r.awaitRows(1, `last_error LIKE '%no JSON object%'`)
}

func TestHopelessEntriesAllDie(t *testing.T) {
	r := newRig(t)
	r.answer = func(context.Context, Entry) Result { return Result{Verdict: Hopeless} }
	const entries = 2 * suspectRefusals
	r.add(1, entries)
	r.drain(Counts{Failed: entries, Died: entries}, Backlog{Dead: entries})
}
