package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"example.com/nodup/internal/record/identity"
)

// A mapping says which column takes which field of a record.
type mapping struct {
	key identity.Spec
	// named lists the columns that are not found by a member's name: first those of the key's parts, then the
	// rest.
	named    []namedColumn
	selector *identity.Selector // selects the fields of named
	whole    bool               // whether one of named takes the whole record

	// These are set once the table is open.
	columns    []column
	keyColumns []int
	// grows is set for a table that [CreateTable] made, in which every field must find a column, unless one takes them all.
	grows bool
}

type namedColumn struct {
	name  string // empty for a key part that goes by its own name
	field identity.Field
	whole bool
	index int // in columns
}

const noColumn = -1

func newMapping(o Options) (m *mapping, err error) {
	m = new(mapping)
	if m.key, err = identity.Parse(o.Key); err != nil {
		return nil, err
	}
	switch {
	case o.Append && (!m.key.Whole() || o.KeepLast || o.Outbox != ""):
		return nil, errors.New("a table that is appended to has no key, order or outbox")
	case m.key.Whole() && !o.Append:
		return nil, errors.New("a table needs --key: the fields whose columns have its unique index")
	case o.KeepLast && o.Outbox != "" && o.Dialect == Debezium:
		return nil, errors.New("--outbox cannot go with --cdc; send the changes to a topic to pass them on")
	case o.KeepLast && o.Outbox != "" && (o.OrderedBy == "" || o.OrderedBy == "arrival"):
		return nil, errors.New("an entry's id is made of its row's key and version, so --outbox with --keep last needs --order-by or --time")
	}
	for _, f := range m.key.Fields() {
		m.named = append(m.named, namedColumn{field: f})
	}
	for _, text := range o.Columns {
		if err := m.name(text); err != nil {
			return nil, fmt.Errorf("--column %s: %w", text, err)
		}
	}
	for _, text := range o.Formats {
		if _, _, err := cutFormat(text); err != nil {
			return nil, err
		}
	}
	m.selector = identity.SelectJSON(m.fields())
	return m, nil
}

func (m *mapping) fields() (fields []identity.Field) {
	for _, n := range m.named {
		fields = append(fields, n.field)
	}
	return fields
}

func (m *mapping) name(text string) (err error) {
	name, path, _ := strings.Cut(text, "=")
	if name == "" || path == "" {
		return errors.New("want COLUMN=PATH, or COLUMN=. for the whole record")
	}
	if slices.ContainsFunc(m.named, func(n namedColumn) bool { return n.name == name }) {
		return errors.New("the column is named twice")
	}
	n := namedColumn{name: name, whole: path == "." || path == "$"}
	n.field, err = identity.ParseField(path)
	if n.whole {
		n.field = identity.Member(path)
	} else if err != nil {
		return err
	}
	for i, part := range m.named[:m.key.Len()] {
		if part.name == "" && !n.whole && strings.TrimSuffix(part.field.String(), "?") == strings.TrimSuffix(n.field.String(), "?") {
			m.named[i].name = name
			return nil
		}
	}
	if hasEnvelopePart(n.field) {
		return errors.New("a message's key or header can fill a column only as a part of --key")
	}
	m.named = append(m.named, n)
	m.whole = m.whole || n.whole
	return nil
}

// columnName is the name that the column has, or would be given.
func (n *namedColumn) columnName() string {
	if n.name != "" {
		return n.name
	}
	return plainName(n.field.Alternatives()[0].String())
}

// lookupName returns the name by which the column is looked for.
func (n *namedColumn) lookupName() string {
	return cmp.Or(n.name, strings.Trim(n.field.Alternatives()[0].String(), `"`))
}

// plainName turns a name into one that usually needs no quotes in SQL: "Order ID" becomes order_id.
func plainName(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
	})
	if len(words) == 0 {
		return name
	}
	return strings.Join(words, "_")
}

// find returns the column of that name or, failing that, the only one that differs just in case and punctuation.
func (m *mapping) find(name string) int {
	bare := func(name string) string { return strings.ReplaceAll(plainName(name), "_", "") }
	for _, matches := range []func(c column) bool{
		func(c column) bool { return c.Name == name },
		func(c column) bool { return c.Name == plainName(name) },
		func(c column) bool { return bare(c.Name) == bare(name) },
	} {
		if i := slices.IndexFunc(m.columns, matches); i >= 0 && !slices.ContainsFunc(m.columns[i+1:], matches) {
			return i
		}
	}
	return noColumn
}

// bind finds the named columns. Its error finishes a sentence that begins with the table's name.
func (m *mapping) bind() error {
	for i := range m.named {
		n := &m.named[i]
		isKey := i < m.key.Len()
		n.index = m.find(n.lookupName())
		switch {
		case n.index == noColumn && n.name == "":
			return fmt.Errorf("has no column for the key part %s; name one with --column COLUMN=%s (it has %s)", n.field, n.field, m.allNames())
		case n.index == noColumn:
			return fmt.Errorf("has no column %q (it has %s)", n.name, m.allNames())
		case m.namedFor(n.index, i) != nil:
			return fmt.Errorf("has the column %q for both %s and %s", m.columns[n.index].Name, m.namedFor(n.index, i).field, n.field)
		case isKey:
			m.keyColumns = append(m.keyColumns, n.index)
		}
	}
	return nil
}

// namedFor returns the entry among the first count of m.named that fills column, or nil.
func (m *mapping) namedFor(column, count int) *namedColumn {
	for i := range m.named[:count] {
		if m.named[i].index == column {
			return &m.named[i]
		}
	}
	return nil
}

func (m *mapping) allNames() string {
	var names []string
	for _, c := range m.columns {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}

func (m *mapping) exactly(name string) int {
	return slices.IndexFunc(m.columns, func(c column) bool { return c.Name == name })
}

// isFree reports whether a column may take a member by its name.
func (m *mapping) isFree(column int) bool {
	return column != noColumn && !m.columns[column].Computed && m.namedFor(column, len(m.named)) == nil
}

// columnOf returns the column that takes a member by its name. In a table that grows, each field can have its own
// column, so none goes to one that is merely spelt alike.
func (m *mapping) columnOf(member string) int {
	var candidates []int
	if !m.grows {
		candidates = []int{m.find(member)}
	} else if !m.isNamed(member) {
		candidates = []int{m.exactly(checksumName(member)), m.exactly(m.ownName(member)), m.exactly(plainName(member))}
	}
	if i := slices.IndexFunc(candidates, m.isFree); i >= 0 {
		return candidates[i]
	}
	return noColumn
}

// isNamed reports whether a named column already stores the whole of a member. In a table that grows, only a
// field's first alternative counts, since only that is sure to be stored.
func (m *mapping) isNamed(member string) bool {
	return m.whole || slices.ContainsFunc(m.named, func(n namedColumn) bool {
		return n.field.Names(member) && (!m.grows || n.field.Alternatives()[0].String() == identity.Member(member).String())
	})
}
