package nodup

import (
	"slices"
	"sync"
)

// A schedule shares out the stages of a pipeline among workers. Reading, deciding and writing each take one batch
// at a time, in order, while any number can be decoded at once. A free worker does the latest stage that it can,
// so that no stage waits for a sleeping worker. There is one exception: a worker prefers reading a new batch to
// deciding another worker's, because moving batches between the cores' caches costs a tenth of the whole job.
type schedule struct {
	read                  func(*inFlight) (ok bool)
	decode, decide, write func(*inFlight)

	mu      sync.Mutex
	changed sync.Cond
	free    []*inFlight // The number of batches bounds the pipeline's memory.
	// These queues hold the batches that have been read, in input order.
	undecided, unwritten []*inFlight

	reading, deciding, writing, ended bool
}

// batchesPerWorker is more than one, so that the other workers can go on while one is held up.
const batchesPerWorker = 3

// run returns once read has returned false and all earlier batches are written.
func (s *schedule) run(workers int) {
	s.changed.L = &s.mu
	for range batchesPerWorker * workers {
		s.free = append(s.free, new(inFlight))
	}
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() { s.work(worker) })
	}
	wg.Wait()
}

func (s *schedule) work(worker int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		canRead := !s.reading && !s.ended && len(s.free) > 0
		canDecide := !s.deciding && len(s.undecided) > 0 && s.undecided[0].decoded
		switch {
		case !s.writing && len(s.unwritten) > 0:
			f := popFront(&s.unwritten)
			s.exclusively(&s.writing, func() { s.write(f) })
			s.free = append(s.free, f)
		case canDecide && (s.undecided[0].worker == worker || !canRead):
			f := popFront(&s.undecided)
			f.worker = worker
			s.exclusively(&s.deciding, func() { s.decide(f) })
			s.unwritten = append(s.unwritten, f)
		case canRead:
			s.readAndDecode(worker)
		case s.ended && len(s.undecided) == 0:
			// The workers that are still in a stage will finish the remaining batches.
			s.changed.Broadcast()
			return
		default:
			s.changed.Wait()
		}
	}
}

func (s *schedule) readAndDecode(worker int) {
	// Prefer the batch that this worker used last, as its memory may still be in the core's cache.
	i := len(s.free) - 1
	for i > 0 && s.free[i].worker != worker {
		i--
	}
	f := s.free[i]
	f.worker = worker
	s.free = slices.Delete(s.free, i, i+1)
	ok := false
	s.exclusively(&s.reading, func() { ok = s.read(f) })
	s.ended = !ok
	if ok {
		f.decoded = false
		s.undecided = append(s.undecided, f)
		s.unlocked(func() { s.decode(f) })
		f.decoded = true
	}
}

// exclusively runs a stage with its busy flag set, which keeps the other workers out of it.
func (s *schedule) exclusively(busy *bool, stage func()) {
	*busy = true
	s.unlocked(stage)
	*busy = false
}

// unlocked runs a stage without holding the lock. It first wakes one worker, in case other work has become
// possible. That worker wakes the next in the same way.
func (s *schedule) unlocked(stage func()) {
	s.changed.Signal()
	s.mu.Unlock()
	stage()
	s.mu.Lock()
}

func popFront(queue *[]*inFlight) *inFlight {
	first := (*queue)[0]
	*queue = slices.Delete(*queue, 0, 1)
	return first
}
