package script

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// This is cjson with its default settings. It passes bytes that are not UTF-8, which package json would replace.

const maxJSONDepth = 1000

func (m *Machine) encodeJSON(L *lua.LState) int {
	out := m.builder(L)
	m.addJSON(out, L.CheckAny(1), 0)
	return give(L, out.value())
}

func (m *Machine) addJSON(out *builder, value lua.LValue, depth int) {
	switch v := value.(type) {
	case lua.LString:
		addJSONString(out, string(v))
	case lua.LNumber:
		if nonFinite(float64(v)) != "" {
			out.L.RaiseError("Cannot serialise number: must not be NaN or Inf")
		}
		out.add(toText(v))
	case lua.LBool:
		out.add(v.String())
	case *lua.LNilType, *lua.LUserData: // The only userdata is cjson.null.
		out.add("null")
	case *lua.LTable:
		if depth == maxJSONDepth {
			out.L.RaiseError("Cannot serialise, excessive nesting (%d)", depth+1)
		}
		m.addJSONTable(out, v, depth+1)
	default:
		out.L.RaiseError("Cannot serialise %s: type not supported", value.Type())
	}
}

func (m *Machine) addJSONTable(out *builder, table *lua.LTable, depth int) {
	if length := m.arrayLength(out.L, table); length > 0 {
		before := "["
		for i := range length {
			out.add(before)
			m.addJSON(out, item(table, i+1), depth)
			before = ","
		}
		out.add("]")
		return
	}
	out.add("{")
	before := ""
	for key, value := table.Next(lua.LNil); key != lua.LNil; key, value = table.Next(key) {
		if !lua.LVCanConvToString(key) {
			out.L.RaiseError("Cannot serialise %s: table key must be a number or string", key.Type())
		}
		out.add(before)
		addJSONString(out, toText(key))
		out.add(":")
		m.addJSON(out, value, depth)
		before = ","
	}
	out.add("}")
}

// arrayLength returns 0 for a table that is written as an object.
func (m *Machine) arrayLength(L *lua.LState, table *lua.LTable) int {
	m.spend(L, 1<<12) // The walk passes over deleted keys too, however many.
	var count, highest float64
	for key, _ := table.Next(lua.LNil); key != lua.LNil; key, _ = table.Next(key) {
		n, _ := key.(lua.LNumber)
		if n < 1 || float64(n) != math.Floor(float64(n)) {
			return 0
		}
		count++
		highest = max(highest, float64(n))
	}
	if highest > 10 && highest > 2*count {
		L.RaiseError("Cannot serialise table: excessively sparse array")
	}
	return int(highest)
}

func addJSONString(out *builder, text string) {
	const escaped, letters = "\"\\/\b\f\n\r\t", `"\/bfnrt`
	out.add(`"`)
	for i := range len(text) {
		c := text[i]
		switch short := strings.IndexByte(escaped, c); {
		case short >= 0:
			out.add(`\` + letters[short:short+1])
		case c < ' ' || c == 0x7f:
			out.add(fmt.Sprintf(`\u%04x`, c))
		default:
			out.add(text[i : i+1])
		}
	}
	out.add(`"`)
}

func (m *Machine) decodeJSON(L *lua.LState) int {
	text := checkText(L, 1)
	m.charge(L, len(text))
	if !json.Valid([]byte(text)) {
		L.RaiseError("Expected value but found invalid JSON")
	}
	r := jsonReader{m: m, L: L, rest: text}
	return give(L, r.value())
}

// A jsonReader reads a text that is known to be valid.
type jsonReader struct {
	m    *Machine
	L    *lua.LState
	rest string
}

// peek skips what lies between values, and returns the next byte.
func (r *jsonReader) peek() byte {
	r.rest = strings.TrimLeft(r.rest, spaces+",:")
	return r.rest[0]
}

func (r *jsonReader) value() lua.LValue {
	r.m.spend(r.L, 1)
	switch r.peek() {
	case '"':
		return r.text()
	case '[', '{':
		return r.table()
	}
	end := strings.IndexAny(r.rest, spaces+",]}")
	if end < 0 {
		end = len(r.rest)
	}
	word := r.rest[:end]
	r.rest = r.rest[end:]
	switch word {
	case "null":
		return r.m.jsonNull
	case "true", "false":
		return lua.LBool(word == "true")
	}
	n, _ := parseNumber(word)
	return lua.LNumber(n)
}

func (r *jsonReader) table() lua.LValue {
	isObject := r.rest[0] == '{'
	r.rest = r.rest[1:]
	table := r.m.newTable(r.L)
	for i := 1; r.peek() != ']' && r.peek() != '}'; i++ {
		var key lua.LValue = lua.LNumber(i)
		if isObject {
			key = r.text()
		}
		r.m.set(r.L, table, key, r.value())
	}
	r.rest = r.rest[1:]
	return table
}

func (r *jsonReader) text() lua.LValue {
	out := r.m.builder(r.L)
	r.rest = r.rest[1:]
	for {
		plain := strings.IndexAny(r.rest, `"\`)
		out.add(r.rest[:plain])
		r.rest = r.rest[plain:]
		if r.rest[0] == '"' {
			r.rest = r.rest[1:]
			return out.value()
		}
		// Neighbouring escapes are decoded together, as two may be one character.
		end := 0
		for r.rest[end] == '\\' {
			if r.rest[end+1] == 'u' {
				end += len("FFFF")
			}
			end += len(`\n`)
		}
		var decoded string
		_ = json.Unmarshal([]byte(`"`+r.rest[:end]+`"`), &decoded) // They are valid.
		out.add(decoded)
		r.rest = r.rest[end:]
	}
}
