package jsonscan

import "math/bits"

// stops sets the high bit of the first byte of w that is a quote, a backslash
// or a control character. Borrows may set bits in later bytes, never in earlier ones.
func stops(w uint64) uint64 {
	const ones = 0x0101010101010101
	// Flipping bit 1 moves the quote to 0x20, next to the control characters.
	quoteOrControl := (w ^ ones*0x02) - ones*0x21
	backslash := (w ^ ones*'\\') - ones
	return (quoteOrControl | backslash) &^ w & (ones * 0x80)
}

func (s *Scanner) string(data []byte, i int) int {
	for i++; i+wordBytes <= len(data); i += wordBytes {
		if found := stops(word(data, i)); found != 0 {
			if i += bits.TrailingZeros64(found) / 8; data[i] == '"' {
				return i + 1
			}
			break
		}
	}
	return s.stringRest(data, i)
}

// stringRest finishes a string that has escapes or nears the end of data.
func (s *Scanner) stringRest(data []byte, i int) int {
	for i < len(data) {
		switch c := data[i]; {
		case c == '"':
			return i + 1
		case c == '\\':
			if i = s.escape(data, i); i == failed {
				return failed
			}
		case c < ' ':
			return s.fail(i, "a closing quote or an escaped character")
		case i+wordBytes <= len(data):
			i += bits.TrailingZeros64(stops(word(data, i))) / 8
		default:
			i++
		}
	}
	return s.fail(i, "a closing quote")
}

func (s *Scanner) escape(data []byte, i int) int {
	s.escaped = true
	switch at(data, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for j := i + 2; j < i+6; j++ {
			if hexValue(at(data, j)) < 0 {
				return s.fail(j, "a hexadecimal digit")
			}
		}
		return i + 6
	}
	return s.fail(i+1, `one of "\/bfnrtu after the backslash`)
}

func (s *Scanner) number(data []byte, i int) int {
	if at(data, i) == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i = s.digits(data, i)
	}
	if at(data, i) == '.' {
		i = s.digits(data, i+1)
	}
	if at(data, i)|0x20 == 'e' {
		i++
		if at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		i = s.digits(data, i)
	}
	return i
}

func (s *Scanner) digits(data []byte, i int) int {
	if end := skipDigits(data, i); end != i {
		return end
	}
	return s.fail(i, "a digit")
}

func skipDigits(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i]-'0' <= 9 {
		i++
	}
	return i
}

func (s *Scanner) literal(data []byte, i int, text string) int {
	for j := range len(text) {
		if at(data, i+j) != text[j] {
			return s.fail(i+j, text)
		}
	}
	return i + len(text)
}
