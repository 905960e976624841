package plain

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/internal/support/delay"
)

// A round takes no further transaction once it is past one of these limits.
const (
	maxRoundKeys  = 1024
	maxRoundBytes = 4 << 20
	maxRoundTime  = 50 * time.Millisecond
)

// Shared runs transactions on a [Store] that other servers use too.
//
// It reads, decides, and commits unless a key that it read has changed; then it starts again. So it holds
// no lock between requests, and a server that stalls holds nobody up. The transactions that wait for a
// partition go together, in one read and one commit, so that a server never conflicts with itself.
type Shared struct {
	store   Store
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry for each partition that has a worker.
	waiting map[string][]*transaction
}

type transaction struct {
	keys []Key
	done chan error

	mu   sync.Mutex // held while work runs
	work func(Tx)   // nil once the caller has stopped waiting
}

// NewShared returns a Shared, which must be closed.
func NewShared(store Store) *Shared {
	s := &Shared{store: store, waiting: map[string][]*transaction{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Close waits for the workers. No call of Transact may be under way.
func (s *Shared) Close() {
	s.stop()
	s.workers.Wait()
}

// Partition returns the partition that holds all of keys, or [ErrCrossPartition] if there is none.
func (s *Shared) Partition(keys []Key) (string, error) {
	if len(keys) == 0 {
		return "", nil
	}
	partition := s.store.Partition(keys[0])
	for _, key := range keys[1:] {
		if s.store.Partition(key) != partition {
			return "", ErrCrossPartition
		}
	}
	return partition, nil
}

// Transact runs work atomically. The keys are those that it is likely to use; any other costs a round trip.
//
// It may call work several times, and only the last call counts. After an error, that call
// may or may not have taken effect, unless the error says which.
func (s *Shared) Transact(ctx context.Context, keys []Key, work func(Tx)) error {
	partition, err := s.Partition(keys)
	if err != nil {
		return err
	}
	t := &transaction{keys: slices.Clone(keys), work: work, done: make(chan error, 1)}
	s.mu.Lock()
	queue, served := s.waiting[partition]
	s.waiting[partition] = append(queue, t)
	if !served {
		s.workers.Go(func() { s.serve(partition) })
	}
	s.mu.Unlock()
	select {
	case err := <-t.done:
		return err
	case <-ctx.Done():
		t.mu.Lock()
		defer t.mu.Unlock()
		t.work = nil
		return ctx.Err()
	}
}

func (t *transaction) isAbandoned() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.work == nil
}

func (t *transaction) run(tx Tx) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.work != nil {
		t.work(tx)
	}
}

// serve works until no transaction waits for the partition.
func (s *Shared) serve(partition string) {
	var queue []*transaction
	for {
		s.mu.Lock()
		queue = append(queue, s.waiting[partition]...)
		if len(queue) == 0 {
			delete(s.waiting, partition)
			s.mu.Unlock()
			return
		}
		s.waiting[partition] = nil
		s.mu.Unlock()

		queue = slices.DeleteFunc(queue, (*transaction).isAbandoned)
		if len(queue) == 0 {
			continue
		}
		outcomes := s.attempt(partition, queue)
		for i, err := range outcomes {
			queue[i].done <- err
		}
		queue = slices.Delete(queue, 0, len(outcomes))
		if len(outcomes) == 0 {
			// A random pause keeps two servers from meeting at the same point of each round.
			delay.Sleep(s.ctx, rand.N(time.Millisecond))
		}
	}
}

// attempt runs the first transactions of queue as one round, and returns their outcomes. After a conflict there are none.
func (s *Shared) attempt(partition string, queue []*transaction) (outcomes []error) {
	ctx, cancel := context.WithTimeout(s.ctx, gate.DefaultTimeout)
	defer cancel()
	var keys []Key
	for i, t := range queue {
		keys = append(keys, t.keys...)
		if len(keys) >= maxRoundKeys {
			queue = queue[:i+1]
			break
		}
	}
	r := &round{ctx: ctx, store: s.store, partition: partition, fetched: map[Key]Entry{}, changes: map[Key]*Change{}}
	if err := r.fetch(keys); err != nil {
		return slices.Repeat([]error{err}, len(queue))
	}
	began := time.Now()
	for _, t := range queue {
		outcomes = append(outcomes, r.run(t.run))
		if r.bytes >= maxRoundBytes || time.Since(began) >= maxRoundTime {
			break
		}
	}
	committed, err := r.commit()
	if err != nil {
		return slices.Repeat([]error{err}, len(outcomes))
	}
	if !committed {
		return nil
	}
	return outcomes
}
