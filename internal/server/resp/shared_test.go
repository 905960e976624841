package resp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/testing/testenv"
)

func TestServersShareTheirKeys(t *testing.T) {
	onEveryLedger(t, testSharing)
	t.Run("pgbouncer", func(t *testing.T) {
		url := testenv.PgBouncer(t)
		testSharing(t, func() gate.Ledger { return openStore(t, url) })
	})
}

// testSharing has clients of three servers count, race for keys, and move units between two keys.
func testSharing(t *testing.T, open func() gate.Ledger) {
	const clients, rounds = 9, 30
	const move = `redis.call('decr', KEYS[1]) redis.call('incr', KEYS[1] .. 'undeclared') return redis.call('get', KEYS[1]) + redis.call('get', KEYS[1] .. 'undeclared')`
	servers := []*testServer{start(t, open(), Options{}), start(t, open(), Options{}), start(t, open(), Options{})}
	key := "{" + testenv.Name(t) + "}"
	var wins, pairWins atomic.Int64
	var group sync.WaitGroup
	for i := range clients {
		c := dial(t, servers[i%len(servers)].addr)
		group.Go(func() {
			for round := range rounds {
				pair := []string{fmt.Sprint(key, "left", round), fmt.Sprint(key, "right", round)}
				c.send(encode("INCR", key+"count") + encode("SET", fmt.Sprint(key, round), "1", "NX", "EX", "600") +
					encode("EVAL", move, "1", key+"from") + encode("MSETNX", pair[i%2], "1", pair[1-i%2], "1"))
				c.shown()
				if c.shown() == "+OK" {
					wins.Add(1)
				}
				if sum := c.shown(); sum != ":0" {
					t.Errorf("a script saw the sum %s", sum)
				}
				if c.shown() == ":1" {
					pairWins.Add(1)
				}
			}
		})
	}
	group.Wait()
	if wins.Load() != rounds || pairWins.Load() != rounds {
		t.Errorf("%d keys were won %d times, and as many pairs %d times", rounds, wins.Load(), pairWins.Load())
	}
	dial(t, servers[0].addr).want(fmt.Sprintf("MGET %scount %[1]sfrom", key), fmt.Sprintf("*2 $3 %d $4 -%[1]d", clients*rounds))
}

// The names are too long for an index, and the values too large for one read.
func TestLargeKeysAndValues(t *testing.T) {
	for _, address := range []string{testenv.Postgres(t), testenv.Redis(t)} {
		c := dial(t, start(t, openStore(t, address), Options{}).addr)
		key := testenv.Name(t) + repeat(3000, "%x")
		keys := []string{"EXISTS"}
		for i := range plain.MaxReadBytes/maxArgBytes + 2 {
			keys = append(keys, fmt.Sprint(key, i))
			c.do("SET", keys[i+1], strings.Repeat("v", maxArgBytes), "EX", "600")
		}
		want := fmt.Sprint(":", len(keys)-1)
		if got := c.do(keys...); got != want {
			t.Errorf("%s exist, want %s", got, want)
		}
		keys[0] = "DEL"
		if got := c.do(keys...); got != want {
			t.Errorf("%s were deleted, want %s", got, want)
		}
	}
}

