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
// The newest record for a key is the truth. Lookups therefore go from new to
// old, and only the log's oldest segment is ever deleted: removing a newer one
// could uncover a record that it had replaced.
//
// One goroutine at a time changes a shard. Background tasks only read what is
// sealed, and hand back a run.
type shard struct {
	*tuning
	dir   *directory
	id    int
	floor int64

	segments []*segment // oldest first
	runs     []*run     // oldest first
	head     *memtable  // the last segment
	previous *memtable  // the one before: searched while flush lasts, then a cache
	folds    uint       // the fewest that any filter should have

	flush, merge   task // A refold counts as a merge.
	nothingToMerge bool // until the next run arrives
	joinIsDue      bool // since a segment has grown old
	cleaner        cleaner

	found       int // keys, in the last batch
	mostlyFound bool
	room        int   // how many records may be put before makeRoom
	maintained  int64 // the log's end after the last maintenance
	marks       marks

	queue  []probe
	probed []filter // those of the runs, then the tables
	entry  Entry
	value  []byte // for entry
	page   [pageBytes]byte
	buffer []byte // the block that a run led to last
	cached int64  // its address
	trail  trail
}

// A probe is one key of a batch.
type probe struct {
	hash  uint64
	index int
}

const (
	// stepKeys is how many keys there is room for between two calls of makeRoom.
	stepKeys = 256
	// lookahead is how many keys before its turn a key's memory is sent for.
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
		seg := &segment{segmentInfo: s, old: i < len(info.Segments)-youngSegments, unmarked: s.DeadRecords > 0, file: sh.dir.held(s.name(sh.id))}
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
		return sh.moveHead() // It grows, and the directory must stay as it is.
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
	// While many keys are found, their records are sent for too, once their slots have come.
	sh.mostlyFound = 4*sh.found > len(sh.queue) && sh.previous.segment != nil
	sh.found = 0
	for i, p := range sh.queue {
		if err := sh.ready(len(sh.queue) - i); err != nil {
			return err
		}
		if i+lookahead < len(sh.queue) {
			prefetch(sh.probed, sh.queue[i+lookahead].hash)
		}
		if sh.mostlyFound && i+lookahead/2 < len(sh.queue) {
			if hash := sh.queue[i+lookahead/2].hash; !sh.head.warm(hash) {
				sh.previous.warm(hash)
			}
		}
		if err := visit(sh, p); err != nil {
			return err
		}
	}
	return sh.maintain()
}

// ready must precede each find. It leaves room for a put, and expects so many.
func (sh *shard) ready(expected int) error {
	if sh.room > 0 {
		return nil
	}
	return sh.makeRoom(min(expected, stepKeys))
}

// gatherFilters is due whenever the runs or tables have changed.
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

// lookUp is find for a live entry. If there is none, sh.entry is zero.
func (sh *shard) lookUp(hash uint64, key []byte, at *location) (found bool, err error) {
	err = sh.find(hash, key, at)
	if at.segment != nil {
		sh.found++
	}
	if found = at.segment != nil && sh.entry.Stamp > sh.floor; !found {
		sh.entry = Entry{}
	}
	return found, err
}

// get is lookUp for a key outside the queue.
func (sh *shard) get(key []byte) (found bool, err error) {
	if err := sh.ready(1); err != nil {
		return false, err
	}
	return sh.lookUp(sh.hash(key), key, new(location))
}

// set is put for a key outside the queue. e.Value must not be one that find gave.
func (sh *shard) set(key []byte, e Entry) error {
	if err := sh.ready(1); err != nil {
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
	if err := sh.follow(key, at); err != nil || at.segment != nil {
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
				return true, nil // deleted, as are all older ones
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

func (sh *shard) readBlock(address int64) (*segment, block, error) {
	seg := sh.segments[sort.Search(len(sh.segments), func(i int) bool { return sh.segments[i].Start > address })-1]
	if sh.buffer != nil && sh.cached == address {
		sh.trail.begin(seg, address, sh.buffer)
	} else {
		var err error
		if sh.buffer, err = seg.readBlocks(sh.buffer, address, 2*sh.blockBytes, true); err != nil {
			return nil, nil, err
		}
		sh.cached = address
	}
	return seg, sh.buffer[:blockSize(sh.buffer)], nil
}

// put appends key's new record. old is where find found the last.
func (sh *shard) put(hash uint64, key []byte, e *Entry, old *location) error {
	if size := len(key) + len(e.Value); size > MaxEntryBytes {
		return fmt.Errorf("a key and value of %d bytes are over the limit of %d", size, MaxEntryBytes)
	}
	if old.segment != nil {
		old.segment.bury(old.address, old.size)
	}
	if sh.head.segment.Records == 0 {
		sh.head.segment.Born = sh.floor
	}
	sh.head.append(key, e, sh.blockBytes)
	sh.head.index(hash, old)
	sh.room--
	if len(sh.head.log) >= sh.segmentBytes {
		sh.room = 0
	}
	return nil
}
