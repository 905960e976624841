package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/nodup/internal/sql/syntax"
	"example.com/nodup/internal/sql/types"
)

// A table holds what CREATE TABLE declared. As in Flink, its options are checked only when it is used.
type table struct {
	name       string
	pos        syntax.Pos
	columns    []declaredColumn
	watermark  *syntax.Watermark
	primaryKey []syntax.Name
	partitions []syntax.Name
	options    []syntax.Option // Of two with one key, the later counts.
}

// A declaredColumn is a column of a table. Its kind is nil if the column is computed.
type declaredColumn struct {
	*syntax.Column
	kind *types.Type
}

func (d declaredColumn) isPhysical() bool { return d.Computed == nil && !d.Metadata }

func (d declaredColumn) metadataKey() string { return string(cmp.Or(d.From, d.Name.Text)) }

func (t *table) find(name string) int {
	return slices.IndexFunc(t.columns, func(d declaredColumn) bool { return d.Name.String() == name })
}

func (t *table) notNull(d declaredColumn) bool {
	return d.Type.NotNull || slices.ContainsFunc(t.primaryKey, func(n syntax.Name) bool { return n.Text == d.Name.Text })
}

func (t *table) names() (names []string) {
	for _, d := range t.columns {
		names = append(names, d.Name.String())
	}
	return names
}

func (p *planner) createTable(c *syntax.CreateTable) error {
	if isNew, err := p.isNew(c.Path, c.IfNotExists); !isNew {
		return err
	}
	if c.As != nil {
		return syntax.Unsupported(c.Path.Pos, "CREATE TABLE AS; create the table, and INSERT INTO it")
	}
	t := &table{name: nameOf(c.Path), pos: c.Path.Pos}
	if c.Like != nil {
		if err := p.inherit(t, c); err != nil {
			return err
		}
	}
	t.options = append(t.options, c.Options...)
	t.partitions = append(t.partitions, c.Partitions...)
	for _, e := range c.Elements {
		if err := t.add(e); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(t.columns, declaredColumn.isPhysical) {
		return syntax.Errorf(t.pos, "%s needs a column that is neither computed nor metadata", t.name)
	}
	for _, name := range t.primaryKey {
		if i := t.find(name.String()); i < 0 || !t.columns[i].isPhysical() {
			return syntax.Errorf(name.Pos, "the primary key has %s, which is no stored column of %s", name, t.name)
		}
	}
	p.tables[t.name] = t
	return p.Spend(t.pos, len(t.columns)+len(t.options))
}

func (t *table) add(e syntax.Element) (err error) {
	key := e.PrimaryKey
	switch c := e.Column; {
	case e.Watermark != nil && t.watermark != nil:
		return syntax.Errorf(e.Watermark.Column.Pos, "a table has one WATERMARK")
	case e.Watermark != nil:
		t.watermark = e.Watermark
	case c == nil:
	case t.find(c.Name.String()) >= 0:
		return syntax.Errorf(c.Name.Pos, "there are two columns named %s", c.Name)
	case len(t.columns) == types.MaxColumns:
		return syntax.Errorf(c.Name.Pos, "a table may have at most %d columns", types.MaxColumns)
	default:
		d := declaredColumn{Column: c}
		if c.Type != nil {
			d.kind, err = types.Declared(c.Type)
		}
		t.columns = append(t.columns, d)
		if c.PrimaryKey {
			key = []syntax.Name{c.Name}
		}
	}
	if key != nil && t.primaryKey != nil {
		return syntax.Errorf(key[0].Pos, "a table has one PRIMARY KEY; for several columns write PRIMARY KEY (a, b) NOT ENFORCED")
	}
	t.primaryKey = append(t.primaryKey, key...)
	return err
}

// inherit copies to t the parts of another table that the LIKE clause asks for.
func (p *planner) inherit(t *table, c *syntax.CreateTable) error {
	from := p.tables[nameOf(c.Like.Path)]
	if from == nil {
		return p.noTable(c.Like.Path)
	}
	verbs := map[syntax.Word]syntax.Word{}
	for _, rule := range c.Like.Rules {
		verbs[rule.Part] = rule.Verb
	}
	takes := func(part syntax.Word, own func(e syntax.Element) bool) bool {
		verb := cmp.Or(verbs[part], verbs["ALL"])
		return verb != "EXCLUDING" && (verb != "OVERWRITING" || own == nil || !slices.ContainsFunc(c.Elements, own))
	}
	for _, d := range from.columns {
		own := func(e syntax.Element) bool { return e.Column != nil && e.Column.Name.Text == d.Name.Text }
		if d.isPhysical() || d.Metadata && takes("METADATA", own) || d.Computed != nil && takes("GENERATED", own) {
			t.columns = append(t.columns, d)
		}
	}
	if takes("WATERMARKS", func(e syntax.Element) bool { return e.Watermark != nil }) {
		t.watermark = from.watermark
	}
	if takes("CONSTRAINTS", nil) {
		t.primaryKey = slices.Clone(from.primaryKey)
	}
	if takes("PARTITIONS", nil) {
		t.partitions = slices.Clone(from.partitions)
	}
	if takes("OPTIONS", nil) {
		t.options = slices.Clone(from.options)
	}
	return nil
}

func (p *planner) noTable(path syntax.Path) error {
	known := slices.AppendSeq(slices.Collect(maps.Keys(p.tables)), maps.Keys(p.views))
	slices.Sort(known)
	return syntax.Errorf(path.Pos, "there is no table %s%s", nameOf(path), suggest(nameOf(path), known))
}

// suggest returns a hint to append to the message about an unknown name.
func suggest(name string, known []string) string {
	for _, other := range known {
		if strings.EqualFold(name, other) {
			return fmt.Sprintf("; case counts, so write %s", other)
		}
	}
	if len(known) == 0 {
		return ""
	}
	list := strings.Join(known[:min(len(known), 40)], ", ")
	if len(known) > 40 {
		list += ", ..."
	}
	return "; there are " + list
}
