package resp

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"example.com/nodup/gate"
	"example.com/nodup/internal/testing/testenv"
)

// A generator makes commands, many of them wrong, whose replies do not depend on when they run.
type generator struct {
	*rand.Rand
	prefix, password string
}

func (s *generator) one(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s *generator) key() string {
	return s.prefix + s.one("a", "b", "A", ":", ":0f", "\r\n", "550e8400-e29b-41d4-a716-446655440000")
}

// time keeps each way of giving one to its own range, so that no comparison between them is close.
func (s *generator) time(command string) string {
	if s.IntN(6) == 0 {
		return s.one("0", "-1", "-9223372036854775808", "-9223372036854776", "9223372036854775808", "x", "", "01", "+1", "1.5", " 1", "-0")
	}
	switch strings.ToLower(command) {
	case "ex", "expire", "setex":
		return s.one(fmt.Sprint(1000*(1+s.IntN(1e4))), "9223372036854775")
	case "px", "pexpire", "psetex":
		return s.one(fmt.Sprint(1e6*(2e4+s.IntN(1e4))), "9223372036854775807")
	case "exat", "expireat":
		return s.one("1", "40000000000", "40000000001", "9223372036854776")
	}
	return s.one("1", "40000000000000", "40000000000499", "40000000000500")
}

func (s *generator) number() string {
	return s.one("0", "1", "-1", "7", "9223372036854775807", "-9223372036854775808", "01", "1.5", "0.1", "-3e2", "1e30", "0x10", "inf", "nan", "1e5000", " 1", "x")
}

func (s *generator) condition() []string {
	if s.IntN(2) == 0 {
		return []string{s.one("IFEQ", "ifeq", "IFNE", "IF"), s.one("", "1", "v\r\n")}
	}
	// Redis gives two replies to a SET with GET and a malformed digest, so those are tried in scripts.
	return []string{s.one("IFDEQ", "IFDNE"), s.one(string(digestOf([]byte("1"))), strings.ToUpper(string(digestOf(nil))))}
}

func (s *generator) command() []string {
	value := s.one("", "1", "v\r\n", strings.Repeat("long", 150), s.number())
	args := []string{s.one(
		"SET", "set", "SeT", "SET", "SET", "SET", "SETNX", "SETEX", "PSETEX", "GET", "GET", "GETDEL", "MGET", "DEL", "UNLINK", "EXISTS", "TYPE",
		"EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT", "PERSIST", "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME",
		"INCR", "DECR", "INCRBY", "DECRBY", "INCRBYFLOAT", "MSET", "MSETNX", "GETSET", "GETEX", "STRLEN", "DIGEST", "DELEX",
		"MULTI", "EXEC", "EXEC", "DISCARD", "PING", "ECHO", "SELECT", "AUTH", "HELLO", "CLIENT", "NOSUCH"), s.key()}
	switch name := strings.ToUpper(args[0]); name {
	case "SET":
		args = append(args, value)
		for range s.IntN(4) {
			option := s.one("NX", "nx", "XX", "GET", "KEEPTTL", "EX", "PX", "EXAT", "pxat", "no")
			args = append(args, option)
			if strings.ContainsAny(option[:1], "EPp") {
				args = append(args, s.time(option))
			}
		}
		if s.IntN(3) == 0 {
			args = append(args, s.condition()...)
		}
	case "DELEX":
		args = append(args, s.condition()[:2*s.IntN(2)]...)
	case "INCRBY", "DECRBY", "INCRBYFLOAT":
		args = append(args, s.number())
	case "MSET", "MSETNX":
		args = append(args, value, s.key(), s.number())
	case "GETEX":
		for range s.IntN(3) {
			option := s.one("PERSIST", "EX", "px", "EXAT", "PXAT", "NX")
			args = append(args, option)
			if option != "PERSIST" {
				args = append(args, s.time(option))
			}
		}
	case "SETNX", "GETSET":
		args = append(args, value)
	case "SETEX", "PSETEX":
		args = append(args, s.time(name), value)
	case "MGET", "DEL", "UNLINK", "EXISTS":
		args = append(args, s.key(), s.key())
	case "EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT":
		args = append(args, s.time(name))
		for range s.IntN(3) {
			args = append(args, s.one("NX", "XX", "xx", "GT", "LT", "lt", "no"))
		}
	case "MULTI", "EXEC", "DISCARD", "PING":
		args = args[:1]
	case "SELECT":
		args[1] = s.one("0", "0", "1", "15", "16", "-1", "x", "4294967296")
	case "AUTH": // Redis leaves a wrong password unanswered behind other replies, so those are tried alone.
		return strings.Fields("AUTH " + s.one("", "default ", "default ", "too many ") + s.password)
	case "HELLO":
		return strings.Fields("HELLO " + s.one("2", "3", "3", "4", "x") + s.one("", " AUTH default "+s.password, " SETNAME me", " SETNAME é", " AUTH"))
	case "CLIENT":
		return strings.Fields("CLIENT " + s.one("GETNAME", "SETNAME you", "SETNAME é", "SETINFO lib-name x", "SETNAME", "nosuch"))
	}
	switch s.IntN(60) {
	case 0:
		return append(args, s.key())
	case 1:
		return args[:max(1, len(args)-1)]
	}
	return args
}

