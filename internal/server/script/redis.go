package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A Reply is a command's or a script's: nil, a bool, an int64, a string, an []Reply, or one of the types below.
type Reply any

type (
	// A Status is a simple string.
	Status string
	// An Error begins with its code.
	Error string
	// A Double is a number as it is sent.
	Double string
	// A Map has keys and values by turns.
	Map []Reply
)

const maxReplyDepth = 1000

func (m *Machine) redisLibrary() map[string]lua.LGFunction {
	return map[string]lua.LGFunction{
		"call": m.callOrRaise, "pcall": m.callOrReturn, "setresp": m.setresp,
		"error_reply":  func(L *lua.LState) int { return give(L, m.value(L, withCode(L.CheckString(1)))) },
		"status_reply": func(L *lua.LState) int { return give(L, m.value(L, Status(L.CheckString(1)))) },
		"sha1hex":      func(L *lua.LState) int { return give(L, lua.LString(SHA([]byte(checkText(L, 1))))) },
		// Older scripts ask for what is always so, and there is no log for scripts to fill.
		"replicate_commands": func(L *lua.LState) int { return give(L, lua.LTrue) },
		"log":                nothing,
	}
}

// withCode gives a message of one word the code ERR, as Redis does. In a longer one, the first word is the code.
func withCode(message string) Error {
	message = strings.TrimPrefix(message, "-")
	if !strings.Contains(message, " ") {
		return Error("ERR " + message)
	}
	return Error(message)
}

func (m *Machine) setresp(L *lua.LState) int {
	version := checkInt(L, 1)
	if version != 2 && version != 3 {
		L.RaiseError("RESP version must be 2 or 3.")
	}
	m.run.resp3 = version == 3
	return 0
}

func (m *Machine) callOrReturn(L *lua.LState) int { return give(L, m.value(L, m.command(L))) }

func (m *Machine) callOrRaise(L *lua.LState) int {
	reply := m.command(L)
	value := m.value(L, reply)
	if _, failed := reply.(Error); failed {
		L.Error(value, 0)
	}
	return give(L, value)
}

// command runs the one that the arguments spell.
func (m *Machine) command(L *lua.LState) Reply {
	if L.GetTop() == 0 {
		return Error("ERR Please specify at least one argument for this redis lib call")
	}
	args := make([][]byte, L.GetTop())
	for i := range args {
		switch arg := L.Get(i + 1).(type) {
		case lua.LString:
			m.charge(L, len(arg))
			args[i] = []byte(arg)
		case lua.LNumber:
			args[i] = []byte(exactText(float64(arg)))
		default:
			return Error("ERR Lua redis lib command arguments must be strings or integers")
		}
	}
	reply, bytes := m.run.Call(args)
	m.charge(L, bytes)
	return reply
}

// value turns a command's reply into what a script sees.
func (m *Machine) value(L *lua.LState, reply Reply) lua.LValue {
	switch r := reply.(type) {
	case int64:
		return lua.LNumber(r)
	case string:
		return lua.LString(r)
	case Status:
		return m.record(L, "ok", string(r))
	case Error:
		return m.record(L, "err", string(r))
	case []Reply:
		table := m.newTable(L)
		for i, element := range r {
			m.set(L, table, lua.LNumber(i+1), m.value(L, element))
		}
		return table
	}
	if m.run.resp3 {
		return lua.LNil
	}
	return lua.LFalse
}

// record returns a table of one field.
func (m *Machine) record(L *lua.LState, field, text string) *lua.LTable {
	const smallTableBytes = 512
	m.charge(L, smallTableBytes+len(text))
	table := L.CreateTable(0, 1)
	table.RawSetString(field, lua.LString(text))
	return table
}

// reply turns what a script returns into its reply.
func (m *Machine) reply(L *lua.LState, value lua.LValue, depth int) Reply {
	// A table may hold one value many times, so a reply can be far larger than the script's memory.
	m.charge(L, gapBytes)
	m.spend(L, 1)
	switch v := value.(type) {
	case lua.LString:
		m.charge(L, len(v))
		return string(v)
	case lua.LNumber:
		return toInteger(float64(v))
	case lua.LBool:
		if m.run.resp3 {
			return bool(v)
		}
		if v {
			return int64(1)
		}
	case *lua.LTable:
		if depth == maxReplyDepth {
			return Error("ERR reached lua stack limit")
		}
		return m.tableReply(L, v, depth+1)
	}
	return nil
}

func (m *Machine) tableReply(L *lua.LState, table *lua.LTable, depth int) Reply {
	if text, ok := table.RawGetString("err").(lua.LString); ok {
		m.charge(L, len(text))
		return Error(strings.TrimPrefix(string(text), "-"))
	}
	if text, ok := table.RawGetString("ok").(lua.LString); ok {
		m.charge(L, len(text))
		return Status(text)
	}
	if n, ok := table.RawGetString("double").(lua.LNumber); ok {
		return Double(exactText(float64(n)))
	}
	if pairs, ok := table.RawGetString("map").(*lua.LTable); ok {
		m.spend(L, 1<<12) // The walk passes over deleted keys too, however many.
		reply := Map{}
		for key, value := pairs.Next(lua.LNil); key != lua.LNil; key, value = pairs.Next(key) {
			reply = append(reply, m.reply(L, key, depth), m.reply(L, value, depth))
		}
		return reply
	}
	reply := []Reply{}
	for i := 1; item(table, i) != lua.LNil; i++ {
		reply = append(reply, m.reply(L, item(table, i), depth))
	}
	return reply
}
