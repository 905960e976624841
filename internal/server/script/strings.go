package script

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// stringLibrary works on bytes. gopher-lua's takes them for UTF-8, and cannot be stopped or counted.
func (m *Machine) stringLibrary() map[string]lua.LGFunction {
	return map[string]lua.LGFunction{
		"byte": byteCodes, "char": m.char, "sub": substring, "rep": m.repeat, "format": m.format,
		"find": m.find, "match": m.match, "gmatch": m.gmatch, "gfind": m.gmatch, "gsub": m.gsub,
		"len":     func(L *lua.LState) int { return give(L, lua.LNumber(len(checkText(L, 1)))) },
		"lower":   m.onCopy(func(text []byte) { swapCase(text, 'A', 'Z') }),
		"upper":   m.onCopy(func(text []byte) { swapCase(text, 'a', 'z') }),
		"reverse": m.onCopy(slices.Reverse[[]byte]),
	}
}

// fromStart turns a position that counts from the end, if it is negative, into one that counts from 1.
func fromStart(position int, text string) int {
	if position < 0 {
		return max(len(text)+position+1, 0)
	}
	return position
}

// span returns the bytes from one position to another, both included.
func span(text string, first, last int) string {
	first = max(fromStart(first, text), 1)
	last = min(fromStart(last, text), len(text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func substring(L *lua.LState) int {
	return give(L, lua.LString(span(checkText(L, 1), checkInt(L, 2), optionalInt(L, 3, -1))))
}

func byteCodes(L *lua.LState) int {
	first := optionalInt(L, 2, 1)
	text := span(checkText(L, 1), first, optionalInt(L, 3, first))
	for i := range len(text) {
		L.Push(lua.LNumber(text[i]))
	}
	return len(text)
}

func (m *Machine) char(L *lua.LState) int {
	m.charge(L, L.GetTop())
	text := make([]byte, L.GetTop())
	for i := range text {
		code := checkInt(L, i+1)
		if code < 0 || code > 255 {
			L.ArgError(i+1, "invalid value")
		}
		text[i] = byte(code)
	}
	return give(L, lua.LString(text))
}

func (m *Machine) repeat(L *lua.LState) int {
	text := checkText(L, 1)
	count := max(checkInt(L, 2), 0)
	m.charge(L, len(text)*count)
	return give(L, lua.LString(strings.Repeat(text, count)))
}

// onCopy makes the function that returns its argument as change leaves a copy of it.
func (m *Machine) onCopy(change func([]byte)) lua.LGFunction {
	return func(L *lua.LState) int {
		text := checkText(L, 1)
		m.charge(L, len(text))
		copied := []byte(text)
		change(copied)
		return give(L, lua.LString(copied))
	}
}

func swapCase(text []byte, from, to byte) {
	for i, c := range text {
		if from <= c && c <= to {
			text[i] ^= 'a' - 'A'
		}
	}
}

// A directive is a percent sign, flags, a width, a precision and a verb.
var directive = regexp.MustCompile(`(?s)^%([-+ #0]{0,5})(\d{0,2})(\.\d{0,2})?(.?)`)

func (m *Machine) format(L *lua.LState) int {
	rest := checkText(L, 1)
	out := m.builder(L)
	for place := 2; ; {
		percent := strings.IndexByte(rest, '%')
		if percent < 0 {
			out.add(rest)
			return give(L, out.value())
		}
		out.add(rest[:percent])
		parts := directive.FindStringSubmatch(rest[percent:])
		rest = rest[percent+len(parts[0]):]
		switch {
		case parts[0] == "%%":
			out.add("%")
			continue
		case parts[4] == "q":
			addQuoted(out, checkText(L, place))
		default:
			out.add(formatOne(L, place, parts[1], parts[2], parts[3], parts[4]))
		}
		place++
	}
}

func formatOne(L *lua.LState, place int, flags, width, precision, verb string) string {
	layout := "%" + flags + width + precision
	switch verb {
	case "d", "i":
		return fmt.Sprintf(layout+"d", toInteger(checkNumber(L, place)))
	case "u", "o", "x", "X":
		return fmt.Sprintf(layout+strings.ReplaceAll(verb, "u", "d"), uint64(toInteger(checkNumber(L, place))))
	case "e", "E", "f", "g", "G":
		n := checkNumber(L, place)
		if name := nonFinite(n); name != "" {
			return pad(name, flags, width)
		}
		if precision == "" {
			layout += ".6"
		}
		return fmt.Sprintf(layout+verb, n)
	case "c":
		return pad(string([]byte{byte(checkInt(L, place))}), flags, width)
	case "s":
		text := checkText(L, place)
		if precision != "" {
			most, _ := strconv.Atoi(precision[1:])
			text = text[:min(most, len(text))]
		}
		return pad(text, flags, width)
	}
	L.RaiseError("invalid option '%%%s' to 'format'", verb)
	return ""
}

// pad counts bytes, where package fmt would count characters.
func pad(text, flags, width string) string {
	least, _ := strconv.Atoi(width)
	padding := strings.Repeat(" ", max(least-len(text), 0))
	if strings.Contains(flags, "-") {
		return text + padding
	}
	return padding + text
}

func addQuoted(out *builder, text string) {
	out.add(`"`)
	for i := range len(text) {
		switch c := text[i : i+1]; c {
		case `"`, `\`, "\n":
			out.add(`\` + c)
		case "\r":
			out.add(`\r`)
		case "\x00":
			out.add(`\000`)
		default:
			out.add(c)
		}
	}
	out.add(`"`)
}

func (m *Machine) find(L *lua.LState) int {
	s := m.search(L)
	from := s.start()
	if lua.LVAsBool(L.Get(4)) || !strings.ContainsAny(s.pattern, "^$*+?.([%-") {
		offset := strings.Index(s.text[from:], s.pattern)
		if offset < 0 {
			return give(L, lua.LNil)
		}
		return give(L, lua.LNumber(from+offset+1), lua.LNumber(from+offset+len(s.pattern)))
	}
	s.takeAnchor()
	if !s.next(from) {
		return give(L, lua.LNil)
	}
	count := give(L, lua.LNumber(s.from+1), lua.LNumber(s.to))
	if len(s.captures) > 0 {
		count += give(L, s.values()...)
	}
	return count
}

func (m *Machine) match(L *lua.LState) int {
	s := m.search(L)
	s.takeAnchor()
	if !s.next(s.start()) {
		return give(L, lua.LNil)
	}
	return give(L, s.values()...)
}

func (m *Machine) gmatch(L *lua.LState) int {
	m.charge(L, tableBytes)
	s := m.search(L)
	from := 0
	return give(L, L.NewFunction(func(L *lua.LState) int {
		s.L = L // It may be called within a pcall.
		if !s.next(from) {
			return 0
		}
		from = max(s.to, s.from+1)
		return give(L, s.values()...)
	}))
}

func (m *Machine) gsub(L *lua.LState) int {
	s := m.search(L)
	L.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	most := optionalInt(L, 4, len(s.text)+1)
	s.takeAnchor()
	if s.anchored {
		most = min(most, 1)
	}
	out := m.builder(L)
	var count, copied, from int
	for ; count < most && s.next(from); count++ {
		out.add(s.text[copied:s.from])
		s.replace(out, L.Get(3))
		copied = s.to
		from = max(s.to, s.from+1)
	}
	out.add(s.text[copied:])
	return give(L, out.value(), lua.LNumber(count))
}

// replace adds what takes the place of the last match.
func (s *search) replace(out *builder, replacement lua.LValue) {
	var value lua.LValue
	switch replacement.Type() {
	case lua.LTTable:
		value = s.L.GetTable(replacement, s.values()[0])
	case lua.LTFunction:
		value = callOne(s.L, replacement, s.values()...)
	default:
		s.expand(out, toText(replacement))
		return
	}
	s.m.spend(s.L, 1<<12) // That may have been a library's function, which takes any time.
	switch {
	case lua.LVIsFalse(value):
		out.add(s.text[s.from:s.to])
	case lua.LVCanConvToString(value):
		out.add(toText(value))
	default:
		s.L.RaiseError("invalid replacement value (a %s)", value.Type())
	}
}

// expand adds a template, with the captures in the place of %1 to %9, and the whole match in that of %0.
func (s *search) expand(out *builder, template string) {
	for {
		before, after, found := strings.Cut(template, "%")
		out.add(before)
		if !found || after == "" {
			return
		}
		switch number := int(after[0] - '0'); {
		case number > 9:
			out.add(after[:1])
		case number == 0:
			out.add(s.text[s.from:s.to])
		case number > max(len(s.captures), 1):
			s.L.RaiseError("invalid capture index")
		default:
			out.add(toText(s.values()[number-1]))
		}
		template = after[1:]
	}
}
