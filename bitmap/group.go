package bitmap

import (
	"github.com/RoaringBitmap/roaring/v2"

	"example.com/nodup/internal/store/buckets"
)

// A group holds the low 32 bits of the ids that share a prefix. The 64 ids that start at its first one are bits of
// window, so that a quiet scope or a lone id needs no bitmap.
type group struct {
	prefixEnd int // Its prefix ends at this offset in the set's prefixes.
	first     uint32
	window    uint64
	rest      *roaring.Bitmap
}

const (
	groupBytes = 32
	// These cover what Roaring's own count leaves out: headers, and the allocator's rounding.
	bitmapBytes    = 128
	containerBytes = 56
)

// bit returns an id's bit in the window, or zero if the id is outside it.
func (g *group) bit(id uint32) uint64 { return 1 << (id - g.first) }

func (g *group) has(id uint32) bool {
	return g.window&g.bit(id) != 0 || g.rest != nil && g.rest.Contains(id)
}

func (g *group) add(id uint32) {
	if bit := g.bit(id); bit != 0 {
		g.window |= bit
		return
	}
	if g.rest == nil {
		g.rest = roaring.New()
	}
	g.rest.Add(id)
}

// restBytes is the memory that the group points to.
func (g *group) restBytes() int64 {
	if g.rest == nil {
		return 0
	}
	return bitmapBytes + int64(g.rest.GetSizeInBytes()+containerBytes*g.rest.Stats().Containers)
}

// encode writes first, window, and the rest in Roaring's portable format.
func (g *group) encode(e *buckets.Encoder) {
	var rest []byte
	if g.rest != nil {
		g.rest.RunOptimize()
		rest, _ = g.rest.ToBytes() // Writing to memory cannot fail.
	}
	e.Ints(int64(g.first), int64(g.window))
	e.Bytes(rest)
}

func (g *group) decode(d *buckets.Decoder) {
	g.first = uint32(d.Int())
	g.window = uint64(d.Int())
	if rest := d.Bytes(nil); len(rest) > 0 {
		g.rest = roaring.New()
		d.Require(g.rest.UnmarshalBinary(rest) == nil)
	}
}
