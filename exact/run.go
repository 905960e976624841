package exact

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"

	"example.com/nodup/internal/store/manifest"
)

// A run indexes a stretch of the log. Its file never changes:
//
//	run:    filter | page... | fence...
//	page:   102 entries, the last page padded with zeros | u32 checksum, starting from the page's number
//	entry:  u48 hash | u32 (block address - From) / 8
//	fence:  u64 hash of a page's first entry
//
// Entries are sorted by hash, then address. The manifest has the checksum of
// the filter and fences, which are all of a run that stays in memory.
const (
	pageBytes    = 1024
	entryBytes   = 10
	pageEntries  = (pageBytes - 4) / entryBytes
	maxRunSpan   = blockAlign << 32
	runReadBytes = 128 << 10
)

type run struct {
	runInfo
	file   *file
	filter filter
	fences []uint64
	// folds is how many times the filter should be folded to fit the budget. Only the run's shard touches it.
	folds uint
}

type runInfo struct {
	From         int64  `json:"from"` // The run covers the addresses from From up to To.
	To           int64  `json:"to"`
	Entries      int64  `json:"entries"`
	FilterBlocks int64  `json:"filter_blocks"`
	Checksum     uint32 `json:"checksum"`

	Born   int64 `json:"born"`   // Born is the expiry cutoff at the time of its first record.
	Sealed int64 `json:"sealed"` // Sealed is the cutoff at the time of its last.
	Newest int64 `json:"newest"` // Newest is its highest stamp.
}

func (r *runInfo) name(shard int) string {
	return fmt.Sprintf("%03d-%016x-%016x.run", shard, r.From, r.To)
}

func (r *runInfo) pages() int { return int((r.Entries + pageEntries - 1) / pageEntries) }

func (r *runInfo) pageOffset(page int) int64 {
	return r.FilterBlocks*filterBlockBytes + int64(page)*pageBytes
}

func (r *runInfo) size() int64 { return r.pageOffset(r.pages()) + 8*int64(r.pages()) }

// load reads the filter, folded, and the fences.
func (r *run) load(folds uint) error {
	// After loading, a lookup reads single pages at random, and a merge does its own reading ahead.
	defer r.file.NoReadAhead()
	words, err := allocate(foldedWords(r.FilterBlocks, folds))
	if err != nil {
		return err
	}
	fences := make([]uint64, r.pages())
	var sum uint32
	err = r.readWords(0, int(r.FilterBlocks)*4, &sum, func(first int, data []byte) {
		for i := first; len(data) >= 8; i, data = i+1, data[8:] {
			words[i>>2>>(folds&63)<<2|i&3] |= binary.LittleEndian.Uint64(data)
		}
	})
	if err == nil {
		err = r.readWords(r.pageOffset(r.pages()), len(fences), &sum, func(first int, data []byte) {
			for i := range len(data) / 8 {
				fences[first+i] = binary.LittleEndian.Uint64(data[8*i:])
			}
		})
	}
	if err == nil && sum != r.Checksum {
		err = manifest.Damage(r.file.name, "wrong checksum in the filter")
	}
	if err != nil {
		free(words)
		return err
	}
	r.filter = filter{words, uint64(r.FilterBlocks), folds}
	r.fences = fences
	return nil
}

func (r *run) close() {
	free(r.filter.words)
	r.file.release()
}

// readWords passes count words at offset to use, a piece at a time, and adds them to sum.
func (r *run) readWords(offset int64, count int, sum *uint32, use func(first int, data []byte)) error {
	buffer := make([]byte, min(8*count, runReadBytes))
	for first := 0; first < count; first += len(buffer) / 8 {
		data := buffer[:min(len(buffer), 8*(count-first))]
		if err := r.file.read(data, offset+8*int64(first)); err != nil {
			return err
		}
		*sum = crc32.Update(*sum, castagnoli, data)
		use(first, data)
	}
	return nil
}

// A page is the entries of a page on disk.
type page []byte

func (p page) len() int { return len(p) / entryBytes }

func (p page) hash(i int) uint64 { return binary.LittleEndian.Uint64(p[i*entryBytes:]) << ordinalBits }

func (p page) offset(i int) int64 {
	return int64(binary.LittleEndian.Uint32(p[i*entryBytes+6:])) * blockAlign
}

func pageChecksum(number int, data []byte) uint32 {
	return crc32.Update(uint32(number), castagnoli, data[:pageBytes-4])
}

// cutPage checks the page that data begins with.
func (r *run) cutPage(number int, data []byte) (page, error) {
	if binary.LittleEndian.Uint32(data[pageBytes-4:]) != pageChecksum(number, data) {
		return nil, manifest.Damage(r.file.name, "wrong checksum in the page at byte %d", r.pageOffset(number))
	}
	return data[:min(r.Entries-int64(number)*pageEntries, pageEntries)*entryBytes], nil
}

// addresses calls visit with the blocks that have a key of this hash, newest
// first, until it is done. It reads pages into buffer.
func (r *run) addresses(hash uint64, buffer *[pageBytes]byte, visit func(address int64) (done bool, err error)) error {
	after, _ := slices.BinarySearch(r.fences, hash+1)
	for number := after - 1; number >= 0; number-- {
		if err := r.file.read(buffer[:], r.pageOffset(number)); err != nil {
			return err
		}
		p, err := r.cutPage(number, buffer[:])
		if err != nil {
			return err
		}
		for i := sort.Search(p.len(), func(i int) bool { return p.hash(i) > hash }) - 1; i >= 0; i-- {
			if p.hash(i) != hash {
				return nil
			}
			if done, err := visit(r.From + p.offset(i)); done || err != nil {
				return err
			}
		}
	}
	return nil
}

// A runCursor reads a run's entries in order.
type runCursor struct {
	run       *run
	next      int    // next is the number of the next page.
	buffer    []byte // buffer is the memory that readAhead lies in.
	readAhead []byte
	page      page // These are the current page's remaining entries.
}

// advance moves to the next page, or leaves the page empty at the end.
func (c *runCursor) advance() (err error) {
	left := c.run.pages() - c.next
	if left == 0 {
		return nil
	}
	if len(c.readAhead) == 0 {
		size := min(left*pageBytes, runReadBytes)
		c.buffer = slices.Grow(c.buffer[:0], size)[:size]
		if err := c.run.file.read(c.buffer, c.run.pageOffset(c.next)); err != nil {
			return err
		}
		c.readAhead = c.buffer
	}
	c.page, err = c.run.cutPage(c.next, c.readAhead)
	c.next++
	c.readAhead = c.readAhead[pageBytes:]
	return err
}

type runEntry struct {
	hash    uint64
	address int64
}

// take appends the next entries, as far as their hashes are at most last.
func (c *runCursor) take(entries []runEntry, last uint64) ([]runEntry, error) {
	for {
		p := c.page
		for ; len(p) >= entryBytes && p.hash(0) <= last; p = p[entryBytes:] {
			entries = append(entries, runEntry{p.hash(0), c.run.From + p.offset(0)})
		}
		c.page = p
		if len(p) > 0 || c.next == c.run.pages() {
			return entries, nil
		}
		if err := c.advance(); err != nil {
			return entries, err
		}
	}
}
