package cdc

import (
	"slices"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
)

const (
	// maxDeletes bounds the deletes that wait for a tombstone. A connector may be set to write none.
	maxDeletes = 96
	// verdictBits masks the bits of a waiting delete that hold its verdict. The other bits identify its message
	// key or input.
	verdictBits = 7
	// anyInput stands for the last delete that had no message key, in whichever input.
	anyInput = ^uint64(verdictBits)
)

// pairTombstone gives a tombstone the verdict of its delete. Otherwise the
// tombstone of a replayed delete would remove a row that has been made again.
//
// On Kafka the two have one message key. In a file the delete is the last before
// the tombstone, which may be in another file if that was rotated between them.
func (t *Tracker) pairTombstone(e *nodup.Event, op byte) {
	if op != 'd' && len(t.memo.Deletes) == 0 {
		return
	}
	keyed := len(e.Change.MessageKey) > 0
	id := uint64(e.Input) * (verdictBits + 1)
	if keyed {
		id = xxh3.Hash(e.Change.MessageKey) &^ verdictBits
	}
	if !keyed && op != 'd' && op != 0 {
		return // It may be another table's.
	}

	verdict := t.takeDelete(id)
	if !keyed {
		last := t.takeDelete(anyInput)
		// A JSON array has its first record on its second line.
		if e.Line <= 2 && verdict == nodup.Unique {
			verdict = last
		}
	}
	switch {
	case op == 0:
		e.Verdict = verdict
	case op == 'd' && e.Verdict != nodup.Unique:
		t.addDelete(id, e.Verdict)
		if !keyed {
			t.addDelete(anyInput, e.Verdict)
		}
	}
}

// takeDelete forgets the delete that waits under id, and returns its verdict. That is Unique if none waits.
func (t *Tracker) takeDelete(id uint64) nodup.Verdict {
	i := slices.IndexFunc(t.memo.Deletes, func(waiting uint64) bool { return waiting&^verdictBits == id })
	if i < 0 {
		return nodup.Unique
	}
	verdict := nodup.Verdict(t.memo.Deletes[i] & verdictBits)
	t.memo.Deletes = slices.Delete(t.memo.Deletes, i, i+1)
	return verdict
}

func (t *Tracker) addDelete(id uint64, verdict nodup.Verdict) {
	if len(t.memo.Deletes) == maxDeletes {
		t.memo.Deletes = slices.Delete(t.memo.Deletes, 0, 1)
	}
	t.memo.Deletes = append(t.memo.Deletes, id|uint64(verdict))
}
