package format

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"example.com/nodup/internal/record/jsonscan"
)

var errNotUTF8 = errors.New("is not UTF-8, so the row cannot be given as JSON; convert the input")

// memberPrefixes returns the text that leads up to each column's value in an object.
func memberPrefixes(columns []string, repeatNames bool) (prefixes [][]byte, err error) {
	seen := map[string]bool{}
	punctuation := byte('{')
	for i, name := range columns {
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("the name of column %d %w", i+1, errNotUTF8)
		}
		if seen[name] && !repeatNames {
			return nil, fmt.Errorf("two columns are named %.48q, so a row as JSON would hide one; rename it", name)
		}
		prefixes = append(prefixes, append(jsonscan.AppendQuoted([]byte{punctuation}, []byte(name)), ':'))
		seen[name] = true
		punctuation = ','
	}
	return prefixes, nil
}

func appendCellsAsJSON(dst []byte, prefixes, cells [][]byte) ([]byte, error) {
	for i, cell := range cells {
		if !utf8.Valid(cell) {
			return dst, fmt.Errorf("field %d %w", i+1, errNotUTF8)
		}
		dst = jsonscan.AppendQuoted(append(dst, prefixes[i]...), cell)
	}
	return append(dst, '}'), nil
}

func appendLineAsJSON(dst, line []byte) ([]byte, error) {
	if !utf8.Valid(line) {
		return dst, fmt.Errorf("the line %w", errNotUTF8)
	}
	return jsonscan.AppendQuoted(dst, line), nil
}
