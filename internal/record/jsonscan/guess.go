package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

const (
	wordBytes     = 8
	maxGuessBytes = 3 * wordBytes
)

// A guess is the text that led up to a member's value in an earlier record,
// such as `,"source":` or `{"id": `. Equal bytes in an equal position are just
// as valid and lead to the same place, so three loads replace scanning the name
// and looking it up. The zero guess matches nothing.
type guess struct {
	parent, child *node
	// The words lie at 0, middle and last, and overlap to cover size bytes.
	words              [3]uint64
	mask               uint64 // hides the bytes past a text shorter than a word
	size, middle, last uint8
	first              bool // the text opens its object
}

// followGuesses scans members of the object at n for as long as each is as
// guessed and its value is a plain string or decimal. It stops before a member
// that it did not guess or, with guessed set, before a value that leads to child.
//
// Most bytes of most inputs pass through this loop. It calls nothing that is
// not inlined, so that its variables stay in registers.
func (s *Scanner) followGuesses(data []byte, i int, n *node, first bool) (next int, child *node, guessed bool) {
	for member := s.member; ; member++ {
		g := &s.guesses[member]
		s.member = member
		last := i + int(g.last)
		if last+wordBytes > len(data) || g.parent != n || g.first != first || g.size == 0 ||
			((word(data, i)^g.words[0])|(word(data, i+int(g.middle))^g.words[1])|(word(data, last)^g.words[2]))&g.mask != 0 {
			return i, nil, false
		}
		start := i + int(g.size)

		if c := at(data, start); c == '"' {
			var found uint64
			for i = start + 1; ; i += wordBytes {
				if i+wordBytes > len(data) {
					return start, g.child, true
				}
				if found = stops(word(data, i)); found != 0 {
					break
				}
			}
			if i += bits.TrailingZeros64(found)/8 + 1; data[i-1] != '"' {
				return start, g.child, true
			}
		} else if c-'1' < 9 {
			if i = skipDigits(data, start+1); at(data, i) == '.' && at(data, i+1)-'0' <= 9 {
				i = skipDigits(data, i+2)
			}
			if c := at(data, i); c != ',' && c != '}' {
				return start, g.child, true
			}
		} else {
			return start, g.child, true
		}

		if child := g.child; child != nil {
			if len(child.below) > 0 {
				return start, child, true
			}
			s.spans[child.slot] = span{start: start, end: i}
		}
		first = false
	}
}

// learn replaces the guess with data[start:end], if that fits.
func (g *guess) learn(data []byte, start, end int, first bool, parent, child *node) {
	size := end - start
	if size > maxGuessBytes || start+wordBytes > len(data) {
		return
	}
	last := max(size-wordBytes, 0)
	*g = guess{
		parent: parent, child: child, first: first,
		words: [3]uint64{word(data, start), word(data, start+last/2), word(data, start+last)},
		mask:  ^uint64(0) >> (8 * max(wordBytes-size, 0)),
		size:  uint8(size), middle: uint8(last / 2), last: uint8(last),
	}
}

func word(data []byte, i int) uint64 {
	return binary.LittleEndian.Uint64(data[i : i+wordBytes : len(data)])
}
