package exact

import "math/bits"

// A slot of a table is zero if it is empty. Otherwise its high bits are a key's hash, and its low bits are the
// ordinal of the block that has the key's newest record. Ordinals count from 1.
const (
	ordinalBits = 16
	ordinalMask = 1<<ordinalBits - 1
	minSlots    = 1 << 10
)

// A table is a hash table over one segment. It uses linear probing, and is at most half full. A key's home slot is
// given by the top bits of its hash, so the slots are nearly in order.
type table struct {
	slots []uint64
	shift uint
	keys  int
}

// keysInTable is how many keys fit a table of at most size bytes.
func keysInTable(size int) int { return 1 << (bits.Len(uint(size/8)) - 1) / 2 }

func (t *table) home(hash uint64) int { return int(hash >> (t.shift & 63)) }

// reserve makes room for more keys.
func (t *table) reserve(more int) error {
	need := max(2*(t.keys+more), minSlots)
	if need <= len(t.slots) {
		return nil
	}
	log2 := bits.Len(uint(need - 1))
	slots, err := allocate(1 << log2)
	if err != nil {
		return err
	}
	old := t.slots
	*t = table{slots: slots, shift: uint(64 - log2)}
	for _, slot := range old {
		if slot != 0 {
			t.insert(slot)
		}
	}
	free(old)
	return nil
}

func (t *table) insert(slot uint64) {
	i := t.home(slot)
	for t.slots[i] != 0 {
		i = (i + 1) & (len(t.slots) - 1)
	}
	t.slots[i] = slot
	t.keys++
}

// replace changes one slot that equals old. Where two keys share a hash and a
// block their slots are alike, so it does not matter which.
func (t *table) replace(old, slot uint64) {
	i := t.home(old)
	for t.slots[i] != old {
		i = (i + 1) & (len(t.slots) - 1)
	}
	t.slots[i] = slot
}

// below returns the highest ordinal under limit in a slot with this hash, or zero.
func (t *table) below(hash, limit uint64) uint64 {
	var best uint64
	for i := t.home(hash); t.slots[i] != 0; i = (i + 1) & (len(t.slots) - 1) {
		if ordinal := t.slots[i] ^ hash; ordinal < limit {
			best = max(best, ordinal)
		}
	}
	return best
}

// asFilter presents the table as a filter, only so that prefetch can be used on it. A key's home slot lies in the
// block that a filter would pick.
func (t *table) asFilter() filter { return filter{words: t.slots, blocks: uint64(len(t.slots) / 4)} }

// sorted yields the slots in rising order, a stretch at a time. Lookups may go on meanwhile.
func (t *table) sorted(yield func([]uint64) bool) {
	const stretchSlots = 4096
	var stretch, wrapped []uint64
	for from := 0; from < len(t.slots); {
		// Probing never moves a key past an empty slot, so a stretch that ends at one can be sorted on its own.
		to := min(from+stretchSlots, len(t.slots))
		for to < len(t.slots) && t.slots[to] != 0 {
			to++
		}
		stretch = append(stretch[:0], t.slots[from:to]...)
		for i := 0; from == 0 && i < len(stretch) && stretch[i] != 0; i++ {
			if t.home(stretch[i]) > i { // Probing wrapped around from the end of the table.
				wrapped = append(wrapped, stretch[i])
				stretch[i] = 0
			}
		}
		if to == len(t.slots) {
			stretch = append(stretch, wrapped...)
		}
		if !yield(sortNearlySorted(withoutZeros(stretch))) {
			return
		}
		from = to
	}
}

func withoutZeros(slots []uint64) []uint64 {
	n := 0
	for _, slot := range slots {
		slots[n] = slot
		n += int((slot | -slot) >> 63) // A branch here would be wrong half the time.
	}
	return slots[:n]
}

func sortNearlySorted(slots []uint64) []uint64 {
	for i, slot := range slots {
		for ; i > 0 && slots[i-1] > slot; i-- {
			slots[i] = slots[i-1]
		}
		slots[i] = slot
	}
	return slots
}
