package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
)

// Lacks returns, in order, the indexes of the events for whose keys the table has no row.
// It costs a look in the index for each, and writes nothing. An event's Key is as for [Table.Decide].
func (t *Table) Lacks(ctx context.Context, tx pgx.Tx, events []nodup.Event) ([]int, error) {
	tx = pg.UnpreparedTx(tx)
	// The index is about a third faster with keys in order.
	sorted := make([]int, len(events))
	for i := range sorted {
		sorted[i] = i
	}
	slices.SortFunc(sorted, func(a, b int) int { return bytes.Compare(events[a].Key, events[b].Key) })
	rows := t.keyRows(events, sorted)
	if _, err := tx.Exec(ctx, "SAVEPOINT nodup"); err != nil {
		return nil, err
	}
	lacking, err := t.lookUp(ctx, tx, rows, 0)
	if err != nil {
		return nil, fmt.Errorf("look for keys in %s: %w", t.name, err)
	}
	for i, sortedIndex := range lacking {
		lacking[i] = sorted[sortedIndex]
	}
	slices.Sort(lacking)
	_, err = tx.Exec(ctx, "RELEASE nodup")
	return lacking, err
}

// keyRows converts only the keys of events, in the order of indexes. A key that cannot be converted becomes NULL, which no row has.
func (t *Table) keyRows(events []nodup.Event, indexes []int) []*row {
	t.mu.Lock()
	defer t.mu.Unlock()
	width := 0
	for _, c := range t.keyColumns {
		width = max(width, c+1)
	}
	all := make([]row, len(events))
	cells := make([]cell, len(events)*width)
	rows := make([]*row, len(events))
	var text []byte
	for i, index := range indexes {
		all[i] = row{Event: &events[index], json: rowOf(&events[index]), cells: cells[i*width:][:width]}
		rows[i] = &all[i]
		if t.fillKey(rows[i], &text) != nil {
			clear(rows[i].cells)
		}
	}
	return rows
}

// lookUp returns the indexes, counted from first, of the rows whose keys the table lacks. If the columns cannot
// hold some key, it halves the rows repeatedly to find which, and counts that one as lacking.
func (t *Table) lookUp(ctx context.Context, tx pgx.Tx, rows []*row, first int) ([]int, error) {
	relation, args := t.asArrays(rows, t.keyColumns)
	// OFFSET keeps the planner from a join, for which it might read the whole table.
	found, _ := tx.Query(ctx, fmt.Sprintf(`SELECT s.n - 1 + $%d FROM %s WHERE NOT EXISTS (SELECT FROM %s AS t WHERE %s OFFSET 0)`,
		len(args)+1, relation, t.name.SQL(), t.sameKey()), append(args, first)...)
	lacking, err := pgx.CollectRows(found, pgx.RowTo[int])
	if pg.RowRefusal(err) == nil {
		return lacking, err
	}
	if _, err := tx.Exec(ctx, "ROLLBACK TO nodup"); err != nil {
		return nil, err
	}
	if len(rows) == 1 {
		return []int{first}, nil
	}
	half := len(rows) / 2
	lacking, err = t.lookUp(ctx, tx, rows[:half], first)
	if err != nil {
		return nil, err
	}
	more, err := t.lookUp(ctx, tx, rows[half:], first+half)
	return append(lacking, more...), err
}
