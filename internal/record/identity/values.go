package identity

import (
	"errors"
	"fmt"

	"example.com/nodup"
)

var errValuesTooLong = errors.New("the values of --compare are longer than 64 KiB")

// AppendValues appends a part for each of s's fields, spelled as it would be in a key.
// Unlike in a key, any of them may be absent. r's selector must have s.Fields() from its field first on.
func (s Spec) AppendValues(values []byte, r *Record, first int) ([]byte, error) {
	size := 0
	for i := range s.parts {
		text, kind, err := r.Field(first + i)
		size += len(text)
		switch {
		case err != nil:
			return values, fmt.Errorf("--compare %s: %w", s.parts[i], err)
		case size > MaxKeyBytes:
			return values, errValuesTooLong
		case kind == Structure:
			values = nodup.AppendKeyStructure(values, text)
		default:
			values = nodup.AppendKeyPart(values, text)
		}
	}
	return values, nil
}
