// Package state is the one way from SQL's operators to the exact store. It reads
// in batches, holds writes back until they are flushed, and keeps ordered maps.
package state

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
	"example.com/nodup/exact"
)

// A State caches reads and writes in front of the store. It is for one goroutine at a time. After an error it
// reads nothing from the store and writes nothing to it, so check Err before acting on its answers.
type State struct {
	// Journal, if set, is shown every write that reaches the store. Giving those
	// to [State.Apply], in order, rebuilds the state. It must copy what it keeps.
	Journal func(Write)

	store *exact.Store
	now   int64
	err   error

	// index is a hash table with open addressing, and is at most half full. A slot holds the high half of a key's
	// hash, and the number of its cell, counted from 1.
	index []uint64
	// The first used cells are in use. The rest are kept so that their memory can be reused.
	cells []*cell
	// last is the cell that was asked for last.
	last  *cell
	used  int
	bytes int
	// pages holds spare memory for pages, which would otherwise become garbage at every Flush.
	pages [][]byte

	events  []nodup.Event
	waiting []*cell // one for each event
	places  []int32
	key     []byte
	entry   []byte
}

// A Write sets a key's value. Its Stamp may be [exact.Forever] or [exact.Deleted].
type Write struct {
	Key, Value []byte
	Stamp      int64
}

// A cell caches one key's value until the next Flush.
type cell struct {
	Write
	dirty bool
	// unread says that Load has left the value in the store, for want of room.
	unread bool
	// child is, for a page of a tree, the child page that was visited last.
	child *cell
}

// Keys that begin with these bytes are this package's own. Its users begin theirs with FirstTag or above.
const (
	pageTag = iota
	sequenceTag
	FirstTag
)

func isPage(key []byte) bool { return len(key) > 0 && key[0] == pageTag }

// New returns the state that a store holds. The store's horizon is the TTL of the keys that expire.
func New(store *exact.Store) *State { return &State{store: store, index: make([]uint64, 16<<10)} }

// Err returns the first fault.
func (s *State) Err() error { return s.err }

// Advance moves the clocks: keys expire by caughtUp, and are stamped with now. Nothing may be waiting for Flush.
func (s *State) Advance(caughtUp, now time.Time) {
	s.now = max(s.store.Advance(caughtUp), now.UnixMilli())
}

// cell returns a key's cell. If the key had none, it returns a new, empty one and reports that it is fresh.
func (s *State) cell(key []byte) (c *cell, fresh bool) {
	if s.last != nil && string(s.last.Key) == string(key) {
		return s.last, false
	}
	if 2*s.used >= len(s.index) {
		s.growIndex()
	}
	hash := xxh3.Hash(key) >> 32
	mask := uint64(len(s.index) - 1)
	i := hash & mask
	for ; s.index[i] != 0; i = (i + 1) & mask {
		if s.index[i]>>32 != hash {
			continue
		}
		s.last = s.cells[uint32(s.index[i])-1]
		if string(s.last.Key) == string(key) {
			return s.last, false
		}
	}
	if s.used == len(s.cells) {
		s.cells = append(s.cells, new(cell))
	}
	c = s.cells[s.used]
	s.last = c
	s.index[i] = hash<<32 | uint64(s.used+1)
	if n := len(s.pages); n > 0 && isPage(key) {
		c.Value = s.pages[n-1]
		s.pages = s.pages[:n-1]
	}
	c.Key = append(c.Key[:0], key...)
	c.Value = c.Value[:0]
	c.Stamp = exact.Deleted
	c.dirty = false
	c.child = nil
	c.unread = false
	s.used++
	s.bytes += len(key)
	return c, true
}

func (s *State) growIndex() {
	old := s.index
	s.index = make([]uint64, 2*len(old))
	for _, slot := range old {
		i := int(slot>>32) % len(s.index)
		for slot != 0 && s.index[i] != 0 {
			i = (i + 1) % len(s.index)
		}
		s.index[i] |= slot
	}
}

func (s *State) enqueue(key []byte, c *cell) {
	n := len(s.events)
	s.events = slices.Grow(s.events, 1)[:n+1] // An event is not cleared, as only these fields are ever set.
	s.events[n].Key = key
	s.events[n].KeyMayBeBlank = true
	s.waiting = append(s.waiting, c)
}

func (s *State) update(u exact.Updater) {
	if s.err == nil {
		s.err = s.store.Update(s.events, u)
	}
	s.events = s.events[:0]
	s.waiting = s.waiting[:0]
}

// Load reads n keys together, which is faster than a Get of each. A key may be nil.
// It flushes first if they would fill the state, which would then drop them before their use.
// Large values that would take it past its size are left for Get.
func (s *State) Load(n int, key func(i int) []byte) {
	if s.used+n > maxCells {
		_ = s.Flush() // The state keeps the error for Err.
	}
	for i := range n {
		if k := key(i); k != nil {
			if c, fresh := s.cell(k); fresh {
				s.enqueue(c.Key, c)
			}
		}
	}
	loaded := s.waiting
	var largeBytes atomic.Int64 // The store may work on several keys at once.
	s.update(func(i int, e *exact.Entry, found bool) bool {
		c := loaded[i]
		c.unread = len(e.Value) > spareBytes && largeBytes.Add(int64(len(e.Value))) > maxBytes/2
		if found && !c.unread {
			c.Value = append(c.Value, e.Value...)
			c.Stamp = e.Stamp
		}
		return false
	})
	for _, c := range loaded {
		s.bytes += len(c.Value)
	}
}

