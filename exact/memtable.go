package exact

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"example.com/nodup"
	"example.com/nodup/internal/store/manifest"
)

// A memtable is a segment that no run indexes yet: all its bytes, and a table.
type memtable struct {
	segment *segment
	table   table
	memory  []uint64 // memory backs log, unless a long record has outgrown it.
	log     []byte
	blocks  []uint32 // The block with ordinal n begins at log[blocks[n-1]].
	written int      // how much of log the file has

	open bool // whether the last block takes more records
	base nodup.Sighting
}

// allocate makes room for a segment of about size bytes. Only what is used of it takes memory.
func (m *memtable) allocate(size int) (err error) {
	m.memory, err = allocate((size + size/32) / 8)
	return err
}

func (m *memtable) free() {
	free(m.table.slots)
	free(m.memory)
}

// reset gives the memtable a new, empty segment, and keeps its memory.
func (m *memtable) reset(seg *segment) {
	clear(m.table.slots)
	m.table.keys = 0
	*m = memtable{segment: seg, table: m.table, memory: m.memory, log: asBytes(m.memory)[:0], blocks: m.blocks[:0]}
}

func (m *memtable) block(ordinal uint64) (block, int64) {
	offset := m.blocks[ordinal-1]
	data := m.log[offset:]
	return data[:blockSize(data)], m.segment.Start + int64(offset)
}

// blocksAt returns the closed blocks that begin in the size bytes from address.
func (m *memtable) blocksAt(address int64, size int) []byte {
	from := address - m.segment.Start
	to := m.segment.Size
	if i, _ := slices.BinarySearch(m.blocks, uint32(from)+uint32(size)); i < len(m.blocks) {
		to = int64(m.blocks[i])
	}
	return m.log[from:to]
}

// A location is where a record is. The zero location means that there is no record.
type location struct {
	segment *segment
	address int64
	size    int
	slot    uint64 // slot is the record's slot in the table, if a memtable has it.
}

// find decodes key's newest record here into e, and reports whether there is one.
func (m *memtable) find(hash uint64, key []byte, e *Entry, at *location) bool {
	for ordinal := uint64(ordinalMask + 1); ; {
		if ordinal = m.table.below(hash, ordinal); ordinal == 0 {
			return false
		}
		m.prefetchBlock(ordinal) // Its records would otherwise miss the cache one after another.
		b, address := m.block(ordinal)
		if offset, size := b.find(key, e); size > 0 {
			*at = location{m.segment, address + int64(offset), size, hash | ordinal}
			return true
		}
	}
}

// prefetchRecord prefetches the block that find would read first, and reports whether there is one.
func (m *memtable) prefetchRecord(hash uint64) bool {
	ordinal := m.table.below(hash, ordinalMask+1)
	if ordinal != 0 {
		m.prefetchBlock(ordinal)
	}
	return ordinal != 0
}

func (m *memtable) prefetchBlock(ordinal uint64) {
	const mostBlocksBytes = 704
	block := m.log[m.blocks[ordinal-1]:]
	prefetchBytes(block[:min(len(block), mostBlocksBytes)])
}

// index points the table at a key's newest record, in the last block.
func (m *memtable) index(hash uint64, old *location) {
	slot := hash | uint64(len(m.blocks))
	if old.segment == m.segment {
		m.table.replace(old.slot, slot)
	} else {
		m.table.insert(slot)
	}
}

// append adds a record to the log, in a block that closes at blockBytes.
func (m *memtable) append(key []byte, e *Entry, blockBytes int) {
	if !m.open {
		m.open = true
		m.base = e.Sighting
		m.blocks = append(m.blocks, uint32(len(m.log)))
		m.log = appendBlockHeader(m.log, m.base)
	}
	before := len(m.log)
	m.log = appendRecord(m.log, &m.base, key, e)
	m.segment.Records++
	m.segment.Bytes += int64(len(m.log) - before)
	m.segment.Newest = max(m.segment.Newest, e.Stamp)

	b := m.log[m.blocks[len(m.blocks)-1]:]
	binary.LittleEndian.PutUint32(b[4:], uint32(len(b)))
	if len(b) >= blockBytes {
		m.closeBlock()
	}
}

