package jsonscan

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnquoted appends the text of a valid JSON string, given with its quotes.
//
// Nothing is replaced by U+FFFD, which would make different strings equal:
// bytes that are not UTF-8 stay, and a lone surrogate takes the three bytes
// that UTF-8 would give its number.
func AppendUnquoted(dst, raw []byte) []byte {
	text := raw[1 : len(raw)-1]
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		dst = append(dst, text[:i]...)
		text = text[i:]
		if text[1] != 'u' {
			dst = append(dst, unescaped[text[1]])
			text = text[2:]
			continue
		}
		r := codeUnit(text)
		text = text[6:]
		if bytes.HasPrefix(text, []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, codeUnit(text)); pair != utf8.RuneError {
				r = pair
				text = text[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			dst = append(dst, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
}

// codeUnit reads the \uXXXX at the start of text.
func codeUnit(text []byte) (r rune) {
	for _, c := range text[2:6] {
		r = r<<4 | hexValue(c)
	}
	return r
}

// hexValue is negative unless c is a hexadecimal digit.
func hexValue(c byte) rune {
	switch {
	case c-'0' <= 9:
		return rune(c - '0')
	case (c|0x20)-'a' < 6:
		return rune((c|0x20)-'a') + 10
	}
	return -1
}
