package pgsink

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/connector/pg"
)

// rewind takes the job back to before the rows that its table has lost, if there are any.
func (s *Sink) rewind() error {
	p := &s.position
	if p.fate == kept {
		return nil
	}
	held := 0
	if p.fate == unproven {
		var err error
		if held, err = s.landmarksHeld(); err != nil {
			return err
		}
	}
	switch {
	case held == 0:
		s.Log.Warn(fmt.Sprintf("%s was recreated, truncated or emptied, so the input is read again from its start", cmp.Or(p.lost, p.target)))
		p.positionData = positionData{Version: formatVersion, Home: p.Home}
		p.restarted = true
	case held < len(p.Landmarks):
		s.Log.Warn(fmt.Sprintf("%s was replaced by an older copy, so the input is read again from before the rows that it lacks", p.target))
		p.Landmarks = p.Landmarks[:held]
		p.Checkpoint = p.Landmarks[held-1].Checkpoint
		p.forgetSinks()
	default:
		return nil
	}
	p.rewound = true
	return nil
}

// landmarksHeld is [countHeld] for the job's table.
func (s *Sink) landmarksHeld() (int, error) {
	p := &s.position
	refilled, err := p.isRefilledByAnother(s.ctx, s.conn)
	if err != nil || refilled {
		return 0, err
	}
	defer s.rollback()
	if err := s.beginLocked(p); err != nil {
		return 0, err
	}
	return countHeld(p.Landmarks, s.lacking)
}

// isRefilledByAnother reports whether another job has begun to put back rows that the table lost. That job's rows
// could be mistaken for this job's.
func (p *position) isRefilledByAnother(ctx context.Context, db pg.DB) (bool, error) {
	rows, _ := db.Query(ctx, `SELECT position FROM `+p.table.SQL()+` WHERE target = $1 AND job <> $2`, p.target.Table, p.job)
	others, err := pgx.CollectRows(rows, pgx.RowTo[positionData])
	return slices.ContainsFunc(others, func(other positionData) bool { return other.Refilled == p.storage }), err
}

// isLoadedAfterItsTable detects a restore from a position row that has no Home, as the first release wrote none. A
// restored row is younger than the table, which has another oid than the one that the row names. It also has no
// xmax, whereas a run locks the row before it writes it, which leaves one.
func (p *position) isLoadedAfterItsTable(ctx context.Context, db pg.DB) (loaded bool, err error) {
	err = db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+p.table.SQL()+` AS p, pg_type AS t
		WHERE target = $1 AND job = $2 AND typrelid = to_regclass($3) AND split_part(storage, '/', 1) NOT IN ('', typrelid::text)
			AND p.xmax::text = '0' AND age(p.xmin) BETWEEN 0 AND age(t.xmin))`, p.target.Table, p.job, p.target.SQL()).Scan(&loaded)
	return loaded, err
}

// carryOrders gives a table that was restored by itself the orders of the one that it replaces,
// which are filed under that one's oid. Without them a late event could overwrite a newer row.
// The last truncate is forgotten, so that it is applied again: the copy may have the rows that it removed.
func (p *position) carryOrders(ctx context.Context, db pg.DB) error {
	if p.fate != unproven {
		return nil
	}
	tables := pg.Name{Schema: p.target.Schema, Table: "nodup_tables"}.SQL()
	versions := pg.Name{Schema: p.target.Schema, Table: "nodup_versions"}.SQL()
	before := p.before.oids()[0]
	now := p.storage.oids()[0]
	_, err := db.Exec(ctx, `WITH adopted AS (
			INSERT INTO `+tables+` (target, ordered_by, columns) SELECT $2::text::oid, ordered_by, columns FROM `+tables+` WHERE target = $1::text::oid
			ON CONFLICT DO NOTHING RETURNING target)
		INSERT INTO `+versions+` (target, key, rank, deleted) SELECT adopted.target, key, rank, deleted FROM adopted, `+versions+` AS v WHERE v.target = $1::text::oid`,
		before, now)
	if pg.Code(err) == pg.NoTable {
		return nil // The orders are gone too.
	}
	if err != nil {
		return err
	}
	_, err = db.Exec(ctx, `DELETE FROM `+versions+` WHERE target = $1::text::oid AND key = $2`, now, []byte(truncateNoteKey))
	return err
}

// truncateNoteKey is where package postgres keeps the rank of a table's last truncate.
const truncateNoteKey = "\x07truncate"
