// Package jsonscan validates JSON and picks values out of it in one pass,
// without allocating.
//
// It accepts what [encoding/json.Valid] accepts, bytes that are not UTF-8
// included, up to a nesting of [MaxDepth].
package jsonscan

// MaxDepth is how deeply objects and arrays may nest.
const MaxDepth = 1000

// A Scanner scans one text at a time. The zero value is ready for use.
// It is fastest when consecutive texts have the same members in the same order.
type Scanner struct {
	data    []byte
	spans   []span
	escaped bool   // a string held an escape since this was last cleared
	name    []byte // room to unquote a member's name
	failure SyntaxError

	member  uint8 // counts a text's members, wrapping round with guesses
	guesses [256]guess
}

// A span is where a captured value lies. It is zero while there is none.
type span struct {
	start, end int
	escaped    bool
}

// Scan checks that data is one JSON value, and captures the values at paths.
// Of members with the same name, the last counts. The error is a [*SyntaxError].
func (s *Scanner) Scan(paths *Paths, data []byte) error {
	if cap(s.spans) < paths.slots {
		s.spans = make([]span, paths.slots+8) // The spare spans keep another core's data off our cache line.
	}
	s.spans = s.spans[:paths.slots]
	clear(s.spans)
	s.data = data
	s.member = 0

	i := s.capture(data, 0, &paths.root, 0)
	if i != failed {
		if i = skipSpace(data, i); i == len(data) {
			return nil
		}
		s.fail(i, "nothing after the value")
	}
	return s.syntaxError(data)
}

// Value returns the value that the last successful Scan captured in slot, or
// nil. It is a slice of the scanned data. Unless escaped is set, a string's
// text is just what lies between its quotes.
func (s *Scanner) Value(slot int) (raw []byte, escaped bool) {
	v := &s.spans[slot]
	if v.end == 0 {
		return nil, false
	}
	return s.data[v.start:v.end], v.escaped
}

// Skip returns where the value at the start of data ends, whatever follows it.
// The error is a [*SyntaxError].
func (s *Scanner) Skip(data []byte) (end int, err error) {
	if end = s.value(data, 0, nil, 0); end == failed {
		return 0, s.syntaxError(data)
	}
	return end, nil
}

// The methods below take the offset of what they scan and return the offset
// after it, or failed. Data is passed along so that it stays in registers.
const failed = -1

// capture scans a value that some path leads to or through.
func (s *Scanner) capture(data []byte, i int, n *node, depth int) int {
	// An earlier member of the same name must leave nothing behind.
	if depth > 0 {
		for _, slot := range n.below {
			s.spans[slot] = span{}
		}
	}
	start := skipSpace(data, i)
	s.escaped = false
	end := s.value(data, start, n, depth)
	if n.captured {
		s.spans[n.slot] = span{start, end, s.escaped}
	}
	return end
}

func (s *Scanner) value(data []byte, i int, n *node, depth int) int {
	for ; i < len(data); i++ {
		switch data[i] {
		case '"':
			return s.string(data, i)
		case '{':
			return s.object(data, i, n, depth+1)
		case '[':
			return s.array(data, i, n, depth+1)
		case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			return s.number(data, i)
		case 't':
			return s.literal(data, i, "true")
		case 'f':
			return s.literal(data, i, "false")
		case 'n':
			return s.literal(data, i, "null")
		case ' ', '\t', '\r', '\n':
		default:
			return s.fail(i, "a value")
		}
	}
	return s.fail(i, "a value")
}

func (s *Scanner) object(data []byte, i int, n *node, depth int) int {
	if depth > MaxDepth {
		return s.fail(i, shallower)
	}
	for open := i; ; {
		var child *node
		var guessed bool
		if i, child, guessed = s.followGuesses(data, i, n, i == open); !guessed {
			start, first := i, i == open
			switch i = skipSpace(data, i); {
			case first:
				if i = skipSpace(data, i+1); at(data, i) == '}' {
					return i + 1
				}
			case at(data, i) == '}':
				return i + 1
			case at(data, i) == ',':
				i = skipSpace(data, i+1)
			default:
				return s.fail(i, `"," or "}"`)
			}
			if i, child = s.memberName(data, i, n); i == failed {
				return failed
			}
			s.guesses[s.member].learn(data, start, i, first, n, child)
		}
		s.member++

		if child != nil {
			i = s.capture(data, i, child, depth)
		} else {
			i = s.value(data, i, nil, depth)
		}
		if i == failed {
			return failed
		}
	}
}

// memberName scans a name and its colon, and finds the place they lead to from n.
func (s *Scanner) memberName(data []byte, i int, n *node) (next int, child *node) {
	if at(data, i) != '"' {
		return s.fail(i, "a member name in double quotes"), nil
	}
	s.escaped = false
	end := s.string(data, i)
	if end == failed {
		return failed, nil
	}
	if n != nil {
		name := data[i+1 : end-1]
		if s.escaped {
			s.name = AppendUnquoted(s.name[:0], data[i:end])
			name = s.name
		}
		child = n.members[string(name)]
	}
	if i = skipSpace(data, end); at(data, i) != ':' {
		return s.fail(i, `":"`), nil
	}
	return skipSpace(data, i+1), child
}

func (s *Scanner) array(data []byte, i int, n *node, depth int) int {
	if depth > MaxDepth {
		return s.fail(i, shallower)
	}
	if i = skipSpace(data, i+1); at(data, i) == ']' {
		return i + 1
	}
	for index := 0; ; index++ {
		if n != nil && n.elements[index] != nil {
			i = s.capture(data, i, n.elements[index], depth)
		} else {
			i = s.value(data, i, nil, depth)
		}
		if i == failed {
			return failed
		}
		switch i = skipSpace(data, i); at(data, i) {
		case ',':
			i++
		case ']':
			return i + 1
		default:
			return s.fail(i, `"," or "]"`)
		}
	}
}

// at returns data[i], or past the end a zero, which is valid nowhere in JSON.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func skipSpace(data []byte, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\t' | 1<<'\r' | 1<<'\n'
	for uint(i) < uint(len(data)) && data[i] <= ' ' && spaces>>data[i]&1 != 0 {
		i++
	}
	return i
}
