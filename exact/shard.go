package exact

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"
)

// A shard is a log and its indexes, for the keys that hash to it.
//
// Only the newest record for a key counts. Lookups therefore go from new to old, and only the log's oldest segment
// is ever deleted: removing a newer one could uncover a record that it had replaced.
//
// One goroutine at a time changes a shard. Background tasks only read what is
// sealed, and hand back a run.
type shard struct {
	*tuning
	dir    *directory
	id     int
	cutoff int64 // Entries that are stamped at or before it have expired.

	segments []*segment // oldest first
	runs     []*run     // oldest first
	head     *memtable  // head holds the last segment.
	// previous holds the segment before the head. Lookups need it until flush has written its run, and after that
	// it serves as a cache.
	previous *memtable
	folds    uint // Every filter is folded at least this many times.

	flush, merge   task // A refold counts as a merge.
	nothingToMerge bool // nothingToMerge stays set until the next run arrives.
	joinIsDue      bool // joinIsDue is set when a segment grows old.
	cleaner        cleaner

	found       int // found counts the keys that the last batch found.
	mostlyFound bool
	room        int   // how many records may be put before makeRoom
	maintained  int64 // the log's end after the last maintenance
	spanPage    spanPage

	queue     []probe
	probed    []filter // probed holds the filters of the runs, and then the tables.
	entry     Entry
	value     []byte // value is reused for the Value of entry.
	page      [pageBytes]byte
	buffer    []byte // buffer holds the block that a run led to last.
	cached    int64  // cached is the address of that block.
	readAhead readAheadCursor
}

// A probe is one key of a batch.
type probe struct {
	hash  uint64
	index int
}

const (
	// stepKeys is how many keys there is room for between two calls of makeRoom.
	stepKeys = 256
	// lookahead is how many keys ahead of the current one memory is prefetched.
	lookahead  = 16
	writeBytes = 256 << 10
)

func (sh *shard) hash(key []byte) uint64 { return xxh3.HashSeed(key, sh.seed) & sh.hashMask }

func (sh *shard) open(info shardInfo) error {
	sh.head = new(memtable)
	sh.previous = new(memtable)
	if err := errors.Join(sh.head.allocate(sh.segmentBytes), sh.previous.allocate(sh.segmentBytes)); err != nil {
		return err
	}
	for _, r := range info.Runs {
		sh.runs = append(sh.runs, &run{runInfo: r, file: sh.dir.held(r.name(sh.id))})
	}
	sh.chooseFolds()
	if err := sh.loadFilters(); err != nil {
		return err
	}
	for i, s := range info.Segments {
		seg := &segment{segmentInfo: s, old: i < len(info.Segments)-youngSegments, hasUnmarkedDead: s.DeadRecords > 0, file: sh.dir.held(s.name(sh.id))}
		sh.segments = append(sh.segments, seg)
		if len(sh.runs) > 0 && seg.Start < sh.runs[len(sh.runs)-1].To {
			continue
		}
		if sh.head.segment != nil {
			if err := sh.retireHead(); err != nil {
				return err
			}
		}
		sh.head.reset(seg)
		if err := sh.head.load(sh.hash); err != nil {
			return err
		}
	}
	seg := sh.head.segment
	if seg == nil {
		return sh.startSegment(0)
	}
	sh.maintained = seg.end()
	if sh.dir.scratch {
		return sh.moveHead() // The head will grow, and the directory must stay as it is.
	}
	return seg.file.named.Truncate(seg.fileBytes())
}

func (sh *shard) close() {
	// An error no longer matters: no checkpoint will name these runs.
	_ = sh.collect(&sh.flush, true)
	_ = sh.collect(&sh.merge, true)
	for _, r := range sh.runs {
		r.close()
	}
	for _, seg := range sh.segments {
		seg.file.release()
	}
	sh.head.free()
	sh.previous.free()
}

// A visitor is called for each key in a shard's queue, and may put one record.
type visitor func(sh *shard, p probe) error

func (sh *shard) visitQueue(visit visitor) error {
	// If the last batch found many of its keys, records are prefetched too. That is done half a lookahead after
	// their slots were prefetched, by when those are in the cache.
	sh.mostlyFound = 4*sh.found > len(sh.queue) && sh.previous.segment != nil
	sh.found = 0
	for i, p := range sh.queue {
		if err := sh.ensureRoom(len(sh.queue) - i); err != nil {
			return err
		}
		if i+lookahead < len(sh.queue) {
			prefetch(sh.probed, sh.queue[i+lookahead].hash)
		}
		if sh.mostlyFound && i+lookahead/2 < len(sh.queue) {
			if hash := sh.queue[i+lookahead/2].hash; !sh.head.prefetchRecord(hash) {
				sh.previous.prefetchRecord(hash)
			}
		}
		if err := visit(sh, p); err != nil {
			return err
		}
	}
	return sh.maintain()
}

