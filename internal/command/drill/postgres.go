package drill

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/support/delay"
)

// A table fails by a lock that holds its writers up, whose connections are then cut.
type table struct {
	pool *pgxpool.Pool
	name string
	// snapshot is the last poll's.
	snapshot string
	lock     pgx.Tx
}

const tablePollTime = 10 * time.Millisecond

func (t *trial) newTable(ctx context.Context) (output, string, error) {
	config, err := pg.Config(t.To)
	if err != nil {
		return nil, "", err
	}
	config.MaxConns = 3 // to poll, to lock, and to cut
	b := &table{name: t.name + ".events", snapshot: "1:1:"}
	if b.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, "", err
	}
	t.removers = append(t.removers, func(context.Context) error { pg.ClosePool(b.pool); return nil })
	if err := b.pool.Ping(ctx); err != nil {
		return nil, "", err
	}
	t.removers = append(t.removers, func(ctx context.Context) error {
		_ = b.mend(ctx) // If this fails, it closes the connection, which does as well.
		_, err := b.pool.Exec(ctx, "DROP SCHEMA IF EXISTS "+t.name+" CASCADE")
		return err
	})
	// A signal does not cancel this request, which could otherwise take effect after the removal.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTime)
	defer cancel()
	if _, err := b.pool.Exec(steady, fmt.Sprintf(`CREATE SCHEMA %s;
		CREATE TABLE %s (source text, event_id bigint, event_time timestamptz, attempt integer, serial bigint, payload text,
			written_by xid8 NOT NULL DEFAULT pg_current_xact_id(), PRIMARY KEY (source, event_id));
		CREATE INDEX ON %[2]s (written_by)`, t.name, b.name)); err != nil {
		return nil, "", fmt.Errorf("create schema %s: %w", t.name, err)
	}
	address, keyPassword := withoutPasswords(t.To)
	t.places.Table = b.name
	if config.ConnConfig.Password != "" {
		t.secrets = append(t.secrets, "PGPASSWORD="+config.ConnConfig.Password)
	}
	if keyPassword != "" {
		t.secrets = append(t.secrets, "PGSSLPASSWORD="+keyPassword)
	}
	return b, address, nil
}

// login matches up to the last @ before the path or the parameters.
var login = regexp.MustCompile(`^(\w+://[^:/?]*):[^/?]*@`)

// withoutPasswords leaves the rest of a URL as it was written, and returns the password of the client's key.
func withoutPasswords(address string) (bare, keyPassword string) {
	bare, query, _ := strings.Cut(login.ReplaceAllString(address, "$1@"), "?")
	parameters := slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
		name, value, _ := strings.Cut(parameter, "=")
		if name, _ = url.PathUnescape(name); name == "sslpassword" {
			keyPassword, _ = url.PathUnescape(value) // The URL has been parsed.
		}
		return name == "" || name == "password" || name == "sslpassword"
	})
	return strings.TrimSuffix(bare+"?"+strings.Join(parameters, "&"), "?"), keyPassword
}

// poll takes the rows of the transactions that the last snapshot could not see, in whatever order they have committed.
func (b *table) poll(ctx context.Context, visit func(int64)) error {
	var serials []int64
	err := b.pool.QueryRow(ctx, `SELECT pg_current_snapshot()::text, ARRAY(SELECT serial FROM `+b.name+` WHERE serial IS NOT NULL AND (
		written_by >= pg_snapshot_xmax($1::text::pg_snapshot) OR written_by = ANY(ARRAY(SELECT pg_snapshot_xip($1::text::pg_snapshot)))))`,
		b.snapshot).Scan(&b.snapshot, &serials)
	for _, serial := range serials {
		visit(serial)
	}
	delay.Sleep(ctx, tablePollTime) // The caller checks ctx.
	return err
}

func (b *table) readAll(ctx context.Context, visit func(int64)) error {
	var serial int64
	rows, _ := b.pool.Query(ctx, "SELECT coalesce(serial, $1) FROM "+b.name, notSent)
	_, err := pgx.ForEachRow(rows, []any{&serial}, func() error {
		visit(serial)
		return nil
	})
	return err
}

func (b *table) fail(ctx context.Context) (err error) {
	if b.lock, err = b.pool.Begin(ctx); err == nil {
		_, err = b.lock.Exec(ctx, "LOCK TABLE "+b.name+" IN EXCLUSIVE MODE")
	}
	return err
}

// struck cuts the connections that are waiting to write to this table, and no others. A role may do
// that to its own connections.
func (b *table) struck(ctx context.Context) (cut bool, err error) {
	err = b.pool.QueryRow(ctx, `SELECT coalesce(bool_or(pg_terminate_backend(pid)), false) FROM pg_locks
		WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation = $1::text::regclass
			AND mode = 'RowExclusiveLock' AND NOT granted`, b.name).Scan(&cut)
	delay.Sleep(ctx, tablePollTime) // The caller checks ctx.
	return cut, err
}

func (b *table) mend(ctx context.Context) (err error) {
	if b.lock != nil {
		err = b.lock.Rollback(ctx)
		b.lock = nil
	}
	return err
}
