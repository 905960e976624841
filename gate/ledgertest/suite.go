package ledgertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/nodup/gate"
)

// Run tests a ledger whose clock is the real one. Each test calls open, which arranges
// for the ledger to be closed. It need not be empty: the tests keep to random namespaces.
func Run(t *testing.T, open func(t *testing.T) gate.Ledger) {
	for name, test := range map[string]func(*suite){
		"Steps":           (*suite).steps,
		"Fingerprints":    (*suite).fingerprints,
		"Peek":            (*suite).peek,
		"Resent":          (*suite).resent,
		"StalledHolder":   (*suite).stalledHolder,
		"DeadWorker":      (*suite).deadWorker,
		"Horizon":         (*suite).horizon,
		"Keys":            (*suite).keys,
		"Limits":          (*suite).limits,
		"Batches":         (*suite).batches,
		"OpposedBatches":  (*suite).opposedBatches,
		"AgreesWithRules": (*suite).agreesWithRules,
		"Linearizable":    (*suite).linearizable,
	} {
		t.Run(name, func(t *testing.T) { test(&suite{t, open(t), rand.Text()}) })
	}
}

type suite struct {
	*testing.T
	ledger    gate.Ledger
	namespace string
}

// A short lease or TTL has ended once outlast returns, and a long one does not end during a test.
const short, long = time.Millisecond, 30 * time.Minute

func outlast() { time.Sleep(short + slack) }

func (s *suite) claim(id, owner string, lease time.Duration) gate.Request {
	return gate.Request{Op: gate.Claim, Key: gate.Key{Namespace: s.namespace, ID: id}, Owner: owner, Lease: lease}
}

// next returns a later request by the holder of a claim.
func next(op gate.Op, claim gate.Request, token int64) gate.Request {
	q := gate.Request{Op: op, Key: claim.Key, Token: token, Lease: long, TTL: long}
	if op == gate.Complete {
		q.Result = []byte(claim.Owner)
	}
	return q
}

func (s *suite) apply(requests ...gate.Request) []gate.Reply {
	s.Helper()
	replies, err := s.ledger.Apply(s.Context(), requests)
	if err != nil || len(replies) != len(requests) {
		s.Fatalf("%d replies to %d requests: %v", len(replies), len(requests), err)
	}
	return replies
}

func (s *suite) want(status gate.Status, q gate.Request) gate.Reply {
	s.Helper()
	reply := s.apply(q)[0]
	if reply.Status != status {
		s.Fatalf("%v of %.40q: %v, want %v", q.Op, q.Key.ID, reply.Status, status)
	}
	return reply
}

func (s *suite) wantResult(key gate.Key, want []byte) {
	s.Helper()
	got := s.want(gate.Completed, gate.Request{Op: gate.Claim, Key: key, Owner: "reader", Lease: long}).Result
	if !bytes.Equal(got, want) {
		s.Fatalf("the result of %.40q is %.40q, want %.40q", key.ID, got, want)
	}
}

func (s *suite) wantAbove(token, earlier int64) {
	s.Helper()
	if token <= earlier || token >= 1<<53 {
		s.Fatalf("token %d follows %d", token, earlier)
	}
}

func (s *suite) steps() {
	a, b := s.claim("k", "a", long), s.claim("k", "b", long)
	for _, op := range []gate.Op{gate.Renew, gate.Complete, gate.Release} {
		s.want(gate.Lost, next(op, a, 1))
	}
	first := s.want(gate.Acquired, a).Token
	s.wantAbove(first, 0)
	if wait := s.want(gate.Pending, b).RetryAfter; wait <= long/2 || wait > long {
		s.Fatalf("retry after %v, under a lease of %v", wait, long)
	}
	s.want(gate.Released, next(gate.Release, a, first))
	s.want(gate.Lost, next(gate.Renew, a, first))
	s.want(gate.Lost, next(gate.Complete, a, first))
	second := s.want(gate.Acquired, b).Token
	s.wantAbove(second, first)
	s.want(gate.Completed, next(gate.Complete, b, second))
	s.want(gate.Lost, next(gate.Release, b, second))
	s.want(gate.Lost, next(gate.Renew, b, second))
	s.wantResult(a.Key, []byte("b"))
}

