package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
)

// A note is a fact about a whole table. It is a row of nodup_versions, marked as deleted, with its
// value in place of a rank. So it is dumped, restored and forgotten together with the table's ranks.
type note string

const (
	// sourceNote has the [Source] of the table's changes, as JSON.
	sourceNote note = "source"
	// truncateNote has the rank of the last truncate.
	truncateNote note = "truncate"
	// openedNote has the time in milliseconds, in digits, by which all ranks without a history had been stored.
	openedNote note = "opened"
	// deletedNote and movedNote are followed by a delete's link, and hold the row that it removed.
	deletedNote note = "deleted "
	movedNote   note = "moved "
)

// notePrefix begins the key of every note. No row's key begins with it.
const notePrefix = "\x07"

func (n note) key() []byte { return []byte(notePrefix + n) }

// end returns the first key that sorts after all keys that begin with n's key.
func (n note) end() []byte {
	key := n.key()
	key[len(key)-1]++
	return key
}

func (t *Table) queueNote(b *pgx.Batch, n note, value []byte) {
	_, ranks := t.versionTables()
	b.Queue(`INSERT INTO `+ranks.SQL()+` VALUES ($1::text::regclass, $2, $3, true) ON CONFLICT (target, key) DO UPDATE SET rank = EXCLUDED.rank`,
		t.name.SQL(), n.key(), value)
}

// readNote returns the value of one of these notes that the table has, or nil if it has none of them.
func (t *Table) readNote(ctx context.Context, db DB, notes ...note) (value []byte, err error) {
	_, ranks := t.versionTables()
	var keys [][]byte
	for _, n := range notes {
		keys = append(keys, n.key())
	}
	err = db.QueryRow(ctx, `SELECT (SELECT rank FROM `+ranks.SQL()+` WHERE target = $1::text::regclass AND key = ANY ($2) LIMIT 1)`, t.name.SQL(), keys).Scan(&value)
	return value, err
}

// A Source is a table whose changes are captured. Any of its names may be empty.
type Source struct {
	Server   string `json:"server,omitempty"`
	Database string `json:"db,omitempty"`
	Schema   string `json:"schema,omitempty"`
	Table    string `json:"table,omitempty"`
}

// SourceOf returns the table that a change was made to.
func SourceOf(c *nodup.Capture) Source {
	valid := func(name []byte) string { return strings.ToValidUTF8(string(name), "?") }
	return Source{valid(c.Server), valid(c.Database), valid(c.Schema), valid(c.Table)}
}

// Path joins the names of the database, the schema and the table.
func (s Source) Path() string {
	names := []string{s.Database, s.Schema, s.Table}
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), ".")
}

func (s Source) String() string {
	if s.Server == "" {
		return fmt.Sprintf("%.200q", s.Path())
	}
	return fmt.Sprintf("%.200q on %.100q", s.Path(), s.Server)
}

// CheckSame refuses a change from another source for a table that holds the rows of s. The two would overwrite
// each other, and the positions of two logs cannot be compared.
func (s Source) CheckSame(other Source, table string) error {
	if s == other {
		return nil
	}
	pattern := "{table}"
	switch {
	case s.Table != other.Table:
	case s.Schema != other.Schema:
		pattern = "{schema}_{table}"
	case s.Database != other.Database:
		pattern = "{db}_{table}"
	default:
		pattern = "{server}_{table}"
	}
	return fmt.Errorf("the change is to %s, and %s holds the rows of %s; give each its own table with --table '%s', or empty the table", other, table, s, pattern)
}

// Source returns the table whose changes t has been given, or nil if it has had none.
func (t *Table) Source(ctx context.Context, db DB) (*Source, error) {
	value, err := t.readNote(ctx, pg.Unprepared(db), sourceNote)
	if err != nil {
		return nil, err
	}
	return parseSource(value)
}

func parseSource(value []byte) (source *Source, err error) {
	if value != nil {
		err = json.Unmarshal(value, &source)
	}
	return source, err
}
