package codec

import (
	"fmt"

	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/sql/syntax"
)

// Object returns the JSON object that the current row is read from. Only JSON and Debezium have one.
func (r *Reader) Object() []byte { return r.object }

// Names lists the columns.
func (r *Reader) Names() (names []string) {
	for _, c := range r.columns {
		names = append(names, c.Name)
	}
	return names
}

// Cells returns the fields of a valid record of CSV. They are valid until the next call.
func (r *Reader) Cells(record []byte) [][]byte {
	cells, _, _ := r.split(record)
	return cells
}

// missing returns the error for a row that has no member for a NOT NULL column.
func (r *Reader) missing(c *Column) error {
	hint := ""
	if near := identity.Member(c.Name).NearMiss(r.object, r.Names()); near != "" {
		hint = fmt.Sprintf(" (did you mean %.48q?)", near)
	}
	return fmt.Errorf("column %s: %w%s", syntax.Quote(c.Name), errNull, hint)
}