func (s *suite) peek() {
	holder, peek := s.claim("k", "a", long), s.claim("k", "b", long)
	holder.Fingerprint = []byte("x")
	peek.Peek = true
	first := s.want(gate.Acquired, peek)
	if first.Token != 0 {
		s.Skip("the ledger takes a peek for a claim, as it may")
	}
	if first.Record != nil {
		s.Fatalf("an unknown key has the record %+v", first.Record)
	}
	token := s.want(gate.Acquired, holder).Token
	wantRecord := func(r *gate.Record, owner string) {
		s.Helper()
		if r == nil || r.Token != token || r.Owner != owner || r.Done != (owner == "") || string(r.Fingerprint) != "x" {
			s.Fatalf("the record is %+v, want the token %d and the owner %q", r, token, owner)
		}
	}
	wantRecord(s.want(gate.Pending, peek).Record, "a")

	renew := next(gate.Renew, holder, token)
	renew.Lease = short
	s.want(gate.Acquired, renew)
	outlast()
	wantRecord(s.want(gate.Acquired, peek).Record, "a")

	s.want(gate.Completed, next(gate.Complete, holder, token))
	done := s.want(gate.Completed, peek)
	wantRecord(done.Record, "")
	if string(done.Result) != "a" {
		s.Fatalf("the result is %q", done.Result)
	}
	peek.Fingerprint = []byte("y")
	wantRecord(s.want(gate.Conflict, peek).Record, "")
}

func (s *suite) fingerprints() {
	a, other, same := s.claim("k", "a", short), s.claim("k", "b", long), s.claim("k", "c", long)
	a.Fingerprint = []byte("x\x00")
	other.Fingerprint = []byte("x")
	same.Fingerprint = []byte("x\x00")
	s.want(gate.Acquired, a)
	outlast()
	s.want(gate.Conflict, other)
	token := s.want(gate.Acquired, same).Token
	s.want(gate.Conflict, other)
	s.want(gate.Released, next(gate.Release, same, token))
	token = s.want(gate.Acquired, other).Token
	s.want(gate.Completed, next(gate.Complete, other, token))
	if reply := s.want(gate.Conflict, a); len(reply.Result) > 0 {
		s.Fatalf("a conflict gave away the result %q", reply.Result)
	}
	s.want(gate.Completed, other)
	s.wantResult(a.Key, []byte("b"))
}

func (s *suite) resent() {
	a := s.claim("k", "a", long)
	token := s.want(gate.Acquired, a).Token
	for _, q := range []gate.Request{a, next(gate.Renew, a, token), next(gate.Renew, a, token)} {
		if again := s.want(gate.Acquired, q).Token; again != token {
			s.Fatalf("%v changed the token from %d to %d", q.Op, token, again)
		}
	}
	s.want(gate.Released, next(gate.Release, a, token))
	s.want(gate.Released, next(gate.Release, a, token))
	complete := next(gate.Complete, a, s.want(gate.Acquired, a).Token)
	s.want(gate.Completed, complete)
	complete.Result = []byte("changed")
	s.want(gate.Completed, complete)
	s.wantResult(a.Key, []byte("a"))
}

func (s *suite) stalledHolder() {
	a, b := s.claim("k", "a", short), s.claim("k", "b", long)
	stale := s.want(gate.Acquired, a).Token
	outlast()
	token := s.want(gate.Acquired, b).Token
	s.wantAbove(token, stale)
	for _, op := range []gate.Op{gate.Renew, gate.Complete, gate.Release} {
		s.want(gate.Lost, next(op, a, stale))
	}
	s.want(gate.Pending, a)
	s.want(gate.Completed, next(gate.Complete, b, token))
	s.want(gate.Lost, next(gate.Complete, a, stale))
	s.wantResult(a.Key, []byte("b"))

	// A holder whose lease has lapsed can still renew it, if nobody else has claimed the key.
	alone := s.claim("alone", "a", short)
	token = s.want(gate.Acquired, alone).Token
	outlast()
	s.want(gate.Acquired, next(gate.Renew, alone, token))
	s.want(gate.Pending, s.claim("alone", "b", long))
}

