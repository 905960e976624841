package resp

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/server/script"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/internal/testing/testenv"
)

// A program makes Lua scripts, with the locals a, b and t. What they do depends on nothing that Lua leaves open.
type program struct{ generator }

var (
	hole    = regexp.MustCompile(`\$[nsvpc]\b`)
	keyHole = regexp.MustCompile(`\bK\b`)
)

// fill replaces each $n, $s, $v, $p and $c with a number, a string, any value, a pattern and a command.
func (p *program) fill(depth int, templates ...string) string {
	return hole.ReplaceAllStringFunc(p.one(templates...), func(name string) string {
		return map[string]func(int) string{"$n": p.number, "$s": p.text, "$v": p.value, "$p": p.pattern, "$c": p.command}[name](depth - 1)
	})
}

func (p *program) number(depth int) string {
	if depth <= 0 {
		return p.one("0", "1", "2", "3", "(-1)", "(-2)", "2.5", "0.1", "010", "0xff", "1e3", "123456789", "#ARGV", "#t")
	}
	return p.fill(depth, "$n", "$n", "($n + $n)", "($n - $n)", "($n * $n + 1)", "($n / 7)", "(math.floor($n) % 5)", "#$s", "(ARGV[2] + $n)", "(tonumber($s) or 4)",
		"math.max($n, $n)", "math.abs($n)", "math.floor($n)", "(string.byte($s, 1) or 0)", "(string.find($s, $p) or 9)", "select('#', $v, $v)",
		"(select(2, string.gsub($s, $p, 'x')))", "bit.band(#$s, 0xf5)", "bit.lshift(255, #$s)")
}

func (p *program) text(depth int) string {
	if depth <= 0 {
		return p.one(`("")`, `("a")`, `("hello world")`, `("12")`, `(" 0x1F ")`, `("1e2")`, `("k=v;x=(y(z))")`, `("\0\255\n/")`, `("Aé")`, "ARGV[1]", "ARGV[2]")
	}
	return p.fill(depth, "$s", "$s", "($s .. $s)", "($s .. $n .. $s)", "tostring($n + 1)", "type($v)", "$s:upper()", "$s:reverse()", "$s:rep(2)",
		"$s:sub(#$s - 3, -2)", "(string.gsub($s, $p, '<%0>'))", "(string.gsub($s, $p, '%1%%', 2))", "(string.gsub($s, $p, string.len))", "(string.gsub($s, $p, {a = 1, l = 'L'}))",
		"tostring(string.match($s, $p) or false)", "string.format('%5.2f|%-4d|%g|%x', $n + 1, #$s, $n + 1, #$s)", "string.format('%q', $s)",
		"table.concat({$s, $n + 1, $s}, ', ')", "cjson.encode({$s, $n + 1, {k = true}})", "cjson.decode(cjson.encode({v = $s})).v", "redis.sha1hex($s)")
}

func (p *program) pattern(int) string {
	pattern := p.one("", "", "^")
	for range 1 + p.IntN(3) {
		part := p.one("a", "l", ".", "%d", "%a", "%s", "%W", "%p", "[a-l]", "[^%s=]", "[]x]", "%.", "%z") + p.one("", "", "*", "+", "-", "?")
		pattern += p.one(part, part, part, "("+part+")", "()", "%b()", "%f[%w]")
	}
	return `"` + pattern + p.one("", "", "", "$") + `"`
}

func (p *program) value(depth int) string {
	if depth <= 0 {
		return p.one("nil", "true", "false", "a", "b", "1", `"s"`)
	}
	return p.fill(depth, "$n", "$s", "$v", "{$v, $v}", "{$n, {$s}, nil, 1}", "($n < $n)", "($s == $s)", "($v and $v or $v)", "(not $v)", "redis.call($c)", "redis.pcall($c)", "redis.pcall($c)",
		"{pcall(redis.call, $c)}", "{string.find($s, $p, 2)}", "{ok = 'fine'}", "{err = 'BAD thing'}", "redis.error_reply('no')", "redis.status_reply('yes')", "{double = $n + 1}",
		"(function(...) return {select('#', ...), ...} end)($n, $s)", "{unpack(t, 1, 2)}")
}

