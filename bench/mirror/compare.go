package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

func mirrorType(c column) string { return cmp.Or(c.mirrorType, c.sourceType) }

// sourceRows returns statements that give PostgreSQL each table's rows, as the source itself prints them, in source_TABLE.
func (t *trial) sourceRows() (string, error) {
	var sql strings.Builder
	for _, table := range t.source.tables() {
		var expressions []string
		for _, c := range table.allColumns() {
			expressions = append(expressions, "coalesce("+fmt.Sprintf(t.source.hex, cmp.Or(c.text, c.name))+", 'NULL')")
		}
		lines, err := t.admin.query("SELECT " + strings.Join(expressions, ", ") + " FROM " + table.name)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&sql, "%s;\n", table.creation("source_"+table.name, mirrorType))
		for _, line := range lines {
			fmt.Fprintf(&sql, "INSERT INTO source_%s VALUES (%s);\n", table.name, literals(line))
		}
	}
	return sql.String(), nil
}

// literals turns a line of values in hex into SQL.
func literals(line string) string {
	values := strings.Split(line, "\t")
	for i, value := range values {
		text, err := hex.DecodeString(value)
		if err == nil {
			values[i] = "'" + strings.ReplaceAll(string(text), "'", "''") + "'"
		}
	}
	return strings.Join(values, ", ")
}

// compare returns how many rows the source has, and an error unless the mirror has just those.
func (t *trial) compare(ctx context.Context, target *pgx.Conn, sourceRows string) (total int, err error) {
	if _, err := target.Exec(ctx, sourceRows); err != nil {
		return 0, fmt.Errorf("load the source's rows: %w", err)
	}
	var faults []error
	for _, table := range t.source.tables() {
		rows, err := compareKeys(ctx, target, table)
		total += rows
		faults = append(faults, err)
		for _, c := range table.columns {
			faults = append(faults, compareColumn(ctx, target, table, c))
		}
	}
	return total, errors.Join(faults...)
}

func compareKeys(ctx context.Context, target *pgx.Conn, t table) (rows int, err error) {
	var missing, extra int
	err = target.QueryRow(ctx, fmt.Sprintf(`
		SELECT count(s.%[1]s), count(*) FILTER (WHERE m.%[1]s IS NULL), count(*) FILTER (WHERE s.%[1]s IS NULL)
		FROM source_%[2]s s FULL JOIN %[2]s m USING (%[3]s)`, t.key[0], t.name, strings.Join(t.key, ", "))).Scan(&rows, &missing, &extra)
	switch {
	case err != nil:
		return 0, err
	case rows == 0:
		return 0, fmt.Errorf("%s has no rows at the source, so nothing was checked", t.name)
	case missing > 0 || extra > 0:
		return rows, fmt.Errorf("%s lacks %d of the source's %d rows, and has %d others", t.name, missing, rows, extra)
	}
	return rows, nil
}

// comparedAs has a type that can be compared for each that cannot.
var comparedAs = map[string]string{"json": "text", "xml": "text", "point": "text", "public.hstore": "jsonb"}

// compareColumn casts the mirror's values to the column's own type, since a created table may have a wider one.
func compareColumn(ctx context.Context, target *pgx.Conn, t table, c column) error {
	mirrored := "m." + c.name + "::text::" + mirrorType(c)
	// Debezium does not tell an hstore from JSON, or one bit from a boolean, so a created table has the latter.
	switch mirrorType(c) {
	case "public.hstore":
		mirrored = "to_jsonb(m." + c.name + ")"
	case "bit(1)":
		mirrored = "m." + c.name + "::integer"
	}
	as := cmp.Or(comparedAs[mirrorType(c)], mirrorType(c))
	var wrong int
	var example *string
	err := target.QueryRow(ctx, fmt.Sprintf(`
		SELECT count(*), min(format('%%L where the source has %%L', left(m.%[1]s::text, 60), left(s.%[1]s::text, 60)))
		FROM source_%[2]s s JOIN %[2]s m USING (%[3]s) WHERE s.%[1]s::%[4]s IS DISTINCT FROM %[5]s::%[4]s`,
		c.name, t.name, strings.Join(t.key, ", "), as, mirrored)).Scan(&wrong, &example)
	if err != nil {
		return fmt.Errorf("compare %s.%s: %w", t.name, c.name, err)
	}
	if wrong > 0 {
		return fmt.Errorf("%s.%s is wrong in %d rows, such as %s", t.name, c.name, wrong, *example)
	}
	return nil
}
