package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/nodup"
)

// respell sets each row's stored key, which is the same for all the keys that the columns find equal.
func (t *Table) respell(ctx context.Context, db DB, rows []*row) error {
	isText := func(c int) bool { return t.columns[c].Type == "text" || t.columns[c].Type == "character varying" }
	if !slices.ContainsFunc(t.keyColumns, func(c int) bool { return !isText(c) }) {
		for _, r := range rows {
			r.stored = nil
			for _, c := range t.keyColumns {
				r.stored = nodup.AppendKeyPart(r.stored, r.cells[c].text)
			}
		}
		return nil
	}
	relation, args := t.asArrays(rows, t.keyColumns)
	result, _ := db.Query(ctx, "SELECT "+t.spellings(stagedKey)+" FROM "+relation+" ORDER BY n", args...)
	for i := 0; result.Next(); i++ {
		rows[i].stored = appendParts(nil, result.RawValues())
	}
	return result.Err()
}

// stagedKey returns the SQL for a staged row's value in a key column.
func stagedKey(c *column, index int) string {
	if c.Category == "S" {
		return fmt.Sprintf("c%d::%s", index, c.Type) // A cast to the full type would cut a long key short, and make it equal another.
	}
	return fmt.Sprintf("c%d::%s", index, c.FullType)
}

// spellings lists, for a value of each key column, a text that equal values share.
// It is stored, so it does not follow the session's time zone or style of dates.
func (t *Table) spellings(value func(c *column, index int) string) string {
	var texts []string
	for _, index := range t.keyColumns {
		c := &t.columns[index]
		v := value(c, index)
		switch {
		case c.Type == "numeric":
			texts = append(texts, "trim_scale("+v+")::text")
		case strings.HasSuffix(c.Type, "citext"):
			texts = append(texts, "lower("+v+"::text)")
		case c.Type == "timestamp with time zone":
			texts = append(texts, "(to_json("+v+" AT TIME ZONE 'UTC') #>> '{}') || 'Z'")
		case c.Category == "D":
			texts = append(texts, "to_json("+v+") #>> '{}'")
		default:
			texts = append(texts, v+"::text")
		}
	}
	return strings.Join(texts, ", ")
}

func appendParts(key []byte, parts [][]byte) []byte {
	for _, part := range parts {
		key = nodup.AppendKeyPart(key, part)
	}
	return key
}