func (p *program) command(depth int) string {
	key := p.one("KEYS[1]", "KEYS[2]", "KEYS[1] .. 'undeclared'")
	return keyHole.ReplaceAllLiteralString(p.fill(depth, "'get', K", "'GET', K", "'set', K, $s", "'set', K, $n + 1, 'nx'", "'set', K, $s, 'ifeq', $s, 'get'", "'incr', K", "'incrby', K, $n + 1",
		"'del', K", "'exists', K, KEYS[2]", "'mget', K, KEYS[1]", "'msetnx', K, 1, KEYS[2], 2", "'pexpireat', K, 40000000000000", "'pexpiretime', K", "'persist', K", "'type', K",
		"'getdel', K", "'ping'", "'get'", "'nosuch'", "'multi'", "'set', K, {}"), key)
}

func (p *program) source() string {
	lines := []string{"local a, b, t = 1, 'b', {3, 1, 2}"}
	for range p.IntN(6) {
		lines = append(lines, p.fill(4, "a = $v", "b = $v", "a, b = b, a", "t[#t + 1] = $n", "t[1], t[2] = t[2], t[1]", "table.insert(t, 1, $n)", "table.sort(t)",
			"if #t > 2 then a = table.remove(t, 2) end", "if $v then a = $v else b = $v end", "for i = 1, ARGV[2] do t[i] = (t[i] or 0) + i end",
			"for w in string.gmatch($s, $p) do b = {w, #t} t[#t + 1] = 1 end", "redis.call($c)", "redis.pcall($c)", "if $n > 100 then error('too many') end",
			"do local function set(v) a = v end pcall(function() set($v) error('x') end) set({a}) end", "if $n == 2 then return $v end"))
	}
	return strings.Join(append(lines, p.fill(4, "return $v", "return {a or 0, b or 0, t}", "return {$s, $n, a or 0, $v}")), "\n")
}

// A scriptPair is a connection to us and one to Redis.
type scriptPair struct{ ours, theirs *client }

func newScriptPair(t *testing.T, server *testServer, version string) scriptPair {
	addr, password := redisAddress(t)
	pair := scriptPair{dial(t, server.addr), dial(t, addr)}
	pair.ours.do("HELLO", version)
	pair.theirs.do("HELLO", version, "AUTH", "default", password)
	return pair
}

func (p scriptPair) do(args ...string) (ours, theirs string) {
	return p.ours.do(args...), p.theirs.do(args...)
}

func TestRandomScriptsGetRedissReplies(t *testing.T) {
	onEveryLedger(t, func(t *testing.T, open func() gate.Ledger) {
		server := start(t, open(), Options{})
		var ran, failed int
		for seed := range seeds(server, 10, 1) {
			p := &program{generator{Rand: rand.New(rand.NewPCG(seed, 1))}}
			pair := newScriptPair(t, server, p.one("2", "3"))
			key := "{" + testenv.Name(t) + "}"
			for range 100 {
				source := p.source()
				ours, theirs := pair.do("EVAL", source, "2", key+"1", key+"2", p.one("a b", "", "7"), p.one("3", "010"))
				if ours != theirs {
					t.Fatalf("seed %d:\n%s\ngives %q, and Redis says %q", seed, source, ours, theirs)
				}
				ran++
				if strings.Contains(theirs, " script: ") {
					failed++
				}
			}
			if ours, theirs := pair.do("MGET", key+"1", key+"2", key+"1undeclared", key+"2undeclared"); ours != theirs {
				t.Fatalf("seed %d: the keys hold %q, and in Redis %q", seed, ours, theirs)
			}
		}
		if failed > ran/2 {
			t.Errorf("%d of %d scripts ended early, so little was compared", failed, ran)
		}
	})
}

// Each line of the file is a script. Where it begins with "!", both must fail, in words of their own.
func TestChosenScriptsGetRedissReplies(t *testing.T) {
	text, err := os.ReadFile("testdata/scripts.txt")
	check(t, err)
	server := start(t, nil, Options{})
	for _, version := range []string{"2", "3"} {
		pair := newScriptPair(t, server, version)
		key := testenv.Name(t)
		for line := range strings.Lines(string(text)) {
			source, fails := strings.CutPrefix(strings.ReplaceAll(strings.TrimSpace(line), "⏎", "\n"), "!")
			ours, theirs := pair.do("EVAL", source, "1", key, "010", "x")
			if fails && (!strings.HasPrefix(ours, "-ERR") || !strings.HasPrefix(theirs, "-ERR")) || !fails && ours != theirs {
				t.Errorf("%s\ngives %.300q, and Redis says %.300q", source, ours, theirs)
			}
		}
	}
}

