package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/order"
)

// versions is what the database knows of a table beside its rows. With it no
// replay can put an older row over a newer one, or revive one that was deleted,
// whatever has become of local state.
//
// A table is named by a regclass, which follows it through a rename or a dump, and not into a new table of its name.
type versions struct {
	ranks   map[string][]byte // the order of each stored key's last change
	columns []string          // the columns that records have given, and that still exist
	widened bool

	// These come from the table's notes, and are zero where it has none.
	source      *Source
	sourceIsNew bool
	truncated   []byte
	opened      int64
}

// judge gives r its verdict, and reports whether it is a change that the table takes for the first time.
func (v *versions) judge(r *row) (isNew bool) {
	stored := v.ranks[string(r.stored)]
	if order.Compare(r.rank(), stored) < 0 || order.Compare(r.rank(), v.truncated) < 0 {
		r.Verdict = nodup.Duplicate
		return false
	}
	r.Verdict = nodup.Unique
	if len(r.rank()) > 0 {
		v.ranks[string(r.stored)] = order.Merge(r.rank(), stored)
	}
	return !order.Repeats(r.rank(), stored)
}

// complete gives a captured change's rank the history that format version 1 did not store with it.
func (v *versions) complete(rank []byte, deleted bool) []byte {
	if v.opened == 0 || rank == nil {
		return rank
	}
	return order.Complete(rank, order.Row{Deleted: deleted, StoredBy: v.opened})
}

// checkSource refuses a change from any source but the first that the table has met.
func (v *versions) checkSource(r *row, table pg.Name) error {
	if r.capture() == nil {
		return nil
	}
	source := SourceOf(r.capture())
	if v.source == nil {
		first := source
		v.source = &first
		v.sourceIsNew = true
	}
	if err := v.source.CheckSame(source, table.String()); err != nil {
		return rowFault{err}
	}
	return nil
}

func (t *Table) versionTables() (tables, ranks pg.Name) {
	return pg.Name{Schema: t.name.Schema, Table: "nodup_tables"}, pg.Name{Schema: t.name.Schema, Table: "nodup_versions"}
}

func (t *Table) openVersions(ctx context.Context, db DB) error {
	tables, ranks := t.versionTables()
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
		if t.Dialect == Debezium {
			b.Queue(`INSERT INTO `+ranks.SQL()+` VALUES ($1::text::regclass, $2, $3, true) ON CONFLICT DO NOTHING`,
				t.name.SQL(), openedNote.key(), strconv.AppendInt(nil, time.Now().UnixMilli(), 10))
		}
		if err := tx.SendBatch(ctx, &b).Close(); err != nil || orderedBy == t.OrderedBy {
			return err
		}
		return fmt.Errorf("the rows of %s are ordered by %s, and this run's by %s; use the same, or empty the table", t.name, orderedBy, t.OrderedBy)
	})
}

// queueLocks locks the table before its versions. In the other order it would deadlock with a job that adds a column.
func (w writer) queueLocks(b *pgx.Batch) {
	tables, _ := w.versionTables()
	b.Queue(`LOCK ONLY ` + w.name.SQL() + ` IN ROW EXCLUSIVE MODE`)
	b.Queue(`SELECT FROM `+tables.SQL()+` WHERE target = $1::text::regclass FOR UPDATE`, w.name.SQL())
}

// readVersions reads the table's notes and the ranks of the keys of rows. It also makes other writers of the table
// wait for this transaction.
func (w writer) readVersions(ctx context.Context, rows []*row) (*versions, error) {
	tables, ranks := w.versionTables()
	v := &versions{ranks: map[string][]byte{}}
	// The notes come first, as the ranks need them.
	keys := [][]byte{sourceNote.key(), truncateNote.key()}
	if rows[0].capture() != nil {
		keys = append(keys, openedNote.key())
	}
	for _, r := range rows {
		if len(r.rank()) > 0 && !r.truncates() {
			keys = append(keys, r.stored)
		}
	}
	var b pgx.Batch
	w.queueLocks(&b)
	b.Queue(`SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = target AND attname = ANY (columns))
		FROM `+tables.SQL()+` WHERE target = $1::text::regclass`, w.name.SQL()).
		QueryRow(func(r pgx.Row) error { return r.Scan(&v.columns) })
	// The subquery is an index lookup for each key, even in a table that has outgrown its statistics.
	b.Queue(`SELECT k, rank, deleted FROM unnest($2::bytea[]) WITH ORDINALITY AS keys(k, n),
		LATERAL (SELECT rank, deleted FROM `+ranks.SQL()+` WHERE target = $1::text::regclass AND key = k OFFSET 0) AS found ORDER BY n`, w.name.SQL(), keys).
		Query(func(found pgx.Rows) error {
			var key, rank []byte
			var deleted bool
			_, err := pgx.ForEachRow(found, []any{&key, &rank, &deleted}, func() error { return v.add(key, rank, deleted) })
			return err
		})
	return v, w.tx.SendBatch(ctx, &b).Close()
}

// add records one row of nodup_versions.
func (v *versions) add(key, rank []byte, deleted bool) (err error) {
	switch string(key) {
	case notePrefix + string(sourceNote):
		v.source, err = parseSource(rank)
	case notePrefix + string(truncateNote):
		v.truncated = rank
	case notePrefix + string(openedNote):
		v.opened, err = strconv.ParseInt(string(rank), 10, 64)
	default:
		v.ranks[string(key)] = v.complete(rank, deleted)
	}
	return err
}

// writeVersions stores the ranks of the applied changes. accepted holds those in order, and newest is the last of
// them that was new, or nil.
func (w writer) writeVersions(ctx context.Context, v *versions, accepted []*row, newest *row) error {
	var keys, orders [][]byte
	var deleted []bool
	for _, r := range slices.Backward(accepted) {
		if rank := v.ranks[string(r.stored)]; len(rank) > 0 {
			keys = append(keys, r.stored)
			orders = append(orders, rank)
			deleted = append(deleted, r.deletes())
			delete(v.ranks, string(r.stored))
		}
	}
	_, ranks := w.versionTables()
	var b pgx.Batch
	b.Queue(`INSERT INTO `+ranks.SQL()+` SELECT $1::text::regclass, * FROM unnest($2::bytea[], $3::bytea[], $4::boolean[])
		ON CONFLICT (target, key) DO UPDATE SET rank = EXCLUDED.rank, deleted = EXCLUDED.deleted`, w.name.SQL(), keys, orders, deleted)
	if newest != nil && newest.capture() != nil {
		w.queuePruneDeletedRows(&b, accepted, newest)
	}
	w.queueTableState(&b, v)
	return w.tx.SendBatch(ctx, &b).Close()
}

// queueTableState writes what has become known of the table as a whole.
func (w writer) queueTableState(b *pgx.Batch, v *versions) {
	if v.widened {
		tables, _ := w.versionTables()
		b.Queue(`UPDATE `+tables.SQL()+` SET columns = $2 WHERE target = $1::text::regclass`, w.name.SQL(), v.columns)
	}
	if v.sourceIsNew {
		source, _ := json.Marshal(v.source) // It holds only strings.
		w.queueNote(b, sourceNote, source)
	}
}
