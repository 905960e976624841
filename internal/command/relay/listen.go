package relay

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/support/delay"
)

// pooledPoll is how often a relay looks for entries if it cannot be told of them.
const pooledPoll = 100 * time.Millisecond

// listen signals whenever there may be new entries. Its failures cost only
// promptness, and an outage is reported by the statements that it stops.
func (r *Relay) listen(ctx context.Context, wake chan<- struct{}) {
	signal := func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	for ok := true; ok; ok = delay.Sleep(ctx, time.Second) {
		conn, err := pgx.ConnectConfig(ctx, r.pool.Config().ConnConfig)
		if err != nil {
			continue
		}
		// A pooler would hand the session that listens, and its notifications, to other clients.
		pooled, err := pg.IsPooled(ctx, conn)
		if err == nil && !pooled {
			r.passOnNotifications(ctx, conn, signal)
		}
		_ = conn.Close(ctx)
		for err == nil && pooled && delay.Sleep(ctx, pooledPoll) {
			signal()
		}
	}
}

// passOnNotifications returns when the connection fails.
func (r *Relay) passOnNotifications(ctx context.Context, conn *pgx.Conn, signal func()) {
	if _, err := conn.Exec(ctx, "LISTEN "+pg.OutboxChannel); err != nil {
		return
	}
	signal() // This stands for all that was committed while nobody listened.
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		if notification.Payload == r.table.name.String() {
			signal()
		}
	}
}
