package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/nodup"
	"example.com/nodup/internal/identity"
	"example.com/nodup/internal/jsonscan"
	"example.com/nodup/internal/pg"
)

const (
	// maxCreatedColumns keeps a row within a page, even if every value is moved out of it.
	maxCreatedColumns = 400
	// growsComment marks the tables that CreateTable made. A comment follows its table through a rename or a dump.
	growsComment = "nodup adds a column for each new field"
)

// ErrNewField is returned for a record with a field that a table from [CreateTable]
// has no column for yet. Nothing was written: give that function the record, and try again.
var ErrNewField = errors.New("a field has no column yet")

// CreateTable is [OpenTable] for a table that may not exist yet. It is then
// created with the key as its primary key, and a column for each field of the
// sample's rows: numeric, boolean or jsonb if all its values are such, otherwise text.
// A table that was created so gets the columns that it lacks.
func CreateTable(ctx context.Context, db DB, o Options, sample []nodup.Event) (*Table, error) {
	db = pg.Unprepared(db)
	t, exists, err := resolve(ctx, db, o)
	if err != nil {
		return nil, err
	}
	var rows [][]byte
	for i := range sample {
		if sample[i].NeedsVerdict() {
			rows = append(rows, rowOf(&sample[i]))
		}
	}
	if !exists {
		for _, n := range t.named {
			if !isColumnName(n.columnName()) {
				return nil, fmt.Errorf("PostgreSQL allows no column the name %q; give it another with --column COLUMN=%s", n.columnName(), n.field)
			}
		}
		if err := pg.Ensure(ctx, db, t.name, t.creation(rows)); err != nil {
			return nil, err
		}
	}
	// A writer locks the table before its versions, which opening locks. In the other order the two would deadlock.
	if err := t.inspect(ctx, db); err != nil {
		return nil, err
	}
	added := t.newColumns(rows)
	if added == nil {
		return OpenTable(ctx, db, o)
	}
	if _, err := db.Exec(ctx, "ALTER TABLE "+t.name.SQL()+" ADD IF NOT EXISTS "+strings.Join(added, ", ADD IF NOT EXISTS ")); err != nil {
		return nil, fmt.Errorf("add the columns %s to %s: %w", strings.Join(added, ", "), t.name, err)
	}
	if exists {
		t.Log.Info(fmt.Sprintf("added to %s the columns %s", t.name, strings.Join(added, ", ")))
	}
	return OpenTable(ctx, db, o)
}

// creation makes a table with just the named columns.
func (t *Table) creation(rows [][]byte) string {
	kinds := make([]string, len(t.named))
	var record identity.Record
	for _, json := range rows {
		if record.ReadJSON(t.selector, json) == nil {
			for i := range kinds {
				kinds[i] = widen(kinds[i], record.Raw(i))
			}
		}
	}
	var columns, key []string
	for i, n := range t.named {
		name, isKey := pg.Quote(n.columnName()), i < t.key.Len()
		if n.whole {
			kinds[i] = "jsonb"
		} else if isKey && (kinds[i] != "numeric" || n.field.Optional()) {
			kinds[i] = "text" // which compares as identities do, and takes an absent part
		}
		if columns = append(columns, name+" "+cmp.Or(kinds[i], "text")); isKey {
			key = append(key, name)
		}
	}
	return fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)); COMMENT ON TABLE %[1]s IS '%[4]s'",
		t.name.SQL(), strings.Join(columns, ", "), strings.Join(key, ", "), growsComment)
}

// widen returns the type that takes a value as well. It is empty while all are null.
func widen(kind string, raw []byte) string {
	if raw == nil || raw[0] == 'n' {
		return kind
	}
	own := cmp.Or(map[byte]string{'"': "text", 't': "boolean", 'f': "boolean", '{': "jsonb", '[': "jsonb"}[raw[0]], "numeric")
	if kind != "" && kind != own {
		return "text"
	}
	return own
}

// newColumns defines those that rows need. It leaves out a row that would take the table over its limit.
func (t *Table) newColumns(rows [][]byte) (definitions []string) {
	if !t.grows {
		return nil
	}
	d := design{mapping: *t.mapping, places: map[string]int{}}
	d.columns = slices.Clone(t.columns)
	var record identity.Record
	for _, json := range rows {
		if record.ReadJSON(t.selector, json) != nil {
			continue
		}
		if before := len(d.columns); !d.place(json) {
			d.columns = d.columns[:before]
			clear(d.places)
			continue
		}
		for member, raw := range jsonscan.Members(json) {
			if c := d.placeOf(member); c >= len(t.columns) {
				d.columns[c].Type = widen(d.columns[c].Type, raw)
			}
		}
	}
	for _, c := range d.columns[len(t.columns):] {
		definitions = append(definitions, pg.Quote(c.Name)+" "+cmp.Or(c.Type, "text"))
	}
	return definitions
}

// A design is a table's mapping as it will be.
type design struct {
	mapping
	places map[string]int // what columnOf has said since the columns last changed
}

func (d *design) placeOf(member string) int {
	c, known := d.places[member]
	if !known {
		c = d.columnOf(member)
		d.places[member] = c
	}
	return c
}

// place gives each member of a record a column of its own, and reports whether there is room for them.
func (d *design) place(json []byte) bool {
	takers := map[int]string{}
	for member := range jsonscan.Members(json) {
		if d.isNamed(member) {
			continue
		}
		if d.placeOf(member) == unplaced && !d.add(plainName(member)) && !d.add(d.ownName(member)) {
			d.add(summedName(member))
		}
		if other, taken := takers[d.placeOf(member)]; taken && other != member {
			d.part(member, other)
			takers[d.placeOf(other)] = other
		}
		if takers[d.placeOf(member)] = member; len(d.columns) > maxCreatedColumns {
			return false
		}
	}
	return true
}

// part gives a new column to one of two members that have the same. One that has its very name stays.
func (d *design) part(a, b string) {
	if d.columns[d.placeOf(a)].Name == a {
		a, b = b, a
	}
	if !d.add(d.ownName(a)) && !d.add(d.ownName(b)) {
		d.add(summedName(a))
	}
}

// add reports whether the name was free and allowed. It must not take the place of a named column when the table is next opened.
func (d *design) add(name string) bool {
	if !isColumnName(name) || d.exactly(name) != unplaced {
		return false
	}
	d.columns = append(d.columns, column{Name: name})
	if slices.ContainsFunc(d.named, func(n namedColumn) bool { return d.find(n.sought()) != n.index }) {
		d.columns = d.columns[:len(d.columns)-1]
		return false
	}
	clear(d.places)
	return true
}

// systemColumns are in every table.
var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

func isColumnName(name string) bool {
	return name != "" && len(name) <= pg.MaxNameBytes && utf8.ValidString(name) && !strings.Contains(name, "\x00") && !slices.Contains(systemColumns, name)
}

// ownName is that of the column which a member gets if its plain name will not do.
func (m *mapping) ownName(member string) string {
	for _, name := range []string{member, member + "_"} {
		if c := m.exactly(name); isColumnName(name) && (c == unplaced || m.isFree(c)) {
			return name
		}
	}
	return summedName(member)
}

// summedName is the last resort, which no other member will want.
func summedName(member string) string {
	start := strings.ReplaceAll(plainName(member), "\x00", "")
	sum := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(member)))
	return strings.ToValidUTF8(start[:min(len(start), pg.MaxNameBytes-len(sum))], "") + sum
}
