package ledgertest

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"example.com/nodup/gate"
)

// A History is what concurrent clients saw of one ledger. It may span restarts of
// that ledger, but must be shorter than its TTLs and than [gate.Grace].
type History struct {
	began     time.Time
	namespace string
	attempts  atomic.Int64

	mu    sync.Mutex
	steps map[gate.Key][]step
}

// A step is a request and its reply, with times since the history began.
type step struct {
	gate.Request
	reply          gate.Reply // zero if the outcome is unknown
	sent, answered time.Duration
}

// never is the answer time of a request that failed. Such a request may take effect at any later time, or not at all.
const never = time.Duration(math.MaxInt64 / 2)

// NewHistory starts a history.
func NewHistory() *History {
	return &History{began: time.Now(), namespace: rand.Text(), steps: map[gate.Key][]step{}}
}

// Record returns a ledger that passes requests on to ledger, and records them and their replies in h. A request that
// fails has an unknown outcome, and each such request can double the cost of checking its key.
func (h *History) Record(ledger gate.Ledger) gate.Ledger {
	return Func(func(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
		sent := time.Since(h.began)
		replies, err := ledger.Apply(ctx, requests)
		answered := time.Since(h.began)
		h.mu.Lock()
		defer h.mu.Unlock()
		for i, q := range requests {
			s := step{Request: q, sent: sent, answered: never}
			if err == nil {
				s.reply = replies[i]
				s.answered = answered
			}
			h.steps[q.Key] = append(h.steps[q.Key], s)
		}
		return replies, err
	})
}

// Exercise is one client, who makes attempts at pieces of work and records them in h.
// Run several at once: they contend for a few keys at a time, and move on together.
// It returns at the first error, and may then be called again, as after a restart.
func (h *History) Exercise(ctx context.Context, ledger gate.Ledger, seed uint64, attempts int) error {
	ledger = h.Record(ledger)
	random := mathrand.New(mathrand.NewPCG(seed, 0))
	leases := []time.Duration{time.Millisecond, 3 * time.Millisecond, 20 * time.Millisecond, time.Minute}
	for range attempts {
		n := h.attempts.Add(1)
		q := gate.Request{Op: gate.Claim, Key: h.key(n/attemptsPerKey + random.Int64N(3)), Owner: strconv.FormatInt(n, 10), TTL: time.Hour}
		q.Fingerprint = []byte([]string{"", "a", "a", "a", "a", "b"}[random.IntN(6)])
		for range 4 {
			q.Lease = leases[random.IntN(len(leases))]
			q.Result = nil
			if q.Op == gate.Complete {
				q.Result = []byte(q.Owner)
			}
			replies, err := ledger.Apply(ctx, []gate.Request{q})
			if err != nil {
				return err
			}
			if replies[0].Status == gate.Acquired {
				q.Token = replies[0].Token
				// This stands for the work, during which a short lease may lapse.
				time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
			} else if q.Token == 0 {
				break
			}
			q.Op = []gate.Op{gate.Claim, gate.Renew, gate.Renew, gate.Release, gate.Release, gate.Complete}[random.IntN(6)]
		}
	}
	return nil
}

const attemptsPerKey = 8

func (h *History) key(n int64) gate.Key {
	return gate.Key{Namespace: h.namespace, ID: strconv.FormatInt(n, 10)}
}

// Survey claims every key in the history once more, so that [History.Check] finds what a restart has lost.
func (h *History) Survey(ctx context.Context, ledger gate.Ledger) error {
	var claims []gate.Request
	h.mu.Lock()
	for key := range h.steps {
		claims = append(claims, gate.Request{Op: gate.Claim, Key: key, Owner: rand.Text(), Lease: time.Millisecond})
	}
	h.mu.Unlock()
	for batch := range slices.Chunk(claims, 100) {
		if _, err := h.Record(ledger).Apply(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// Answers counts the replies by status. Unknown outcomes are under the zero Status.
func (h *History) Answers() map[gate.Status]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[gate.Status]int{}
	for _, steps := range h.steps {
		for _, s := range steps {
			counts[s.reply.Status]++
		}
	}
	return counts
}

// Check returns an error unless the history is linearizable: unless each key's
// requests could have taken effect one at a time, each between its sending and its answer.
func (h *History) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	model := porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, input, _ any) (bool, any) {
			after := before.(state)
			ok := after.take(input.(*step))
			return ok, after
		},
	}
	for key, steps := range h.steps {
		operations := make([]porcupine.Operation, len(steps))
		for i := range steps {
			operations[i] = porcupine.Operation{Input: &steps[i], Call: int64(steps[i].sent), Return: int64(steps[i].answered)}
		}
		switch porcupine.CheckOperationsTimeout(model, operations, time.Minute) {
		case porcupine.Illegal:
			return fmt.Errorf("the history of key %q is not linearizable:\n%s", key.ID, describe(steps))
		case porcupine.Unknown:
			return fmt.Errorf("the history of key %q is too tangled to check:\n%s", key.ID, describe(steps))
		}
	}
	return nil
}

func describe(steps []step) string {
	var text strings.Builder
	for _, s := range steps {
		fmt.Fprintf(&text, "%v to %v: %v by %q, fingerprint %q, token %d, lease %v: %v, token %d, result %q\n",
			s.sent, s.answered, s.Op, s.Owner, s.Fingerprint, s.Token, s.Lease, s.reply.Status, s.reply.Token, s.reply.Result)
	}
	return text.String()
}