// ensureRoom must precede each find. It makes room for at least one put. expected is how many the caller may make.
func (sh *shard) ensureRoom(expected int) error {
	if sh.room > 0 {
		return nil
	}
	return sh.makeRoom(min(expected, stepKeys))
}

// gatherFilters rebuilds sh.probed. It must be called whenever the runs or tables have changed.
func (sh *shard) gatherFilters() {
	sh.probed = sh.probed[:0]
	for _, r := range sh.runs {
		sh.probed = append(sh.probed, r.filter)
	}
	sh.probed = append(sh.probed, sh.head.table.asFilter())
	if sh.flush != nil || sh.mostlyFound {
		sh.probed = append(sh.probed, sh.previous.table.asFilter())
	}
}

// lookUp calls find, and reports whether key has an unexpired entry. If it has none, sh.entry is zero.
func (sh *shard) lookUp(hash uint64, key []byte, at *location) (found bool, err error) {
	err = sh.find(hash, key, at)
	if at.segment != nil {
		sh.found++
	}
	found = at.segment != nil && sh.entry.Stamp > sh.cutoff
	if !found {
		sh.entry = Entry{}
	}
	return found, err
}

// get looks up a key that is not in the queue, and leaves its entry in sh.entry.
func (sh *shard) get(key []byte) (found bool, err error) {
	if err := sh.ensureRoom(1); err != nil {
		return false, err
	}
	return sh.lookUp(sh.hash(key), key, new(location))
}

// set stores the entry of a key that is not in the queue. e.Value must not be one that find gave.
func (sh *shard) set(key []byte, e Entry) error {
	if err := sh.ensureRoom(1); err != nil {
		return err
	}
	var old location
	hash := sh.hash(key)
	if err := sh.find(hash, key, &old); err != nil {
		return err
	}
	return sh.put(hash, key, &e, &old)
}

// find puts key's newest record, expired or not, in sh.entry, and its place in at.
func (sh *shard) find(hash uint64, key []byte, at *location) error {
	if sh.head.find(hash, key, &sh.entry, at) {
		return nil
	}
	if sh.flush != nil && sh.previous.find(hash, key, &sh.entry, at) {
		return nil
	}
	if !anyMayHold(sh.probed[:len(sh.runs)], hash) {
		return nil
	}
	if err := sh.findAhead(key, at); err != nil || at.segment != nil {
		return err
	}
	return sh.findInRuns(hash, key, at)
}

func (sh *shard) findInRuns(hash uint64, key []byte, at *location) error {
	for _, r := range slices.Backward(sh.runs) {
		if !r.filter.mayHold(hash) {
			continue
		}
		if sh.previous.segment != nil && r.From == sh.previous.segment.Start {
			// The memtable that this run was made from answers without reading the disk.
			if sh.previous.find(hash, key, &sh.entry, at) {
				return nil
			}
			continue
		}
		err := r.addresses(hash, &sh.page, func(address int64) (bool, error) {
			if address < sh.segments[0].Start {
				return true, nil // This block has been deleted, and so have all older ones.
			}
			seg, b, err := sh.readBlock(address)
			if err != nil {
				return true, err
			}
			offset, size := b.find(key, &sh.entry)
			if size > 0 {
				*at = location{segment: seg, address: address + int64(offset), size: size}
			}
			return size > 0, nil
		})
		if err != nil || at.segment != nil {
			return err
		}
	}
	return nil
}

// readBlock returns the block at address. A second request in a row for one block suggests a replay, so it places
// the read-ahead cursor there.
func (sh *shard) readBlock(address int64) (*segment, block, error) {
	seg := sh.segments[sort.Search(len(sh.segments), func(i int) bool { return sh.segments[i].Start > address })-1]
	if sh.buffer != nil && sh.cached == address {
		sh.readAhead.begin(seg, address, sh.buffer)
	} else {
		var err error
		if sh.buffer, err = seg.readBlocks(sh.buffer, address, 2*sh.blockBytes, true); err != nil {
			return nil, nil, err
		}
		sh.cached = address
	}
	return seg, sh.buffer[:blockSize(sh.buffer)], nil
}

// put appends key's new record. old is where find found the key's previous record, if any.
func (sh *shard) put(hash uint64, key []byte, e *Entry, old *location) error {
	if size := len(key) + len(e.Value); size > MaxEntryBytes {
		return fmt.Errorf("a key and value of %d bytes are over the limit of %d", size, MaxEntryBytes)
	}
	if old.segment != nil {
		old.segment.markDead(old.address, old.size)
	}
	if sh.head.segment.Records == 0 {
		sh.head.segment.Born = sh.cutoff
	}
	sh.head.append(key, e, sh.blockBytes)
	sh.head.index(hash, old)
	sh.room--
	if len(sh.head.log) >= sh.segmentBytes {
		sh.room = 0
	}
	return nil
}