func (s *State) read(key []byte) *cell {
	c, fresh := s.cell(key)
	if (fresh || c.unread) && s.err == nil {
		c.unread = false
		e, found, err := s.store.Get(key)
		s.err = err
		if found {
			c.Value = append(c.Value, e.Value...)
			c.Stamp = e.Stamp
			s.bytes += len(e.Value)
		}
	}
	return c
}

// Get returns a key's value, which is valid until that key is written or the state is flushed.
func (s *State) Get(key []byte) (value []byte, found bool) {
	c := s.read(key)
	return c.Value, c.Stamp != exact.Deleted
}

func (s *State) write(key []byte, stamp int64, parts ...[]byte) *cell {
	c, _ := s.cell(key)
	c.unread = false
	before := len(c.Value)
	c.Value = c.Value[:0]
	c.Stamp = stamp
	c.dirty = true
	for _, part := range parts {
		c.Value = append(c.Value, part...)
	}
	s.bytes += max(len(c.Value)-before, 0) // A value that shrinks keeps its memory.
	return c
}

// Keep sets a key's value to the concatenated parts, and the key never expires. No part may share memory with
// the old value.
func (s *State) Keep(key []byte, parts ...[]byte) { s.write(key, exact.Forever, parts...) }

// Remember is like Keep, but the key expires once the store's TTL has passed.
func (s *State) Remember(key []byte, parts ...[]byte) { s.write(key, s.now, parts...) }

// Delete forgets a key.
func (s *State) Delete(key []byte) { s.write(key, exact.Deleted) }

// Apply repeats a write from a journal.
func (s *State) Apply(w Write) { s.write(w.Key, w.Stamp, w.Value) }

// Claim remembers key(i) for each index of first, and sets first[i] to whether that key is new. It skips nil
// keys. It bypasses the cache, so no other method may be used on these keys.
func (s *State) Claim(first []bool, key func(i int) []byte) {
	places := s.places[:0]
	for i := range first {
		if k := key(i); k != nil {
			s.enqueue(k, nil)
			places = append(places, int32(i))
		}
	}
	s.places = places
	s.update(func(i int, e *exact.Entry, found bool) bool {
		first[places[i]] = !found
		e.Stamp = s.now
		e.Time = s.now
		return !found
	})
	for i := 0; s.Journal != nil && i < len(places); i++ {
		if first[places[i]] {
			s.Journal(Write{Key: key(int(places[i])), Stamp: s.now})
		}
	}
}

// Next returns a number that is higher than any it has returned before.
func (s *State) Next() int64 {
	s.key = append(s.key[:0], sequenceTag)
	c := s.read(s.key)
	var n int64
	if len(c.Value) > 0 {
		n = int64(binary.LittleEndian.Uint64(c.Value))
	}
	c.Value = binary.LittleEndian.AppendUint64(c.Value[:0], uint64(n+1))
	c.Stamp = exact.Forever
	c.dirty = true
	return n + 1
}

const (
	maxCells, maxBytes = 16 << 10, 4 << 20
	// spareBytes is the most memory that an unused cell keeps, unless it is among the first spareCells.
	spareBytes, spareCells = 256, 256
	sparePages             = maxBytes / (2 * pageBytes)
)

// Full reports whether it is time to Flush, to bound memory.
func (s *State) Full() bool { return s.used > maxCells || s.bytes > maxBytes }

// Flush gives the store all that was written. A checkpoint covers only what was flushed.
func (s *State) Flush() error {
	for _, c := range s.cells[:s.used] {
		if c.dirty {
			s.enqueue(c.Key, c)
			if s.Journal != nil && s.err == nil {
				s.Journal(c.Write)
			}
		}
	}
	written := s.waiting
	s.update(func(i int, e *exact.Entry, found bool) bool {
		c := written[i]
		e.Stamp = c.Stamp
		e.Time = c.Stamp // An entry is smallest if its time equals its stamp.
		e.Value = c.Value
		return found || c.Stamp != exact.Deleted
	})
	for i, c := range s.cells[:s.used] {
		switch size := cap(c.Key) + cap(c.Value); {
		case isPage(c.Key) && size <= 2*pageBytes && len(s.pages) < sparePages:
			s.pages = append(s.pages, c.Value)
			c.Value = nil
		case size > 4*pageBytes || size > spareBytes && i > spareCells:
			*c = cell{}
		}
	}
	if s.used > 0 {
		clear(s.index)
	}
	s.used = 0
	s.bytes = 0
	s.last = nil
	return s.err
}
