package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/record/jsonscan"
)

// A comparedValue says where in the table a field of [Options.Compare] is stored.
type comparedValue struct {
	column int
	// path leads to the value within a column of JSON. It is empty if the value is the whole column.
	path []string
}

// findCompared locates the fields of Compare. Its error finishes a sentence that begins with the table's name.
func (t *Table) findCompared() error {
	fields, err := identity.Parse(t.Compare)
	if err != nil {
		return err
	}
	t.compared = nil
	for _, f := range fields.Fields() {
		before := len(t.compared)
		for _, path := range identity.SelectJSON([]identity.Field{f}).Paths() {
			t.compared = t.appendHolders(t.compared, path)
		}
		// A table that grows gets the column with the first record that has the field.
		if len(t.compared) == before && (!t.grows || !f.InPayload()) {
			return fmt.Errorf("has no column for --compare %s, so its rows cannot be compared by that; name one with --column COLUMN=PATH (it has %s)", f, t.allNames())
		}
	}
	return nil
}

// appendHolders appends the columns that hold the value at path, alone or within JSON.
func (t *Table) appendHolders(found []comparedValue, path []jsonscan.Step) []comparedValue {
	add := func(column int, within []jsonscan.Step) {
		kind := t.columns[column].Type
		if len(within) == 0 || kind == "json" || kind == "jsonb" || strings.HasSuffix(kind, "[]") {
			found = append(found, comparedValue{column, stepNames(within)})
		} else {
			found = append(found, comparedValue{column: column}) // Text can only be compared whole.
		}
	}
	for _, n := range t.named {
		if n.whole {
			add(n.index, path)
			continue
		}
		for _, own := range identity.SelectJSON([]identity.Field{n.field}).Paths() {
			if len(own) <= len(path) && slices.Equal(own, path[:len(own)]) {
				add(n.index, path[len(own):])
			}
		}
	}
	// Records most likely have meta.amount within meta, which does not fill a column meta_amount.
	mayBeNested := strings.ContainsAny(path[0].Name, ".[") && t.Dialect != CSV && !t.grows
	if !path[0].Element && !mayBeNested {
		if column := t.columnOf(path[0].Name); column != noColumn {
			add(column, path[1:])
		}
	}
	return found
}

func stepNames(path []jsonscan.Step) []string {
	names := make([]string, len(path))
	for i, step := range path {
		names[i] = step.Name
		if step.Element {
			names[i] = strconv.Itoa(step.Index)
		}
	}
	return names
}

// findConflicts gives the verdict Conflict to each Duplicate whose row in the table has other values.
// Invariant: a row stays a Duplicate only if the table has shown one like it.
func (w writer) findConflicts(ctx context.Context, rows []*row) error {
	if len(w.compared) == 0 {
		return nil
	}
	refused := slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return r.Verdict != nodup.Duplicate })
	if len(refused) == 0 {
		return nil
	}
	columns := slices.Clone(w.keyColumns)
	for _, v := range w.compared {
		if !slices.Contains(columns, v.column) {
			columns = append(columns, v.column)
		}
	}
	relation, args := w.asArrays(refused, columns)
	var alike []string
	for _, column := range w.keyColumns {
		alike = append(alike, w.list([]int{column}, "t.{name} = s.{stored}"))
	}
	for _, v := range w.compared {
		args = append(args, v.path)
		stored := fmt.Sprintf("(to_jsonb(%s) #> $%d::text[])", w.list([]int{v.column}, "t.{name}"), len(args))
		given := fmt.Sprintf("(to_jsonb(%s) #> $%d::text[])", w.list([]int{v.column}, "s.{stored}"), len(args))
		// As in a key, 7.0 is 7, "7" is 7, and an empty value is none.
		alike = append(alike, fmt.Sprintf("(%s = %s OR coalesce(%[1]s #>> '{}', '') = coalesce(%[2]s #>> '{}', ''))", stored, given))
	}
	// OFFSET 0 forces an index lookup for each row. The planner might otherwise read the whole table for a join.
	query := fmt.Sprintf("SELECT s.n FROM %s WHERE NOT EXISTS (SELECT FROM %s AS t WHERE %s OFFSET 0)", relation, w.name.SQL(), strings.Join(alike, " AND "))
	result, _ := w.tx.Query(ctx, query, args...) // Reading the rows returns the error of Query.
	numbers, err := pgx.CollectRows(result, pgx.RowTo[int])
	for _, n := range numbers {
		refused[n-1].Verdict = nodup.Conflict
	}
	return err
}
