package script

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// openLibraries fills the globals. Of gopher-lua's own functions, only those that are named here can be reached.
func (m *Machine) openLibraries(L *lua.LState) {
	lua.OpenBase(L)
	lua.OpenMath(L)
	L.SetTop(0)
	for _, name := range []string{"_VERSION", "getmetatable", "ipairs", "next", "pairs", "rawequal", "rawget", "select", "type"} {
		m.globals.RawSetString(name, L.GetGlobal(name))
	}
	m.globals.RawSetString("_G", m.globals)
	m.fill(L, m.globals, map[string]lua.LGFunction{
		"assert": assert, "error": m.throw, "pcall": m.pcall, "xpcall": m.xpcall, "rawset": m.rawset,
		"setmetatable": m.setmetatable, "tonumber": tonumber, "tostring": tostring, "unpack": unpack,
	})
	library := func(name string, functions map[string]lua.LGFunction) *lua.LTable {
		table := m.fill(L, L.NewTable(), functions)
		m.globals.RawSetString(name, table)
		return table
	}
	library("table", m.tableLibrary())
	library("bit", bitLibrary())
	library("cjson", map[string]lua.LGFunction{"encode": m.encodeJSON, "decode": m.decodeJSON}).RawSetString("null", m.jsonNull)
	library("math", mathLibrary(L)).RawSetString("huge", lua.LNumber(math.Inf(1)))
	m.globals.RawGetString("math").(*lua.LTable).RawSetString("pi", lua.LNumber(math.Pi))

	redis := library("redis", m.redisLibrary())
	for level, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		redis.RawSetString(name, lua.LNumber(level))
	}
	m.globals.RawSetString("server", redis) // as Valkey calls it

	ofStrings := m.fill(L, L.NewTable(), stringArithmetic())
	ofStrings.RawSetString("__index", library("string", m.stringLibrary()))
	L.SetMetatable(lua.LString(""), ofStrings)

	m.globals.Metatable = m.fill(L, L.NewTable(), map[string]lua.LGFunction{"__index": missingGlobal})
	ofEnv := m.fill(L, L.NewTable(), map[string]lua.LGFunction{"__newindex": refuseWrite})
	ofEnv.RawSetString("__index", m.globals)
	m.fill(L, m.env, m.hooks()).Metatable = ofEnv
}

// fill puts functions in table, which scripts cannot change, and returns it.
func (m *Machine) fill(L *lua.LState, table *lua.LTable, functions map[string]lua.LGFunction) *lua.LTable {
	m.readOnly[table] = true
	return L.SetFuncs(table, functions)
}

func missingGlobal(L *lua.LState) int {
	L.RaiseError("Script attempted to access nonexistent global variable '%.128s'", toText(L.Get(2)))
	return 0
}

func assert(L *lua.LState) int {
	if lua.LVIsFalse(L.CheckAny(1)) {
		L.RaiseError("%s", L.OptString(2, "assertion failed!"))
	}
	return L.GetTop()
}

// throw is error.
func (m *Machine) throw(L *lua.LState) int {
	value := L.Get(1)
	level := optionalInt(L, 2, 1)
	if lua.LVCanConvToString(value) && level > 0 {
		message := m.builder(L)
		if where := L.Where(level); strings.HasPrefix(where, chunkName) {
			message.add(where + " ")
		}
		message.add(toText(value))
		value = message.value()
	}
	L.Error(value, 0)
	return 0
}

// attempt is protect for a script, which may keep the message.
func (m *Machine) attempt(L *lua.LState, function lua.LValue, args ...lua.LValue) (results []lua.LValue, failure lua.LValue) {
	results, failure = m.protect(function, args...)
	if message, ok := failure.(lua.LString); ok {
		m.charge(L, len(message))
	}
	return results, failure
}

func (m *Machine) pcall(L *lua.LState) int {
	results, failure := m.attempt(L, L.CheckAny(1), arguments(L, 2)...)
	if failure == nil {
		return give(L, lua.LTrue) + give(L, results...)
	}
	// Redis gives a command's error as its text.
	if table, ok := failure.(*lua.LTable); ok && lua.LVCanConvToString(table.RawGetString("err")) {
		failure = table.RawGetString("err")
	}
	return give(L, lua.LFalse, failure)
}

func (m *Machine) xpcall(L *lua.LState) int {
	handler := L.CheckAny(2)
	results, failure := m.attempt(L, L.Get(1))
	if failure == nil {
		return give(L, lua.LTrue) + give(L, results...)
	}
	results, _ = m.attempt(L, handler, failure)
	return give(L, lua.LFalse, append(results, lua.LNil)[0])
}

func (m *Machine) rawset(L *lua.LState) int {
	m.set(L, L.CheckTable(1), L.CheckAny(2), L.CheckAny(3))
	return give(L, L.Get(1))
}

