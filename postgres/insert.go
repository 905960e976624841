package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
)

// insert keeps the first row of each key.
func (w writer) insert(ctx context.Context, rows []*row) error {
	for _, r := range rows {
		r.Verdict = nodup.Duplicate
	}
	firsts := slices.CompactFunc(byKey(rows), func(a, b *row) bool { return bytes.Equal(a.Key, b.Key) })
	for _, g := range w.groups(firsts) {
		if err := w.insertGroup(ctx, g); err != nil {
			return err
		}
	}
	return w.findConflicts(ctx, rows)
}

func (w writer) append(ctx context.Context, rows []*row) error {
	for _, g := range w.groups(rows) {
		relation, args, err := w.stage(ctx, g.rows, g.columns)
		if err != nil {
			return err
		}
		if _, err := w.tx.Exec(ctx, w.insertion(g, relation), args...); err != nil {
			return err
		}
	}
	return nil
}

// insertGroup inserts a group's rows, and marks those that the table takes as Unique.
func (w writer) insertGroup(ctx context.Context, g *group) error {
	if w.copies(g.rows) && w.copyBackoff.Load() <= 0 {
		if taken, err := w.copyDirectly(ctx, g); taken || err != nil {
			return err
		}
	}
	all, err := w.insertUnlessKnown(ctx, g)
	if !all {
		w.copyBackoff.Store(1 << w.copyFailures.Load())
	} else if w.copies(g.rows) {
		w.copyBackoff.Add(-1)
	}
	return err
}

// copyDirectly tries to COPY all rows straight into the table, which works if all are new, as they mostly are
// behind a local store. That takes the server half the time, and the index still decides. Each failure leaves dead
// rows and an error in the server's log, so it doubles the wait before the next try.
func (w writer) copyDirectly(ctx context.Context, g *group) (taken bool, err error) {
	if _, err := w.tx.Exec(ctx, "SAVEPOINT nodup_bet"); err != nil {
		return false, err
	}
	count, err := w.copy(ctx, w.name.SQL()+" ("+w.list(g.columns, "{name}")+")", &copyText{rows: g.rows, columns: g.columns})
	if err == nil && count == len(g.rows) {
		g.allUnique()
		return true, nil // The attempt's savepoint is released with this one.
	} else if err != nil && (pg.Code(err) == "" || pg.IsPassing(err)) {
		return false, err
	}
	const maxFailures = 10
	w.copyFailures.Store(min(w.copyFailures.Load()+1, maxFailures))
	w.copyBackoff.Store(1 << w.copyFailures.Load())
	_, err = w.tx.Exec(ctx, "ROLLBACK TO nodup_bet")
	return false, err
}

func (g *group) allUnique() {
	for _, r := range g.rows {
		r.Verdict = nodup.Unique
	}
}

// insertUnlessKnown inserts the rows whose keys are new, and reports whether all were. Mostly all are, or none.
// Otherwise the new rows are found by grouping, because the planner has no statistics for them, and might choose a
// join that takes quadratic time.
func (w writer) insertUnlessKnown(ctx context.Context, g *group) (all bool, err error) {
	relation, args, err := w.stage(ctx, g.rows, g.columns)
	if err != nil {
		return false, err
	}
	var count int
	var numbers []int
	err = w.tx.QueryRow(ctx, fmt.Sprintf(`
		WITH added AS (%s DO NOTHING RETURNING %s)
		SELECT count(*), CASE WHEN count(*) NOT IN (0, $%d) THEN ARRAY(
			SELECT min(n) FROM (SELECT *, NULL::bigint FROM added UNION ALL SELECT %s, n FROM %s) AS pairs(%s, n)
			GROUP BY %[6]s HAVING count(n) BETWEEN 1 AND count(*) - 1) END
		FROM added`,
		w.insertion(g, relation)+w.onConflict(), w.list(w.keyColumns, "{name}"), len(args)+1, w.list(w.keyColumns, "{stored}"), relation, w.list(w.keyColumns, "{staged}")),
		append(args, len(g.rows))...).Scan(&count, &numbers)
	switch {
	case err != nil:
		return false, err
	case count == len(g.rows):
		g.allUnique()
	case count != len(numbers):
		return false, errors.New("a trigger changes the key's columns, so it cannot be told which rows were new")
	}
	for _, n := range numbers {
		g.rows[n-1].Verdict = nodup.Unique
	}
	return count == len(g.rows), nil
}
