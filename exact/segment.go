package exact

import (
	"fmt"
	"slices"

	"example.com/nodup/internal/store/manifest"
)

// A segment is a stretch of a shard's log, within one file. Only the newest grows.
type segment struct {
	segmentInfo
	file *file
	// graves has a bit set for the granule in which each record that is known to
	// be dead begins, and so spares the cleaner and the trail a lookup. Only young segments have it.
	graves []uint64
	old    bool
	// unmarked says that some records died before it was opened, and so have no grave.
	unmarked bool
	// medians holds, in order, those of the segments that this one was joined from.
	medians []int64
}

const (
	graveBytes    = 16
	youngSegments = 16
)

// bury notes that a record has been replaced.
func (s *segment) bury(address int64, size int) {
	s.DeadRecords++
	s.DeadBytes += int64(size)
	if size < graveBytes || s.old {
		return
	}
	granule := int(address-s.Start) / graveBytes
	if more := granule/64 + 1 - len(s.graves); more > 0 {
		s.graves = append(s.graves, make([]uint64, more)...)
	}
	s.graves[granule/64] |= 1 << (granule % 64)
}

// isBuried may be false for a dead record. No two of graveBytes or more begin in one granule.
func (s *segment) isBuried(address int64, size int) bool {
	granule := int(address-s.Start) / graveBytes
	return size >= graveBytes && granule/64 < len(s.graves) && s.graves[granule/64]&(1<<(granule%64)) != 0
}

// knowsItsDead reports whether graves has every dead record of graveBytes or more.
func (s *segment) knowsItsDead() bool { return s.DeadRecords == 0 || !s.old && !s.unmarked }

// isNewest may be false for a record that is the newest for its key.
func (s *segment) isNewest(address int64, size int) bool {
	return s.DeadRecords == 0 || s.knowsItsDead() && size >= graveBytes && !s.isBuried(address, size)
}

type segmentInfo struct {
	Start int64 `json:"start"` // its address
	Size  int64 `json:"size"`
	// Offset is where it begins in its file.
	Offset int64 `json:"offset,omitempty"`

	// A record is dead once a later one has its key.
	Records     int64 `json:"records"`
	DeadRecords int64 `json:"dead_records"`
	Bytes       int64 `json:"bytes"`
	DeadBytes   int64 `json:"dead_bytes"`

	Born   int64 `json:"born"`   // the floor when its first record was written
	Median int64 `json:"median"` // of its bytes' stamps, estimated when it is sealed
	Newest int64 `json:"newest"` // its highest stamp
}

// name is that of its file, which has the address of the file's first byte.
func (s *segmentInfo) name(shard int) string {
	return fmt.Sprintf("%03d-%016x.log", shard, s.Start-s.Offset)
}

// inFile returns where an address is in the segment's file.
func (s *segmentInfo) inFile(address int64) int64 { return address - s.Start + s.Offset }

// fileBytes is the length of its file, up to the segment's end.
func (s *segmentInfo) fileBytes() int64 { return s.Offset + s.Size }

func (s *segmentInfo) end() int64 { return s.Start + s.Size }

// readBlocks reads about want bytes at address into buffer, or more if the
// first block needs it, and returns the whole blocks among them, checked.
// With one set, it stops after the first.
func (s *segment) readBlocks(buffer []byte, address int64, want int, one bool) ([]byte, error) {
	left := int(s.end() - address)
	if left < blockHeaderBytes {
		return nil, manifest.Damage(s.file.name, "no block at byte %d", s.inFile(address))
	}
	buffer = slices.Grow(buffer[:0], want)[:min(want, left)]
	if err := s.file.read(buffer, s.inFile(address)); err != nil {
		return nil, err
	}
	if size := aligned(blockSize(buffer)); size > len(buffer) && size <= left {
		return s.readBlocks(buffer, address, size, true)
	}
	sound := 0
	for sound < len(buffer) && (sound == 0 || !one) {
		b, ok := cutBlock(buffer[sound:], address+int64(sound))
		if !ok {
			break // cut off by the buffer's end, or damaged: the next call will tell
		}
		sound += aligned(len(b))
	}
	if sound == 0 {
		return nil, manifest.Damage(s.file.name, "wrong checksum in the block at byte %d", s.inFile(address))
	}
	return buffer[:sound], nil
}

// A record is a key and its entry in the log.
type record struct {
	key     []byte
	address int64
	size    int
	Entry
}

// appendRecords decodes the segment's sound blocks that begin at address, but for records known to be dead.
func (s *segment) appendRecords(records []record, blocks []byte, address int64) []record {
	for len(blocks) > 0 {
		b := block(blocks[:blockSize(blocks)])
		base, at := b.base()
		for at < len(b) {
			key, rest, end := b.record(at)
			if !s.isBuried(address+int64(at), end-at) {
				records = append(records, record{key: b[key:rest], address: address + int64(at), size: end - at})
				records[len(records)-1].decode(base, b[rest:end:end])
			}
			at = end
		}
		blocks, address = blocks[aligned(len(b)):], address+int64(aligned(len(b)))
	}
	return records
}
