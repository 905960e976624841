package differ

import (
	"math/bits"
	"math/rand/v2"

	"example.com/nodup"
)

const (
	maxOriginals = 1 << 14
	tiers        = 8
	filterWords  = maxOriginals / 4
)

// An original is an event that was kept.
type original struct {
	// Key is the hash of the event's key.
	Key uint64
	nodup.Sighting
	// Digest stands for a record that is too long to hold, or that an earlier run has read.
	Digest []byte

	record []byte
	split  Splitter
}

func (o *original) size() int { return cap(o.record) + len(o.Digest) }

// originals are a bounded sample of the kept events, from a moment ago and from long ago.
// The list is in tiers, each of which is replaced four times as often as the one before it.
type originals struct {
	maxBytes int
	random   *rand.Rand

	list   []original
	places map[uint64]int // in list, by key
	// filter has a bit set for each key in places, and for some that have left. It is small
	// enough to stay in the processor's cache, and so spares most lookups the map.
	filter [filterWords]uint64
	added  int // since the filter was last built
	bytes  int
	// isPartial says that some original has been evicted to make room.
	isPartial bool
}

func filterBit(key uint64) (word, mask uint64) { return key / 64 % filterWords, 1 << (key % 64) }

// addToFilter adds a key to the filter, which is built again once it has as many stale keys as live ones.
func (all *originals) addToFilter(key uint64) {
	all.added++
	if all.added > maxOriginals {
		all.added = 0
		clear(all.filter[:])
		for i := range all.list {
			word, mask := filterBit(all.list[i].Key)
			all.filter[word] |= mask
		}
	}
	word, mask := filterBit(key)
	all.filter[word] |= mask
}

func (all *originals) find(key uint64) *original {
	word, mask := filterBit(key)
	if all.filter[word]&mask == 0 {
		return nil
	}
	if i, ok := all.places[key]; ok {
		return &all.list[i]
	}
	return nil
}

// add stores o with a copy of record, and evicts other originals if it needs room.
func (all *originals) add(o original, record []byte) {
	i, known := all.places[o.Key]
	switch {
	case known:
	case len(all.list) < tiers || len(all.list) < maxOriginals && all.bytes+len(record)+len(o.Digest) <= all.maxBytes:
		i = len(all.list)
		all.list = append(all.list, original{})
	default:
		all.isPartial = true
		i = all.pickVictim()
		delete(all.places, all.list[i].Key)
	}
	old := &all.list[i]
	if cap(old.record) <= 2*len(record) && cap(old.record) >= len(record) {
		o.record = old.record[:0]
	}
	o.record = append(o.record, record...)
	all.bytes += o.size() - old.size()
	all.places[o.Key] = i
	all.addToFilter(o.Key)
	*old = o
	for all.bytes > all.maxBytes {
		all.dropLast()
	}
}

func (all *originals) pickVictim() int {
	tier := tiers - 1 - min(bits.LeadingZeros64(all.random.Uint64())/2, tiers-1)
	return (tier*len(all.list) + all.random.IntN(len(all.list))) / tiers
}

func (all *originals) dropLast() {
	all.isPartial = true
	last := &all.list[len(all.list)-1]
	delete(all.places, last.Key)
	all.bytes -= last.size()
	*last = original{}
	all.list = all.list[:len(all.list)-1]
}
