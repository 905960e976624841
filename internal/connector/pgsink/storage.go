package pgsink

import (
	"context"
	"strings"

	"example.com/nodup/internal/connector/pg"
)

// A storage lists "oid/file" for a table, and then for its partitions. It is empty if there is no table.
// It changes when one of them is recreated, truncated or rewritten.
type storage string

// storageOf selects the storage of the table $1. A crash empties an unlogged table and leaves
// its file, so there the file includes when the statistics were reset, which a crash does too.
const storageOf = `(WITH RECURSIVE tree(id, depth) AS (
		SELECT to_regclass($1)::oid, 0 UNION ALL SELECT inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = id)
	SELECT coalesce(string_agg((
		SELECT concat(oid, '/', relfilenode, CASE WHEN relpersistence = 'u' THEN '@' || extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()) END)
		FROM pg_class WHERE oid = id), ' ' ORDER BY depth, id), '') FROM tree)`

const oldestRunning = `pg_snapshot_xmin(pg_current_snapshot())::text::bigint`

// oids returns the oid of the table, and then those of its partitions.
func (s storage) oids() (oids []string) {
	for part := range strings.FieldsSeq(string(s)) {
		oid, _, _ := strings.Cut(part, "/")
		oids = append(oids, oid)
	}
	return oids
}

// files maps each oid to its file.
func (s storage) files() map[string]string {
	files := map[string]string{}
	for part := range strings.FieldsSeq(string(s)) {
		oid, file, _ := strings.Cut(part, "/")
		files[oid] = file
	}
	return files
}

func (p *position) readStorage(ctx context.Context, db pg.DB) error {
	return db.QueryRow(ctx, `SELECT `+storageOf, p.target.SQL()).Scan(&p.storage)
}

// A fate is what the catalog shows to have become of a table's rows.
type fate int

const (
	// kept means that all rows are there, except any that were deleted.
	kept fate = iota
	// unproven means that the rows may or may not have been copied to the table's new storage.
	unproven
	// emptied means that the table or one of its partitions has lost all its rows.
	emptied
)

// fateOfRows finds what became of the rows when the storage changed from before to now. A partition that is gone
// is no loss, since dropping it counts as deleting its rows.
func (p *position) fateOfRows(ctx context.Context, db pg.DB, before, now storage) (fate, error) {
	if before == now || before == "" {
		return kept, nil
	}
	if now == "" {
		return emptied, nil
	}
	if before.oids()[0] != now.oids()[0] {
		return unproven, nil
	}
	worst := kept
	files := now.files()
	for oid, file := range before.files() {
		current, remains := files[oid]
		if !remains || current == file {
			continue
		}
		f, err := p.fateOfFile(ctx, db, oid)
		if err != nil {
			return f, err
		}
		worst = max(worst, f)
	}
	return worst, nil
}

// fateOfFile tells a rewrite from TRUNCATE, which also gives a table or partition a new file.
//
// VACUUM FULL and CLUSTER leave each row the id of the transaction that wrote it. A change of type gives
// its own id to each row, and in the catalog to the indexes and the column, which may since have been altered again. Ages wrap round at 2^31.
//
// An empty partition has no row to show. There VACUUM FULL leaves a count of rows, and TRUNCATE none.
func (p *position) fateOfFile(ctx context.Context, db pg.DB, oid string) (fate, error) {
	rows := `SELECT FROM ` + p.target.SQL() + ` AS t WHERE t.tableoid = $1::text::oid`
	const ofColumn = `ANY (ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = $1::text::oid))`
	const ofIndex = `ANY (ARRAY(SELECT i.xmin FROM pg_index JOIN pg_class AS i ON i.oid = indexrelid WHERE indrelid = $1::text::oid))`
	var hasRows, hasRewrittenRow, rewrittenEmpty bool
	err := db.QueryRow(ctx, `SELECT EXISTS (`+rows+`),
			EXISTS (`+rows+` AND (t.xmin = `+ofColumn+`
				OR t.xmin = `+ofIndex+` AND age(t.xmin) > (SELECT min(age(xmin)) FROM pg_attribute WHERE attrelid = $1::text::oid)
				OR $2::bigint > 0 AND `+oldestRunning+` - $2 BETWEEN 0 AND 1e9 AND age(t.xmin) > age($2::text::xid8::xid))),
			relispartition AND relpersistence = 'p' AND (reltuples >= 0 OR c.xmin = `+ofColumn+`)
		FROM pg_class AS c WHERE c.oid = $1::text::oid`, oid, p.Oldest).Scan(&hasRows, &hasRewrittenRow, &rewrittenEmpty)
	switch {
	case hasRewrittenRow:
		return kept, err
	case hasRows:
		return unproven, err
	case rewrittenEmpty:
		return kept, err
	}
	return emptied, err
}
