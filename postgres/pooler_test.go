package postgres_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/postgres"
)

// The pool has pgx's defaults, under which it would keep prepared statements.
func TestLibraryThroughPgBouncer(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	url := testenv.PgBouncer(t)
	b := &bench{T: t, conn: testenv.Connect(t, url)}
	b.exec("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE u (LIKE t INCLUDING ALL)")
	pool, err := pgxpool.New(ctx, url)
	b.must(err)
	defer pool.Close()

	use := func(worker int) error {
		firsts, err := postgres.OpenTable(ctx, pool, postgres.Options{Table: "t", Key: "id", Outbox: "o"})
		if err != nil {
			return err
		}
		lasts, err := postgres.OpenTable(ctx, pool, postgres.Options{Table: "u", Key: "id", KeepLast: true})
		if err != nil {
			return err
		}
		outbox, err := postgres.OpenOutbox(ctx, pool, "o")
		for id := 0; id < 20 && err == nil; id++ {
			record := fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, worker)
			err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				if _, err := firsts.Insert(ctx, tx, record); err != nil {
					return err
				}
				if _, err := lasts.Insert(ctx, tx, record); err != nil {
					return err
				}
				return outbox.Add(ctx, tx, postgres.Message{Payload: record, Headers: map[string]string{"by": "worker"}})
			})
		}
		return err
	}
	var workers errgroup.Group
	for worker := range 4 {
		workers.Go(func() error { return use(worker) })
	}
	b.must(workers.Wait())
	var got string
	b.must(b.conn.QueryRow(ctx, `SELECT concat_ws(' ', (SELECT count(*) FROM t), (SELECT count(*) FROM u), count(*), count(headers)) FROM o`).Scan(&got))
	if got != "20 20 100 80" {
		t.Errorf("rows, upserted rows, entries, and entries with headers: %s", got)
	}
}
