package postgres

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/debezium"
	"example.com/nodup/internal/record/jsonscan"
)

// This file fills in the large values that Debezium has left out of a change because they are unchanged.
// Mostly the row that is being replaced has them. A change of primary key is a delete and a create
// with the same link, and there the deleted row has them.

func hasPlaceholder(object []byte) bool {
	if !debezium.MayHoldPlaceholder(object) {
		return false
	}
	for _, raw := range jsonscan.Members(object) {
		if debezium.IsPlaceholder(raw) {
			return true
		}
	}
	return false
}

func (r *row) lacksValues() bool {
	return slices.ContainsFunc(r.cells, func(c cell) bool { return c.unchanged || c.partial })
}

func (r *row) link() string {
	if r.capture() == nil {
		return ""
	}
	return string(r.capture().Link)
}

// takesDeletedRow reports whether r may be the second half of a change of key, and needs the row of the first.
func (r *row) takesDeletedRow() bool { return r.link() != "" && !r.deletes() && r.lacksValues() }

func noEarlierValue(columns string) error {
	return rowFault{fmt.Errorf("the value for column %s %w", columns, debezium.ErrNoEarlierValue)}
}

// after returns r with the values that it leaves unchanged taken from the row before it.
func (w writer) after(r, before *row) (*row, error) {
	if !r.lacksValues() {
		return r, nil
	}
	filled := *r
	filled.cells = slices.Clone(r.cells)
	for c, own := range r.cells {
		var err error
		earlier := before.cells[c]
		switch {
		case own.partial:
			filled.cells[c].partial = false
			filled.cells[c].text, err = debezium.FillPlaceholders(nil, own.text, earlier.text)
		case own.unchanged && earlier.text == nil && !earlier.unchanged:
			return nil, noEarlierValue(pg.Quote(w.columns[c].Name))
		case own.unchanged:
			filled.cells[c] = earlier
		}
		if err != nil {
			return nil, rowFault{err}
		}
	}
	return &filled, nil
}

// update writes rows that leave the same columns unchanged, and so must be in the table. The large values stay where they are.
func (w writer) update(ctx context.Context, g *group, names []string) error {
	var set []string
	for _, name := range names {
		if c := w.exactly(name); slices.Contains(g.columns, c) {
			set = append(set, w.list([]int{c}, "{name} = s.{value}"))
		} else {
			set = append(set, pg.Quote(name)+" = DEFAULT")
		}
	}
	unchanged := slices.DeleteFunc(slices.Clone(g.columns), func(c int) bool { return !g.rows[0].cells[c].unchanged })
	if set == nil {
		set = []string{w.list(unchanged[:1], "{name} = t.{name}")}
	}
	// A placeholder never stands for NULL.
	matches := fmt.Sprintf("(%s) = (%s) AND num_nulls(%s) = 0", w.list(w.keyColumns, "t.{name}"), w.list(w.keyColumns, "s.{value}"), w.list(unchanged, "t.{name}"))

	relation, args, err := w.stage(ctx, g.rows, g.columns)
	if err != nil {
		return err
	}
	tag, err := w.tx.Exec(ctx, fmt.Sprintf("UPDATE %s AS t SET %s FROM %s WHERE %s", w.name.SQL(), strings.Join(set, ", "), relation, matches), args...)
	if err != nil || int(tag.RowsAffected()) == len(g.rows) {
		return err
	}
	// A trigger may have skipped rows that are there.
	var lacking bool
	err = w.tx.QueryRow(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s WHERE NOT EXISTS (SELECT FROM %s AS t WHERE %s))", relation, w.name.SQL(), matches), args...).Scan(&lacking)
	if err == nil && lacking {
		return noEarlierValue(w.list(unchanged, "{name}"))
	}
	return err
}

// selectRow returns a query for the table's row with r's key, as a JSON object with the text of some columns.
func (w writer) selectRow(r *row, columns []int) (query string, args []any) {
	var names []string
	for _, c := range columns {
		names = append(names, w.columns[c].Name)
	}
	relation, args := w.asArrays([]*row{r}, w.keyColumns)
	args = append(args, names)
	return fmt.Sprintf("SELECT convert_to(json_object($%d::text[], ARRAY[%s])::text, 'UTF8') FROM %s AS t, %s WHERE (%s) = (%s)", len(args),
		w.list(columns, "t.{name}::text"), w.name.SQL(), relation, w.list(w.keyColumns, "t.{name}"), w.list(w.keyColumns, "s.{value}")), args
}

// parseRow reads a result of selectRow, or nil, which has no values.
func (w writer) parseRow(object []byte) (*row, error) {
	r := &row{cells: make([]cell, len(w.columns))}
	if object == nil {
		return r, nil
	}
	var texts map[string]*string
	if err := json.Unmarshal(object, &texts); err != nil {
		return nil, err
	}
	for c := range w.columns {
		if text := texts[w.columns[c].Name]; text != nil {
			r.cells[c] = cell{text: []byte(*text), given: true}
		}
	}
	return r, nil
}

