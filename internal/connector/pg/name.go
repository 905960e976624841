package pg

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// MaxNameBytes is where PostgreSQL silently cuts a name off.
const MaxNameBytes = 63

// A Name is the full name of a table.
type Name struct{ Schema, Table string }

// SQL returns the name quoted for a statement.
func (n Name) SQL() string { return pgx.Identifier{n.Schema, n.Table}.Sanitize() }

func (n Name) String() string { return n.Schema + "." + n.Table }

// Quote quotes any text for use as an identifier in a statement.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }

var tableName = regexp.MustCompile(`^(?:("(?:[^"\x00]|"")+"|[^."\x00][^.\x00]*)\.)?("(?:[^"\x00]|"")+"|[^."\x00][^.\x00]*)$`)

// Resolve finds the table that a user means by "table" or "schema.table". Either
// part may be in double quotes, and one that is not also matches in lower case.
// If there is no such table, the name is where it would be created.
func Resolve(ctx context.Context, db DB, text string) (n Name, exists bool, err error) {
	parts := tableName.FindStringSubmatch(text)
	if parts == nil {
		return n, false, fmt.Errorf("%q is no table name; want table or schema.table", text)
	}
	var exact, folded pgx.Identifier
	for _, part := range parts[1:] {
		lower := strings.ToLower(part)
		if len(part) > 2 && part[0] == '"' && part[len(part)-1] == '"' {
			part = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
			lower = part
		}
		if len(part) > MaxNameBytes {
			return n, false, fmt.Errorf("the name %q is over PostgreSQL's limit of %d bytes", part, MaxNameBytes)
		} else if part != "" {
			exact = append(exact, part)
			folded = append(folded, lower)
		}
	}
	err = db.QueryRow(ctx, `SELECT nspname, relname FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace
		WHERE c.oid = coalesce(to_regclass($1), to_regclass($2))`, exact.Sanitize(), folded.Sanitize()).Scan(&n.Schema, &n.Table)
	if !errors.Is(err, pgx.ErrNoRows) {
		return n, err == nil, err
	}
	n = Name{Schema: exact[0], Table: exact[len(exact)-1]}
	if len(exact) == 1 {
		return n, false, db.QueryRow(ctx, `SELECT coalesce(current_schema(), 'public')`).Scan(&n.Schema)
	}
	return n, false, nil
}

// Ensure runs statements that create the table n, unless it exists. Callers that race to create it take turns, and
// a caller that finds it needs no right to create tables.
func Ensure(ctx context.Context, db DB, n Name, statements string) error {
	const exists = `SELECT EXISTS (SELECT FROM pg_class JOIN pg_namespace s ON s.oid = relnamespace WHERE nspname = $1 AND relname = $2)`
	var found bool
	if err := db.QueryRow(ctx, exists, n.Schema, n.Table).Scan(&found); err != nil || found {
		return err
	}
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('nodup'), hashtext($1))`, n.SQL()); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, exists, n.Schema, n.Table).Scan(&found); err != nil || found {
			return err
		}
		_, err := tx.Exec(ctx, statements)
		return err
	})
	if err != nil {
		return fmt.Errorf("create table %s: %w", n, err)
	}
	return nil
}
