package embedded

import (
	"context"
	"runtime"
	"time"
)

// A group is the transactions that share a sync.
type group struct {
	data        []byte // as the journal takes it
	storedBytes int    // of keys and values
	waiters     []func(error)
	// dated is set if the clock must reach the disk, even without a change.
	dated      bool
	checkpoint bool
}

func newGroup() *group { return &group{data: make([]byte, headerBytes)} }

func (g *group) full() bool {
	return g.storedBytes >= maxGroupBytes || len(g.waiters) >= maxGroupWaiters
}

func (g *group) needsSync() bool { return len(g.data) > headerBytes || g.dated }

func (g *group) reset() {
	if cap(g.data) > 2*maxGroupBytes {
		g.data = make([]byte, headerBytes)
	}
	clear(g.waiters)
	*g = group{data: g.data[:headerBytes], waiters: g.waiters[:0]}
}

// commit makes one group after another durable, while the next is being decided.
func (l *Ledger) commit() {
	for g := newGroup(); ; g.reset() {
		l.mu.Lock()
		for len(l.tx.group.waiters) == 0 && !l.closed {
			l.work.Wait()
		}
		l.mu.Unlock()
		// Callers that are ready to run join first. Without this, on one core each would have a sync to itself.
		runtime.Gosched()
		l.mu.Lock()
		g, l.tx.group = l.tx.group, g
		l.room.Broadcast()
		if len(g.waiters) == 0 {
			l.mu.Unlock()
			return
		}
		err := l.persist(g)
		for _, done := range g.waiters {
			done(err)
		}
	}
}

// persist is called with l.mu held, and releases it before it waits for the disk.
func (l *Ledger) persist(g *group) error {
	// After a fault, the group may hold decisions that were made on a failed read.
	if err := l.Err(); err != nil || !g.needsSync() {
		l.mu.Unlock()
		return err
	}
	at := l.tx.clock
	// Invariant: the store forgets only by a time that is in the journal before
	// anyone hears of it. Otherwise a crash and a clock set back could revive a key.
	l.tx.store.Expire(at.millis())
	err := l.tx.store.Update(nil, nil)
	var checkpoint func([]byte) error
	if err == nil && l.beginCheckpoint(g) {
		checkpoint, err = l.tx.store.Prepare()
	}
	l.mu.Unlock()

	if err == nil {
		g.data, err = l.journal.append(g.data, at.micros)
	}
	l.fail(err)
	if err != nil {
		return l.Err()
	}
	if checkpoint != nil {
		l.journal.turn()
		position := position(l.journal.mark, at, false)
		l.workers.Go(func() {
			l.fail(checkpoint(position))
			l.checkpointed <- struct{}{}
		})
	}
	return nil
}

// beginCheckpoint reports whether one follows g. The journal's other file is needed until the last has ended.
func (l *Ledger) beginCheckpoint(g *group) bool {
	written := l.journal.offset + int64(len(g.data))
	due := g.checkpoint || written >= l.checkpointBytes
	if !due || len(l.checkpointed) == 0 && written < 2*l.checkpointBytes {
		return false
	}
	<-l.checkpointed
	return true
}

// keepUp gives space back, and keeps the journal short, when there is too little work to do so.
func (l *Ledger) keepUp() {
	for tick := time.Tick(l.upkeep); ; {
		select {
		case <-l.closing:
			return
		case <-tick:
			l.tidy()
		}
	}
}

func (l *Ledger) tidy() {
	step := func(work func(*Tx)) bool { return l.Do(context.Background(), work) == nil }
	for ok, more := step(func(tx *Tx) { tx.group.dated = true }), true; ok && more; {
		ok = step(func(tx *Tx) { more, tx.err = tx.store.Reclaim() })
	}
	// Files are deleted once no checkpoint names them.
	step(func(tx *Tx) { tx.group.dated, tx.group.checkpoint = true, true })
}
