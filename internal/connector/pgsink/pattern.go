package pgsink

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/postgres"
)

// A Pattern is a table's name in which {server}, {db}, {schema} and {table} stand for those of a change's source.
type Pattern string

// SameName gives each source table the table of its own name.
const SameName Pattern = "{table}"

var (
	placeholder = regexp.MustCompile(`\{(server|db|schema|table)\}`)
	simpleName  = regexp.MustCompile(`^\w+$`)
)

// Varies reports whether p has any placeholder.
func (p Pattern) Varies() bool { return placeholder.MatchString(string(p)) }

// Check refuses braces that are no placeholder, unless they are in quotes.
func (p Pattern) Check() error {
	rest := placeholder.ReplaceAllString(string(p), "")
	switch {
	case p.Varies() && (strings.Contains(rest, `"`) || strings.Count(rest, ".") > 1):
		return fmt.Errorf("--table %s: a pattern is table or schema.table, without quotes", p)
	case strings.ContainsAny(rest, "{}") && !strings.Contains(rest, `"`):
		return fmt.Errorf("--table %s: a pattern may have {server}, {db}, {schema} and {table}", p)
	}
	return nil
}

func (p Pattern) hasVaryingSchema() bool {
	schema, _, qualified := strings.Cut(string(p), ".")
	return qualified && Pattern(schema).Varies()
}

// home returns the table name under which a job's position is stored. It is in the pattern's schema if that is
// fixed.
func (p Pattern) home() string {
	if p.hasVaryingSchema() {
		return pg.Quote(string(p))
	}
	return string(p)
}

var errUnnamed = errors.New("the change does not name its source, so --table must name one table; " +
	"or have ExtractNewRecordState add the fields that the pattern needs, as with add.fields=table")

// nameFor returns the name of a source's table, as --table would spell it.
func (p Pattern) nameFor(s postgres.Source) (name string, err error) {
	if !p.Varies() {
		return string(p), nil
	}
	// What MySQL and MongoDB call a database is a schema in PostgreSQL.
	names := map[string]string{"{server}": s.Server, "{db}": s.Database, "{schema}": cmp.Or(s.Schema, s.Database), "{table}": s.Table}
	parts := strings.Split(string(p), ".")
	for i, part := range parts {
		part = placeholder.ReplaceAllStringFunc(part, func(which string) string {
			if names[which] == "" {
				err = errUnnamed
			}
			return names[which]
		})
		if len(part) > pg.MaxNameBytes || strings.Contains(part, "\x00") {
			err = fmt.Errorf("PostgreSQL allows no table the name %.80q, as a name has at most %d bytes and no NUL", part, pg.MaxNameBytes)
		}
		// Without quotes, a name also finds a table that has it in lower case.
		if !simpleName.MatchString(part) {
			part = pg.Quote(part)
		}
		parts[i] = part
	}
	return strings.Join(parts, "."), err
}

// CheckTableKey refuses what is not of the form TABLE=KEY.
func CheckTableKey(text string) error {
	table, key, _ := strings.Cut(text, "=")
	if table == "" || key == "" {
		return fmt.Errorf("--table-key %s: want TABLE=KEY, as in order_lines=order_id,line", text)
	}
	if _, err := identity.Parse(key); err != nil {
		return fmt.Errorf("--table-key %s: %w", text, err)
	}
	return nil
}

// keyFor returns the key from the last entry of tableKeys that names the source, or the empty string if none does.
func keyFor(tableKeys []string, s postgres.Source) (key string) {
	for _, text := range tableKeys {
		table, own, _ := strings.Cut(text, "=")
		if strings.HasSuffix("."+s.Path(), "."+table) {
			key = own
		}
	}
	return key
}
