package nodup

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"example.com/nodup/internal/support/sticky"
)

// A run is a pipeline at work.
type run struct {
	*Pipeline
	state       State
	used        bool // by an earlier run
	sinks       []Sink
	interval    time.Duration
	now         func() time.Time
	stopReading context.CancelFunc

	// The read stage owns these.
	readErr   error
	readTimer readTimer

	// The decide stage owns these.
	times          times
	since          time.Time // the last that the clock caught up to
	invalid        *InvalidError
	lastCheckpoint time.Time
	changed        bool // since then

	unwritten  sync.WaitGroup // counts the batches between the decide stage and the end of the write stage
	committing sync.Mutex     // held from the store's Prepare to the end of its commit
	tasks      sync.WaitGroup
	failure    sticky.Error // after which nothing is written or committed
}

// A load is a batch on its way through the stages.
type load struct {
	chunk   Chunk
	batch   Batch
	since   time.Time // stands in for the batch's
	decoded bool      // belongs to the schedule
	worker  int       // likewise: the last that worked on it
	decided bool
	commit  Commit // if a checkpoint follows this batch
	times   times
}

func (r *run) work(ctx context.Context, workers int) {
	s := schedule{
		read:   func(l *load) bool { return r.read(ctx, l) },
		decode: r.decode,
		decide: func(l *load) {
			r.fail(r.decide(l))
			r.unwritten.Add(1)
		},
		write: func(l *load) {
			r.write(l)
			r.unwritten.Done()
		},
	}
	s.run(workers)
	r.tasks.Wait()
}

func (r *run) fail(err error) {
	if r.failure.Set(err) != nil {
		r.stopReading()
	}
}

// endChunk follows a source's last.
type endChunk struct{}

func (endChunk) Decode(b *Batch) { b.End = true }
func (endChunk) Consume(int)     {}

func (r *run) read(ctx context.Context, l *load) bool {
	if r.readErr != nil {
		return false
	}
	r.readTimer.begin()
	l.chunk, r.readErr = r.Source.Read(ctx, l.chunk)
	l.since = r.readTimer.end()
	if r.readErr == io.EOF && r.Processor != nil {
		l.chunk = endChunk{}
		return true
	}
	return r.readErr == nil
}

func (r *run) decode(l *load) {
	l.batch.Reset()
	l.chunk.Decode(&l.batch)
	l.batch.CheckKeys(r.CheckKey)
}

func (r *run) decide(l *load) error {
	l.decided = false
	l.commit = nil
	if r.SerialCommits {
		r.awaitCommit()
	}
	if r.invalid != nil || r.failure.Err() != nil {
		return nil
	}
	b, wall := &l.batch, r.now()
	r.moveClock(l, wall)
	if r.lastCheckpoint.IsZero() {
		// Recovery must know where each sink stood, and the time, before the first write.
		if err := r.checkpointNow(Running); err != nil {
			return err
		}
		r.lastCheckpoint = wall
	}
	if !r.AllowInvalid {
		r.stopAtInvalid(b)
	}
	if err := r.judge(b); err != nil {
		return err
	}
	l.decided = true
	if r.IsFull != nil && r.IsFull(b) {
		b.Barrier = true
	}

	r.changed = r.changed || len(b.Events)+len(b.Output) > 0
	waited := wall.Sub(r.lastCheckpoint).Abs()
	if b.Barrier {
		r.committing.Lock()
	} else if due := r.changed && waited >= r.interval || waited >= cmp.Or(r.IdleInterval, time.Minute); !due || !r.committing.TryLock() {
		return nil
	}
	r.lastCheckpoint, r.changed, l.times = wall, false, r.times.clone()
	commit, err := r.state.Prepare()
	l.commit = commit
	if err != nil {
		l.commit = nil
		r.committing.Unlock()
	}
	return err
}

// moveClock brings processing time up to a batch.
func (r *run) moveClock(l *load, wall time.Time) {
	clock, b := &r.times.Clock, &l.batch
	clock.tick(wall.UnixMilli())
	switch {
	case b.Backlog || b.End:
	case b.Since.IsZero():
		waited := time.Since(l.since)
		if waited < minStall {
			waited = 0 // A caller's own clock then counts to the millisecond.
		}
		clock.catchUp(waited)
	case !b.Since.Equal(r.since):
		// A source can count on the clock to stand still while Since does, as it must for a replay.
		r.since = b.Since
		clock.catchUp(time.Since(b.Since.Round(0)))
	}
}

func (r *run) awaitCommit() {
	r.committing.Lock()
	defer r.committing.Unlock()
}

// stopAtInvalid ends the run at the batch's first invalid event, if any.
func (r *run) stopAtInvalid(b *Batch) {
	if invalid := b.CutAtInvalid(); invalid != nil {
		r.invalid = invalid
		r.stopReading()
	}
}

func (r *run) judge(b *Batch) error {
	clock := &r.times.Clock
	b.Now, b.CaughtUp = time.UnixMilli(clock.Now), time.UnixMilli(clock.CaughtUp())
	now := b.CaughtUp
	if r.EventTime {
		r.times.Watermark.Advance(b, Timing{MaxDelay: r.MaxDelay, TTL: r.Horizon.TTL, Eager: r.Processor != nil || r.Horizon.Arrival})
		now = b.Watermark
	} else if r.Store != nil && clock.Behind != 0 {
		for i := range b.Events {
			b.Events[i].Linger = clock.Behind
		}
	}
	var err error
	if r.Processor != nil {
		b.Flush = func() error { return r.flush(b) }
		err = r.Processor.Process(b)
	} else {
		err = r.Store.Decide(now, b.Events)
	}
	if (r.SerialCommits || r.StateRefuses) && !r.AllowInvalid {
		r.stopAtInvalid(b) // A store that writes as it decides may have been refused one, and stopped there.
	}
	return err
}

func (r *run) write(l *load) {
	if l.decided && r.failure.Err() == nil {
		r.fail(r.deliver(l))
	}
	if l.commit == nil {
		return
	}
	var finish func() error
	if r.failure.Err() == nil {
		var err error
		finish, err = r.prepareCheckpoint(l.commit, l.times, Running)
		r.fail(err)
	}
	commit := func() {
		defer r.committing.Unlock()
		if finish != nil {
			r.fail(finish())
		}
	}
	if l.batch.Barrier || r.SerialCommits {
		commit()
	} else {
		r.tasks.Go(commit)
	}
}

func (r *run) deliver(l *load) error {
	if err := r.toSinks(&l.batch); err != nil {
		return err
	}
	l.chunk.Consume(len(l.batch.Events))
	r.count(l.batch.Events)
	return nil
}

func (r *run) toSinks(b *Batch) error {
	if r.Processor != nil {
		b = &Batch{Events: b.Output, Header: b.Header, Backlog: b.Backlog, Now: b.Now, CaughtUp: b.CaughtUp}
	}
	for _, sink := range r.sinks {
		if err := sink.Write(b); err != nil {
			return err
		}
	}
	return nil
}

// flush writes from the decide stage. Its wait ends, because no worker begins to
// decide while an earlier batch is unwritten unless another worker is writing.
func (r *run) flush(b *Batch) error {
	r.unwritten.Wait()
	err := r.failure.Err()
	if err == nil {
		err = r.toSinks(b)
	}
	r.changed, b.Output, b.text = true, b.Output[:0], b.text[:0]
	return err
}

func (r *run) count(events []Event) {
	var by [Conflict + 1]int64
	for i := range events {
		by[events[i].Verdict]++
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.Add(by)
}
