package nodup

import (
	"encoding/binary"
	"encoding/json"
	"errors"
)

// A key is a sequence of parts:
//
//	uvarint(size<<3 | form)  body
//
// A part has exactly one encoding and carries its own length, so two keys are
// equal only if all their parts are. Stored keys depend on this layout.
const (
	formText      = iota // size bytes, as they are
	formLowerHex         // size digits of 0-9a-f, two to a byte
	formUpperHex         // size digits of 0-9A-F, two to a byte
	formLowerUUID        // 16 bytes
	formUpperUUID        // 16 bytes
	formStructure        // size bytes that stand for an object or array

	formBits = 3
	uuidSize = 36

	// emptyPart is the whole encoding of a part without text.
	emptyPart = formLowerHex
)

// An element of hexDigits has the digit's value in its low four bits, and these flags above them.
const (
	notLower = 1 << 4
	notUpper = 1 << 5
	notHex   = notLower | notUpper
)

var hexDigits = func() (t [256]byte) {
	for c := range t {
		switch {
		case '0' <= c && c <= '9':
			t[c] = byte(c - '0')
		case 'a' <= c && c <= 'f':
			t[c] = byte(c-'a'+10) | notUpper
		case 'A' <= c && c <= 'F':
			t[c] = byte(c-'A'+10) | notLower
		default:
			t[c] = notHex
		}
	}
	return t
}()

// AppendKeyPart appends one part of an identity to key. Parts never run
// together: ("ab", "c") and ("a", "bc") give different keys. UUIDs, hex and
// decimal digits are packed, without loss, to half their size.
// An event whose parts are all empty has no identity, and stores find it Invalid.
func AppendKeyPart(key, part []byte) []byte {
	if len(part) == uuidSize {
		if packed, ok := appendUUID(key, (*[uuidSize]byte)(part)); ok {
			return packed
		}
	}
	var seen byte
	for _, c := range part {
		seen |= hexDigits[c]
		if seen&notHex == notHex {
			return append(appendForm(key, formText, len(part)), part...)
		}
	}
	form := formLowerHex
	if seen&notLower != 0 {
		form = formUpperHex
	}
	key = appendForm(key, form, len(part))
	for ; len(part) >= 2; part = part[2:] {
		key = append(key, hexDigits[part[0]]<<4|hexDigits[part[1]]&15)
	}
	if len(part) == 1 {
		key = append(key, hexDigits[part[0]]<<4)
	}
	return key
}

// AppendKeyStructure appends the canonical text of an object or array as one
// part. It never equals a part from [AppendKeyPart].
func AppendKeyStructure(key, canonical []byte) []byte {
	return append(appendForm(key, formStructure, len(canonical)), canonical...)
}

func appendForm(key []byte, form, size int) []byte {
	return binary.AppendUvarint(key, uint64(size)<<formBits|uint64(form))
}

func appendUUID(key []byte, text *[uuidSize]byte) ([]byte, bool) {
	if text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return key, false
	}
	le := binary.LittleEndian
	a, lowerA, upperA := packHex(le.Uint64(text[0:]))
	b, lowerB, upperB := packHex(uint64(le.Uint32(text[9:])) | uint64(le.Uint32(text[14:]))<<32)
	c, lowerC, upperC := packHex(uint64(le.Uint32(text[19:])) | uint64(le.Uint32(text[24:]))<<32)
	d, lowerD, upperD := packHex(le.Uint64(text[28:]))
	switch {
	case lowerA|lowerB|lowerC|lowerD == 0:
		key = append(key, formLowerUUID)
	case upperA|upperB|upperC|upperD == 0:
		key = append(key, formUpperUUID)
	default:
		return key, false
	}
	return le.AppendUint64(le.AppendUint64(key, a|b<<32), c|d<<32), true
}

// packHex packs eight hex digits into four bytes. To check them, it spells their values out again in each case and
// compares that with text. So fromLower is zero only if all are lower-case digits, and fromUpper only if all are
// upper-case ones.
func packHex(text uint64) (packed, fromLower, fromUpper uint64) {
	const ones = 0x0101010101010101
	v := (text&(15*ones) + text>>6&ones*9) & (15 * ones)
	letters := (v + 6*ones) >> 4 & ones
	upper := v + '0'*ones + letters*7
	v = (v<<4 | v>>8) & 0x00ff00ff00ff00ff
	v = (v | v>>8) & 0x0000ffff0000ffff
	return uint64(uint32(v | v>>16)), text ^ (upper | letters<<5), text ^ upper
}

var errKeyParts = errors.New("the key was not built from parts")

// CutKeyPart appends the text of key's first part to text, and returns the parts after it.
func CutKeyPart(text, key []byte) (part, rest []byte, err error) {
	head, n := binary.Uvarint(key)
	if n <= 0 {
		return nil, nil, errKeyParts
	}
	key = key[n:]
	form, size := head&(1<<formBits-1), head>>formBits
	uuid := form == formLowerUUID || form == formUpperUUID
	if uuid {
		size = 32
	}
	if form == formText || form == formStructure {
		if size > uint64(len(key)) {
			return nil, nil, errKeyParts
		}
		return append(text, key[:size]...), key[size:], nil
	}
	if form > formStructure || (size+1)/2 > uint64(len(key)) {
		return nil, nil, errKeyParts
	}
	digits := "0123456789abcdef"
	if form == formUpperHex || form == formUpperUUID {
		digits = "0123456789ABCDEF"
	}
	for i := range size {
		if uuid && (i == 8 || i == 12 || i == 16 || i == 20) {
			text = append(text, '-')
		}
		text = append(text, digits[key[i/2]>>(4-i%2*4)&15])
	}
	return text, key[(size+1)/2:], nil
}

// KeyText returns the text of a key that has one part, or a JSON array of the parts of any other key.
func KeyText(key []byte) string {
	var parts []string
	for len(key) > 0 {
		var text []byte
		text, key, _ = CutKeyPart(nil, key)
		parts = append(parts, string(text))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	text, _ := json.Marshal(parts)
	return string(text)
}
