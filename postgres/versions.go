package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/pg"
)

// versions is what the database knows of a table beside its rows. With it no
// replay can put an older row over a newer one, or revive one that was deleted,
// whatever has become of local state.
//
// A table is named by a regclass, which follows it through a rename or a dump, and not into a new table of its name.
type versions struct {
	ranks   map[string][]byte // the order of each stored key's last change
	columns []string          // that records have given, and that still exist
	widened bool
}

func (t *Table) bookkeeping() (tables, ranks pg.Name) {
	return pg.Name{Schema: t.name.Schema, Table: "nodup_tables"}, pg.Name{Schema: t.name.Schema, Table: "nodup_versions"}
}

func (t *Table) openVersions(ctx context.Context, db DB) error {
	tables, ranks := t.bookkeeping()
	err := pg.Ensure(ctx, db, tables, fmt.Sprintf(`
		CREATE TABLE %s (target regclass PRIMARY KEY, ordered_by text NOT NULL, columns text[] NOT NULL DEFAULT '{}');
		CREATE TABLE IF NOT EXISTS %s (target regclass, key bytea, rank bytea NOT NULL, deleted boolean NOT NULL, PRIMARY KEY (target, key))`,
		tables.SQL(), ranks.SQL()))
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		var orderedBy string
		var b pgx.Batch
		b.Queue(`LOCK ONLY ` + t.name.SQL() + ` IN ACCESS SHARE MODE`) // before its versions, as all others do
		b.Queue(`SELECT FROM `+tables.SQL()+` WHERE target = $1::text::regclass FOR UPDATE`, t.name.SQL())
		// A table that was dropped, or emptied by someone else, begins again.
		b.Queue(fmt.Sprintf(`
			WITH gone AS (
				DELETE FROM %s t WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = target)
					OR target = $1::text::regclass AND NOT EXISTS (SELECT FROM %s) AND (ordered_by <> $2 OR EXISTS (SELECT FROM %s WHERE target = t.target AND NOT deleted))
				RETURNING target)
			DELETE FROM %[3]s WHERE target = ANY (ARRAY(SELECT target FROM gone))`, tables.SQL(), t.name.SQL(), ranks.SQL()), t.name.SQL(), t.OrderedBy)
		b.Queue(`INSERT INTO `+tables.SQL()+` AS t VALUES ($1::text::regclass, $2) ON CONFLICT (target) DO UPDATE SET ordered_by = t.ordered_by RETURNING ordered_by`,
			t.name.SQL(), t.OrderedBy).QueryRow(func(r pgx.Row) error { return r.Scan(&orderedBy) })
		if err := tx.SendBatch(ctx, &b).Close(); err != nil || orderedBy == t.OrderedBy {
			return err
		}
		return fmt.Errorf("the rows of %s are ordered by %s, and this run's by %s; use the same, or empty the table", t.name, orderedBy, t.OrderedBy)
	})
}

// readVersions also makes other writers of the table wait for this transaction.
func (w writer) readVersions(ctx context.Context, rows []*row) (*versions, error) {
	tables, ranks := w.bookkeeping()
	v := &versions{ranks: map[string][]byte{}}
	var keys [][]byte
	for _, r := range rows {
		if len(r.rank()) > 0 {
			keys = append(keys, r.stored)
		}
	}
	var b pgx.Batch
	b.Queue(`LOCK ONLY ` + w.name.SQL() + ` IN ROW EXCLUSIVE MODE`) // before its versions, or it would deadlock with a job that adds a column
	b.Queue(`SELECT FROM `+tables.SQL()+` WHERE target = $1::text::regclass FOR UPDATE`, w.name.SQL())
	b.Queue(`SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = target AND attname = ANY (columns))
		FROM `+tables.SQL()+` WHERE target = $1::text::regclass`, w.name.SQL()).
		QueryRow(func(r pgx.Row) error { return r.Scan(&v.columns) })
	// The subquery is an index lookup for each key, even in a table that has outgrown its statistics.
	b.Queue(`SELECT k, (SELECT rank FROM `+ranks.SQL()+` WHERE target = $1::text::regclass AND key = k) FROM unnest($2::bytea[]) AS k`, w.name.SQL(), keys).
		Query(func(found pgx.Rows) error {
			var key, rank []byte
			_, err := pgx.ForEachRow(found, []any{&key, &rank}, func() error {
				v.ranks[string(key)] = rank
				return nil
			})
			return err
		})
	return v, w.tx.SendBatch(ctx, &b).Close()
}

func (w writer) writeVersions(ctx context.Context, v *versions, winners []*row) error {
	tables, ranks := w.bookkeeping()
	var keys, orders [][]byte
	var deleted []bool
	for _, r := range winners {
		if rank := v.ranks[string(r.stored)]; len(rank) > 0 {
			keys, orders, deleted = append(keys, r.stored), append(orders, rank), append(deleted, r.deletes())
		}
	}
	var b pgx.Batch
	b.Queue(`INSERT INTO `+ranks.SQL()+` SELECT $1::text::regclass, * FROM unnest($2::bytea[], $3::bytea[], $4::boolean[])
		ON CONFLICT (target, key) DO UPDATE SET rank = EXCLUDED.rank, deleted = EXCLUDED.deleted`, w.name.SQL(), keys, orders, deleted)
	if v.widened {
		b.Queue(`UPDATE `+tables.SQL()+` SET columns = $2 WHERE target = $1::text::regclass`, w.name.SQL(), v.columns)
	}
	return w.tx.SendBatch(ctx, &b).Close()
}
