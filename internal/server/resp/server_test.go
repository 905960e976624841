package resp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/gate/ledgertest"
	"example.com/nodup/internal/testing/crashfs"
)

// overRESP is the lease commands as a ledger, through go-redis.
func overRESP(t *testing.T, addr string, protocol int) gate.Ledger {
	client := redis.NewClient(&redis.Options{Addr: addr, Protocol: protocol, ReadTimeout: time.Minute, WriteTimeout: time.Minute})
	t.Cleanup(func() { _ = client.Close() })
	return ledgertest.Func(func(ctx context.Context, requests []gate.Request) (replies []gate.Reply, err error) {
		if err := gate.Check(requests...); err != nil {
			return nil, err
		}
		pipe := client.Pipeline()
		for _, q := range requests {
			pipe.Do(ctx, append(map[gate.Op][]any{
				gate.Claim:    {"NODUP.CLAIM", q.Key.ID, "OWNER", q.Owner, "FINGERPRINT", q.Fingerprint, "PX", q.Lease.Milliseconds()},
				gate.Renew:    {"NODUP.RENEW", q.Key.ID, q.Token, "PX", q.Lease.Milliseconds()},
				gate.Complete: {"NODUP.COMPLETE", q.Key.ID, q.Token, "RESULT", q.Result, "PX", q.TTL.Milliseconds()},
				gate.Release:  {"NODUP.RELEASE", q.Key.ID, q.Token},
			}[q.Op], "NAMESPACE", q.Key.Namespace)...)
		}
		commands, err := pipe.Exec(ctx)
		if err != nil {
			return nil, err
		}
		for _, command := range commands {
			pair, r := command.(*redis.Cmd).Val().([]any), gate.Reply{}
			for r.Status.String() != pair[0] {
				r.Status++
			}
			n, _ := pair[1].(int64)
			if r.Status == gate.Pending {
				r.RetryAfter = time.Duration(n) * time.Millisecond
			} else if result, _ := pair[1].(string); result != "" {
				r.Result = []byte(result)
			} else {
				r.Token = n
			}
			replies = append(replies, r)
		}
		return replies, nil
	})
}

func TestLeasesConform(t *testing.T) {
	t.Run("embedded", func(t *testing.T) {
		ledgertest.Run(t, func(t *testing.T) gate.Ledger { return overRESP(t, start(t, nil, Options{}).addr, 3) })
	})
	t.Run("remote", func(t *testing.T) {
		ledgertest.Run(t, func(t *testing.T) gate.Ledger {
			return overRESP(t, start(t, new(ledgertest.Memory), Options{}).addr, 2)
		})
	})
}

func TestLeaseCommands(t *testing.T) {
	frozen := func() time.Time { return time.UnixMicro(1e15) }
	c := dial(t, start(t, openLedger(t, embedded.Options{Now: frozen}), Options{Lease: time.Minute}).addr)
	c.want("SET k plain", "+OK")
	c.want("NODUP.CLAIM k", "*2 $8 acquired :1000000000000000")
	c.want("NODUP.CLAIM k", "*2 $7 pending :60000")
	c.want("NODUP.RENEW k 1000000000000000 EX 5", "*2 $8 acquired *")
	c.want("NODUP.CLAIM k", "*2 $7 pending :5000")
	c.want("NODUP.COMPLETE k 7", "*2 $4 lost $-1")
	c.want("NODUP.COMPLETE k 1000000000000000 RESULT done", "*2 $9 completed $-1")
	c.want("GETDEL k", "$5 plain")
	c.want("NODUP.CLAIM k", "*2 $9 completed $4 done")
	c.want("NODUP.CLAIM k EX", "-ERR syntax error: want NODUP.CLAIM key*")
	c.want("NODUP.CLAIM k RESULT x", "-ERR syntax error*")
	c.want("NODUP.RELEASE k 1 EX 1", "-ERR syntax error*")
	c.want("NODUP.CLAIM k EX 9223372036854775807", "-ERR EX and PX take*")
	c.want("NODUP.RENEW k x", "-ERR the token must be*")
	c.want(`NODUP.CLAIM ""`, "-ERR invalid request: the key is empty")
	c.want("SELECT 1", "+OK")
	c.want("NODUP.CLAIM k", "*2 $8 acquired *")
	c.want("NODUP.CLAIM k REPLY TEXT", "$13 pending 60000")
	c.want("CLIENT SETINFO lib-name Lettuce", "+OK")
	c.want("NODUP.CLAIM k", "*3 $7 pending $5 60000 $13 pending 60000")
	c.want("NODUP.RELEASE k 1", "*3 $4 lost $-1 $4 lost")
}

