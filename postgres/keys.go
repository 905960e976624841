package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
)

// Keys reads the keys that a table or view holds. It needs no index, and writes nothing.
//
// A column may change how a key is written: a uuid loses its capitals, and a number its leading zeros. So Keys
// gives each value one spelling, and can bring other keys into the same spelling.
type Keys struct {
	table *Table
	db    DB
}

// OpenKeys finds the columns of o's Key, by its Table and Columns. Its Dialect and TimeFormat are those of the keys to respell.
func OpenKeys(ctx context.Context, db DB, o Options) (*Keys, error) {
	db = pg.Unprepared(db)
	t, exists, err := resolve(ctx, db, o)
	if err != nil {
		return nil, err
	} else if !exists {
		return nil, fmt.Errorf("%s: %w", t.name, ErrNoTable)
	}
	return &Keys{t, db}, t.findColumns(ctx, db)
}

// Scan calls visit with the rows as events, each of which has a Key or is Invalid. It is one statement, so it sees
// one snapshot, and db is busy until it returns.
func (k *Keys) Scan(ctx context.Context, visit func([]nodup.Event) error) error {
	const batchEvents, batchBytes = 4096, 1 << 20
	t := k.table
	rows, _ := k.db.Query(ctx, "SELECT "+t.spellings(func(c *column, _ int) string { return pg.Quote(c.Name) })+" FROM "+t.name.SQL())
	defer rows.Close()
	var events []nodup.Event
	var text []byte
	for rows.Next() {
		start := len(text)
		var e nodup.Event
		text = appendParts(text, rows.RawValues())
		e.Key = text[start:]
		e.Err = k.checkPresent(rows.RawValues())
		if e.Err != nil {
			e.Key = nil
			e.Verdict = nodup.Invalid
		}
		events = append(events, e)
		if len(events) == batchEvents || len(text) >= batchBytes {
			if err := visit(events); err != nil {
				return err
			}
			events = events[:0]
			text = text[:0]
		}
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("read %s: %w", t.name, err)
	}
	return visit(events)
}

// checkPresent refuses a row that lacks a required part of the key, or all of them, as a record would be refused.
func (k *Keys) checkPresent(parts [][]byte) error {
	none := !slices.ContainsFunc(parts, func(part []byte) bool { return len(part) > 0 })
	for i, part := range parts {
		if n := &k.table.named[i]; len(part) == 0 && (none || !n.field.Optional()) {
			return fmt.Errorf("column %q is NULL or empty", k.table.columns[n.index].Name)
		}
	}
	return nil
}

// Respell gives events the keys that Scan would give their rows. One whose key the columns cannot hold becomes Invalid.
func (k *Keys) Respell(ctx context.Context, events []nodup.Event) error {
	t := k.table
	var rows []*row
	var text []byte
	for i := range events {
		if !events[i].NeedsVerdict() {
			continue
		}
		r := &row{Event: &events[i], json: rowOf(&events[i]), cells: make([]cell, len(t.columns))}
		if err := k.fill(r, &text); err != nil {
			r.Verdict = nodup.Invalid
			r.Err = err
		} else {
			rows = append(rows, r)
		}
	}
	return k.respell(ctx, rows)
}

// fill sets the key cells of r. It is less strict than [Table.fillKey], as another tool may have written the
// table.
func (k *Keys) fill(r *row, text *[]byte) (err error) {
	if r.origin, err = k.table.originOf(r.Event); err != nil {
		return err
	}
	rest := r.Key
	for i, c := range k.table.keyColumns {
		var part []byte
		if part, rest, err = nodup.CutKeyPart(room(text), rest); err != nil {
			return err
		}
		if len(part) == 0 {
			continue
		}
		if r.cells[c], err = k.table.convertKey(r, i, keep(text, part), text); err != nil {
			return err
		}
	}
	if len(rest) > 0 {
		return errors.New("the record is a tombstone, which has no row")
	}
	return k.table.checkDates(r)
}

// respell gives rows their keys in the table's spelling. If the database refuses a key, it halves the rows
// repeatedly to find which.
func (k *Keys) respell(ctx context.Context, rows []*row) error {
	err := k.table.respell(ctx, k.db, rows)
	switch refusal := pg.RowRefusal(err); {
	case err == nil:
		for _, r := range rows {
			r.Key = r.stored
		}
	case refusal == nil:
		return fmt.Errorf("spell keys as %s does: %w", k.table.name, err)
	case len(rows) == 1:
		rows[0].Verdict = nodup.Invalid
		rows[0].Err = refusal
	default:
		if err := k.respell(ctx, rows[:len(rows)/2]); err != nil {
			return err
		}
		return k.respell(ctx, rows[len(rows)/2:])
	}
	return nil
}
