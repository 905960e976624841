package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/jsonscan"
)

// A column describes one column of a table, as the catalog has it.
type column struct {
	Name   string
	Number int16
	// Type has no length or scale: a cast to those would cut a value short, where an assignment refuses it.
	Type, FullType string
	// Category is the type's category in pg_type: S for strings, N for numbers, A for arrays.
	Category string
	// Scalar is pg_type's name for the type, or for that of an array's elements, such as int4. ScalarCategory is its category.
	Scalar, ScalarCategory string
	// Modifier is the length or the precision, as the catalog packs it, or -1.
	Modifier int
	// Defaulted says that the column has a value of its own for a row that gives none. Computed says that it takes
	// no other value.
	Defaulted, Computed bool
	// GuessesDates is set for a column of dates or timestamps if nobody has chosen whether the day or the month
	// comes first, so that the server's default would decide.
	GuessesDates bool

	// format is how the user says that the column's values are written. subject is the column's name in
	// [Options.Learned].
	format, subject string
	// collate is the clause by which the unique index compares a key's text, and loose says that it finds different texts equal.
	collate string
	loose   bool
}

func (c *column) isJSON() bool { return c.Scalar == "jsonb" || c.Scalar == "json" }

func (c *column) isClock() bool { return c.Scalar == "time" || c.Scalar == "timetz" }

func (c *column) isTimestamp() bool { return c.Scalar == "timestamp" || c.Scalar == "timestamptz" }

// takesEmpty reports whether an empty string is a value for c, rather than NULL. More types take one from
// Debezium, which always writes NULL as null.
func (c *column) takesEmpty(d Dialect) bool {
	return c.ScalarCategory == "S" || d == Debezium && (c.ScalarCategory == "E" || slices.Contains(typesWithEmpty, c.Scalar))
}

var typesWithEmpty = []string{"bit", "varbit", "xml", "ltree", "tsvector"}

// bitLength returns the length of a bit column, or zero if the length varies.
func (c *column) bitLength() int {
	if c.Scalar != "bit" {
		return 0
	}
	return max(c.Modifier, 0)
}

// scale returns how many digits follow the point in a numeric or in money, if that is fixed.
func (c *column) scale() (digits int, fixed bool) {
	if c.Scalar == "money" {
		return 2, true // This is Debezium's default, whatever the currency.
	}
	// The modifier's lowest 11 bits, after a header, are the scale with a sign.
	const header, signBit = 4, 1 << 10
	bits := (c.Modifier - header) & (2*signBit - 1)
	return (bits ^ signBit) - signBit, c.Modifier >= 0
}

// readColumns reads a table's columns from the catalog. It resolves a domain to its base type, and an array to the
// type of its elements.
func readColumns(ctx context.Context, db DB, name pg.Name) ([]column, error) {
	choseDateOrder, err := pg.ChoseDateOrder(ctx, db)
	if err != nil {
		return nil, err
	}
	rows, _ := db.Query(ctx, `
		SELECT attname, attnum, format_type(base.oid, -1), format_type(atttypid, atttypmod), t.typcategory::text,
			scalar.typname::text, scalar.typcategory::text, greatest(atttypmod, t.typtypmod, element.typtypmod),
			atthasdef OR attidentity <> '' OR t.typdefault IS NOT NULL, attgenerated <> '' OR attidentity = 'a',
			t.typcategory = 'D' AND base.oid NOT IN ('time'::regtype, 'timetz'::regtype) AND NOT $2
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
			JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
			JOIN pg_type element ON element.oid = CASE WHEN base.typcategory = 'A' AND base.typelem <> 0 THEN base.typelem ELSE base.oid END
			JOIN pg_type scalar ON scalar.oid = coalesce(nullif(element.typbasetype, 0), element.oid)
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, name.SQL(), choseDateOrder)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[column])
}

// checkIndex fails unless the table has a unique index on just the key's columns, which ON CONFLICT can use.
func (t *Table) checkIndex(ctx context.Context, db DB) error {
	var numbers []int16
	for _, c := range t.keyColumns {
		numbers = append(numbers, t.columns[c].Number)
	}
	var found, isTable bool
	err := db.QueryRow(ctx, `SELECT EXISTS (
		SELECT FROM pg_index, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1]) AS k(columns)
		WHERE indrelid = $1::text::regclass AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
			AND columns @> $2 AND columns <@ $2), relkind IN ('r', 'p')
		FROM pg_class WHERE oid = $1::text::regclass`, t.name.SQL(), numbers).Scan(&found, &isTable)
	switch {
	case err != nil:
		return err
	case !isTable:
		return fmt.Errorf("%s is a view or the like; name the table that holds its rows", t.name)
	case found:
		return t.readCollations(ctx, db, numbers)
	}
	return fmt.Errorf("table %s has no unique index on just the key's columns, so it would take duplicates; add one:\n  ALTER TABLE %s ADD UNIQUE (%s);",
		t.name, t.name.SQL(), t.list(t.keyColumns, "{name}"))
}

// PrimaryKeyFields returns the fields of a JSON row that fill the columns of a table's primary key, or
// nothing if it has none. A column that the row does not fill stands for a field of its own name.
func PrimaryKeyFields(ctx context.Context, db DB, table string, row []byte) ([]string, error) {
	db = pg.Unprepared(db)
	name, _, err := pg.Resolve(ctx, db, table)
	if err != nil {
		return nil, err
	}
	rows, _ := db.Query(ctx, `SELECT attname::text FROM pg_index, unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS k(number, place), pg_attribute
		WHERE indrelid = $1::text::regclass AND indisprimary AND attrelid = indrelid AND attnum = number ORDER BY place`, name.SQL())
	fields, err := pgx.CollectRows(rows, pgx.RowTo[string])

	// A column finds its field by the rule by which a field finds its column.
	var members mapping
	for member := range jsonscan.Members(row) {
		members.columns = append(members.columns, column{Name: member})
	}
	for i, field := range fields {
		if found := members.find(field); found != noColumn {
			fields[i] = members.columns[found].Name
		}
	}
	return fields, err
}
