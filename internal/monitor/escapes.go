package monitor

import (
	"math"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
)

const (
	// escapeHorizons is for how many horizons the sample remembers a key.
	escapeHorizons = 10
	sampleSlots    = 1 << 17
	// A sweep is due at maxSampled keys, and leaves at most half of the slots in use.
	maxSampled = sampleSlots * 3 / 4

	// Once a job has seen firstKeys events, a batch of busyEvents or more shows that it is under load. Such a batch is
	// sampled at busyLevel or above to save time, however much room the sample has.
	firstKeys  = 1 << 15
	busyEvents = 256
	busyLevel  = 3
)

// escapes estimates how many events were passed on that repeat an earlier one.
//
// At level n it samples the keys whose hashes begin with n zero bits, so that a copy is chosen if
// its original was. A copy is found only if its key was sampled at every level in force since its
// original: then, at each sweep, and now. If the highest of those levels is m, it counts as 2^m
// copies, which keeps the estimate unbiased as the level changes.
type escapes struct {
	memory int64 // It is how long a key is remembered, in milliseconds.
	// oldestClock returns the clock of the store that is furthest behind.
	oldestClock func() int64

	slots   []sampled // This is a hash table with linear probing.
	used    int
	level   uint8
	seen    int64
	sweepAt int64 // The level may fall again once the clock reaches this.
	oldest  int64 // No key's time is before this.
	found   ages

	chosen  []choice // These are the current batch's events that are in the sample.
	touched uint64
}

// A choice is the hash of an event that was passed on, and its place in the batch.
type choice struct {
	hash  uint64
	index int
}

// A sampled key is known by its hash. A slot is empty if that is zero.
type sampled struct {
	hash   uint64
	time   int64
	origin uint32
	level  uint8
}

// sampleSeed makes the choice of sampled keys independent of the choice of their shards.
const sampleSeed = 0x9e3779b97f4a7c15

func hashOf(key []byte) uint64 { return xxh3.HashSeed(key, sampleSeed) | 1 }

func isChosen(hash uint64, level uint8) bool { return hash <= math.MaxUint64>>level }

// begin returns the level for a batch.
func (s *escapes) begin(events int) uint8 {
	clock := s.oldestClock()
	if s.level > 0 && clock >= s.sweepAt {
		s.sweepAt = clock + s.memory
		s.sweep()
		for expected := s.used; s.level > 0 && expected < maxSampled/4; expected *= 2 {
			s.level--
		}
	}
	s.seen += int64(events)
	if s.seen > firstKeys && events >= busyEvents {
		return max(s.level, busyLevel)
	}
	return s.level
}

// end records the chosen events of a batch. It first reads all their slots, so that the cache misses overlap.
func (s *escapes) end(level uint8, events []nodup.Event) {
	var touched uint64
	for _, c := range s.chosen {
		touched |= s.slots[c.hash>>1%sampleSlots].hash
	}
	for _, c := range s.chosen {
		s.passed(c.hash, level, &events[c.index])
	}
	s.chosen = s.chosen[:0]
	s.touched = touched
}

func (s *escapes) slotOf(hash uint64) *sampled {
	for i := hash >> 1; ; i++ {
		if slot := &s.slots[i%sampleSlots]; slot.hash == hash || slot.hash == 0 {
			return slot
		}
	}
}

// passed notes an event that was chosen at level.
func (s *escapes) passed(hash uint64, level uint8, e *nodup.Event) {
	level = max(level, s.level)
	if !isChosen(hash, level) {
		return // A sweep has raised the level within the batch.
	}
	slot := s.slotOf(hash)
	next := sampled{hash, e.Time, uint32(e.Line) ^ uint32(e.Input)*0x9e3779b1, level}
	age := between(slot.time, e.Time)
	switch {
	case slot.hash == 0:
		s.used++
	case slot.origin == next.origin:
		// The same event is decided again, because its transaction did not commit.
	case age <= s.memory:
		s.found.add(age, 1<<max(slot.level, level))
		next.level = min(slot.level, level)
	}
	*slot = next
	s.oldest = min(s.oldest, e.Time)
	if s.used >= maxSampled {
		s.makeRoom()
	}
}

func (s *escapes) makeRoom() {
	clock := s.oldestClock()
	if s.oldest < clock-s.memory {
		s.sweep()
	}
	s.sweepAt = clock + s.memory
	for s.used > sampleSlots/2 {
		s.level++
		s.sweep()
	}
}

// refreshed moves a sampled key's time forward, after a duplicate has restarted its horizon.
func (s *escapes) refreshed(hash uint64, time int64) {
	if slot := s.slotOf(hash); slot.hash != 0 {
		slot.time = max(slot.time, time)
	}
}

// sweep removes the keys that are too old, or no longer chosen. It begins at an empty slot, so that a key that stays
// can move only towards the slot that it hashes to.
func (s *escapes) sweep() {
	cutoff := s.oldestClock() - s.memory
	start := 0
	for s.slots[start].hash != 0 {
		start++
	}
	s.oldest = math.MaxInt64
	for i := range sampleSlots {
		slot := &s.slots[(start+i)%sampleSlots]
		if slot.hash == 0 {
			continue
		}
		key := *slot
		slot.hash = 0
		if key.time < cutoff || !isChosen(key.hash, s.level) {
			s.used--
			continue
		}
		key.level = max(key.level, s.level)
		s.oldest = min(s.oldest, key.time)
		*s.slotOf(key.hash) = key
	}
}
