package embedded

import (
	"context"
	"runtime"
	"time"
)

// A group holds the transactions that are made durable together, by one sync of the journal.
type group struct {
	// data holds room for the journal's header, followed by the encoded changes.
	data []byte
	// storedBytes is the size of the keys and values that the group has put in the store.
	storedBytes int
	waiters     []func(error)
	// recordsClock is set if the clock must reach the disk, even without a change.
	recordsClock bool
	checkpoint   bool
}

func newGroup() *group { return &group{data: make([]byte, headerBytes)} }

func (g *group) full() bool {
	return g.storedBytes >= maxGroupBytes || len(g.waiters) >= maxGroupWaiters
}

func (g *group) needsSync() bool { return len(g.data) > headerBytes || g.recordsClock }

func (g *group) reset() {
	if cap(g.data) > 2*maxGroupBytes {
		g.data = make([]byte, headerBytes)
	}
	clear(g.waiters)
	*g = group{data: g.data[:headerBytes], waiters: g.waiters[:0]}
}

// commit makes one group after another durable, until the ledger closes. While it writes one group,
// new transactions join the next.
func (l *Ledger) commit() {
	for g := newGroup(); ; g.reset() {
		l.mu.Lock()
		for len(l.tx.group.waiters) == 0 && !l.closed {
			l.work.Wait()
		}
		l.mu.Unlock()
		// Yielding lets the callers that are ready to run join this group. Without it, on one core,
		// each would need a sync of its own.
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

// persist writes g to the journal, and starts a checkpoint if one is due. It is called with l.mu held, and releases it
// before it waits for the disk.
func (l *Ledger) persist(g *group) error {
	// After a fault, the group may hold decisions that were made on a failed read.
	if err := l.Err(); err != nil || !g.needsSync() {
		l.mu.Unlock()
		return err
	}
	at := l.tx.clock
	// Invariant: the store expires keys only up to a time that reaches the journal before any caller is answered.
	// Otherwise a crash, followed by the clock being set back, could revive an expired key.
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
		l.journal.switchFile()
		position := position(l.journal.journalStart, at, false)
		l.workers.Go(func() {
			l.fail(checkpoint(position))
			l.checkpointed <- struct{}{}
		})
	}
	return nil
}

// beginCheckpoint reports whether a checkpoint is to follow g. A checkpoint switches to the journal's other file,
// which is needed until the previous checkpoint has ended. So it is put off while that one runs, until the journal has
// grown to twice the usual size, and then waits for it.
func (l *Ledger) beginCheckpoint(g *group) bool {
	written := l.journal.offset + int64(len(g.data))
	due := g.checkpoint || written >= l.checkpointBytes
	if !due || len(l.checkpointed) == 0 && written < 2*l.checkpointBytes {
		return false
	}
	<-l.checkpointed
	return true
}

// maintain calls tidy at intervals, so that disk space is reclaimed and the journal stays short even
// when there is little traffic.
func (l *Ledger) maintain() {
	for tick := time.Tick(l.upkeep); ; {
		select {
		case <-l.closing:
			return
		case <-tick:
			l.tidy()
		}
	}
}

// tidy records the time, reclaims the space of expired keys, and asks for a checkpoint.
func (l *Ledger) tidy() {
	step := func(work func(*Tx)) bool { return l.Do(context.Background(), work) == nil }
	ok := step(func(tx *Tx) { tx.group.recordsClock = true })
	for more := true; ok && more; {
		ok = step(func(tx *Tx) { more, tx.err = tx.store.Reclaim() })
	}
	// Files are deleted once no checkpoint names them.
	step(func(tx *Tx) {
		tx.group.recordsClock = true
		tx.group.checkpoint = true
	})
}
