package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/debezium"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/record/jsonscan"
)

const (
	// maxCreatedColumns keeps a row within a page, even if every value is moved out of it.
	maxCreatedColumns = 400
	// growsComment marks the tables that CreateTable made. A comment follows its table through a rename or a dump.
	growsComment = "nodup adds a column for each new field"
)

// ErrNewField is returned by [Table.Decide] for a record with a field that a table which nodup
// created has no column for yet, or too narrow a one. Nothing was written: give [CreateTable] the record, and try again.
var ErrNewField = errors.New("a field has no column yet")

// CreateTable is [OpenTable] with a sample of the records. A missing table is created with the key as its
// primary key, and a column for each field of the sample's rows. That has the type which the record's
// schema gives it; without one it is numeric, boolean or jsonb if all its values are such, and otherwise text.
// A table that was created so gets the columns that it lacks.
func CreateTable(ctx context.Context, db DB, o Options, sample []nodup.Event) (*Table, error) {
	db = pg.Unprepared(db)
	t, exists, err := resolve(ctx, db, o)
	if err != nil {
		return nil, err
	}
	if err := t.findInstalledTypes(ctx, db); err != nil {
		return nil, err
	}
	rows := t.sampleOf(sample)
	if !exists {
		if err := t.create(ctx, db, rows); err != nil {
			return nil, err
		}
	}
	// A writer locks the table before its versions, which opening locks. In the other order the two would deadlock.
	if err := t.inspect(ctx, db); err != nil {
		return nil, err
	}
	if exists {
		if err := t.settleTypes(ctx, db, rows); err != nil {
			return nil, err
		}
	}
	added, widened := t.changedColumns(rows)
	if err := t.alter(ctx, db, added, widened); err != nil {
		return nil, err
	}
	if exists && added != nil {
		t.Log.Info(fmt.Sprintf("added to %s the columns %s", t.name, define(added, "%s %s")))
	}
	if exists && widened != nil {
		t.Log.Info(fmt.Sprintf("widened in %s the columns %s", t.name, define(widened, "%s to %s")))
	}
	return OpenExistingTable(ctx, db, t.Options)
}

func (t *Table) alter(ctx context.Context, db DB, added, widened []column) error {
	clauses := strings.Trim(define(added, "ADD IF NOT EXISTS %s %s")+", "+define(widened, "ALTER %s TYPE %s"), ", ")
	if clauses == "" {
		return nil
	}
	if _, err := db.Exec(ctx, "ALTER TABLE "+t.name.SQL()+" "+clauses); err != nil {
		return fmt.Errorf("alter %s with %s: %w", t.name, clauses, err)
	}
	return nil
}

// define joins the definitions of columns. format is a pattern for Sprintf that takes a column's name and type.
func define(columns []column, format string) string {
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = fmt.Sprintf(format, pg.Quote(c.Name), cmp.Or(c.FullType, "text"))
	}
	return strings.Join(definitions, ", ")
}

func (t *Table) findInstalledTypes(ctx context.Context, db DB) error {
	names := slices.Collect(maps.Values(extensionTypes))
	return db.QueryRow(ctx, `SELECT ARRAY(SELECT name FROM unnest($1::text[]) AS name WHERE to_regtype(name) IS NOT NULL)`, names).Scan(&t.installedTypes)
}

// sampleOf returns the rows of events, with no cells.
func (t *Table) sampleOf(events []nodup.Event) (rows []*row) {
	for i := range events {
		e := &events[i]
		if !e.NeedsVerdict() || e.Change != nil && e.Change.Truncate {
			continue
		}
		if o, err := t.originOf(e); err == nil {
			rows = append(rows, &row{Event: e, json: rowOf(e), origin: o})
		}
	}
	return rows
}