func (s *suite) deadWorker() {
	s.want(gate.Acquired, s.claim("k", "dead", 30*time.Millisecond))
	g, err := gate.New(s.ledger, gate.Options{Namespace: s.namespace})
	if err != nil {
		s.Fatal(err)
	}
	runs := 0
	for successes := 0; successes < 2; {
		report, err := g.Do(s.Context(), "k", func(context.Context, int64) ([]byte, error) {
			runs++
			return []byte("paid"), nil
		})
		if errors.Is(err, gate.ErrPending) && report.RetryAfter <= 30*time.Millisecond {
			time.Sleep(report.RetryAfter)
			continue
		}
		successes++
		if err != nil || runs != 1 || string(report.Result) != "paid" {
			s.Fatalf("%+v after %d runs: %v", report, runs, err)
		}
	}
}

func (s *suite) horizon() {
	a, b := s.claim("k", "a", long), s.claim("k", "b", gate.MaxDuration)
	a.Fingerprint = []byte("a")
	b.Fingerprint = []byte("b")
	first := next(gate.Complete, a, s.want(gate.Acquired, a).Token)
	first.TTL = short
	s.want(gate.Completed, first)
	outlast()
	s.want(gate.Lost, first)
	second := next(gate.Complete, b, s.want(gate.Acquired, b).Token)
	s.wantAbove(second.Token, first.Token)
	if wait := s.want(gate.Pending, s.claim("k", "c", long)).RetryAfter; wait < gate.MaxDuration-long || wait > gate.MaxDuration {
		s.Fatalf("retry after %v, under the longest lease", wait)
	}
	second.TTL = gate.MaxDuration
	s.want(gate.Completed, second)
	s.wantResult(a.Key, []byte("b"))
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It never fails.
	return b
}

// keys tests keys that a careless encoding would confuse, refuse or cut short.
func (s *suite) keys() {
	n, longest := s.namespace, string(noise(gate.MaxNameBytes-1))
	keys := []gate.Key{{ID: n}, {ID: n + "ab"}, {ID: n + ":ab"}, {Namespace: longest + "a", ID: longest + "a"},
		{Namespace: longest + "a", ID: longest + "b"}, {Namespace: longest + "b", ID: longest + "a"}}
	for _, joint := range []string{"", ":", "\x00", "/", "\\", "\\:", "%3A", "{", "}", "\xff", "\r\n", "'"} {
		keys = append(keys, gate.Key{Namespace: n + joint + "a", ID: "b"}, gate.Key{Namespace: n, ID: "a" + joint + "b"},
			gate.Key{Namespace: n + joint, ID: "c"}, gate.Key{Namespace: n, ID: joint + "d"}, gate.Key{Namespace: n + joint, ID: joint + "e"})
	}
	for _, id := range []string{"7", "07", "7 ", "7\x00", "A", "a", "\xfe", "\xff", "\u00e9", "e\u0301"} {
		keys = append(keys, gate.Key{Namespace: n, ID: id})
	}
	for i, key := range keys {
		claim := gate.Request{Op: gate.Claim, Key: key, Owner: strconv.Itoa(i), Lease: long}
		s.want(gate.Completed, next(gate.Complete, claim, s.want(gate.Acquired, claim).Token))
	}
	for i, key := range keys {
		s.wantResult(key, []byte(strconv.Itoa(i)))
	}
}

func (s *suite) limits() {
	a := s.claim("k", string(noise(gate.MaxNameBytes)), long)
	a.Fingerprint = noise(gate.MaxNameBytes)
	if _, err := s.ledger.Apply(s.Context(), []gate.Request{s.claim("k", "b", long), s.claim(strings.Repeat("k", gate.MaxNameBytes+1), "b", long)}); !errors.Is(err, gate.ErrInvalid) {
		s.Fatalf("a key over the limit: %v", err)
	}
	s.want(gate.Acquired, a) // So nothing in that batch was applied.
	complete := next(gate.Complete, a, s.want(gate.Acquired, a).Token)
	result := noise(gate.MaxResultBytes)
	complete.Result = bytes.Clone(result)
	s.want(gate.Completed, complete)
	// The ledger must not share memory with a request or a reply.
	clear(complete.Result)
	clear(s.want(gate.Completed, a).Result)
	s.wantResult(a.Key, result)
}
