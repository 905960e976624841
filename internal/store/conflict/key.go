// Package conflict tells a copy of an event from another event that has the same key.
//
// Where values are compared, an event's Key is a compound of those values and its
// key. Whatever checks, logs or replays keys therefore needs to know nothing of
// values. Only what must keep the events of one key together calls [Key].
package conflict

import (
	"bytes"

	"example.com/nodup"
)

// A compound key is made of parts, as any other is:
//
//	structure "="  |  structure of the values' parts  |  the key's parts
//
// No JSON is spelled "=", so no plain key begins like this. The key comes last,
// where the bitmap store looks for its integer. Stored keys depend on this layout.
var marker = nodup.AppendKeyStructure(nil, []byte("="))

// AppendValues begins a compound key. The caller appends the plain key next.
func AppendValues(key, values []byte) []byte {
	return nodup.AppendKeyStructure(append(key, marker...), values)
}

// IsCompound reports whether key begins with values.
func IsCompound(key []byte) bool { return bytes.HasPrefix(key, marker) }

// Key returns the plain key within a compound one. It returns a plain key as it is.
func Key(compound []byte) []byte {
	rest, ok := bytes.CutPrefix(compound, marker)
	if !ok {
		return compound
	}
	var room [256]byte
	_, key, _ := nodup.CutKeyPart(room[:0], rest) // AppendValues has built it.
	return key
}

// AppendValuesOf appends the values of a compound key, which have a part each. A plain key has none.
func AppendValuesOf(values, compound []byte) []byte {
	if IsCompound(compound) {
		values, _, _ = nodup.CutKeyPart(values, compound[len(marker):])
	}
	return values
}