func TestRemoteLedger(t *testing.T) {
	var calls atomic.Int64
	memory := new(ledgertest.Memory)
	c := dial(t, start(t, ledgertest.Func(func(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
		calls.Add(1)
		if requests[0].Key.ID == "down" {
			return nil, errors.New("a secret")
		}
		return memory.Apply(ctx, requests)
	}), Options{}).addr)
	c.want("NODUP.RELEASE a 1\nNODUP.RELEASE b 1\nNODUP.RELEASE c x\nNODUP.RELEASE d 1\nECHO a\nNODUP.RELEASE e 1\nPING", "*2 $4 lost $-1")
	for _, want := range []string{"*2", "-ERR the token", "*2", "$1", "*2", "+PONG"} {
		if got := c.reply(); !strings.HasPrefix(got, want) {
			t.Fatalf("%q, want %q", got, want)
		}
	}
	if calls.Load() != 3 {
		t.Errorf("%d calls, want neighbouring steps in one", calls.Load())
	}
	c.want("NODUP.CLAIM down", "-ERR the ledger failed, before or after it applied the command; send it again")
	c.want("MULTI", "+OK")
	c.want("NODUP.RELEASE a 1", "+QUEUED")
	c.want("EXEC", "*1 *2 $4 lost $-1")
}

func TestExpiry(t *testing.T) {
	var now atomic.Int64
	now.Store(2e12)
	c := dial(t, start(t, openLedger(t, embedded.Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }}), Options{}).addr)
	c.want("SET k v NX PX 1500", "+OK")
	c.want("TTL k", ":2")
	now.Add(1)
	c.want("TTL k", ":1")
	now.Add(1499)
	c.want("SET k v NX", "$-1")
	c.want("PTTL k", ":0")
	now.Add(1)
	c.want("SET k v NX KEEPTTL", "+OK")
	c.want("TTL k", ":-1")
	// Absolute times are the machine's, even after its clock has been set back.
	now.Store(1e12)
	c.want("PEXPIREAT k 1000000000100", ":1")
	c.want("PTTL k", ":100")
	c.want("PEXPIRETIME k", ":1000000000100")
}

func TestOneOfManyWins(t *testing.T) {
	s := start(t, nil, Options{})
	var wins atomic.Int64
	var clients sync.WaitGroup
	for range 8 {
		c := dial(t, s.addr)
		clients.Go(func() {
			c.send(repeat(2000, "SET k%d 1 NX EX 100\r\n"))
			for range 2000 {
				if c.reply() == "+OK\r\n" {
					wins.Add(1)
				}
			}
		})
	}
	clients.Wait()
	if wins.Load() != 2000 {
		t.Errorf("%d wins for 2000 keys", wins.Load())
	}
}

func TestDescriptions(t *testing.T) {
	s := start(t, nil, Options{})
	c := dial(t, s.addr)
	c.want("CONFIG GET append* nosuch", "*4 $11 appendfsync $6 always $10 appendonly $3 yes")
	c.want("CONFIG SET save x", "-ERR unknown subcommand 'SET'. Try CONFIG HELP.")
	c.want("COMMAND INFO mget nosuch", "*2 *10 $4 mget :-2 *1 +readonly :1 :-1 :1 *0 *0 *0 *0 $-1")
	c.want("CONFIG HELP", "*2 +get +help")
	c.want("CONFIG", "-"+errArity("config"))
	c.want("CLUSTER SLOTS", "-ERR This instance has cluster support disabled")
	c.want("HELLO 3", "%7 *")
	c.want("INFO persistence", "=30 txt:# Persistence loading:0 ")
	client := redis.NewClient(&redis.Options{Addr: s.addr})
	defer func() { _ = client.Close() }()
	if commands, err := client.Command(t.Context()).Result(); err != nil || commands["set"].Arity != -3 || len(commands) != len((&session{server: s.Server}).names("")) {
		t.Errorf("%d commands: %v", len(commands), err)
	}
}

func TestRequestLimits(t *testing.T) {
	s := start(t, nil, Options{Tokens: []string{"old", "new"}})
	largest := strings.Repeat("x", maxArgBytes)
	for wire, want := range map[string]string{
		"*65537\r\n":         "invalid multibulk length: a command has at most 65536 arguments",
		"*1\r\n$2097153\r\n": "invalid bulk length: an argument has at most 2097152 bytes",
		"*1\r\n$1\r\nab\r\n": "a bulk string is longer than its length",
		largest:              "too big inline request",
		encode("MGET", largest, largest, largest, largest): "a command has at most 8388608 bytes",
	} {
		c := dial(t, s.addr)
		go func() { _, _ = io.WriteString(c, "AUTH new\r\n"+wire) }()
		c.wantEnd("+OK\r\n-ERR Protocol error: " + want + "\r\n")
	}
	c := dial(t, s.addr)
	c.want("GET k", "-NOAUTH Authentication required.")
	c.want(`AUTH ""`, "-WRONGPASS*")
	c.want("AUTH old\r\n"+encode("SET", "k", largest), "+OK")
	c.want("", "+OK")

	c.want("MULTI", "+OK")
	for range maxMultiBytes/maxArgBytes - 1 {
		c.want(encode("ECHO", largest), "+QUEUED")
	}
	c.want(encode("ECHO", largest), "-ERR the commands of one MULTI are over*")
	c.want("EXEC", "-EXECABORT*")

	c.send("PING\r\nMGET" + strings.Repeat(" k", 10_000) + "\r\n")
	c.wantEnd("+PONG\r\n")
}

