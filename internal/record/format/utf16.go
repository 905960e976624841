package format

import (
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errLoneSurrogate = errors.New("the UTF-16 text holds half of a surrogate pair; repair it, or convert it to UTF-8 first")
	errHalfCharacter = errors.New("the UTF-16 text ends in the middle of a character")
)

// fromUTF16 transcodes r, which starts with a byte order mark.
func fromUTF16(r io.Reader, bigEndian bool) io.Reader {
	strict := strictUTF16{unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder(), binary.LittleEndian}
	if bigEndian {
		strict.order = binary.BigEndian
	}
	return transform.NewReader(r, strict)
}

// strictUTF16 stops at damage. The decoder alone would write U+FFFD for it,
// and so make different keys equal.
type strictUTF16 struct {
	transform.Transformer
	order binary.ByteOrder
}

func (s strictUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	n, stop := s.soundPrefix(src)
	if n > 0 {
		if written, read, err = s.Transformer.Transform(dst, src[:n], true); err != nil {
			return written, read, err
		}
	}
	if atEOF && errors.Is(stop, transform.ErrShortSrc) {
		stop = errHalfCharacter
	}
	return written, read, stop
}

// soundPrefix returns the length of the whole characters that src begins with, and the reason why any rest is not
// one.
func (s strictUTF16) soundPrefix(src []byte) (n int, stop error) {
	for ; n+2 <= len(src); n += 2 {
		if r := rune(s.order.Uint16(src[n:])); utf16.IsSurrogate(r) {
			if n+4 > len(src) {
				break
			}
			if utf16.DecodeRune(r, rune(s.order.Uint16(src[n+2:]))) == utf8.RuneError {
				return n, errLoneSurrogate
			}
			n += 2
		}
	}
	if n < len(src) {
		return n, transform.ErrShortSrc
	}
	return n, nil
}
