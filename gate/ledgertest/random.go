package ledgertest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/nodup/gate"
)

func (s *suite) batches() {
	s.apply()
	var requests []gate.Request
	const keys = 600
	for i := range 2 * keys {
		requests = append(requests, s.claim(strconv.Itoa(i%keys), strconv.Itoa(i), long))
	}
	for i, reply := range s.apply(requests...) {
		if want := []gate.Status{gate.Acquired, gate.Pending}[i/keys]; reply.Status != want {
			s.Fatalf("request %d: %v, want %v", i, reply.Status, want)
		}
	}
}

// opposedBatches would deadlock a ledger that locked keys in the order given.
func (s *suite) opposedBatches() {
	const workers, keys = 4, 100
	for round := range 4 { // Each set of keys is claimed twice: when new, and when known.
		var group errgroup.Group
		replies := make([][]gate.Reply, workers)
		for w := range workers {
			requests := make([]gate.Request, keys)
			for i := range requests {
				requests[i] = s.claim(strconv.Itoa(round/2*keys+i), strconv.Itoa(w), long)
			}
			group.Go(func() (err error) {
				if w%2 == 1 {
					slices.Reverse(requests)
					defer func() { slices.Reverse(replies[w]) }()
				}
				replies[w], err = s.ledger.Apply(s.Context(), requests)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			s.Fatal(err)
		}
		for i := range keys {
			answers := map[gate.Status]int{}
			for w := range workers {
				answers[replies[w][i].Status]++
			}
			if answers[gate.Acquired] != 1 || answers[gate.Pending] != workers-1 {
				s.Fatalf("key %d of round %d: %v", i, round, answers)
			}
		}
	}
}

// agreesWithRules sends random batches to the ledger and to [gate.Record], and compares the answers. Every duration is
// either so short that it ends before its key is used again, or so long that it never ends.
func (s *suite) agreesWithRules() {
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Now()
	records := map[gate.Key]gate.Record{}
	tokens := map[gate.Key][]int64{}
	answers := map[gate.Status]int{}
	for round := range 120 {
		var batch []gate.Request
		lapsing := map[gate.Key]bool{}
		for range 1 + random.IntN(16) {
			q := s.claim(strconv.Itoa(round/3+random.IntN(4)), strconv.Itoa(random.IntN(3)), long)
			q.Fingerprint = []byte([]string{"", "a", "a", "b"}[random.IntN(4)])
			if given := tokens[q.Key]; len(given) > 0 && random.IntN(2) == 0 {
				q = next(gate.Renew+gate.Op(random.IntN(3)), q, given[max(0, len(given)-1-random.IntN(4)/3)])
				q.Result = q.Result[:random.IntN(len(q.Result)+1)]
			}
			if lapsing[q.Key] {
				continue
			}
			if random.IntN(4) == 0 {
				q.Lease = short
				q.TTL = short
				lapsing[q.Key] = true
			}
			batch = append(batch, q)
		}
		for i, got := range s.apply(batch...) {
			q := batch[i]
			record := records[q.Key]
			earlier := record.Token
			want, _ := record.Apply(now, &q)
			if record.Token != earlier && got.Status == gate.Acquired { // The ledger's clock chose the token.
				s.wantAbove(got.Token, earlier)
				record.Token = got.Token
				want.Token = got.Token
				tokens[q.Key] = append(tokens[q.Key], got.Token)
			}
			if got.Status != want.Status || got.Token != want.Token || !bytes.Equal(got.Result, want.Result) || (got.RetryAfter-want.RetryAfter).Abs() > long/2 {
				s.Fatalf("round %d: %+v on %+v gave %+v, want %+v", round, q, records[q.Key], got, want)
			}
			records[q.Key] = record
			answers[got.Status]++
		}
		outlast()
		now = now.Add(short + slack)
	}
	s.wantEveryAnswer(answers)
}

func (s *suite) wantEveryAnswer(answers map[gate.Status]int) {
	for status := gate.Acquired; status <= gate.Lost; status++ {
		if answers[status] == 0 {
			s.Errorf("no answer was %v, so the test proves too little: %v", status, answers)
		}
	}
}

func (s *suite) linearizable() {
	history := NewHistory()
	var clients errgroup.Group
	for seed := range uint64(6) {
		clients.Go(func() error { return history.Exercise(s.Context(), s.ledger, seed, 100) })
	}
	if err := clients.Wait(); err != nil {
		s.Fatal(err)
	}
	if err := history.Survey(s.Context(), s.ledger); err != nil {
		s.Fatal(err)
	}
	if err := history.Check(); err != nil {
		s.Fatal(err)
	}
	s.wantEveryAnswer(history.Answers())
}