func TestABrowsersRequestIsDropped(t *testing.T) {
	s := start(t, nil, Options{})
	for request, want := range map[string]string{
		"POST / HTTP/1.1\r\n":                   "",
		"GET / HTTP/1.1\r\nHost: localhost\r\n": "-" + errArity("get") + "\r\n",
	} {
		c := dial(t, s.addr)
		c.send(request + "\r\nSET k v\r\n")
		c.wantEnd(want)
	}
	dial(t, s.addr).want("EXISTS k", ":0")
}

func TestASlowClientHoldsUpNoOther(t *testing.T) {
	const gets = 100
	s := start(t, nil, Options{})
	slow, other := dial(t, s.addr), dial(t, s.addr)
	slow.want(encode("SET", "k", strings.Repeat("x", 1<<20)), "+OK")
	slow.send(strings.Repeat("GET k\r\n", gets) + "SET last 1\r\n")
	for asked := int64(0); s.Counts.Commands.Load()-asked < maxReplyBytes>>20; asked++ {
		other.want("SET other 1", "+OK")
	}
	for range 50 {
		other.want("EXISTS last", ":0") // The backlog is full, so the rest waits.
	}
	_, err := slow.in.Discard(gets * (1<<20 + len("$1048576\r\n\r\n")))
	check(t, err)
	slow.want("", "+OK")
}

func TestConnectionLimits(t *testing.T) {
	s := start(t, nil, Options{MaxConnections: 1})
	first := dial(t, s.addr)
	first.want("PING", "+PONG")
	dial(t, s.addr).wantEnd("-ERR max number of clients reached\r\n")
	first.send("QUIT\r\nPING\r\n")
	first.wantEnd("+OK\r\n")

	idle := dial(t, start(t, nil, Options{IdleTimeout: 10 * time.Millisecond}).addr)
	idle.wantEnd("")
}

func TestAHalfClosedClientGetsItsReplies(t *testing.T) {
	c := dial(t, start(t, nil, Options{}).addr)
	c.send("SET k v\r\nGET k\r\nGET unfinis")
	check(t, c.Conn.(*net.TCPConn).CloseWrite())
	c.wantEnd("+OK\r\n$1\r\nv\r\n")
}

func TestDrainingAnswersAllThatTookEffect(t *testing.T) {
	ledger := openLedger(t, embedded.Options{})
	s := start(t, ledger, Options{})
	c := dial(t, s.addr)
	const sent = 50_000
	go func() { _, _ = io.WriteString(c, repeat(sent, "SETNX %d 1\r\n")) }()
	c.reply()
	go s.drain()
	rest, err := io.ReadAll(c.in)
	check(t, errors.Join(err, c.Close()))
	answered := 1 + len(rest)/len(":1\r\n")
	after := dial(t, start(t, ledger, Options{}).addr)
	after.want(fmt.Sprint("EXISTS ", answered-1), ":1")
	after.want(fmt.Sprint("EXISTS ", answered), ":0")
}

func TestNoReplyLeavesAfterAFailedSync(t *testing.T) {
	disk := crashfs.New(1)
	s := start(t, openLedger(t, embedded.Options{FS: disk}), Options{})
	c := dial(t, s.addr)
	c.want("SET a 1", "+OK")
	disk.Fail(2, crashfs.Glitch)
	c.send("SET b 1\r\n")
	c.wantEnd("")
	c = dial(t, s.addr)
	c.send("GET b\r\n")
	c.wantEnd("")
}

func TestAFailureBeforeTheNextReadEndsIt(t *testing.T) {
	ours, theirs := net.Pipe()
	defer func() { check(t, errors.Join(ours.Close(), theirs.Close())) }()
	c := newConn(NewServer(leasesOnly{new(ledgertest.Memory)}, Options{}), ours, 1)
	c.out.hold(nil)
	c.out.release(gate.ErrUnavailable)
	go func() { _, _ = io.WriteString(theirs, "PING\r\n") }()
	if c.read(t.Context()) {
		t.Error("the connection reads on, while its client waits for a reply that cannot come")
	}
}

func TestPipelinedResultsMayExceedOneReply(t *testing.T) {
	const claims = maxReplyBytes/gate.MaxResultBytes + 2
	result := make([]byte, gate.MaxResultBytes)
	c := dial(t, start(t, ledgertest.Func(func(_ context.Context, requests []gate.Request) ([]gate.Reply, error) {
		return slices.Repeat([]gate.Reply{{Status: gate.Completed, Result: result}}, len(requests)), nil
	}), Options{}).addr)
	c.send(strings.Repeat("NODUP.CLAIM k\r\n", claims) + "QUIT\r\n")
	_, err := c.in.Discard(claims * len(encode("completed", string(result))))
	check(t, err)
	c.wantEnd("+OK\r\n")
}
