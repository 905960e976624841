package script

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

func (m *Machine) tableLibrary() map[string]lua.LGFunction {
	return map[string]lua.LGFunction{
		"concat": m.join, "insert": m.insert, "remove": m.remove, "sort": m.sort,
		"getn": func(L *lua.LState) int { return give(L, lua.LNumber(L.CheckTable(1).Len())) },
		"maxn": maxn,
	}
}

func item(table *lua.LTable, index int) lua.LValue { return table.RawGet(lua.LNumber(index)) }

// join is table.concat.
func (m *Machine) join(L *lua.LState) int {
	table := L.CheckTable(1)
	separator := ""
	if L.Get(2) != lua.LNil {
		separator = checkText(L, 2)
	}
	last := optionalInt(L, 4, table.Len())
	joined := m.builder(L)
	for i := optionalInt(L, 3, 1); i <= last; i++ {
		value := item(table, i)
		if !lua.LVCanConvToString(value) {
			L.RaiseError("invalid value (%s) at index %d in table for 'concat'", value.Type(), i)
		}
		joined.add(toText(value))
		if i < last {
			joined.add(separator)
		}
	}
	return give(L, joined.value())
}

func (m *Machine) insert(L *lua.LState) int {
	table := L.CheckTable(1)
	end := table.Len() + 1
	place := end
	if L.GetTop() == 3 {
		place = checkInt(L, 2)
	} else if L.GetTop() != 2 {
		L.RaiseError("wrong number of arguments to 'insert'")
	}
	for i := end; i > place; i-- {
		m.spend(L, 1)
		m.set(L, table, lua.LNumber(i), item(table, i-1))
	}
	m.set(L, table, lua.LNumber(place), L.Get(-1))
	return 0
}

func (m *Machine) remove(L *lua.LState) int {
	table := L.CheckTable(1)
	last := table.Len()
	place := optionalInt(L, 2, last)
	if place < 1 || place > last {
		return 0
	}
	removed := item(table, place)
	for i := place; i <= last; i++ {
		m.spend(L, 1)
		m.set(L, table, lua.LNumber(i), item(table, i+1))
	}
	return give(L, removed)
}

func (m *Machine) sort(L *lua.LState) int {
	table := L.CheckTable(1)
	less := func(a, b lua.LValue) bool {
		text, _ := a.(lua.LString)
		m.spend(L, 1+len(text))
		return L.LessThan(a, b)
	}
	if L.Get(2) != lua.LNil {
		compare := L.CheckFunction(2)
		less = func(a, b lua.LValue) bool {
			m.spend(L, 1<<12) // It may be a library's function, which takes any time.
			return lua.LVAsBool(callOne(L, compare, a, b))
		}
	}
	values := make([]lua.LValue, table.Len())
	m.charge(L, gapBytes*len(values))
	for i := range values {
		values[i] = item(table, i+1)
	}
	sort.Slice(values, func(i, j int) bool { return less(values[i], values[j]) })
	for i, value := range values {
		m.set(L, table, lua.LNumber(i+1), value)
	}
	return 0
}

func maxn(L *lua.LState) int {
	var highest lua.LNumber
	L.CheckTable(1).ForEach(func(key, _ lua.LValue) {
		if n, ok := key.(lua.LNumber); ok && n > highest {
			highest = n
		}
	})
	return give(L, highest)
}
