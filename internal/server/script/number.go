package script

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Lua turns numbers into text and back with C's functions, and gopher-lua with Go's, which differ.

const spaces = " \t\n\v\f\r"

// parseNumber reads what C's strtod does, with spaces around it.
func parseNumber(text string) (n float64, ok bool) {
	text, _, _ = strings.Cut(text, "\x00") // C's strings end there.
	text = strings.Trim(text, spaces)
	if strings.Contains(text, "_") {
		return 0, false
	}
	if strings.ContainsAny(text, "xX") && !strings.ContainsAny(text, "pP") {
		text += "p0"
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

func toNumber(value lua.LValue) (n float64, ok bool) {
	switch v := value.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return parseNumber(string(v))
	}
	return 0, false
}

// toInteger cuts off the fraction. What does not fit becomes the least integer, as in Redis on x86.
func toInteger(n float64) int64 {
	if n >= -(1<<63) && n < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}

// nonFinite returns C's name for an infinity or a NaN, and nothing for another number.
func nonFinite(n float64) string {
	switch {
	case math.IsNaN(n):
		return "nan"
	case math.IsInf(n, 1):
		return "inf"
	case math.IsInf(n, -1):
		return "-inf"
	}
	return ""
}

// toText is tostring without metamethods. It shows no addresses.
func toText(value lua.LValue) string {
	switch v := value.(type) {
	case lua.LNumber:
		if name := nonFinite(float64(v)); name != "" {
			return name
		}
		return strconv.FormatFloat(float64(v), 'g', 14, 64)
	case lua.LString, lua.LBool, *lua.LNilType:
		return v.String()
	}
	return value.Type().String()
}

// exactText spells a number as Redis does for a command or a reply: in the fewest digits that give it again.
func exactText(n float64) string {
	if name := nonFinite(n); name != "" {
		return name
	}
	if n == math.Trunc(n) && math.Abs(n) <= 1<<62 {
		return strconv.FormatInt(int64(n), 10)
	}
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(n, 'e', -1, 64), "e")
	exponent, _ := strconv.Atoi(power)
	digits := len(strings.NewReplacer("-", "", ".", "").Replace(mantissa))
	lastPlace := exponent - digits + 1
	if lastPlace >= 0 && exponent < digits+7 || lastPlace < 0 && (lastPlace > -7 || max(exponent, -exponent) < 4) {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return mantissa + "e" + power[:1] + strings.TrimLeft(power[1:], "0")
}

func checkNumber(L *lua.LState, place int) float64 {
	n, ok := toNumber(L.Get(place))
	if !ok {
		L.TypeError(place, lua.LTNumber)
	}
	return n
}

// checkInt keeps its result small enough for sums and for a product with a length.
func checkInt(L *lua.LState, place int) int {
	return int(min(max(toInteger(checkNumber(L, place)), math.MinInt32), math.MaxInt32))
}

func optionalInt(L *lua.LState, place, otherwise int) int {
	if L.Get(place) == lua.LNil {
		return otherwise
	}
	return checkInt(L, place)
}

func checkText(L *lua.LState, place int) string {
	if !lua.LVCanConvToString(L.Get(place)) {
		L.TypeError(place, lua.LTString)
	}
	return toText(L.Get(place))
}

// stringArithmetic is the metamethods of strings, without which gopher-lua would take "010" for 8.
func stringArithmetic() map[string]lua.LGFunction {
	methods := map[string]lua.LGFunction{}
	for event, operate := range map[string]func(a, b float64) float64{
		"__add": func(a, b float64) float64 { return a + b },
		"__sub": func(a, b float64) float64 { return a - b },
		"__mul": func(a, b float64) float64 { return a * b },
		"__div": func(a, b float64) float64 { return a / b },
		"__mod": func(a, b float64) float64 { return a - math.Floor(a/b)*b },
		"__pow": math.Pow,
		"__unm": func(a, _ float64) float64 { return -a },
	} {
		methods[event] = func(L *lua.LState) int {
			a, firstOK := toNumber(L.Get(1))
			b, secondOK := toNumber(L.Get(-1))
			if firstOK && secondOK {
				return give(L, lua.LNumber(operate(a, b)))
			}
			if table, ok := L.Get(2).(*lua.LTable); ok && L.GetMetaField(table, event) != lua.LNil {
				return give(L, callOne(L, L.GetMetaField(table, event), L.Get(1), table))
			}
			L.RaiseError("attempt to perform arithmetic on a value that is not a number")
			return 0
		}
	}
	return methods
}