func TestScriptCommandsGetRedissReplies(t *testing.T) {
	pair := newScriptPair(t, start(t, nil, Options{}), "2")
	source := fmt.Sprintf("return {%q, KEYS[1], ARGV[1]}", testenv.Name(t))
	sha := script.SHA([]byte(source))
	for _, args := range [][]string{
		{"EVALSHA", sha, "0"}, {"EVALSHA", sha, "x"}, {"EVALSHA", "short", "x"}, {"SCRIPT", "EXISTS", sha, "x"}, {"SCRIPT", "LOAD", source},
		{"SCRIPT", "EXISTS", sha}, {"EVALSHA", strings.ToUpper(sha), "1", "k", "a"}, {"EVALSHA_RO", sha, "0"}, {"EVAL", source, "-1"}, {"EVAL", source, "2", "k"},
		{"EVAL_RO", "return redis.call('del', 'k')", "0"}, {"SCRIPT", "KILL"}, {"SCRIPT", "FLUSH", "x"}, {"SCRIPT", "LOAD"},
		{"MULTI"}, {"EVALSHA", sha, "0"}, {"EVAL", "error('x')", "0"}, {"EXEC"},
	} {
		if ours, theirs := pair.do(args...); ours != theirs {
			t.Errorf("%q gives %q, and Redis says %q", args, ours, theirs)
		}
	}
	pair.ours.want("SCRIPT FLUSH", "+OK")
	pair.ours.want("EVALSHA "+sha+" 0", "-NOSCRIPT*")
}

func TestALoadedScriptOutlastsEvaluatedOnes(t *testing.T) {
	c := dial(t, start(t, nil, Options{}).addr)
	c.do("SCRIPT", "LOAD", "return 'loaded'")
	for i := range maxEvaluated + 1 {
		c.do("EVAL", fmt.Sprint("return ", i), "0")
	}
	c.want(fmt.Sprint("SCRIPT EXISTS ", script.SHA([]byte("return 'loaded'")), " ", script.SHA([]byte("return 0")), " ", script.SHA([]byte("return 1"))), "*3 :1 :0 :1")
}

func TestAScriptPastALimitChangesNothing(t *testing.T) {
	onEveryLedger(t, func(t *testing.T, open func() gate.Ledger) {
		c := dial(t, start(t, open(), Options{}).addr)
		key := testenv.Name(t)
		const prefix = "redis.call('set', KEYS[1], 1, 'ex', 600) "
		if got := c.do("EVAL", prefix+"return string.rep('x', 1e9)", "1", key); !strings.HasPrefix(got, "-ERR the script allocated over") {
			t.Error(got)
		}
		c.want("EXISTS "+key, ":0")
		c.do("EVAL", prefix+"error('its own')", "1", key)
		c.want("EXISTS "+key, ":1")
	})
}

func TestTheScriptsOfOneExecShareTheTime(t *testing.T) {
	c := dial(t, start(t, nil, Options{maxScriptTime: 500 * time.Millisecond}).addr)
	c.want("MULTI", "+OK")
	for range 1000 {
		c.do("EVAL", "redis.call('incr', 'n') while true do end", "0")
	}
	if got := c.do("EXEC"); strings.Count(got, "-ERR the script ran for over") != 1000 {
		t.Errorf("%.300s", got)
	}
	c.want("EXISTS n", ":0")
}

func TestNoScriptIsAnsweredBeforeItIsDurable(t *testing.T) {
	disk := crashfs.New(1)
	c := dial(t, start(t, openLedger(t, embedded.Options{FS: disk}), Options{}).addr)
	c.want("SET a 1", "+OK")
	disk.Fail(2, crashfs.Glitch)
	c.send(encode("EVAL", "return redis.call('incr', 'n')", "0"))
	c.wantEnd("")
}
