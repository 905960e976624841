package bloom

import (
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"

	"example.com/nodup/internal/store/buckets"
)

// wholeRate stands for all of the false-drop rate, of which each filter has a share. Shares are integers, so that
// their sum does not depend on the order of adding.
const wholeRate = 1 << 62

// kind implements [buckets.Kind], and shares the rate out among filters.
//
// Invariant: the shares of all live filters add up to less than the whole rate.
// An event is dropped only if some filter finds it, so that bounds its chance.
type kind struct {
	settings
	filters int64
	spent   int64
	shapes  map[float64]shape // by rate
}

func (k *kind) Member(buf, key []byte) ([]byte, error) {
	h := xxh3.Hash128Seed(key, k.Seed)
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(buf, h.Hi), h.Lo), nil
}

// nextShare leaves enough for any number of later filters: the nth gets about
// 1/n² of the rate, which costs it only 2 log n bits a key.
func (k *kind) nextShare() int64 {
	const expected = 8 // filters, among which the first shares are about equal
	share := (wholeRate - k.spent) / (k.filters + expected)
	return 1 << (bits.Len64(uint64(share)) - 1) // Powers of two need few shapes.
}

func (k *kind) rateOf(share int64) float64 { return k.Rate * (float64(share) / wholeRate) }

// nextFilter returns the filter that would be added next, without allocating its memory.
func (k *kind) nextFilter(room int64) (f filter, blocks int64) {
	share := k.nextShare()
	rate := k.rateOf(share)
	s, ok := k.shapes[rate]
	if !ok {
		s = shapeFor(rate)
		if k.shapes == nil {
			k.shapes = map[float64]shape{}
		}
		k.shapes[rate] = s
	}
	return filter{share: share, probes: s.probes, room: room}, s.blocks(room)
}

func (k *kind) admit(f *filter) {
	k.filters++
	k.spent += f.share
}

func (k *kind) release(f *filter) {
	k.filters--
	k.spent -= f.share
}

// NewSet sizes a bucket like its neighbour. Giving each bucket an equal part of the capacity would waste memory,
// because event time can keep thousands alive with a few keys each.
func (k *kind) NewSet(f buckets.Forecast) buckets.Set {
	withHeadroom := func(keys int64) int64 { return keys + keys/10 }
	c := &chain{kind: k, part: withHeadroom(max(k.Capacity, f.Horizon) / f.Buckets)}
	c.start = min(withHeadroom(f.Adjacent), c.part)
	if f.First {
		c.start = c.part
	}
	return c
}

func (k *kind) DecodeSet(d *buckets.Decoder) buckets.Set {
	c := &chain{kind: k, start: d.Int(), part: d.Int()}
	for n := d.Len(); n > 0 && d.OK(); n-- {
		f := decodeFilter(d, k.Counting)
		k.admit(&f)
		c.filters = append(c.filters, f)
	}
	return c
}
