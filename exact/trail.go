package exact

// A trail is where in the sealed log keys are being found. A replay asks for
// keys in the order in which they were written, so following it reads the log
// from end to end, where the runs would cost a read at random for every key.
type trail struct {
	segment *segment // nil if there is no trail
	address int64    // of the block that had the last key
	blocks  []byte   // that one and some more, checked
	buffer  []byte   // holds blocks
	misses  int      // since the last key
}

const (
	maxTrailMisses = 64
	maxTrailBytes  = 128 << 10
)

// begin starts a trail at a block.
func (t *trail) begin(seg *segment, address int64, blocks []byte) {
	t.buffer = append(t.buffer[:0], blocks...)
	t.segment = seg
	t.address = address
	t.blocks = t.buffer
	t.misses = 0
}

// follow is find for the trail's block and the next. It may miss a key that the shard has.
func (sh *shard) follow(key []byte, at *location) error {
	t := &sh.trail
	if t.segment == nil || !t.segment.knowsItsDead() || t.address < sh.segments[0].Start || t.misses == maxTrailMisses {
		t.segment = nil
		return nil
	}
	t.misses++
	next := aligned(blockSize(t.blocks))
	if t.look(0, key, &sh.entry, at) || t.address+int64(next) == t.segment.end() {
		return nil
	}
	if next == len(t.blocks) {
		// The longer a trail has held, the more is read ahead.
		want := min(2*len(t.buffer)+2*sh.blockBytes, maxTrailBytes)
		blocks, err := t.segment.readBlocks(t.buffer, t.address, next+want, false)
		if err != nil {
			t.segment = nil
			return err
		}
		t.buffer = blocks
		t.blocks = blocks
	}
	if next == len(t.blocks) {
		t.segment = nil // The next block is very long, or damaged.
	} else {
		t.look(next, key, &sh.entry, at)
	}
	return nil
}

// look searches the block that lies so many bytes ahead, and moves there if it has key.
func (t *trail) look(ahead int, key []byte, e *Entry, at *location) bool {
	blocks, address := t.blocks[ahead:], t.address+int64(ahead)
	offset, size := block(blocks[:blockSize(blocks)]).find(key, e)
	if size > 0 {
		// Invariant: a record that may have been replaced is left for the runs to judge.
		if t.segment.isNewest(address+int64(offset), size) {
			*at = location{segment: t.segment, address: address + int64(offset), size: size}
		}
		t.blocks = blocks
		t.address = address
		t.misses = 0
	}
	return size > 0
}
