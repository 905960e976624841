package pg_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/testing/testenv"
)

func TestResolve(t *testing.T) {
	conn := testenv.Connect(t, testenv.Postgres(t))
	var schema string
	if _, err := conn.Exec(t.Context(), `CREATE TABLE low (); CREATE TABLE "Both" (); CREATE TABLE "both" (); CREATE TABLE "a.b" (); CREATE TABLE "q""" ()`); err != nil {
		t.Fatal(err)
	}
	if err := conn.QueryRow(t.Context(), "SELECT current_schema()").Scan(&schema); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"low": "S.low true", "LOW": "S.low true", `"LOW"`: "S.LOW false", "Both": "S.Both true", "BOTH": "S.both true",
		`"a.b"`: "S.a.b true", "a.b": "a.b false", schema + `."a.b"`: "S.a.b true", `q"`: `S.q" true`, `"q"""`: `S.q" true`,
		"a.b.c": "refused", "": "refused", `"a`: "refused", strings.Repeat("x", 64): "refused",
	} {
		got := "refused"
		if name, exists, err := pg.Resolve(t.Context(), conn, text); err == nil {
			got = strings.Replace(fmt.Sprint(name, exists), schema, "S", 1)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

// A stalledConn is to a server that sends nothing once it has stalled, not even the connection's end.
type stalledConn struct {
	net.Conn
	stalled *atomic.Bool
	resume  <-chan struct{}
}

func (c stalledConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.stalled.Load() && !errors.Is(err, os.ErrDeadlineExceeded) {
		<-c.resume
	}
	return n, err
}

func TestClosingDoesNotWaitForAStalledServer(t *testing.T) {
	t.Parallel()
	config, err := pg.Config(testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	var stalled atomic.Bool
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return stalledConn{conn, &stalled, t.Context().Done()}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pool.Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	stalled.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _ = conn.Exec(ctx, "SELECT pg_sleep(60)")
	conn.Release()
	pg.ClosePool(pool)
	if pool.Stat().TotalConns() == 0 {
		t.Error("it waited until the pool had given the connection up")
	}
}

func TestNoMessageHoldsAPassword(t *testing.T) {
	for _, url := range []string{
		"postgres://u:secret@127.0.0.1/d", "postgres://u:secret%zz@127.0.0.1/d", "postgres://u:secret/x@127.0.0.1/d",
		"postgres://127.0.0.1/d?password=secret&sslmode=wrong", "postgres://u:x#secret@127.0.0.1/d",
	} {
		if _, err := pg.Config(url); strings.Contains(fmt.Sprint(err, pg.Describe(url)), "secret") {
			t.Errorf("%s: got %v, %s", url, err, pg.Describe(url))
		}
	}
}
