package nodup

import (
	"slices"
	"sync"
)

// A schedule shares out the stages of a pipeline among workers. Reading,
// deciding and writing each take one batch at a time, in order; decoding takes
// any number. A free worker does the latest stage that it can, so that none waits
// for a sleeping worker. But it reads a new batch sooner than decide another's,
// as moving one between cores' caches costs a tenth of the whole job.
type schedule struct {
	read                  func(*load) (ok bool)
	decode, decide, write func(*load)

	mu      sync.Mutex
	changed sync.Cond
	free    []*load // Their number bounds the pipeline's memory.
	// Loads that have been read, in order.
	undecided, unwritten []*load

	reading, deciding, writing, ended bool
}

// loadsPerWorker lets the other workers go on while one is held up.
const loadsPerWorker = 3

// run returns when read has failed, and all before it are written.
func (s *schedule) run(workers int) {
	s.changed.L = &s.mu
	for range loadsPerWorker * workers {
		s.free = append(s.free, new(load))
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
			l := shift(&s.unwritten)
			s.alone(&s.writing, func() { s.write(l) })
			s.free = append(s.free, l)
		case canDecide && (s.undecided[0].worker == worker || !canRead):
			l := shift(&s.undecided)
			l.worker = worker
			s.alone(&s.deciding, func() { s.decide(l) })
			s.unwritten = append(s.unwritten, l)
		case canRead:
			s.readAndDecode(worker)
		case s.ended && len(s.undecided) == 0:
			// Whoever is still in a stage will see the rest through.
			s.changed.Broadcast()
			return
		default:
			s.changed.Wait()
		}
	}
}

func (s *schedule) readAndDecode(worker int) {
	i := len(s.free) - 1 // the load that this worker used last, if any
	for i > 0 && s.free[i].worker != worker {
		i--
	}
	l := s.free[i]
	l.worker, s.free = worker, slices.Delete(s.free, i, i+1)
	ok := false
	s.alone(&s.reading, func() { ok = s.read(l) })
	s.ended = !ok
	if ok {
		l.decoded, s.undecided = false, append(s.undecided, l)
		s.unlocked(func() { s.decode(l) })
		l.decoded = true
	}
}

func (s *schedule) alone(busy *bool, stage func()) {
	*busy = true
	s.unlocked(stage)
	*busy = false
}

// unlocked first wakes a worker for whatever else has become possible. That one wakes the next.
func (s *schedule) unlocked(stage func()) {
	s.changed.Signal()
	s.mu.Unlock()
	stage()
	s.mu.Lock()
}

func shift(queue *[]*load) *load {
	first := (*queue)[0]
	*queue = slices.Delete(*queue, 0, 1)
	return first
}
