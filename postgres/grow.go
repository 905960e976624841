package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
)

// growAndDecide is like Decide, but also adds any columns that the events need, in the same transaction.
func (t *Table) growAndDecide(ctx context.Context, tx pgx.Tx, events []nodup.Event) error {
	tx = pg.UnpreparedTx(tx)
	current := t
	if grown := t.grown.Load(); grown != nil {
		current = grown
	}
	if !current.isBlank {
		if err := current.Decide(ctx, tx, events); !errors.Is(err, ErrNewField) {
			return err
		}
	}

	// Under a savepoint, a record that is refused leaves the table's columns as they were.
	return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		grown, err := current.grow(ctx, tx, events)
		if err != nil {
			return err
		}
		// Columns that this transaction has added may yet be rolled back, so later ones cannot count on them.
		var altered bool
		err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_locks
			WHERE pid = pg_backend_pid() AND relation = $1::text::regclass AND mode = 'AccessExclusiveLock')`, t.name.SQL()).Scan(&altered)
		if err != nil {
			return err
		}
		if !altered {
			t.grown.Store(grown)
		}
		return cmp.Or(grown.Decide(ctx, tx, events), events[0].Err)
	})
}

func (t *Table) grow(ctx context.Context, tx pgx.Tx, events []nodup.Event) (*Table, error) {
	t.mu.Lock()
	o := t.Options
	o.Learned = maps.Clone(o.Learned)
	t.mu.Unlock()
	return CreateTable(ctx, tx, o, events)
}

// checkBlank reports whether nodup created the table, and no record has shaped it yet. It keeps no lock.
func (t *Table) checkBlank(ctx context.Context, db DB) (blank bool, err error) {
	if !t.created || len(t.columns) > len(t.named) {
		return false, nil
	}
	for _, n := range t.named {
		if !n.whole && t.columns[n.index].FullType != "text" {
			return false, nil
		}
	}
	tx, err := db.Begin(ctx)
	if err != nil {
		return false, err
	}
	err = tx.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM `+t.name.SQL()+`)`).Scan(&blank)
	return blank, errors.Join(err, tx.Rollback(ctx))
}

// settleTypes gives the columns of a table that is still blank the types that its first record would have created them with.
func (t *Table) settleTypes(ctx context.Context, db DB, rows []*row) error {
	if blank, err := t.checkBlank(ctx, db); err != nil || !blank || len(rows) == 0 {
		return err
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return t.retypeBlank(ctx, tx, t.namedTypes(rows)) })
}

func (t *Table) retypeBlank(ctx context.Context, tx pgx.Tx, types []string) error {
	if _, err := tx.Exec(ctx, "LOCK "+t.name.SQL()); err != nil {
		return err
	}
	if blank, err := t.checkBlank(ctx, tx); err != nil || !blank {
		return err
	}
	var clauses []string
	for i, n := range t.named {
		if c := &t.columns[n.index]; c.FullType != types[i] {
			clauses = append(clauses, fmt.Sprintf("ALTER %s TYPE %s USING NULL", pg.Quote(c.Name), types[i]))
			c.FullType = types[i]
		}
	}
	if clauses == nil {
		return nil
	}
	_, err := tx.Exec(ctx, "ALTER TABLE "+t.name.SQL()+" "+strings.Join(clauses, ", "))
	return err
}
