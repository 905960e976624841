package order

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
)

// A Change is all that ranks a change which was captured from a database.
//
// No single number can do that, since snapshots, failovers and compressed
// transactions each break the sequence of the log. So the order that is stored
// for a row also has some of its history, which [Merge] adds.
type Change struct {
	Log Log
	// Op is Debezium's letter for what the change does.
	Op byte
	// ByValue says that the user has named a field to rank by. Value is that field's order, which a delete may lack.
	ByValue bool
	Value   []byte
	LogPoint
	// Digest stands for the change's content, and Before and After for its two rows.
	Digest, Before, After uint64

	// earlier holds the row's last points on other tracks, and those from before its own track began afresh, the
	// newest first.
	earlier []LogPoint
	// deleted holds the points that the row had when it was last deleted, if it is ranked ByValue.
	deleted []LogPoint
	// seen holds the digests of the row's earlier changes that rank the same.
	seen []uint64
}

// These stand in for the digest of a row.
const (
	// UnknownRow is a row that the change does not show.
	UnknownRow = iota
	// NoRow is what precedes a create and follows a delete.
	NoRow
	// AnyRow is the Before of a change whose source never shows one.
	AnyRow
)

// Digest returns the digest of a row.
func Digest(row []byte) uint64 { return xxh3.Hash(row) }

// A LogPoint is a point in a database's history. Numbers compare only between points on one track. A track is
// either the snapshots of a row, or the changes that one server has made.
type LogPoint struct {
	// Snapshot says that the row was read from its table, rather than from the log.
	Snapshot bool
	// Parts is the position in the log, the most significant part first. It may be empty.
	Parts []uint64
	// Time is the source's, in milliseconds. It is zero if the source gave none.
	Time int64

	// LastCommit is where PostgreSQL committed the transaction before this one, or zero.
	LastCommit uint64
	// Server is MySQL's id for the server that made the change, or zero.
	Server uint64
	// Domain and Sequence are the two halves of a GTID, or zero.
	Domain, Sequence uint64
}

// Limits on the history in a stored order.
const (
	maxEarlier = 3
	maxSeen    = 16
)

func (c *Change) removes() bool { return c.Op == 'd' || c.Op == 't' }

// sharesLog reports whether two changes come from the same kind of log, or either has no position.
func (c *Change) sharesLog(other *Change) bool {
	return c.Log == other.Log || len(c.Parts) == 0 || len(other.Parts) == 0
}

// AppendChange appends the order of a captured change:
//
//	change  06  log  op  byValue  bytes(value)  point  uint64: digest, before, after  list(earlier)  list(deleted)  list(seen)
//	point   snapshot  list(parts)  uvarints: time, last commit, server, domain, sequence
//
// Bytes and lists begin with their length. Stored orders depend on this layout.
func AppendChange(dst []byte, c *Change) []byte {
	dst = append(dst, tagChange, byte(c.Log), c.Op, boolByte(c.ByValue))
	dst = binary.AppendUvarint(dst, uint64(len(c.Value)))
	dst = append(dst, c.Value...)
	dst = appendPoint(dst, &c.LogPoint)
	for _, digest := range [...]uint64{c.Digest, c.Before, c.After} {
		dst = binary.BigEndian.AppendUint64(dst, digest)
	}
	dst = appendPoints(dst, c.earlier)
	dst = appendPoints(dst, c.deleted)
	return appendNumbers(dst, c.seen)
}

func boolByte(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func appendPoint(dst []byte, m *LogPoint) []byte {
	dst = append(dst, boolByte(m.Snapshot))
	dst = appendNumbers(dst, m.Parts)
	for _, n := range [...]uint64{uint64(m.Time), m.LastCommit, m.Server, m.Domain, m.Sequence} {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendPoints(dst []byte, points []LogPoint) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(points)))
	for i := range points {
		dst = appendPoint(dst, &points[i])
	}
	return dst
}

func appendNumbers(dst []byte, numbers []uint64) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(numbers)))
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func isChange(order []byte) bool { return len(order) > 0 && order[0] == tagChange }

// ReadChange takes an order apart, and reports whether it is that of a captured change.
func ReadChange(order []byte) (c Change, ok bool) {
	ok = c.read(order)
	return c, ok
}

