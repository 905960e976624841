package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// What gopher-lua's values take, at about their most.
const (
	tableBytes    = 2048
	entryBytes    = 192
	gapBytes      = 32 // for each unused index below one that is set
	functionBytes = 128
	upvalueBytes  = 80
)

// gopher-lua keeps whole numbers below this in an array, which it fills up to the highest. A table
// cannot have so many entries within MaxBytes, so only its sparse keys are above it.
func init() { lua.MaxArrayIndex = 1 << 20 }

func (m *Machine) hooks() map[string]lua.LGFunction {
	return map[string]lua.LGFunction{hookConcat: m.concat, hookSet: m.assign, hookMade: m.made, hookKey: m.key, hookItems: m.items}
}

// concat joins its arguments from the right, as Lua does.
func (m *Machine) concat(L *lua.LState) int {
	operands := arguments(L, 1)
	for len(operands) > 1 {
		first := len(operands)
		for first > 0 && lua.LVCanConvToString(operands[first-1]) {
			first--
		}
		if first > len(operands)-2 {
			first = len(operands) - 2
			operands = append(operands[:first], concatByMetamethod(L, operands[first], operands[first+1]))
			continue
		}
		joined := m.builder(L)
		for _, operand := range operands[first:] {
			joined.add(toText(operand))
		}
		operands = append(operands[:first], joined.value())
	}
	return give(L, operands[0])
}

func concatByMetamethod(L *lua.LState, left, right lua.LValue) lua.LValue {
	for _, operand := range []lua.LValue{left, right} {
		if method := L.GetMetaField(operand, "__concat"); method != lua.LNil {
			return callOne(L, method, left, right)
		}
	}
	culprit := left
	if lua.LVCanConvToString(left) {
		culprit = right
	}
	L.RaiseError("attempt to concatenate a %s value", culprit.Type())
	return lua.LNil
}

// callOne returns the first result of a call.
func callOne(L *lua.LState, function lua.LValue, args ...lua.LValue) lua.LValue {
	L.Push(function)
	L.Call(give(L, args...), 1)
	defer L.Pop(1)
	return L.Get(-1)
}

// assign is t[k] = v.
func (m *Machine) assign(L *lua.LState) int {
	target, key, value := L.Get(1), L.Get(2), L.Get(3)
	for range lua.MaxTableGetLoop {
		table, isTable := target.(*lua.LTable)
		handler := L.GetMetaField(target, "__newindex")
		switch {
		case isTable && (handler == lua.LNil || table.RawGet(key) != lua.LNil):
			m.set(L, table, key, value)
			return 0
		case handler == lua.LNil:
			L.RaiseError("attempt to index a %s value", target.Type())
		case handler.Type() == lua.LTFunction:
			callOne(L, handler, target, key, value)
			return 0
		}
		target = handler
	}
	L.RaiseError("loop in settable")
	return 0
}

// set is the one way in which a script changes a table.
func (m *Machine) set(L *lua.LState, table *lua.LTable, key, value lua.LValue) {
	m.checkWritable(L, table)
	checkKey(L, key)
	if table.RawGet(key) == lua.LNil {
		if value == lua.LNil {
			return
		}
		m.charge(L, entryBytes)
		if index := arrayIndex(key); index > 1 && table.RawGetInt(index-1) == lua.LNil {
			m.spend(L, 1<<12) // Len passes over the deleted entries at the end, however many.
			m.charge(L, gapBytes*(index-table.Len()))
		}
	}
	table.RawSet(key, value)
}

func (m *Machine) checkWritable(L *lua.LState, table *lua.LTable) {
	if m.readOnly[table] {
		refuseWrite(L)
	}
}

func refuseWrite(L *lua.LState) int {
	L.RaiseError("Attempt to modify a readonly table")
	return 0
}

func checkKey(L *lua.LState, key lua.LValue) {
	if key == lua.LNil {
		L.RaiseError("table index is nil")
	}
	if n, ok := key.(lua.LNumber); ok && math.IsNaN(float64(n)) {
		L.RaiseError("table index is NaN")
	}
}

// arrayIndex returns 0 for a key that is not kept in a table's array.
func arrayIndex(key lua.LValue) int {
	n, _ := key.(lua.LNumber)
	if n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		return int(n)
	}
	return 0
}

// made counts a new function, or a new table with the bytes of its constructor's fields. It returns that value.
func (m *Machine) made(L *lua.LState) int {
	switch value := L.Get(1).(type) {
	case *lua.LFunction:
		m.charge(L, functionBytes+upvalueBytes*len(value.Upvalues))
	case *lua.LTable:
		m.charge(L, L.ToInt(2))
	}
	return give(L, L.Get(1))
}

// key counts the gap that a constructor's key may open, and returns it.
func (m *Machine) key(L *lua.LState) int {
	checkKey(L, L.Get(1))
	m.charge(L, gapBytes*arrayIndex(L.Get(1)))
	return give(L, L.Get(1))
}

// items counts values that a constructor is about to take, and returns them. A nil takes room too.
func (m *Machine) items(L *lua.LState) int {
	m.charge(L, gapBytes*L.GetTop())
	return L.GetTop()
}

func (m *Machine) newTable(L *lua.LState) *lua.LTable {
	m.charge(L, tableBytes)
	return L.CreateTable(0, 0)
}
