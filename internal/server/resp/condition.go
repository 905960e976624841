package resp

import (
	"bytes"
	"fmt"

	"github.com/zeebo/xxh3"
)

// A condition is on a key's value, or on its digest. The zero condition is none.
type condition struct {
	given, equal, digest bool
	operand              []byte
}

const (
	digestBytes = 16
	errDigest   = "ERR must be exactly 16 hexadecimal characters"
)

// conditionOf returns the condition for an option in lower case. For any other option it returns the zero condition.
func conditionOf(option, operand []byte) condition {
	switch string(option) {
	case "ifeq":
		return condition{given: true, equal: true, operand: operand}
	case "ifne":
		return condition{given: true, operand: operand}
	case "ifdeq":
		return condition{given: true, equal: true, digest: true, operand: operand}
	case "ifdne":
		return condition{given: true, digest: true, operand: operand}
	}
	return condition{}
}

func (c *condition) isMalformed() bool { return c.digest && len(c.operand) != digestBytes }

// holds reports whether a key meets the condition. An absent key differs from every value.
func (c *condition) holds(value []byte, found bool) bool {
	switch {
	case !found:
		return !c.equal
	case c.digest:
		return bytes.EqualFold(digestOf(value), c.operand) == c.equal
	}
	return bytes.Equal(value, c.operand) == c.equal
}

func digestOf(value []byte) []byte { return fmt.Appendf(nil, "%016x", xxh3.Hash(value)) }

func (s *session) digest(_ *command, args [][]byte) {
	value, _, found := s.tx.Get(s.db, args[1])
	s.reply.bulkOrNull(digestOf(value), found)
}

// deleteIf is DELEX.
func (s *session) deleteIf(c *command, args [][]byte) {
	switch len(args) {
	case 2:
		s.count(c, args)
	case 4:
		s.deleteOn(args[1], conditionOf(new(word).of(args[2]), args[3]))
	default:
		s.reply.fail(errArity(c.name))
	}
}

// deleteIfEqual is Valkey's DELIFEQ.
func (s *session) deleteIfEqual(_ *command, args [][]byte) {
	s.deleteOn(args[1], condition{given: true, equal: true, operand: args[2]})
}

func (s *session) deleteOn(key []byte, c condition) {
	value, _, found := s.tx.Get(s.db, key)
	switch {
	case !found:
		s.reply.integer(0)
	case !c.given:
		s.reply.fail("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	case c.isMalformed():
		s.reply.fail(errDigest)
	case c.holds(value, true):
		s.tx.Delete(s.db, key)
		s.reply.integer(1)
	default:
		s.reply.integer(0)
	}
}
