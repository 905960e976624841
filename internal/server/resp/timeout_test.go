package resp

import (
	"bufio"
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/ledgertest"
)

// withStalledLedger gives test one connection, in synctest's time.
func withStalledLedger(t *testing.T, o Options, test func(c *client)) {
	stalled := ledgertest.Func(func(ctx context.Context, _ []gate.Request) ([]gate.Reply, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go newConn(NewServer(leasesOnly{stalled}, o), theirs, 1).serve(t.Context(), t.Context())
		test(&client{ours, t, bufio.NewReader(ours)})
	})
}

func TestAStalledLedgerGivesAnError(t *testing.T) {
	withStalledLedger(t, Options{}, func(c *client) {
		c.want("NODUP.CLAIM k", "-ERR the ledger failed*")
		c.want("PING", "+PONG")
	})
}

func TestOnlyAuthExtendsAConnection(t *testing.T) {
	for _, step := range []struct {
		command, reply string
		lasts          time.Duration
	}{{"PING", "-NOAUTH*", greetingTimeout}, {"AUTH wrong", "-WRONGPASS*", greetingTimeout}, {"AUTH right", "+OK", time.Second + time.Hour}} {
		withStalledLedger(t, Options{Tokens: []string{"right"}, IdleTimeout: time.Hour}, func(c *client) {
			began := time.Now()
			time.Sleep(time.Second)
			c.want(step.command, step.reply)
			c.wantEnd("")
			if time.Since(began) != step.lasts {
				c.t.Errorf("with %s the connection lasted %v, want %v", step.command, time.Since(began), step.lasts)
			}
		})
	}
}
