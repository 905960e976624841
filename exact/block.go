package exact

import (
	"encoding/binary"
	"hash/crc32"

	"example.com/nodup"
)

// A shard's log is a sequence of blocks. An address is a byte offset in that
// sequence, whatever file holds it. All fixed-size integers are little-endian.
//
//	block:   u32 checksum | u32 size | base | record... | zeros to a multiple of 8
//	base:    varint time | varint input | varint line
//	record:  uvarint (len(key)<<2 | min(len(rest), 3)) | [uvarint len(rest), if 3 or more] | key | rest
//	rest:    varint line | varint time | varint stamp | varint input | value
//
// size counts from the checksum to the end of the last record. The checksum
// covers the rest of that, and starts from the block's address, so a block in
// the wrong place is damage too. In rest, the stamp is relative to the record's
// time and the others to the base; if there is no value, zeros at the end are
// left out. A typical record is therefore its key and two bytes.
const (
	blockHeaderBytes = 8
	blockAlign       = 8
	longRest         = 3
)

// A block holds the bytes that its size field counts, without the padding. Its methods trust those bytes, so a
// block from disk must be checked by cutBlock first.
type block []byte

func aligned(size int) int { return (size + blockAlign - 1) &^ (blockAlign - 1) }

// blockSize reads the size of the block that data begins with.
func blockSize(data []byte) int { return int(binary.LittleEndian.Uint32(data[4:])) }

// cutBlock returns the block that data begins with, if it is whole and sound.
func cutBlock(data []byte, address int64) (block, bool) {
	if len(data) < blockHeaderBytes {
		return nil, false
	}
	size := blockSize(data)
	if size < blockHeaderBytes || size > len(data) {
		return nil, false
	}
	b := block(data[:size])
	return b, binary.LittleEndian.Uint32(b) == b.checksum(address)
}

func (b block) checksum(address int64) uint32 {
	return crc32.Update(uint32(address/blockAlign), castagnoli, b[4:])
}

func appendBlockHeader(log []byte, base nodup.Sighting) []byte {
	log = append(log, make([]byte, blockHeaderBytes)...)
	log = binary.AppendVarint(log, base.Time)
	log = binary.AppendVarint(log, base.Input)
	return binary.AppendVarint(log, base.Line)
}

// base returns the block's base, and the offset of its first record.
func (b block) base() (base nodup.Sighting, first int) {
	rest := b[blockHeaderBytes:]
	base.Time, rest = cutVarint(rest)
	base.Input, rest = cutVarint(rest)
	base.Line, rest = cutVarint(rest)
	return base, len(b) - len(rest)
}

// cutVarint returns the varint that data begins with, and the bytes after it. An empty slice reads as zero.
func cutVarint(data []byte) (int64, []byte) {
	if len(data) > 0 && data[0] < 0x80 {
		return int64(data[0]>>1) ^ -int64(data[0]&1), data[1:]
	}
	value, n := binary.Varint(data)
	return value, data[n:]
}

func appendRecord(log []byte, base *nodup.Sighting, key []byte, e *Entry) []byte {
	line := e.Line - base.Line
	time := e.Time - base.Time
	stamp := e.Stamp - e.Time
	input := e.Input - base.Input
	if uint64(line) < 64 && time|stamp|input == 0 && len(e.Value) == 0 && len(key) < 32 {
		// This is a fast path for the usual record. It gives the same bytes as the general case below, except that
		// it does not leave out a line of zero.
		log = append(log, byte(len(key)<<2|1))
		return append(append(log, key...), byte(line<<1))
	}
	deltas := []int64{line, time, stamp, input}
	for len(e.Value) == 0 && len(deltas) > 0 && deltas[len(deltas)-1] == 0 {
		deltas = deltas[:len(deltas)-1]
	}
	fields := make([]byte, 0, 4*binary.MaxVarintLen64)
	for _, delta := range deltas {
		fields = binary.AppendVarint(fields, delta)
	}
	rest := len(fields) + len(e.Value)
	log = binary.AppendUvarint(log, uint64(len(key)<<2|min(rest, longRest)))
	if rest >= longRest {
		log = binary.AppendUvarint(log, uint64(rest))
	}
	return append(append(append(log, key...), fields...), e.Value...)
}

// record returns where the key and the rest of the record at offset begin, and where it ends.
func (b block) record(offset int) (key, rest, end int) {
	head, n := binary.Uvarint(b[offset:])
	key = offset + n
	restBytes := head & 3
	if restBytes == longRest {
		restBytes, n = binary.Uvarint(b[key:])
		key += n
	}
	rest = key + int(head>>2)
	return key, rest, rest + int(restBytes)
}

// find decodes the block's last record for key into e, and returns its extent.
// The size is zero if there is none.
func (b block) find(key []byte, e *Entry) (offset, size int) {
	base, at := b.base()
	var fields []byte
	last := key[len(key)-1]
	for at < len(b) {
		var k, rest, end int
		if head := int(b[at]); head < 0x80 && head&3 != longRest {
			k = at + 1
			rest = k + head>>2
			end = rest + head&3
		} else {
			k, rest, end = b.record(at)
		}
		// Keys often share a prefix or a length, so it is the last byte that rules most of them out.
		if b[rest-1] == last && string(b[k:rest]) == string(key) {
			offset = at
			size = end - at
			fields = b[rest:end:end]
		}
		at = end
	}
	if size > 0 {
		e.decode(base, fields)
	}
	return offset, size
}

func (e *Entry) decode(base nodup.Sighting, rest []byte) {
	e.Line, rest = cutVarint(rest)
	e.Time, rest = cutVarint(rest)
	e.Stamp, rest = cutVarint(rest)
	e.Input, e.Value = cutVarint(rest)
	e.Line += base.Line
	e.Time += base.Time
	e.Stamp += e.Time
	e.Input += base.Input
}