func (m *memtable) closeBlock() {
	if !m.open {
		return
	}
	b, address := m.block(uint64(len(m.blocks)))
	binary.LittleEndian.PutUint32(b, b.checksum(address))
	m.log = append(m.log, make([]byte, aligned(len(m.log))-len(m.log))...)
	m.open = false
	m.segment.Size = int64(len(m.log))
}

// unwritten returns the closed blocks that have not been written to the file yet.
func (m *memtable) unwritten() []byte { return m.log[m.written:m.segment.Size] }

func (m *memtable) writeOut() error {
	if len(m.unwritten()) == 0 {
		return nil
	}
	n, err := m.segment.file.WriteAt(m.unwritten(), m.segment.Offset+int64(m.written))
	m.written += n
	return err
}

// load fills an empty memtable from its segment's file.
func (m *memtable) load(hash func(key []byte) uint64) error {
	seg := m.segment
	m.log = slices.Grow(m.log, int(seg.Size))[:seg.Size]
	m.written = len(m.log)
	if err := seg.file.read(m.log, seg.Offset); err != nil {
		return err
	}
	if err := m.table.reserve(int(seg.Records - seg.DeadRecords)); err != nil {
		return err
	}
	var records []record
	var probes []probe
	for offset := 0; offset < len(m.log); {
		b, ok := cutBlock(m.log[offset:], seg.Start+int64(offset))
		if !ok {
			return manifest.Damage(seg.file.name, "wrong checksum in the block at byte %d", seg.Offset+int64(offset))
		}
		records = seg.appendRecords(records[:0], b[:aligned(len(b))], seg.Start+int64(offset))
		if err := m.table.reserve(len(records)); err != nil {
			return err
		}
		probes = probes[:0]
		for _, r := range records {
			probes = append(probes, probe{hash: hash(r.key)})
			prefetch([]filter{m.table.asFilter()}, probes[len(probes)-1].hash)
		}
		m.blocks = append(m.blocks, uint32(offset))
		m.indexBlock(records, probes)
		offset += aligned(len(b))
	}
	return nil
}

// medianStamp estimates the stamp by which half of the log's bytes have expired. The last block must be closed.
//
// It counts bytes rather than records, or a few large values that have expired would stay for as long as the many
// small ones between them. A block's last record stands for the block, as the larger a record is, the likelier it ends one.
func (m *memtable) medianStamp() int64 {
	const samples = 101
	var stamps []int64
	var records []record
	for i := range samples {
		offset := int64(len(m.log)) * int64(2*i+1) / (2 * samples)
		next, _ := slices.BinarySearch(m.blocks, uint32(offset+1))
		start := m.blocks[next-1]
		end := uint32(len(m.log))
		if next < len(m.blocks) {
			end = m.blocks[next]
		}
		records = m.segment.appendRecords(records[:0], m.log[start:end], m.segment.Start+int64(start))
		if len(records) > 0 { // Dead records are left out, and counted elsewhere.
			stamps = append(stamps, records[len(records)-1].Stamp)
		}
	}
	if len(stamps) == 0 {
		return m.segment.Newest
	}
	slices.Sort(stamps)
	return stamps[len(stamps)/2]
}

// indexBlock enters the records of the last block in the table.
func (m *memtable) indexBlock(records []record, probes []probe) {
	var e Entry
	for i, r := range records {
		var old location
		if m.find(probes[i].hash, r.key, &e, &old) && old.slot&ordinalMask == uint64(len(m.blocks)) {
			// The slot that led here is this key's only if the key came earlier in this block. Otherwise it
			// belongs to another key with the same hash, and this key needs its own. Any older slot that it has is
			// harmless.
			if slices.ContainsFunc(records[:i], func(p record) bool { return string(p.key) == string(r.key) }) {
				continue
			}
			old = location{}
		}
		m.index(probes[i].hash, &old)
	}
}

func asBytes(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}
