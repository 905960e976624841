package exact

import (
	"errors"
	"math"
	"math/bits"
	"slices"
)

const (
	minMergeRuns = 4
	// unfilteredRatio is how many times larger than the rest of its group a run without a filter may be.
	unfilteredRatio = 8
	// A merge of up to freeMergeEntries is always allowed. A larger one may take at most a third of the shard's
	// entries, because during a merge both the old filters and the new one are in memory.
	freeMergeEntries = 1 << 24
)

// mergeable returns the newest neighbours that are worth merging: none has
// more entries than the rest together, so every merge at least doubles the run
// that an entry is in; and together they span little of the horizon, so that
// they expire together. Runs without a filter cost every lookup a read each, so
// two of those are worth merging, unless one is far smaller.
func mergeable(runs []*run) []*run {
	var all int64
	for _, r := range runs {
		all += r.Entries
	}
	for end, last := range slices.Backward(runs) {
		var total, largest int64
		newest := last.Newest
		hasFilter := false
		for start, first := range slices.Backward(runs[:end+1]) {
			total += first.Entries
			largest = max(largest, first.Entries)
			newest = max(newest, first.Newest)
			if total > max(freeMergeEntries, all/3) || last.To-first.From > maxRunSpan ||
				spansTooLong(first.Born, last.Sealed, newest, 3) {
				break
			}
			group := runs[start : end+1]
			hasFilter = hasFilter || first.folds != unfiltered
			doubles := len(group) >= minMergeRuns && 2*largest <= total
			savesReads := !hasFilter && (total-largest)*unfilteredRatio >= largest
			if doubles || len(group) > 1 && savesReads {
				return slices.Clone(group)
			}
		}
	}
	return nil
}

func (sh *shard) startMerge() {
	group := mergeable(sh.runs)
	if group == nil {
		sh.nothingToMerge = true
		return
	}
	first, last := group[0], group[len(group)-1]
	info := runInfo{
		From: max(first.From, sh.segments[0].Start), To: last.To,
		Born: first.Born, Sealed: last.Sealed, Newest: math.MinInt64,
	}
	folds := sh.folds
	for _, r := range group {
		folds = max(folds, r.folds)
		info.Entries += r.Entries
		info.Newest = max(info.Newest, r.Newest)
		r.file.hold()
	}
	sh.merge = sh.start(func() (*run, error) {
		sh.dir.merging <- struct{}{}
		defer func() {
			<-sh.dir.merging
			for _, r := range group {
				r.file.release()
			}
		}()
		return sh.writeRun(info, folds, func(w *runWriter) error { return sh.mergeInto(w, group) })
	})
}

var errClosing = errors.New("the store is closing")

// mergeInto adds the entries of runs to w, except those whose segment is gone.
//
// Hashes are spread evenly, so it takes a short range of them at a time. A counting sort puts their entries nearly
// in order without comparing any, and an insertion sort finishes the job.
func (sh *shard) mergeInto(w *runWriter, runs []*run) error {
	const rangeEntries, placeBits = 2048, 12
	cursors := make([]runCursor, len(runs))
	var total int64
	for i, r := range runs {
		cursors[i].run = r
		total += r.Entries
	}
	rangeBits := bits.Len64(uint64(total / rangeEntries))
	placeShift := 64 - rangeBits - placeBits
	place := func(e runEntry) uint64 { return e.hash >> (placeShift & 63) % (1 << placeBits) }
	var taken, placed []runEntry
	for n := range uint64(1) << rangeBits {
		if sh.dir.closing.Load() {
			return errClosing
		}
		taken = taken[:0]
		for i := range cursors { // The older run goes first, and so wins a tie.
			var err error
			if taken, err = cursors[i].take(taken, (n+1)<<(64-rangeBits)-1); err != nil {
				return err
			}
		}
		var starts [1<<placeBits + 1]int32
		for _, e := range taken {
			starts[place(e)+1]++
		}
		for i := range 1 << placeBits {
			starts[i+1] += starts[i]
		}
		placed = slices.Grow(placed[:0], len(taken))[:len(taken)]
		for _, e := range taken {
			start := &starts[place(e)]
			placed[*start] = e
			*start++
		}
		for i, e := range placed {
			for ; i > 0 && placed[i-1].hash > e.hash; i-- {
				placed[i] = placed[i-1]
			}
			placed[i] = e
		}
		for _, e := range placed {
			if e.address >= w.run.From {
				w.add(e.hash, e.address)
			}
		}
	}
	return nil
}
