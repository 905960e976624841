package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures = 32 // as in Lua
	// maxBacktracking bounds the recursion, which goes one deeper for each capture and repetition of a pattern.
	maxBacktracking = 1000

	// These stand in for a capture's end.
	stillOpen    = -1
	positionOnly = -2

	noMatch = -1
)

// A search matches one of Lua's patterns against a text. It backtracks, so it counts its steps against the time limit.
type search struct {
	m             *Machine
	L             *lua.LState
	text, pattern string
	anchored      bool

	from, to int // the last match
	captures []capture
	depth    int
}

type capture struct{ from, to int }

// search takes the text and the pattern from the first two arguments.
func (m *Machine) search(L *lua.LState) *search {
	return &search{m: m, L: L, text: checkText(L, 1), pattern: checkText(L, 2)}
}

// start is the offset that the third argument names.
func (s *search) start() int {
	return min(max(fromStart(optionalInt(s.L, 3, 1), s.text)-1, 0), len(s.text))
}

func (s *search) takeAnchor() { s.pattern, s.anchored = strings.CutPrefix(s.pattern, "^") }

// next finds the first match that begins at or after an offset.
func (s *search) next(from int) bool {
	for s.from = from; s.from <= len(s.text); s.from++ {
		s.captures = s.captures[:0]
		s.to = s.matchAt(s.from, s.pattern)
		if s.to != noMatch || s.anchored {
			return s.to != noMatch
		}
	}
	return false
}

// values returns the captures of the last match, or the match if there are none.
func (s *search) values() []lua.LValue {
	if len(s.captures) == 0 {
		return []lua.LValue{lua.LString(s.text[s.from:s.to])}
	}
	values := make([]lua.LValue, len(s.captures))
	for i, c := range s.captures {
		switch c.to {
		case stillOpen:
			s.L.RaiseError("unfinished capture")
		case positionOnly:
			values[i] = lua.LNumber(c.from + 1)
		default:
			values[i] = lua.LString(s.text[c.from:c.to])
		}
	}
	return values
}

// matchAt returns where a match of pattern that begins at an offset ends.
func (s *search) matchAt(at int, pattern string) (end int) {
	if s.depth == maxBacktracking {
		s.L.RaiseError("pattern too complex")
	}
	s.depth++
	defer func() { s.depth-- }()
	s.m.spend(s.L, 1)
	for pattern != "" && at != noMatch {
		switch {
		case strings.HasPrefix(pattern, "()"):
			return s.open(capture{at, positionOnly}, pattern[2:])
		case pattern[0] == '(':
			return s.open(capture{at, stillOpen}, pattern[1:])
		case pattern[0] == ')':
			return s.close(at, pattern[1:])
		case pattern == "$" && at < len(s.text):
			return noMatch
		case pattern == "$":
			return at
		case strings.HasPrefix(pattern, "%b"):
			at = s.balanced(at, pattern[2:])
			pattern = pattern[4:]
		case strings.HasPrefix(pattern, "%f"):
			at, pattern = s.frontier(at, pattern[2:])
		case len(pattern) > 1 && pattern[0] == '%' && isDigit(pattern[1]):
			at = s.again(at, int(pattern[1]-'0'))
			pattern = pattern[2:]
		default:
			class, rest := s.cutClass(pattern)
			if rest != "" && strings.IndexByte("?*+-", rest[0]) >= 0 {
				return s.repeated(at, class, rest[0], rest[1:])
			}
			if !s.has(at, class) {
				return noMatch
			}
			at++
			pattern = rest
		}
	}
	return at
}

func (s *search) open(c capture, rest string) int {
	if len(s.captures) == maxCaptures {
		s.L.RaiseError("too many captures")
	}
	s.captures = append(s.captures, c)
	end := s.matchAt(c.from, rest)
	if end == noMatch {
		s.captures = s.captures[:len(s.captures)-1]
	}
	return end
}

func (s *search) close(at int, rest string) int {
	i := len(s.captures) - 1
	for i >= 0 && s.captures[i].to != stillOpen {
		i--
	}
	if i < 0 {
		s.L.RaiseError("invalid pattern capture")
	}
	s.captures[i].to = at
	end := s.matchAt(at, rest)
	if end == noMatch {
		s.captures[i].to = stillOpen
	}
	return end
}