// setmetatable takes only tables. gopher-lua's would also change all strings or numbers, for every later script.
func (m *Machine) setmetatable(L *lua.LState) int {
	table := L.CheckTable(1)
	L.CheckTypes(2, lua.LTNil, lua.LTTable)
	m.checkWritable(L, table)
	if L.GetMetaField(table, "__metatable") != lua.LNil {
		L.RaiseError("cannot change a protected metatable")
	}
	table.Metatable = L.Get(2)
	return give(L, table)
}

func tonumber(L *lua.LState) int {
	base := optionalInt(L, 2, 10)
	if base == 10 {
		if n, ok := toNumber(L.CheckAny(1)); ok {
			return give(L, lua.LNumber(n))
		}
		return give(L, lua.LNil)
	}
	if base < 2 || base > 36 {
		L.ArgError(2, "base out of range")
	}
	digits := strings.Trim(checkText(L, 1), spaces)
	if base == 16 {
		digits = strings.TrimPrefix(strings.ToLower(digits), "0x")
	}
	if n, err := strconv.ParseUint(digits, base, 64); err == nil {
		return give(L, lua.LNumber(n))
	}
	return give(L, lua.LNil)
}

func tostring(L *lua.LState) int {
	if method := L.GetMetaField(L.CheckAny(1), "__tostring"); method != lua.LNil {
		return give(L, callOne(L, method, L.Get(1)))
	}
	return give(L, lua.LString(toText(L.Get(1))))
}

func unpack(L *lua.LState) int {
	const most = 8000 // as in Lua
	table := L.CheckTable(1)
	first := optionalInt(L, 2, 1)
	last := optionalInt(L, 3, table.Len())
	if last-first >= most {
		L.RaiseError("too many results to unpack")
	}
	for i := first; i <= last; i++ {
		L.Push(table.RawGet(lua.LNumber(i)))
	}
	return max(last-first+1, 0)
}

// mathLibrary is gopher-lua's, with its arguments read as Lua reads them.
func mathLibrary(L *lua.LState) map[string]lua.LGFunction {
	functions := map[string]lua.LGFunction{}
	L.GetGlobal("math").(*lua.LTable).ForEach(func(name, value lua.LValue) {
		function, ok := value.(*lua.LFunction)
		if !ok {
			return
		}
		functions[name.String()] = func(L *lua.LState) int {
			for i := 1; i <= L.GetTop(); i++ {
				L.Replace(i, lua.LNumber(checkNumber(L, i)))
			}
			return function.GFunction(L)
		}
	})
	functions["randomseed"] = nothing // gopher-lua's would seed the whole process.
	return functions
}

func nothing(*lua.LState) int { return 0 }

// bitLibrary is LuaBitOp: operations on the low 32 bits, with signed results.
func bitLibrary() map[string]lua.LGFunction {
	operand := func(L *lua.LState, place int) uint32 {
		return uint32(toInteger(math.Mod(math.RoundToEven(checkNumber(L, place)), 1<<32)))
	}
	unary := func(operate func(a uint32) uint32) lua.LGFunction {
		return func(L *lua.LState) int { return give(L, lua.LNumber(int32(operate(operand(L, 1))))) }
	}
	binary := func(operate func(a, b uint32) uint32) lua.LGFunction {
		return func(L *lua.LState) int {
			result := operand(L, 1)
			for i := 2; i <= L.GetTop(); i++ {
				result = operate(result, operand(L, i))
			}
			return give(L, lua.LNumber(int32(result)))
		}
	}
	return map[string]lua.LGFunction{
		"tobit":   unary(func(a uint32) uint32 { return a }),
		"bnot":    unary(func(a uint32) uint32 { return ^a }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    binary(func(a, b uint32) uint32 { return a & b }),
		"bor":     binary(func(a, b uint32) uint32 { return a | b }),
		"bxor":    binary(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  binary(func(a, b uint32) uint32 { return a << (b & 31) }),
		"rshift":  binary(func(a, b uint32) uint32 { return a >> (b & 31) }),
		"arshift": binary(func(a, b uint32) uint32 { return uint32(int32(a) >> (b & 31)) }),
		"rol":     binary(func(a, b uint32) uint32 { return bits.RotateLeft32(a, int(b&31)) }),
		"ror":     binary(func(a, b uint32) uint32 { return bits.RotateLeft32(a, -int(b&31)) }),
		"tohex": func(L *lua.LState) int {
			digits := strconv.FormatUint(1<<32|uint64(operand(L, 1)), 16)
			count := optionalInt(L, 2, 8)
			if count < 0 {
				digits = strings.ToUpper(digits)
			}
			return give(L, lua.LString(digits[len(digits)-min(max(count, -count), 8):]))
		},
	}
}
