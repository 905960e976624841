package state

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A page is a node of a tree. A page of length zero is an empty leaf.
//
//	page:   leaf or inner | n | n times u32: where an entry ends, counted from the first | entry...
//	entry:  uvarint len(key) | key | value
//
// In an inner page a value is a child's number, and a key the lowest that belongs
// in that child. The first child takes all lower keys too.
type page []byte

const (
	leaf, inner = 0, 1
	pageBytes   = 4 << 10
	pageEntries = 64
)

func (p page) isLeaf() bool { return len(p) == 0 || p[0] == leaf }

func (p page) len() int {
	if len(p) == 0 {
		return 0
	}
	return int(p[1])
}

func (p page) overfull() bool { return p.len() > pageEntries || len(p) > pageBytes && p.len() >= 4 }

// start returns where the ith entry begins, counted from the first.
func (p page) start(i int) int {
	if i == 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(p[4*i-2:]))
}

func (p page) entry(i int) (key, value []byte) {
	entry := p[2+4*p.len():][p.start(i):p.start(i+1)]
	size, n := binary.Uvarint(entry)
	return entry[n : n+int(size)], entry[n+int(size):]
}

// search returns the index of the first entry that is not below key. found is 1 if that entry has exactly this
// key, and otherwise 0.
func (p page) search(key []byte) (i, found int) { return p.searchFrom(0, key) }

func (p page) searchFrom(low int, key []byte) (i, found int) {
	for high, tries := p.len(), 0; low < high; tries++ {
		middle := (low + high) / 2
		if tries < 2 {
			middle = [...]int{high - 1, low}[tries] // Try both ends first: timers are added at one and removed at the other.
		}
		switch other, _ := p.entry(middle); bytes.Compare(other, key) {
		case 0:
			return middle, 1
		case -1:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, 0
}

// route returns the index of the child in which key belongs.
func (p page) route(key []byte) int {
	i, found := p.searchFrom(1, key)
	return i - 1 + found
}

// splice replaces n entries, from index at, with entry. If entry is empty, it only removes them.
func (p page) splice(at, n int, entry []byte) page {
	if len(p) == 0 {
		p = append(p, leaf, 0)
	}
	added := min(len(entry), 1)
	body := 2 + 4*p.len()
	from, to := p.start(at), p.start(at+n)
	p = slices.Replace(p, body+from, body+to, entry...)
	var end [4]byte
	binary.LittleEndian.PutUint32(end[:], uint32(to))
	p = slices.Replace(p, 2+4*at, 2+4*(at+n), end[:4*added]...)
	p[1] = byte(p.len() - n + added)
	for ends := p[2+4*at : 2+4*p.len()]; len(ends) > 0; ends = ends[4:] {
		binary.LittleEndian.PutUint32(ends, binary.LittleEndian.Uint32(ends)+uint32(len(entry)-(to-from)))
	}
	return p
}
