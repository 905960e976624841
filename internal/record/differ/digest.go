package differ

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"example.com/nodup/internal/record/flatten"
	"example.com/nodup/internal/record/traits"
)

// maxNames limits how many field names a digester remembers for looking up by hash.
const maxNames = 4 * flatten.MaxFields

// A field is one field of a record. Its name and its value are stored as hashes.
type field struct {
	name, value uint32
	text        []byte // the start of the value, if it is known
}

// digestedBytes is the size of one field in a digest. A digest lists a record's fields in the order of the hashes of
// their names:
//
//	(u32 name | u32 value)...
const digestedBytes = 8

func appendDigest(digest []byte, fields []field) []byte {
	digest = slices.Grow(digest, 1) // A digest is never nil, even if it has no fields.
	for _, f := range fields {
		digest = binary.LittleEndian.AppendUint32(digest, f.name)
		digest = binary.LittleEndian.AppendUint32(digest, f.value)
	}
	return digest
}

// A digester splits records into hashed fields. What a method returns is valid until it is called again.
type digester struct {
	names map[uint32]string

	fields  []field
	text    []byte
	others  uint64 // the hash of the fields that are past the limits
	packed  []byte
	changes []difference
}

func (d *digester) digest(split Splitter, record []byte) (fields []field, ok bool) {
	d.fields = d.fields[:0]
	d.text = d.text[:0]
	d.others = 0
	ok = split(record, d.add)
	if d.others != 0 {
		d.fields = append(d.fields, field{value: uint32(d.others)}) // No real field's name hashes to zero.
	}
	slices.SortStableFunc(d.fields, func(a, b field) int { return cmp.Compare(a.name, b.name) })
	return d.fields, ok
}

func (d *digester) add(name, text []byte) {
	if len(text) == 0 {
		return
	}
	if len(name) == 0 {
		name = []byte(wholeValue)
	}
	if len(d.fields) == flatten.MaxFields || !flatten.IsName(name) {
		d.others += xxh3.HashSeed(text, xxh3.Hash(name))
		return
	}
	f := field{name: hashName(name), value: uint32(xxh3.Hash(text))}
	if _, known := d.names[f.name]; !known && len(d.names) < maxNames {
		d.names[f.name] = string(name)
	}
	start := len(d.text)
	d.text = append(d.text, text[:min(len(text), traits.MaxValueBytes+1)]...)
	f.text = d.text[start:]
	d.fields = append(d.fields, f)
}

// hashName ignores the case of ASCII letters, in which the headers of two files may differ.
func hashName(name []byte) uint32 {
	var room [64]byte
	lower := room[:0]
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		lower = append(lower, c)
	}
	return uint32(xxh3.Hash(lower)) | 1
}

func (d *digester) digestOf(o *original) (digest []byte, ok bool) {
	if o.Digest != nil {
		return o.Digest, true
	}
	fields, ok := d.digest(o.split, o.record)
	d.packed = appendDigest(d.packed[:0], fields)
	return d.packed, ok
}

// A difference is a field in which a dropped record differs from its original.
type difference struct {
	name   string
	before uint32 // the hash of the original's value, or zero if it has none
	after  []byte
}

// differences compares an original's digest with the fields of a dropped record. Both are sorted by name, so one pass
// is enough.
func (d *digester) differences(before []byte, after []field) []difference {
	d.changes = d.changes[:0]
	note := func(name, before uint32, after []byte) {
		d.changes = append(d.changes, difference{cmp.Or(d.names[name], flatten.Others), before, after})
	}
	for ; len(before) >= digestedBytes; before = before[digestedBytes:] {
		old := field{name: binary.LittleEndian.Uint32(before), value: binary.LittleEndian.Uint32(before[4:])}
		for ; len(after) > 0 && after[0].name < old.name; after = after[1:] {
			note(after[0].name, 0, after[0].text)
		}
		if len(after) == 0 || after[0].name != old.name {
			note(old.name, old.value, nil)
			continue
		}
		if after[0].value != old.value {
			note(old.name, old.value, after[0].text)
		}
		after = after[1:]
	}
	for _, f := range after {
		note(f.name, 0, f.text)
	}
	return d.changes
}