var (
	helloFacts = regexp.MustCompile(`(?s)version\r\n.*?\$5\r\nproto|id\r\n:\d+|modules\r\n(\*0\r\n|.*?args\r\n\*0\r\n)`)
	integers   = regexp.MustCompile(`:-?\d+\r\n`)
)

// alike allows for the servers' versions, and for the time between their answers.
func alike(ours, theirs string) bool {
	if ours == theirs {
		return true
	}
	ours, theirs = helloFacts.ReplaceAllString(ours, ""), helloFacts.ReplaceAllString(theirs, "")
	if integers.ReplaceAllString(ours, ":") != integers.ReplaceAllString(theirs, ":") {
		return false
	}
	others := integers.FindAllString(theirs, -1)
	for i, text := range integers.FindAllString(ours, -1) {
		a, _ := strconv.ParseInt(strings.Trim(text, ":\r\n"), 10, 64)
		b, _ := strconv.ParseInt(strings.Trim(others[i], ":\r\n"), 10, 64)
		exact := a < 100 || a/1000 == 4e7 || a/1e6 == 4e7 // a count, or a time that was given as absolute
		if a != b && (exact || max(a-b, b-a) > min(a/10, 60_000)) {
			return false
		}
	}
	return true
}

func redisAddress(t *testing.T) (addr, password string) {
	u, err := url.Parse(testenv.Redis(t))
	check(t, err)
	password, _ = u.User.Password()
	return u.Host, password
}

func TestRandomCommandsGetRedissReplies(t *testing.T) {
	onEveryLedger(t, testRandomCommands)
}

func testRandomCommands(t *testing.T, open func() gate.Ledger) {
	addr, password := redisAddress(t)
	server := start(t, open(), Options{Tokens: []string{password}})
	for seed := range seeds(server, 30, 2) {
		s := &generator{rand.New(rand.NewPCG(seed, 0)), "{" + testenv.Name(t) + "}", password}
		ours, theirs := dial(t, server.addr), dial(t, addr)
		for round := range 30 {
			var commands [][]string
			if round == 1 {
				commands = append(commands, []string{"AUTH", password})
			}
			for range 1 + s.IntN(30) {
				commands = append(commands, s.command())
			}
			if round == 0 {
				commands = [][]string{commands[0][:min(len(commands[0]), maxArgsBeforeAuth)]} // as a stranger
			}
			var wire string
			for _, args := range commands {
				wire += encode(args...)
			}
			ours.send(wire)
			theirs.send(wire)
			for _, args := range commands {
				if got, want := ours.reply(), theirs.reply(); !alike(got, want) {
					t.Fatalf("seed %d: %.60q: %.400q, and Redis says %.400q", seed, args, got, want)
				}
			}
		}
	}
}

func TestLinesAndFaultsGetRedissReplies(t *testing.T) {
	addr, password := redisAddress(t)
	server := start(t, nil, Options{Tokens: []string{password}})
	compare := func(wire string) {
		ours, theirs := dial(t, server.addr), dial(t, addr)
		defer func() { _, _ = ours.Close(), theirs.Close() }()
		ours.send(wire)
		theirs.send(wire)
		for got := ""; !strings.HasPrefix(got, "-ERR Protocol") && got != "+PONG\r\n"; {
			if got = ours.reply(); got != theirs.reply() {
				t.Fatalf("%q: %q is not what Redis says", wire, got)
			}
		}
	}
	login := "AUTH " + password + "\n"
	for _, wire := range []string{"*11\r\n", "*1\r\n$16385\r\n"} {
		compare(wire)
	}
	for _, line := range []string{"AUTH wrong", "AUTH nobody " + password, "HELLO 3 AUTH default wrong", "HELLO 3", "EXEC", "GET k", "GET", "NOSUCH"} {
		compare(line + "\n" + login + "PING\n")
	}
	for _, wire := range []string{"*0\r\n*-1\r\n\r\n  \n", "*x\r\n", "*01\r\n", "*1\r\n+", "*1\r\n$-1\r\n", "*1\r\n$\r\n", "*99999999999999999999\r\n"} {
		compare(login + wire + "PING\r\n")
	}
	s := &generator{Rand: rand.New(rand.NewPCG(1, 0))}
	for range 300 {
		line := "ECHO "
		for range s.IntN(7) {
			line += s.one(`"`, `"`, `'`, `\`, `\x41`, `\x4`, `\n`, `\'`, `\"`, "a", "n", " ", "\t", "\v", `"a b"`, `'a\b'`)
		}
		compare(login + line + s.one("\n", "\r\n") + "PING\n")
	}
}
