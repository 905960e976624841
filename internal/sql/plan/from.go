package plan

import (
	"cmp"
	"maps"
	"slices"

	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/syntax"
	"example.com/nodup/internal/sql/types"
)

// withQueries holds the queries that WITH has named.
type withQueries map[string]*relation

const (
	maxQueryDepth = 200
	// queryWork is the cost of planning one query, measured in operations of an expression.
	queryWork = 100
)

func (p *planner) query(q *syntax.Query, with withQueries) (*relation, error) {
	if q.With != nil {
		outer := with
		with = withQueries{}
		maps.Copy(with, outer)
	}
	for _, w := range q.With {
		r, err := p.renamedQuery(w.Query, w.Columns, with)
		if err != nil {
			return nil, err
		}
		with[syntax.Quote(w.Name.String())] = r
	}
	if q.Inner != nil {
		return p.query(q.Inner, with)
	}
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > maxQueryDepth {
		return nil, syntax.Errorf(q.Select.Pos, "queries and views are nested more than %d deep", maxQueryDepth)
	}
	return p.selection(q.Select, with)
}

// renamedQuery plans a query, and gives its columns the names that are listed, if any.
func (p *planner) renamedQuery(q *syntax.Query, names []syntax.Name, with withQueries) (*relation, error) {
	r, err := p.query(q, with)
	if err != nil {
		return nil, err
	}
	return r, r.rename(names)
}

func (r *relation) rename(names []syntax.Name) error {
	if names != nil && len(names) != len(r.columns) {
		return syntax.Errorf(names[0].Pos, "there are %d names here for %d columns", len(names), len(r.columns))
	}
	for i, name := range names {
		if slices.ContainsFunc(r.columns[:i], func(c column) bool { return c.name == name.String() }) {
			return syntax.Errorf(name.Pos, "there are two columns named %s", name)
		}
		r.columns[i].name = name.String()
	}
	return nil
}

// from plans a FROM clause. It also returns the name by which the query refers to that input.
func (p *planner) from(f *syntax.From, with withQueries) (r *relation, name string, err error) {
	switch {
	case f.Query != nil:
		r, err = p.query(f.Query, with)
	case f.Window != nil:
		r, err = p.tumble(f.Window, with)
	default:
		r, err = p.read(f.Table, with)
		name = f.Table.Path.Parts[len(f.Table.Path.Parts)-1].String()
	}
	if err != nil {
		return nil, "", err
	}
	if f.Alias != nil {
		name = f.Alias.String()
	}
	return r, name, cmp.Or(r.rename(f.Columns), p.Spend(f.Pos, queryWork+len(r.slots)+len(r.stages)))
}

func (p *planner) read(use *syntax.TableName, with withQueries) (*relation, error) {
	name := nameOf(use.Path)
	switch {
	case with[name] == nil && p.tables[name] != nil:
		return p.scan(p.tables[name], use)
	case with[name] == nil && p.views[name] == nil:
		return nil, p.noTable(use.Path)
	case use.Options != nil:
		return nil, syntax.Errorf(use.Options[0].Pos, "%s is a view, and only a table has options", name)
	case with[name] != nil:
		return with[name].fork(), nil
	}
	return p.renamedQuery(p.views[name].Query, p.views[name].Columns, nil)
}

var tumbleParameters = []syntax.Word{"DATA", "TIMECOL", "SIZE", "OFFSET"}

func (p *planner) tumble(w *syntax.Window, with withQueries) (r *relation, err error) {
	if w.Name != "TUMBLE" {
		return nil, syntax.Unsupported(w.Pos, string(w.Name)+": its only window or table function is TUMBLE")
	}
	usage := syntax.Errorf(w.Pos, "write TUMBLE(TABLE t, DESCRIPTOR(time), INTERVAL '10' MINUTE), and perhaps an offset after the size")
	var args [4]syntax.WindowArgument
	for i, a := range w.Arguments {
		if a.Name != "" {
			i = slices.Index(tumbleParameters, a.Name)
		}
		if i < 0 || i >= len(args) {
			return nil, usage
		}
		args[i] = a
	}
	switch {
	case args[1].Column == nil || args[2].Value == nil || len(w.Arguments) == len(args) && args[3].Value == nil:
		return nil, usage
	case args[0].Table != nil:
		r, err = p.read(args[0].Table, with)
	case args[0].Query != nil:
		r, err = p.query(args[0].Query, with)
	default:
		return nil, usage
	}
	size, badSize := p.millis(args[2].Value)
	offset, badOffset := p.millis(args[3].Value)
	if err := cmp.Or(err, badSize, badOffset); err != nil {
		return nil, err
	}
	if size <= 0 {
		return nil, syntax.Errorf(args[2].Value.Pos, "a window's size must be above zero")
	}
	return r, p.addWindow(r, *args[1].Column, size, offset%size)
}

func (p *planner) millis(e *syntax.Expr) (int64, error) {
	if e == nil {
		return 0, nil
	}
	x, err := p.Bind(e.Tree(), p.scope(nil, ""))
	if err != nil {
		return 0, err
	}
	if v, ok := x.Constant(); ok && x.Type.Kind == types.DayInterval && max(v.N, -v.N) <= 36500*types.DayMillis {
		return v.N, nil
	}
	return 0, syntax.Errorf(e.Pos, "want an INTERVAL of seconds, minutes, hours or days, up to a century")
}

func (p *planner) addWindow(r *relation, name syntax.Name, size, offset int64) error {
	i, err := findColumn(r.columns, name.Pos, name.String())
	if err != nil {
		return err
	}
	moment := r.columns[i].value
	if moment.Role == expr.ProcessingTime {
		return syntax.Unsupported(name.Pos, "windows in processing time")
	} else if moment.Role != expr.EventTime {
		return syntax.Errorf(name.Pos, "%s is not event time; give its table a WATERMARK FOR it", name)
	}
	r.clearRoles(expr.WindowStart, expr.WindowEnd)
	for _, bound := range []struct {
		name string
		role expr.Role
		plus int64
	}{{"window_start", expr.WindowStart, 0}, {"window_end", expr.WindowEnd, size}, {"window_time", expr.EventTime, size - 1}} {
		if slices.ContainsFunc(r.columns, func(c column) bool { return c.name == bound.name }) {
			return syntax.Errorf(name.Pos, "the input has a column %s already; rename it", bound.name)
		}
		x := p.WindowBound(bound.name, moment, size, offset, bound.plus)
		if bound.role == expr.EventTime {
			x = p.Convert(x, types.Of(moment.Type.Kind))
		}
		r.columns = append(r.columns, column{bound.name, r.compute(x, bound.name).As(bound.role)})
	}
	r.due = r.columns[len(r.columns)-1].value
	return nil
}