// create makes a table with just the named columns.
func (t *Table) create(ctx context.Context, db DB, rows []*row) error {
	var definitions, key []string
	for i, sqlType := range t.namedTypes(rows) {
		name := t.named[i].columnName()
		if !isColumnName(name) {
			return fmt.Errorf("PostgreSQL allows no column the name %q; give it another with --column COLUMN=%s", name, t.named[i].field)
		}
		definitions = append(definitions, pg.Quote(name)+" "+sqlType)
		if i < t.key.Len() {
			key = append(key, pg.Quote(name))
		}
	}
	if key != nil {
		definitions = append(definitions, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	if slices.ContainsFunc(rows, func(r *row) bool { return r.origin.dialect == Debezium && r.origin.types == nil }) {
		t.Log.Warn(fmt.Sprintf("the changes have no schemas, so %s cannot get the source's types, and keeps any dates and decimals as Debezium encodes them; "+
			"to have them decoded, create the table yourself, or have Debezium send schemas", t.name))
	}
	return pg.Ensure(ctx, db, t.name, fmt.Sprintf("CREATE TABLE %s (%s); COMMENT ON TABLE %[1]s IS '%[3]s'", t.name.SQL(), strings.Join(definitions, ", "), growsComment))
}

// namedTypes returns the type that each named column needs in order to hold the values of rows.
func (t *Table) namedTypes(rows []*row) []string {
	types := make([]string, len(t.named))
	var record identity.Record
	for _, r := range rows {
		if record.ReadJSON(t.selector, r.json) != nil {
			continue
		}
		for i, n := range t.named {
			declared := r.origin.typeOfField(n.field)
			own := t.typeFor(declared, record.Raw(i))
			// Text compares as identities do, and takes an absent part.
			if i < t.key.Len() && (n.field.Optional() || !isKeyType(own, declared)) {
				own = "text"
			}
			types[i] = mergeTypes(types[i], own)
		}
	}
	for i, n := range t.named {
		types[i] = cmp.Or(types[i], "text")
		if n.whole {
			types[i] = "jsonb"
		}
	}
	return types
}

func isKeyType(sqlType string, declared *debezium.Type) bool {
	if declared == nil {
		return sqlType == "numeric" || sqlType == ""
	}
	return declared.Kind < debezium.XML && sqlType != "jsonb"
}

// changedColumns returns the new and the wider columns that rows need. It leaves out a row that would take the table over its limit.
func (t *Table) changedColumns(rows []*row) (added, widened []column) {
	if !t.grows {
		return nil, nil
	}
	d := design{mapping: *t.mapping, columnByMember: map[string]int{}}
	d.columns = slices.Clone(t.columns)
	var record identity.Record
	for _, r := range rows {
		if record.ReadJSON(t.selector, r.json) != nil {
			continue
		}
		before := len(d.columns)
		if !d.placeMembers(r.json) {
			d.columns = d.columns[:before]
			clear(d.columnByMember)
			continue
		}
		for i, n := range t.named {
			d.widen(n.index, r.origin.typeOfField(n.field), record.Raw(i))
		}
		for member, raw := range jsonscan.Members(r.json) {
			declared := r.origin.types.Field(member)
			if c := d.cachedColumnOf(member); c >= len(t.columns) {
				d.columns[c].FullType = mergeTypes(d.columns[c].FullType, t.typeFor(declared, raw))
			} else if c != noColumn {
				d.widen(c, declared, raw)
			}
		}
	}
	for i, c := range d.columns {
		if i >= len(t.columns) {
			added = append(added, c)
		} else if c.FullType != t.columns[i].FullType {
			widened = append(widened, c)
		}
	}
	return added, widened
}

// widen widens the type of an existing column, if it is too narrow for a value of the declared type.
func (d *design) widen(index int, declared *debezium.Type, raw []byte) {
	c := &d.columns[index]
	if declared != nil {
		c.FullType = cmp.Or(c.widerType(declared, raw), c.FullType)
	}
}

// A design is the mapping that a table will have once its columns have been changed.
type design struct {
	mapping
	columnByMember map[string]int // the results of columnOf since the columns last changed
}

func (d *design) cachedColumnOf(member string) int {
	c, known := d.columnByMember[member]
	if !known {
		c = d.columnOf(member)
		d.columnByMember[member] = c
	}
	return c
}

// placeMembers gives each member of a record a column of its own, and reports whether there is room for them.
func (d *design) placeMembers(json []byte) bool {
	takers := map[int]string{}
	for member := range jsonscan.Members(json) {
		if d.isNamed(member) {
			continue
		}
		if d.cachedColumnOf(member) == noColumn && !d.add(plainName(member)) && !d.add(d.ownName(member)) {
			d.add(checksumName(member))
		}
		if other, taken := takers[d.cachedColumnOf(member)]; taken && other != member {
			d.separate(member, other)
			takers[d.cachedColumnOf(other)] = other
		}
		takers[d.cachedColumnOf(member)] = member
		if len(d.columns) > maxCreatedColumns {
			return false
		}
	}
	return true
}

// separate gives a new column to one of two members that map to the same column. A member that has the column's
// exact name keeps it.
func (d *design) separate(a, b string) {
	if d.columns[d.cachedColumnOf(a)].Name == a {
		a, b = b, a
	}
	if !d.add(d.ownName(a)) && !d.add(d.ownName(b)) {
		d.add(checksumName(a))
	}
}

// add adds a column, and reports whether the name was free and allowed. It refuses a name that would be found
// instead of a named column when the table is next opened.
func (d *design) add(name string) bool {
	if !isColumnName(name) || d.exactly(name) != noColumn {
		return false
	}
	d.columns = append(d.columns, column{Name: name})
	if slices.ContainsFunc(d.named, func(n namedColumn) bool { return d.find(n.lookupName()) != n.index }) {
		d.columns = d.columns[:len(d.columns)-1]
		return false
	}
	clear(d.columnByMember)
	return true
}

// systemColumns are in every table.
var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

func isColumnName(name string) bool {
	return name != "" && len(name) <= pg.MaxNameBytes && utf8.ValidString(name) && !strings.Contains(name, "\x00") && !slices.Contains(systemColumns, name)
}

// ownName returns the name of the column that a member gets if its plain name cannot be used.
func (m *mapping) ownName(member string) string {
	for _, name := range []string{member, member + "_"} {
		if c := m.exactly(name); isColumnName(name) && (c == noColumn || m.isFree(c)) {
			return name
		}
	}
	return checksumName(member)
}

// checksumName returns a column name that ends in a checksum of the member's name, so that no other member needs
// it. It is the last resort.
func checksumName(member string) string {
	start := strings.ReplaceAll(plainName(member), "\x00", "")
	sum := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(member)))
	return strings.ToValidUTF8(start[:min(len(start), pg.MaxNameBytes-len(sum))], "") + sum
}
