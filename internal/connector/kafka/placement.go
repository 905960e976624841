package kafka

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
	"example.com/nodup/internal/store/conflict"
)

// A placementCheck tests the declaration that copies share an input partition. It remembers
// where recent keys came, each in the slot of its hash, so a producer that scatters copies is soon found out.
type placementCheck struct{ slots [1 << 16]placement }

type placement struct {
	hash uint64 // the half that did not choose the slot
	nodup.Sighting
}

// checkPlacement refuses a batch that has a copy of what the worker passed from another partition.
func (w *Worker) checkPlacement(events []nodup.Event) error {
	if w.placements == nil {
		w.placements = new(placementCheck)
	}
	ttl := w.Horizon.TTL.Milliseconds()
	for i := range events {
		e := &events[i]
		if e.Judged || e.Verdict == nodup.Invalid || e.Verdict == nodup.Duplicate {
			continue
		}
		key := e.Key
		if w.NewMapper == nil {
			key = conflict.Key(key) // A conflict must meet its original too.
		}
		hash := xxh3.Hash128(key)
		slot := &w.placements.slots[hash.Lo%uint64(len(w.placements.slots))]
		isInHorizon := ttl == 0 || max(e.Time-slot.Time, slot.Time-e.Time) < ttl
		if slot.hash == hash.Hi && slot.Input != e.Input && isInHorizon {
			return fmt.Errorf("%s, offset %d, has the key of %s, offset %d, so --partitioned-by-key does not hold, and would let copies pass; leave that out, and %s",
				w.InputName(e.Input), e.Line, w.InputName(slot.Input), slot.Line, newGroup)
		}
		*slot = placement{hash.Hi, e.Sighting}
	}
	return nil
}
