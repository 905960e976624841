package message

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"unicode/utf8"

	"example.com/nodup/internal/record/jsonscan"
)

// line returns value as one line, without an ending.
func (d *Decoder) line(value []byte) ([]byte, error) {
	if value = bytes.TrimSuffix(value, []byte("\n")); bytes.IndexByte(value, '\n') < 0 {
		return value, nil
	}
	if d.scanner == nil {
		d.scanner = new(jsonscan.Scanner)
	}
	end, err := d.scanner.Skip(value)
	if err == nil && len(bytes.Trim(value[end:], " \t\r\n")) > 0 {
		err = errors.New("there is more after the first JSON value")
	}
	if err != nil {
		return nil, fmt.Errorf("the value has a newline in it, and only JSON can be put on one line: %w", err)
	}
	start := len(d.text)
	d.text = appendCompact(d.text, value)
	return d.since(start), nil
}

// appendCompact appends valid JSON without the spaces between its tokens.
func appendCompact(dst, text []byte) []byte {
	var quoted, escaped bool
	for _, c := range text {
		if quoted || c > ' ' {
			dst = append(dst, c)
		}
		quoted, escaped = quoted != (c == '"' && !escaped), c == '\\' && !escaped
	}
	return dst
}

// appendKeyAsRow appends all that a tombstone tells of the row that it deletes.
func appendKeyAsRow(dst, key []byte) []byte {
	switch {
	case key == nil:
		return append(dst, `{"key":null}`...)
	case utf8.Valid(key):
		return append(jsonscan.AppendQuoted(append(dst, `{"key":`...), key), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `{"key_base64":"`...), key), `"}`...)
}
