package monitor

import (
	"math"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
)

const (
	// escapeHorizons is how long the sample remembers a key.
	escapeHorizons = 10
	sampleSlots    = 1 << 17
	// A sweep is due at maxSampled keys, and leaves at most half of the slots in use.
	maxSampled = sampleSlots * 3 / 4

	// Once a job is past its first keys, a batch of busyEvents shows that it is short
	// of time, and is sampled at busyLevel or above, however much room there is.
	firstKeys  = 1 << 15
	busyEvents = 256
	busyLevel  = 3
)

// escapes estimates how many events were passed on that repeat an earlier one.
//
// At level n it samples the keys whose hashes begin with n zero bits, so that
// a copy is chosen if its original was. A copy is found only if its key was
// sampled at the highest level in force at its original, at the sweeps since, and
// now. It stands for 2^that copies, which keeps the estimate unbiased as the level moves.
type escapes struct {
	memory int64 // in milliseconds
	// oldestClock is that of the store that has come least far.
	oldestClock func() int64

	slots   []sampled // probed linearly
	used    int
	level   uint8
	seen    int64
	sweepAt int64 // the clock at which the level may fall again
	oldest  int64 // no key's time is before it
	found   ages

	chosen  []choice // of one batch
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

// sampleSeed keeps the choice apart from that of a key's shard.
const sampleSeed = 0x9e3779b97f4a7c15

func hashOf(key []byte) uint64 { return xxh3.HashSeed(key, sampleSeed) | 1 }

func isChosen(hash uint64, level uint8) bool { return hash <= math.MaxUint64>>level }

// begin returns the level for a batch.
func (s *escapes) begin(events int) uint8 {
	if clock := s.oldestClock(); s.level > 0 && clock >= s.sweepAt {
		s.sweepAt = clock + s.memory
		s.sweep()
		for expected := s.used; s.level > 0 && expected < maxSampled/4; expected *= 2 {
			s.level--
		}
	}
	if s.seen += int64(events); s.seen > firstKeys && events >= busyEvents {
		return max(s.level, busyLevel)
	}
	return s.level
}

// end notes the chosen events. It first touches all their slots, so that the cache misses overlap.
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
	if level = max(level, s.level); !isChosen(hash, level) {
		return // A sweep has raised the level within the batch.
	}
	slot := s.slotOf(hash)
	next := sampled{hash, e.Time, uint32(e.Line) ^ uint32(e.Input)*0x9e3779b1, level}
	switch age := between(slot.time, e.Time); {
	case slot.hash == 0:
		s.used++
	case slot.origin == next.origin:
		// The same event is decided again, because its transaction did not commit.
	case age <= s.memory:
		s.found.add(age, 1<<max(slot.level, level))
		next.level = min(slot.level, level)
	}
	*slot, s.oldest = next, min(s.oldest, e.Time)
	if s.used >= maxSampled {
		s.makeRoom()
	}
}

func (s *escapes) makeRoom() {
	clock := s.oldestClock()
	if s.oldest < clock-s.memory {
		s.sweep()
	}
	for s.sweepAt = clock + s.memory; s.used > sampleSlots/2; s.sweep() {
		s.level++
	}
}

// refreshed follows a duplicate that has started its key's horizon again.
func (s *escapes) refreshed(hash uint64, time int64) {
	if slot := s.slotOf(hash); slot.hash != 0 {
		slot.time = max(slot.time, time)
	}
}

// sweep removes the keys that are too old, or no longer chosen. It begins at an
// empty slot, so that each key that stays moves only towards its own.
func (s *escapes) sweep() {
	floor, start := s.oldestClock()-s.memory, 0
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
		if key.time < floor || !isChosen(key.hash, s.level) {
			s.used--
			continue
		}
		key.level = max(key.level, s.level)
		s.oldest = min(s.oldest, key.time)
		*s.slotOf(key.hash) = key
	}
}
