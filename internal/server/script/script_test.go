package script

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// Package resp compares what scripts do with Redis. These tests are of the limits.

func runSource(t testing.TB, m *Machine, source string, allowed time.Duration) (Reply, error) {
	t.Helper()
	s, err := Compile([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return m.Run(Invocation{Script: s, Deadline: time.Now().Add(allowed), Call: func([][]byte) (Reply, int) { return Status("OK"), 0 }})
}

func TestMemoryIsLimited(t *testing.T) {
	// Nearly all of the limit is used up at once, so that each case reaches it soon.
	const start = "local ballast = string.rep('b', 124 * 2^20) local big = string.rep('x', 2^20) "
	m := NewMachine()
	for _, source := range []string{
		"return string.rep('x', 2^40)",
		"return big:rep(2^30)",
		"local s = 'x' while true do s = s .. s end",
		"local t = {} for i = 1, 1e9 do t[i] = i end",
		"local t = {} for i = 1, 1e9 do t[i + 0.5], t[-i] = 1, 2 end",
		"local t = {} for i = 1, 1e9 do rawset(t, i, i) end",
		"local t = {} while true do table.insert(t, 1) end",
		"local t while true do t = {next = t} end",
		"local t = {} t[1000000] = 1",
		"return {[1000000] = 1}",
		"local f while true do local g = f f = function() return g end end",
		"local f while true do local g = f local function h() return g end f = h end",
		"local t while true do t = {t, big:byte(1, 7000)} end",
		"local t while true do t = {t, unpack({}, 1, 7000)} end",
		"local t while true do t = {t, " + strings.Repeat("nil, ", 7000) + "} end",
		"return table.concat({big, big, big, big}, big)",
		"return (big:gsub('.', big))",
		"return string.format('%s%s%s%q', big, big, big, big)",
		"while true do big:upper() end",
		"return cjson.encode({big, big, big, big})",
		"return cjson.decode('[' .. string.rep('[],', 1e5) .. '1]')",
		"local t = {1} for i = 1, 50 do t = {t, t} end return t",
		"while true do redis.call('set', 'k', big) end",
		"return pcall(string.rep, big, 100)",
		"while true do pcall(string.rep, big, 100) end",
		"while true do pcall(function() return (nil)[big] end) end",
		"xpcall(function() return big:rep(100) end, function() return 1 end) return 'survived'",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reply, err := runSource(t, m, start+source, time.Hour)
		runtime.ReadMemStats(&after)
		if !errors.Is(err, ErrMemory) {
			t.Errorf("%s: %.100v, %v", source, reply, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > MaxBytes+MaxBytes/4 {
			t.Errorf("%s allocated %d MiB", source, allocated>>20)
		}
	}
}

// Each of these would run for hours.
func TestTimeIsLimited(t *testing.T) {
	m := NewMachine()
	for _, source := range []string{
		"while true do end",
		"local function f() return f() end return f()",
		"while true do pcall(function() while true do end end) end",
		"return xpcall(function() while true do end end, function() while true do end end)",
		"return string.find(string.rep('a', 100), string.rep('a*', 30) .. 'b')",
		"return string.rep('a', 1e6):gsub('.-.-b', '')",
		"for _ in string.rep('(', 1e7):gmatch('%b()') do end",
		"local t, s = {}, string.rep('a', 1e7) for i = 1, 1e4 do t[i] = s:sub(1, -i) end table.sort(t)",
		"while true do table.insert({}, -2^31, 1) end",
	} {
		if reply, err := runSource(t, m, source, 30*time.Millisecond); !errors.Is(err, ErrTime) {
			t.Errorf("%s: %.100v, %v", source, reply, err)
		}
	}
}

func TestRecursionIsLimited(t *testing.T) {
	m := NewMachine()
	for source, want := range map[string]string{
		"local function f() return 1 + f() end return f()":                                                     "stack overflow",
		"local function f() assert(pcall(f)) end f()":                                                          "stack overflow",
		"local function f() return (('x'):gsub('.', f)) end f()":                                               "stack overflow",
		"return setmetatable({}, {__index = function(t, k) return t[k] + 1 end}).x":                            "stack overflow",
		"local function f(...) return f(1, 2, 3, 4, 5, 6, 7, 8, 9, select(1, ...)) end f(unpack({}, 1, 7000))": "overflow",
		"return string.find(string.rep('a', 1e5), string.rep('a?', 1e5))":                                      "too complex",
		"return cjson.decode(string.rep('[', 1e6) .. string.rep(']', 1e6))":                                    "invalid JSON",
	} {
		reply, err := runSource(t, m, source, time.Hour)
		if text, _ := reply.(Error); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s: %.200v, %v", source, reply, err)
		}
		if reply, err := runSource(t, m, "return 1 .. 2", time.Hour); reply != "12" {
			t.Fatalf("after %s: %v, %v", source, reply, err)
		}
	}
	for _, source := range []string{"return " + strings.Repeat("{", 30000) + strings.Repeat("}", 30000), "return " + strings.Repeat("-", MaxSourceBytes)} {
		if _, err := Compile([]byte(source)); err == nil {
			t.Errorf("%.20s compiles", source)
		}
	}
}

func TestBytesCoversWhatAScriptKeeps(t *testing.T) {
	for _, part := range []string{"function()end,", "f(a),", "a..a,", "{},", "a.b,"} {
		source := []byte("local a, f return {" + strings.Repeat(part, 2000) + "}")
		before := liveBytes()
		s, err := Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		if kept := liveBytes() - before; kept > s.Bytes {
			t.Errorf("%s keeps %d bytes, and counts %d", part, kept, s.Bytes)
		}
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A function that is added here must be unable to reach the machine, or to change what a later script sees.
func TestTheGlobalsAreKnown(t *testing.T) {
	m := NewMachine()
	var names []string
	m.globals.ForEach(func(name, value lua.LValue) {
		names = append(names, name.String())
		if table, ok := value.(*lua.LTable); ok && !m.readOnly[table] {
			t.Errorf("scripts can change %s", name)
		}
	})
	slices.Sort(names)
	const want = "_G _VERSION assert bit cjson error getmetatable ipairs math next pairs pcall rawequal rawget rawset redis select server setmetatable string table tonumber tostring type unpack xpcall"
	if got := strings.Join(names, " "); got != want {
		t.Error(got)
	}
}

// FuzzScript wants no fault of ours to be passed off as a script's error.
func FuzzScript(f *testing.F) {
	f.Add("k=v (a(b)) \x00", "(%w+)=%b()[^%]a-z]-()%f[%z]%1$")
	f.Add(`{"a":[1,"\ud83d\n",null]}`, "%5.2s%q%d")
	m := NewMachine()
	var scripts []*Script
	for _, source := range []string{
		"return {string.find(ARGV[1], ARGV[2])}", "return string.gsub(ARGV[1], ARGV[2], ARGV[1])", "for _ in ARGV[1]:gmatch(ARGV[2]) do end",
		"return string.format(ARGV[2], ARGV[1], ARGV[1], 1)", "return cjson.encode(cjson.decode(ARGV[1]))",
	} {
		s, err := Compile([]byte(source))
		if err != nil {
			f.Fatal(err)
		}
		scripts = append(scripts, s)
	}
	f.Fuzz(func(t *testing.T, text, pattern string) {
		for _, s := range scripts {
			reply, _ := m.Run(Invocation{Script: s, Args: [][]byte{[]byte(text), []byte(pattern)}, Deadline: time.Now().Add(50 * time.Millisecond)})
			if message, _ := reply.(Error); strings.HasPrefix(string(message), "ERR runtime error") {
				t.Error(message)
			}
		}
	})
}
