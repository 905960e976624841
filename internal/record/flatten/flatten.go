// Package flatten takes a JSON record apart into fields, which are named and compared as in a key.
package flatten

import (
	"bytes"

	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/record/jsonscan"
)

// Fields past these limits are compared together, under the name Others.
const (
	MaxFields    = 256
	maxDepth     = 8
	maxNameBytes = 256
	Others       = "(other fields)"
)

// IsName reports whether a field may be shown under its name, and given to --key by it.
func IsName(name []byte) bool {
	return len(name) > 0 && len(name) <= maxNameBytes && bytes.IndexByte(name, 0) < 0
}

// A Walker is for one goroutine. The zero value is ready for use.
type Walker struct {
	path, text []byte
	scanner    jsonscan.Scanner
	canonical  jsonscan.Canonicalizer
}

// Walk shows visit each field of valid JSON, which it must not keep. An array is one field, and
// so is a record that is no object, with an empty name. The text of an absent value is empty.
func (w *Walker) Walk(record []byte, visit func(name, text []byte)) {
	w.path = w.path[:0]
	w.walk(bytes.TrimSpace(record), 0, visit)
}

func (w *Walker) walk(raw []byte, depth int, visit func(name, text []byte)) {
	if raw[0] != '{' || depth == maxDepth || len(w.path) > maxNameBytes {
		visit(w.path, w.normalise(raw))
		return
	}
	if depth > 0 {
		w.path = append(w.path, '.')
	}
	parent := len(w.path)
	for name, value := range w.scanner.Items(raw) {
		w.text = jsonscan.AppendUnquoted(w.text[:0], name)
		w.path = identity.AppendName(w.path[:parent], w.text)
		w.walk(value, depth+1, visit)
	}
}

// normalise gives the text by which a key would compare raw.
func (w *Walker) normalise(raw []byte) []byte {
	if jsonscan.IsEmpty(raw) {
		return nil
	}
	var err error
	switch raw[0] {
	case 't', 'f':
		return raw
	case '"':
		w.text = jsonscan.AppendUnquoted(w.text[:0], raw)
	case '{', '[':
		w.text, err = w.canonical.Append(w.text[:0], raw, identity.MaxKeyBytes)
	default:
		w.text, err = jsonscan.AppendNumber(w.text[:0], raw)
	}
	if err != nil {
		return raw
	}
	return w.text
}