func TestAClusterRefusesOnlyTheCommandThatSpansSlots(t *testing.T) {
	c := dial(t, start(t, openStore(t, testenv.RedisCluster(t)), Options{}).addr)
	key := testenv.Name(t)
	c.send(encode("INCR", key) + encode("EVAL", "redis.call('incr', KEYS[1]) redis.call('set', 'elsewhere', 1)", "1", key) +
		encode("INCR", key) + encode("MSET", key, "9", key+"2", "9") + encode("INCR", key+"2") + encode("GET", key))
	for _, want := range []string{":1", "-CROSSSLOT", ":2", "-CROSSSLOT", ":1", "$1 2"} {
		if got := c.shown(); !strings.HasPrefix(got, want) {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

// A faultyStore is a ledger whose commits go through a function of the test's.
type faultyStore struct {
	gate.Ledger
	plain.Store
	commit func(commit func() (bool, error)) (bool, error)
}

func (s faultyStore) PlainKeys() plain.Store { return s }

func (s faultyStore) Commit(ctx context.Context, changes []plain.Change) (bool, error) {
	return s.commit(func() (bool, error) { return s.Store.Commit(ctx, changes) })
}

func TestATransactionThatIsRunAgainCountsOnce(t *testing.T) {
	ledger := openStore(t, testenv.Redis(t))
	var commits, wins atomic.Int64
	var down atomic.Bool
	store := faultyStore{ledger, ledger.(sharedLedger).PlainKeys(), func(commit func() (bool, error)) (bool, error) {
		if down.Load() {
			return false, errors.New("a secret")
		}
		if commits.Add(1)%3 != 0 {
			return false, nil
		}
		return commit()
	}}
	c := dial(t, start(t, store, Options{Answered: func(gate.Op, gate.Status) { wins.Add(1) }}).addr)
	key := testenv.Name(t)
	c.send(strings.ReplaceAll("MULTI\nSET K 5 NX\nSELECT 1\nINCR K\n", " K", " "+key))
	for range 4 {
		c.reply()
	}
	c.want("EXEC", "*3 +OK +OK :1")
	if wins.Load() != 1 {
		t.Errorf("one SET NX was counted %d times", wins.Load())
	}
	c.want("MULTI\nINCR a\nNODUP.CLAIM a\nEXEC", "+OK")
	if got := c.shown() + c.shown() + c.shown(); !strings.Contains(got, "-EXECABORT") {
		t.Error(got)
	}
	down.Store(true)
	c.want("INCR "+key, "-ERR the store failed, before or after it applied the command")
	c.want("GET "+key, "$1 1")
}

// Were the commit sent again, SET NX would find its own key, and its caller would drop new work as a duplicate.
func TestALostReplyOfRedisIsNoDuplicate(t *testing.T) {
	u, err := url.Parse(testenv.Redis(t))
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var lost atomic.Bool
	relay := func(client net.Conn, addr string) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		go func() { _, _ = io.Copy(server, client) }()
		for buffer := make([]byte, 64<<10); ; {
			n, err := server.Read(buffer)
			if err != nil || bytes.Equal(buffer[:n], []byte(":1\r\n")) && lost.CompareAndSwap(false, true) {
				return
			}
			_, _ = client.Write(buffer[:n])
		}
	}
	go func(addr string) {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, addr)
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	c := dial(t, start(t, openStore(t, u.String()), Options{}).addr)
	key := testenv.Name(t)
	c.want("SET "+key+" 1 NX EX 600", "-ERR the store failed*")
	c.want("GET "+key, "$1 1")
}

func TestMessagesReachEveryServer(t *testing.T) {
	onEveryLedger(t, func(t *testing.T, open func() gate.Ledger) {
		publisher := dial(t, start(t, open(), Options{}).addr)
		subscriber := dial(t, start(t, open(), Options{}).addr)
		channel := testenv.Name(t)
		publisher.want("PUBLISH "+channel+" early", ":0")
		subscriber.want("SUBSCRIBE "+channel, "*3 $9 subscribe *")
		publisher.do("EVAL", "redis.call('publish', ARGV[1], 'undone') return string.rep('x', 1e9)", "0", channel)
		publisher.do("EVAL", "redis.call('del', KEYS[1]) for i = 1, 20 do redis.call('publish', ARGV[1], i) end", "1", channel+"lock", channel)
		for i := range 20 {
			if got := subscriber.shown(); !strings.HasPrefix(got, "*3 $7 message ") || !strings.HasSuffix(got, fmt.Sprint(" ", i+1)) {
				t.Fatalf("message %d: %s", i+1, got)
			}
		}
	})
}

func TestSubscribersGetRedissReplies(t *testing.T) {
	server := start(t, nil, Options{})
	for _, version := range []string{"2", "3"} {
		subscriber, publisher := newScriptPair(t, server, version), newScriptPair(t, server, version)
		channel := testenv.Name(t)
		same := func(ours, theirs string) {
			t.Helper()
			if ours != theirs {
				t.Errorf("RESP%s: %q, and Redis says %q", version, ours, theirs)
			}
		}
		for _, line := range []string{"UNSUBSCRIBE", "SUBSCRIBE " + channel, "SUBSCRIBE " + channel, "PING", "PING x", "GET " + channel, "UNSUBSCRIBE other"} {
			same(subscriber.do(strings.Fields(line)...))
		}
		same(publisher.do("PUBLISH", channel, "hello"))
		same(subscriber.ours.shown(), subscriber.theirs.shown())
		same(subscriber.do("PSUBSCRIBE", channel+`.[a-c]?\*:*`))
		same(subscriber.do("UNSUBSCRIBE"))
		for _, end := range []string{"xb1*:", ".d1*:", ".b1x:", ".b1*:/any\n"} {
			same(publisher.do("PUBLISH", channel+end, "hello"))
		}
		same(subscriber.ours.shown(), subscriber.theirs.shown())
		same(subscriber.do("PUNSUBSCRIBE"))
		same(publisher.do("PUBLISH", channel, "hello"))
		same(subscriber.do("GET", channel))
	}
}