// repeated matches a class with a quantifier, and then the rest.
func (s *search) repeated(at int, class string, quantifier byte, rest string) int {
	if quantifier == '-' {
		for ; ; at++ {
			if end := s.matchAt(at, rest); end != noMatch || !s.has(at, class) {
				return end
			}
		}
	}
	least := at
	if quantifier == '+' {
		least++
	}
	most := at
	for s.has(most, class) && (quantifier != '?' || most == at) {
		most++
	}
	for ; most >= least; most-- {
		if end := s.matchAt(most, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

// balanced is %b, whose two brackets begin pair.
func (s *search) balanced(at int, pair string) int {
	if len(pair) < 2 {
		s.L.RaiseError("unbalanced pattern")
	}
	if at == len(s.text) || s.text[at] != pair[0] {
		return noMatch
	}
	for open := 1; at+1 < len(s.text); at++ {
		s.m.spend(s.L, 1)
		switch s.text[at+1] {
		case pair[1]:
			open--
		case pair[0]:
			open++
		}
		if open == 0 {
			return at + 2
		}
	}
	return noMatch
}

// frontier is %f: the place where the bytes enter the set that pattern begins with.
func (s *search) frontier(at int, pattern string) (end int, rest string) {
	if !strings.HasPrefix(pattern, "[") {
		s.L.RaiseError("missing '[' after '%%f' in pattern")
	}
	set, rest := s.cutClass(pattern)
	var before, after byte
	if at > 0 {
		before = s.text[at-1]
	}
	if at < len(s.text) {
		after = s.text[at]
	}
	if inClass(before, set) || !inClass(after, set) {
		return noMatch, rest
	}
	return at, rest
}

// again is %1 to %9: the text of an earlier capture.
func (s *search) again(at, number int) int {
	if number < 1 || number > len(s.captures) || s.captures[number-1].to == stillOpen {
		s.L.RaiseError("invalid capture index")
	}
	c := s.captures[number-1]
	s.m.spend(s.L, 1+max(c.to-c.from, 0))
	if c.to == positionOnly || !strings.HasPrefix(s.text[at:], s.text[c.from:c.to]) {
		return noMatch
	}
	return at + c.to - c.from
}

// cutClass takes what stands for one byte off a pattern: a byte, an escape or a set.
func (s *search) cutClass(pattern string) (class, rest string) {
	size := 1
	switch pattern[0] {
	case '%':
		size = 2
		if len(pattern) < size {
			s.L.RaiseError("malformed pattern (ends with '%%')")
		}
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			size++
		}
		// A bracket that comes first is a member.
		for first := size; size < len(pattern) && (size == first || pattern[size] != ']'); size++ {
			if pattern[size] == '%' {
				size++
			}
		}
		size++
		if len(pattern) < size {
			s.L.RaiseError("malformed pattern (missing ']')")
		}
	}
	s.m.spend(s.L, size)
	return pattern[:size], pattern[size:]
}

func (s *search) has(at int, class string) bool {
	s.m.spend(s.L, len(class))
	return at < len(s.text) && inClass(s.text[at], class)
}

func inClass(c byte, class string) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inEscape(c, class[1])
	case '[':
		members, negated := strings.CutPrefix(class[1:len(class)-1], "^")
		return inSet(c, members) != negated
	}
	return c == class[0]
}

func inSet(c byte, members string) (found bool) {
	for members != "" && !found {
		switch {
		case members[0] == '%' && len(members) > 1:
			found = inEscape(c, members[1])
			members = members[2:]
		case len(members) > 2 && members[1] == '-':
			found = members[0] <= c && c <= members[2]
			members = members[3:]
		default:
			found = c == members[0]
			members = members[1:]
		}
	}
	return found
}

// inEscape knows the classes of the C locale. A capital letter names the opposite of its small one.
func inEscape(c, letter byte) bool {
	const toSmall = 'a' - 'A'
	if !isLetter(letter) {
		return c == letter
	}
	var member bool
	switch letter | toSmall {
	case 'a':
		member = isLetter(c)
	case 'c':
		member = c < ' ' || c == 0x7f
	case 'd':
		member = isDigit(c)
	case 'l':
		member = 'a' <= c && c <= 'z'
	case 'p':
		member = ' ' < c && c < 0x7f && !isLetter(c) && !isDigit(c)
	case 's':
		member = strings.IndexByte(spaces, c) >= 0
	case 'u':
		member = 'A' <= c && c <= 'Z'
	case 'w':
		member = isLetter(c) || isDigit(c)
	case 'x':
		member = isDigit(c) || 'a' <= c|toSmall && c|toSmall <= 'f'
	case 'z':
		member = c == 0
	default:
		return c == letter
	}
	return member == (letter&toSmall != 0)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
