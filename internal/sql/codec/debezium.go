package codec

import (
	"errors"
	"fmt"
	"slices"

	"example.com/nodup/internal/format"
	"example.com/nodup/internal/sql/types"
)

// changeSlots are where the parts of a change are found, bare or in its "payload".
type changeSlots struct {
	whole, op     int
	before, after image
}

type image struct {
	name    string
	object  int
	columns []int
}

func (r *Reader) addChange(base ...string) changeSlots {
	under := func(name string) []string { return append(slices.Clip(base), name) }
	row := func(name string) image { return image{name, r.add(under(name)...), r.addColumns(under(name)...)} }
	return changeSlots{r.add(base...), r.add(under("op")...), row("before"), row("after")}
}

func (r *Reader) readChange(record []byte, row []types.Value, emit func(Op) error) error {
	if err := r.scanner.Scan(&r.paths, record); err != nil {
		return format.ExplainJSON(err, record)
	}
	raw := func(slot int) []byte {
		raw, _ := r.scanner.Value(slot)
		return raw
	}
	c := &r.changes[0]
	if raw(c.op) == nil && raw(r.changes[1].whole) != nil {
		c = &r.changes[1]
	}
	read := func(from *image, op Op) error {
		r.object = raw(from.object)
		if r.object == nil || r.object[0] != '{' {
			return fmt.Errorf("the change has no row in %q; a PostgreSQL table needs REPLICA IDENTITY FULL", from.name)
		}
		return r.emitScanned(from.columns, row, op, emit)
	}
	switch op := raw(c.op); string(op) {
	case `"c"`, `"r"`:
		return read(&c.after, Insert)
	case `"d"`:
		return read(&c.before, Delete)
	case `"u"`:
		if !r.Upserts {
			if err := read(&c.before, UpdateBefore); err != nil {
				return err
			}
		}
		return read(&c.after, UpdateAfter)
	case "":
		if raw(c.whole)[0] == 'n' {
			return nil // A tombstone only repeats the delete before it.
		}
		return errors.New(`the record has no "op", so it is no Debezium change`)
	default:
		return fmt.Errorf("the op %.20q is none of c, r, u and d", op)
	}
}
