// Package debezium knows how Debezium and Kafka Connect write values: their
// types and units, and the placeholder for a value that the log does not hold.
package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"example.com/nodup/internal/record/jsonscan"
)

// PostgreSQL leaves a large value out of its log if an update did not change it.
// Debezium then writes this text in its place, in a form that suits the column's type.
const (
	placeholder = "__debezium_unavailable_value"
	// placeholderUUID is the name-based UUID of the placeholder's bytes.
	placeholderUUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
	// maxPlaceholderBytes leaves room for the longest form, indented.
	maxPlaceholderBytes = 2 << 10
)

// ErrNoEarlierValue is the fault of a change that has a placeholder for a value which no earlier row gives.
var ErrNoEarlierValue = errors.New("is Debezium's placeholder for an unchanged large value, and no earlier row has that value; " +
	"take a snapshot of the source table, or give it REPLICA IDENTITY FULL")

var (
	placeholderBase64 = base64.StdEncoding.EncodeToString([]byte(placeholder))
	placeholderHex    = hex.EncodeToString([]byte(placeholder))

	// placeholders holds every form, as JSON without spaces.
	placeholders = placeholderForms()
	// placeholderSigns holds a piece of every form that is not a list of numbers.
	placeholderSigns = [][]byte{[]byte(placeholder), []byte(placeholderBase64), []byte(placeholderHex), []byte(placeholderUUID)}
)

func placeholderForms() map[string]bool {
	forms := map[string]bool{`["` + placeholderUUID + `"]`: true}
	for _, text := range []string{placeholder, placeholderBase64, placeholderHex} {
		forms[`"`+text+`"`] = true
		forms[`["`+text+`"]`] = true
	}

	var numbers []string
	for _, b := range []byte(placeholder) {
		numbers = append(numbers, strconv.Itoa(int(b)))
	}
	forms["["+strings.Join(numbers, ",")+"]"] = true

	hstore := `{"` + placeholder + `":"` + placeholder + `"}`
	forms[hstore] = true
	forms[strconv.Quote(hstore)] = true
	return forms
}

// IsPlaceholder reports whether a valid JSON value is the placeholder, in any of its forms.
func IsPlaceholder(raw []byte) bool {
	if len(raw) < len(placeholder) || len(raw) > maxPlaceholderBytes {
		return false
	}
	if placeholders[string(raw)] {
		return true
	}
	return raw[0] != '"' && MayHoldPlaceholder(raw) && placeholders[string(jsonscan.Compact(raw))]
}

// MayHoldPlaceholder is a quick test of JSON. If it reports false, no value in it is a placeholder.
func MayHoldPlaceholder(json []byte) bool {
	for _, sign := range placeholderSigns {
		if bytes.Contains(json, sign) {
			return true
		}
	}
	// These are three of the placeholder's bytes, as a list of numbers has them with any spacing.
	return bytes.Contains(json, []byte("122,")) && bytes.Contains(json, []byte("117,")) && bytes.Contains(json, []byte("95,"))
}

// FillPlaceholders appends row, a JSON object, with each member that is a
// placeholder taken from the object earlier, which may be nil. All else stays as it is written.
func FillPlaceholders(dst, row, earlier []byte) ([]byte, error) {
	var values map[string][]byte
	copied := 0
	for name, raw := range jsonscan.Members(row) {
		if !IsPlaceholder(raw) {
			continue
		}
		if values == nil {
			values = membersOf(earlier)
		}
		value := values[name]
		if value == nil || value[0] == 'n' || IsPlaceholder(value) {
			return dst, fmt.Errorf("the field %.80q %w", name, ErrNoEarlierValue)
		}
		start := cap(row) - cap(raw) // raw is a piece of row.
		dst = append(dst, row[copied:start]...)
		dst = append(dst, value...)
		copied = start + len(raw)
	}
	return append(dst, row[copied:]...), nil
}

func membersOf(object []byte) map[string][]byte {
	members := map[string][]byte{}
	for name, raw := range jsonscan.Members(object) {
		members[name] = raw
	}
	return members
}
