// Package audit compares a pipeline's output with its input, in any order and of any size.
//
// It shares no memory of keys with the pipelines that it judges: it sorts both
// sides together, and compares keys in full.
package audit

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
	"example.com/nodup/internal/store/extsort"
)

// A Side is the input or the output.
type Side uint8

// The sides.
const (
	Input Side = iota
	Output
)

// Options say what the output should be.
type Options struct {
	// TTL is the horizon, between the events' times. Zero means for ever.
	TTL time.Duration
	// Refresh lets each copy in the input extend the horizon.
	Refresh bool
	// MemoryBytes is how much is held before the rest goes to a temporary file.
	MemoryBytes int
	// Place describes an origin.
	Place func(Side, nodup.Origin) string
}

// An Audit takes the events of both sides, and then reports once.
type Audit struct {
	Options
	sorter  extsort.Sorter
	read    [Output + 1]int64
	invalid [Output + 1]faults
	entry   []byte
}

// New returns an audit that its caller must close.
func New(o Options) *Audit {
	return &Audit{Options: o, sorter: extsort.Sorter{MemoryBytes: o.MemoryBytes}}
}

// A sighting is an event without its key.
type sighting struct {
	nodup.Sighting
	side Side
}

// appendEntry encodes an event for sorting. In byte order, the entries of one key are together and
// in the order of time:
//
//	uvarint size | key | time, 8 bytes, big-endian, sign flipped | side | uvarint input | line, 8 bytes, big-endian
func appendEntry(entry, key []byte, s sighting) []byte {
	entry = append(binary.AppendUvarint(entry, uint64(len(key))), key...)
	entry = append(binary.BigEndian.AppendUint64(entry, uint64(s.Time)^1<<63), byte(s.side))
	return binary.BigEndian.AppendUint64(binary.AppendUvarint(entry, uint64(s.Input)), uint64(s.Line))
}

func parseEntry(entry []byte) (key []byte, s sighting) {
	size, n := binary.Uvarint(entry)
	key = entry[n:][:size]
	rest := entry[n:][size:]
	input, n := binary.Uvarint(rest[9:])
	s.Time = int64(binary.BigEndian.Uint64(rest) ^ 1<<63)
	s.side = Side(rest[8])
	s.Input = int64(input)
	s.Line = int64(binary.BigEndian.Uint64(rest[9+n:]))
	return key, s
}

// rank is a short hash that entries are sorted by first, which only serves to avoid most comparisons of bytes.
func rank(key []byte) uint64 { return xxh3.Hash(key) >> 32 }

// Add takes some of a side's events. One without a key counts as invalid.
func (a *Audit) Add(side Side, events []nodup.Event) error {
	a.read[side] += int64(len(events))
	for i := range events {
		e := &events[i]
		s := sighting{e.Sighting, side}
		if a.TTL == 0 {
			s.Time = 0
		}
		if e.Verdict == nodup.Invalid || len(e.Key) == 0 {
			a.invalid[side].add(fault{sighting: s, err: e.Err})
			continue
		}
		a.entry = appendEntry(a.entry[:0], e.Key, s)
		if err := a.sorter.Add(rank(e.Key), a.entry); err != nil {
			return spillError(err)
		}
	}
	return nil
}

// Report judges all that was added.
func (a *Audit) Report(ctx context.Context) (*Report, error) {
	// Without a horizon all times are zero, so any will do.
	j := judge{horizon: max(a.TTL.Milliseconds(), 1), refresh: a.Refresh}
	err := a.sorter.Each(func(entry []byte) error {
		j.see(parseEntry(entry))
		return ctx.Err()
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, spillError(err)
	}
	j.endKey()
	return a.report(&j), nil
}

func spillError(err error) error {
	return fmt.Errorf("sort the keys: %w; set TMPDIR to a directory with room for them, or raise --memory", err)
}

// Close removes the temporary file.
func (a *Audit) Close() error { return a.sorter.Close() }
