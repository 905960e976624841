package resp

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/internal/testing/testenv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLedger(t testing.TB, o embedded.Options) *embedded.Ledger {
	o.MemoryBytes = 1 << 20
	if o.FS == nil {
		o.FS = crashfs.New(1)
	}
	l, err := embedded.Open("state", o)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// leasesOnly is a fake ledger, whose test uses no plain keys.
type leasesOnly struct{ gate.Ledger }

func (leasesOnly) PlainKeys() plain.Store { return nil }

// onEveryLedger runs test with each kind. Every call of open reaches the same keys, as another server would.
func onEveryLedger(t *testing.T, test func(t *testing.T, open func() gate.Ledger)) {
	t.Run("embedded", func(t *testing.T) {
		ledger := openLedger(t, embedded.Options{})
		test(t, func() gate.Ledger { return ledger })
	})
	for name, address := range map[string]func(testing.TB) string{"postgres": testenv.Postgres, "redis": testenv.Redis, "cluster": testenv.RedisCluster} {
		t.Run(name, func(t *testing.T) {
			url := address(t)
			test(t, func() gate.Ledger { return openStore(t, url) })
		})
	}
}

func openStore(t *testing.T, url string) gate.Ledger {
	ledger, err := ledgers.Open(t.Context(), ledgers.Options{Store: url, AcceptNoPersistence: strings.HasPrefix(url, "redis")})
	check(t, err)
	t.Cleanup(func() { _ = ledger.Close() })
	return ledger
}

// seeds gives a shared store fewer, as it runs the same commands more slowly.
func seeds(s *testServer, local, shared uint64) uint64 {
	if s.shared != nil {
		return shared
	}
	return local
}

type testServer struct {
	*Server
	addr  string
	drain func() // returns once the server has
}

func start(t testing.TB, ledger gate.Ledger, o Options) *testServer {
	if ledger == nil {
		ledger = openLedger(t, embedded.Options{})
	}
	o.maxScriptTime = cmp.Or(o.maxScriptTime, time.Minute) // A busy machine must not stop a script.
	switch ledger.(type) {
	case localLedger, sharedLedger:
	default:
		ledger = leasesOnly{ledger}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s := &testServer{Server: NewServer(ledger, o), addr: l.Addr().String()}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- s.Serve(ctx, l, time.Minute) }()
	s.drain = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(s.drain)
	return s
}

// A client shows replies as they are on the wire.
type client struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func dial(t testing.TB, addr string) *client {
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	check(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	t.Cleanup(func() { _ = conn.Close() })
	return &client{conn, t, bufio.NewReader(conn)}
}

func encode(args ...string) string {
	var w writer
	w.array(len(args))
	w.text(args...)
	return string(w.data)
}

func (c *client) send(raw string) {
	c.t.Helper()
	_, err := io.WriteString(c, raw)
	check(c.t, err)
}

func (c *client) reply() string {
	c.t.Helper()
	reply, err := c.in.ReadString('\n')
	check(c.t, err)
	n, _ := strconv.Atoi(strings.TrimSpace(reply[1:]))
	switch reply[0] {
	case '$', '=':
		if n >= 0 {
			body := make([]byte, n+2)
			_, err := io.ReadFull(c.in, body)
			check(c.t, err)
			reply += string(body)
		}
	case '%':
		n *= 2
		fallthrough
	case '*', '>':
		for range n {
			reply += c.reply()
		}
	}
	return reply
}

// do sends a command, and returns its reply with each line ending shown as a space.
func (c *client) do(args ...string) string {
	c.t.Helper()
	c.send(encode(args...))
	return c.shown()
}

func (c *client) shown() string {
	c.t.Helper()
	return strings.TrimSuffix(strings.ReplaceAll(c.reply(), "\r\n", " "), " ")
}

// want sends a line, and compares the reply with each line ending shown as a space. A * at the end stands for the rest.
func (c *client) want(line, want string) {
	c.t.Helper()
	c.send(line + "\r\n")
	got := c.shown()
	if prefix, open := strings.CutSuffix(want, "*"); got != want && (!open || !strings.HasPrefix(got, prefix)) {
		c.t.Fatalf("%.100s: %.200q, want %q", line, got, want)
	}
}

// wantEnd reads until the server closes the connection.
func (c *client) wantEnd(want string) {
	c.t.Helper()
	if got, err := io.ReadAll(c.in); string(got) != want || err != nil {
		c.t.Fatalf("%.200q and %v, want %q and the end", got, err, want)
	}
	_ = c.Close()
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}