// currentRow returns what the table has for the values that r lacks.
func (w writer) currentRow(ctx context.Context, r *row) (*row, error) {
	var lacking []int
	for c, cell := range r.cells {
		if cell.unchanged || cell.partial {
			lacking = append(lacking, c)
		}
	}
	var object []byte
	query, args := w.selectRow(r, lacking)
	if err := w.tx.QueryRow(ctx, query, args...).Scan(&object); err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return nil, err
	}
	return w.parseRow(object)
}

// The note of a deleted row is uint64(Unix time, big-endian) and then the row.
const noteTimeBytes = 8

// movedRowLife is how long the row of a key that has changed waits for a create in another partition.
const movedRowLife = 7 * 24 * time.Hour

func noteTime(at time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(at.Unix())) }

// keepRow saves in a note the row that r is about to delete, if there is one, for a create that may come in a
// later transaction.
func (w writer) keepRow(ctx context.Context, r *row) error {
	columns := make([]int, len(w.columns))
	for c := range columns {
		columns[c] = c
	}
	kind := deletedNote
	if r.capture().Moved {
		kind = movedNote
	}
	_, ranks := w.versionTables()
	query, args := w.selectRow(r, columns)
	_, err := w.tx.Exec(ctx, fmt.Sprintf(`INSERT INTO %s SELECT $%d::text::regclass, $%d::bytea, $%d::bytea || object, true FROM (%s) AS kept(object)
		ON CONFLICT (target, key) DO UPDATE SET rank = EXCLUDED.rank`, ranks.SQL(), len(args)+1, len(args)+2, len(args)+3, query),
		append(args, w.name.SQL(), (kind+note(r.link())).key(), noteTime(time.Now()))...)
	return err
}

// keptRow returns the row that was deleted with r's link, or nil.
func (w writer) keptRow(ctx context.Context, r *row) (*row, error) {
	value, err := w.readNote(ctx, w.tx, deletedNote+note(r.link()), movedNote+note(r.link()))
	if err != nil || value == nil {
		return nil, err
	}
	return w.parseRow(value[noteTimeBytes:])
}

// queuePruneDeletedRows drops the saved rows that no create can still need, now that newest is the table's newest
// change.
func (w writer) queuePruneDeletedRows(b *pgx.Batch, accepted []*row, newest *row) {
	var arrived [][]byte
	for _, r := range accepted {
		if r.link() != "" && !r.deletes() && r.capture().Moved {
			arrived = append(arrived, (movedNote + note(r.link())).key())
		}
	}
	awaited := deletedNote
	if newest.deletes() {
		awaited += note(newest.link())
	}
	_, ranks := w.versionTables()
	const between = ` WHERE target = $1::text::regclass AND key >= $2 AND key < $3 AND `
	b.Queue(`DELETE FROM `+ranks.SQL()+between+`key <> $4`, w.name.SQL(), deletedNote.key(), deletedNote.end(), awaited.key())
	b.Queue(`DELETE FROM `+ranks.SQL()+between+`(key = ANY ($4) OR substring(rank FOR 8) < $5)`,
		w.name.SQL(), movedNote.key(), movedNote.end(), arrived, noteTime(time.Now().Add(-movedRowLife)))
}

// deletesFirst puts each create that needs a deleted row after its delete, and the later changes of its
// key after it. The two have different keys, so they may come from different partitions, in either order.
func deletesFirst(rows []*row) []*row {
	coming := map[string]bool{} // the links of the deletes that are not placed yet
	for _, r := range rows {
		if r.deletes() && r.link() != "" {
			coming[r.link()] = true
		}
	}
	placed := make([]*row, 0, len(rows))
	held := map[string][]*row{}      // by key
	waiting := map[string][]string{} // the keys that are held for each link
	var place func(r *row)
	place = func(r *row) {
		key := string(r.stored)
		switch {
		case held[key] != nil:
			held[key] = append(held[key], r)
			return
		case coming[r.link()] && r.takesDeletedRow():
			held[key] = []*row{r}
			waiting[r.link()] = append(waiting[r.link()], key)
			return
		}
		placed = append(placed, r)
		if !r.deletes() || !coming[r.link()] {
			return
		}
		delete(coming, r.link())
		for _, key := range waiting[r.link()] {
			released := held[key]
			delete(held, key)
			for _, r := range released {
				place(r)
			}
		}
	}
	for _, r := range rows {
		place(r)
	}
	if len(held) > 0 {
		return rows // They wait for each other, as no real changes do.
	}
	return placed
}
