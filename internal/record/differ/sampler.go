// Package differ compares a sample of the dropped records with their originals, to
// show that a key is too narrow. It names the fields that differ, but for those that a retry changes.
//
// It changes no verdict, so it may go by hashes and by chance. It looks at every event of a
// small or slow input. Of a fast one it picks a few by their places, and does not touch the rest.
package differ

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
)

// These constants set the sampling rate. Each measure of work is halved every halfLife, so that a slow stream is
// sampled more densely.
const (
	halfLife = 10 * time.Second

	// Kept events are picked less often with every originalsPerStep that have come, down to one in maxOriginalGap.
	// A long record counts once more for each bytesPerOriginal.
	originalsPerStep = maxOriginals / 4
	maxOriginalGap   = 256
	bytesPerOriginal = 256

	// Duplicates are picked half as often with every workPerStep. Looking for an original is lookupWork,
	// as it misses the processor's cache, and taking two records apart is one for each bytesPerWork.
	workPerStep  = 1 << 18
	lookupWork   = 8
	bytesPerWork = 4
	maxSteps     = 20

	// An input counts as small while all its originals are held. Up to smallInputWork on such an input does not lower the
	// rate.
	smallInputWork = 16 * workPerStep
)

// Options describe a job.
type Options struct {
	// Key has the names of the fields in the key.
	Key []string
	// TTL is the horizon, and zero for ever.
	TTL time.Duration
	// MemoryBytes bounds the records that are held.
	MemoryBytes int
}

// A Sampler may be used from many goroutines.
type Sampler struct {
	ttl int64

	mu        sync.Mutex
	random    *rand.Rand
	originals originals
	tally     tally
	digester  digester

	faded              time.Time
	kept, work         int
	workWhileSmall     int
	nextKept, nextCopy int // places in the next batch
}

// New returns a sampler that has seen nothing.
func New(o Options) *Sampler {
	random := rand.New(rand.NewPCG(1, 2)) // Chance only keeps a pattern in the input from hiding anything.
	return &Sampler{
		ttl: o.TTL.Milliseconds(), random: random, faded: time.Now(),
		originals: originals{maxBytes: o.MemoryBytes, random: random, places: map[uint64]int{}},
		tally:     newTally(o.Key),
		digester:  digester{names: map[uint32]string{}},
	}
}

// Observe takes a batch that has been decided. split reads its records.
func (s *Sampler) Observe(split Splitter, events []nodup.Event) {
	s.ObserveFunc(split, len(events), func(i int, dropped bool) *nodup.Event {
		e := &events[i]
		if (e.Verdict == nodup.Duplicate) != dropped || e.Verdict == nodup.Invalid || len(e.Key) == 0 {
			return nil
		}
		return e
	})
}

// ObserveFunc is like [Sampler.Observe], for a batch of n events that are costly to build.
// event returns the ith event if whether it was dropped agrees with dropped, and otherwise nil.
func (s *Sampler) ObserveFunc(split Splitter, n int, event func(i int, dropped bool) *nodup.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fade()
	for s.nextKept < n {
		gap := 1
		if s.originals.isPartial {
			gap = min(1+s.kept/originalsPerStep, maxOriginalGap)
		}
		if e := event(s.nextKept, false); e != nil {
			s.kept += gap * (1 + len(e.Record)/bytesPerOriginal)
			s.keep(split, e)
		}
		s.nextKept += s.randomGap(gap)
	}
	for s.nextCopy < n {
		if e := event(s.nextCopy, true); e != nil {
			s.compare(split, e)
		}
		s.nextCopy += s.randomGap(1 << min(s.work/workPerStep, maxSteps))
	}
	s.nextKept -= n
	s.nextCopy -= n
}

func (s *Sampler) fade() {
	if lives := time.Since(s.faded) / halfLife; lives > 0 {
		s.faded = time.Now()
		s.kept >>= lives
		s.work >>= lives
		s.nextCopy >>= lives
	}
}

func (s *Sampler) charge(work int) {
	if !s.originals.isPartial && s.workWhileSmall < smallInputWork {
		s.workWhileSmall += work
	} else {
		s.work += work
	}
}

// randomGap returns a random distance to the next event to pick, with the given mean.
func (s *Sampler) randomGap(mean int) int {
	if mean == 1 {
		return 1
	}
	return 1 + s.random.IntN(2*mean-1)
}

func (s *Sampler) keep(split Splitter, e *nodup.Event) {
	o := original{Key: xxh3.Hash(e.Key), Sighting: e.Sighting, split: split}
	if len(e.Record) <= s.originals.maxBytes/16 {
		s.originals.add(o, e.Record)
	} else if fields, ok := s.digester.digest(split, e.Record); ok {
		o.Digest = appendDigest(nil, fields)
		s.originals.add(o, nil)
	}
}

func (s *Sampler) compare(split Splitter, e *nodup.Event) {
	s.charge(lookupWork)
	o := s.originals.find(xxh3.Hash(e.Key))
	if o == nil || !s.isOriginalOf(o, e) {
		return
	}
	if o.Digest == nil && bytes.Equal(o.record, e.Record) {
		s.tally.compared++
		return
	}
	s.charge(2 * len(e.Record) / bytesPerWork)
	before, ok := s.digester.digestOf(o)
	if !ok {
		return
	}
	if after, ok := s.digester.digest(split, e.Record); ok {
		s.tally.add(s.digester.differences(before, after), Pair{Original: o.Origin, Dropped: e.Origin})
	}
}

// isOriginalOf reports whether e is a copy of o. It is not if the key expired after o, and was then kept again by an
// event that was not sampled.
func (s *Sampler) isOriginalOf(o *original, e *nodup.Event) bool {
	if e.First != (nodup.Sighting{}) {
		return e.First.Origin == o.Origin
	}
	return s.ttl == 0 || max(e.Time-o.Time, o.Time-e.Time) < s.ttl
}

// Report returns the differences that this run has found so far.
func (s *Sampler) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally.report()
}