// read is [ReadChange] without the copy.
func (c *Change) read(order []byte) bool {
	if !isChange(order) {
		return false
	}
	r := reader{rest: order[1:]}
	c.Log = Log(r.byte())
	c.Op = r.byte()
	c.ByValue = r.byte() == 1
	c.Value = r.take(r.length())
	r.point(&c.LogPoint)
	c.Digest = r.uint64()
	c.Before = r.uint64()
	c.After = r.uint64()
	c.earlier = r.points()
	c.deleted = r.points()
	c.seen = r.numbers()
	return !r.bad && len(r.rest) == 0
}

// A reader takes an order apart. After a fault it reads zeros.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) fail() {
	r.rest = nil
	r.bad = true
}

func (r *reader) uvarint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		return uint64(r.take(1)[0])
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) byte() byte {
	if len(r.rest) == 0 {
		r.fail()
		return 0
	}
	return r.take(1)[0]
}

func (r *reader) uint64() uint64 {
	if len(r.rest) < 8 {
		r.fail()
		return 0
	}
	return binary.BigEndian.Uint64(r.take(8))
}

// length reads the size of something whose every element takes at least a byte.
func (r *reader) length() int {
	n := r.uvarint()
	if n > uint64(len(r.rest)) {
		r.fail()
		return 0
	}
	return int(n)
}

func (r *reader) take(n int) []byte {
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) numbers() []uint64 {
	n := r.length()
	if n == 0 {
		return nil
	}
	numbers := make([]uint64, n)
	for i := range numbers {
		numbers[i] = r.uvarint()
	}
	return numbers
}

func (r *reader) point(m *LogPoint) {
	m.Snapshot = r.byte() == 1
	m.Parts = r.numbers()
	m.Time = int64(r.uvarint())
	m.LastCommit = r.uvarint()
	m.Server = r.uvarint()
	m.Domain = r.uvarint()
	m.Sequence = r.uvarint()
}

func (r *reader) points() []LogPoint {
	n := r.length()
	if n == 0 {
		return nil
	}
	points := make([]LogPoint, n)
	for i := range points {
		r.point(&points[i])
	}
	return points
}

// Merge returns the order to store for a row, once next has replaced stored. That may be next itself.
func Merge(next, stored []byte) []byte {
	var c, last Change
	if !last.readStored(stored) || !c.read(next) || !c.sharesLog(&last) {
		return next
	}
	c.earlier = nil
	c.deleted = nil
	c.seen = nil
	points := append(make([]LogPoint, 0, 1+maxEarlier), last.LogPoint)
	points = append(points, last.earlier...)
	if last.Op == formerOp {
		points = nil // Nobody knows which track that position was on.
	}
	for _, m := range points {
		if (!m.sharesTrack(&c.LogPoint) || c.beginsAfresh(&m)) && len(c.earlier) < maxEarlier {
			c.earlier = append(c.earlier, m)
		}
	}
	if c.ByValue {
		c.inheritValue(&last, points)
	}
	if c.tiesWith(&last) {
		c.seen = last.seen
		if last.Digest != c.Digest {
			c.seen = append(c.seen, last.Digest)
		}
		c.seen = c.seen[max(0, len(c.seen)-maxSeen):]
	}
	if len(c.earlier)+len(c.seen) == 0 && !c.ByValue && c.Op != 't' {
		return next
	}
	return AppendChange(nil, &c)
}

// inheritValue keeps what a delete needs in order to outrank the updates before it.
func (c *Change) inheritValue(last *Change, points []LogPoint) {
	c.deleted = last.deleted
	if last.removes() {
		c.deleted = slices.Clone(points)
	}
	if c.removes() && Compare(c.Value, last.Value) <= 0 && len(last.Value) > 0 {
		c.Value = last.Value
	}
}

// tiesWith reports whether a later replay of last might be told from c only by its digest.
func (c *Change) tiesWith(last *Change) bool {
	if c.ByValue && len(c.Parts) == 0 {
		return Compare(c.Value, last.Value) == 0
	}
	if !c.sharesTrack(&last.LogPoint) {
		return false
	}
	if c.Sequence != 0 {
		return c.Sequence == last.Sequence
	}
	return len(c.Parts) > 0 && slices.Equal(c.Parts, last.Parts)
}

// Repeats reports whether next is the very change that stored was last made from.
func Repeats(next, stored []byte) bool {
	var c, last Change
	return last.read(stored) && c.read(next) && c.Digest == last.Digest && c.tiesWith(&last)
}
