package format

import (
	"bytes"
	"errors"
	"fmt"

	"example.com/nodup"
	"example.com/nodup/internal/identity"
	"example.com/nodup/internal/order"
)

// Debezium is the one value of [Options.CDC].
const Debezium = "debezium"

// maxSourceBytes bounds each member of source that becomes part of a key.
const maxSourceBytes = 1 << 10

var (
	errNoOp = errors.New(`the record has no "op", so it is no Debezium change: ` +
		"it may be a heartbeat, a schema change, a transaction marker or a row that was already unwrapped")
	errMessage  = errors.New(`the record is a logical decoding message (op "m"), not a change to a row`)
	errTruncate = errors.New(`the record is a truncate (op "t"), which names no rows, so --keep last cannot apply it`)
)

// debezium holds the places in plan.fields of a change, in both its forms.
type debezium struct {
	schema, payload int
	bare, wrapped   changeFields
}

type changeFields struct {
	scope
	op            int
	before, after image
	table         [3]int
	positions     [len(logs)][]int
}

// An image is the row before or after a change.
type image struct {
	scope
	name   string
	object int
}

func planDebezium(p *plan) *debezium {
	return &debezium{
		schema: p.add(identity.Member("schema")), payload: p.add(identity.Member("payload")),
		bare: planChange(p), wrapped: planChange(p, "payload"),
	}
}

func planChange(p *plan, base ...string) changeFields {
	under := func(name string) []string { return append(base[:len(base):len(base)], name) }
	source := func(name string) int { return p.add(identity.Member(name), under("source")...) }
	row := func(name string) image {
		return image{p.addScope(under(name)...), name, p.add(identity.Member(name), base...)}
	}
	c := changeFields{
		scope: p.addScope(base...), op: p.add(identity.Member("op"), base...),
		before: row("before"), after: row("after"),
		table: [...]int{source("db"), source("schema"), source("table")},
	}
	for i, log := range logs {
		for _, name := range log.members {
			c.positions[i] = append(c.positions[i], source(name))
		}
	}
	return c
}

func (x *extractor) fromDebezium(p *plan, e *nodup.Event, text []byte) error {
	c := &p.debezium.bare
	if x.record.Raw(c.op) == nil {
		c = &p.debezium.wrapped
	}
	op, _, _ := x.record.Field(c.op) // whatever cannot be read is no known op either
	row := &c.after
	switch string(op) {
	case "c", "r", "u":
	case "d":
		row = &c.before
	case "t":
		if row = nil; p.changes {
			return errTruncate
		}
	case "m":
		return errMessage
	case "":
		if !x.isTombstone(p.debezium, text) {
			return errNoOp
		}
		// It has no key here, and only repeats the delete before it.
		if e.Judged = true; p.changes {
			e.Verdict = nodup.Duplicate
		}
		return nil
	default:
		return fmt.Errorf("the op %.48q is none of c, r, u, d and t", op)
	}

	var pos position
	if p.ranking == byPosition || !p.changes {
		if err := pos.read(&x.record, c, op[0] == 'r'); err != nil {
			return err
		}
	}
	start := len(x.text)
	if p.compares() && row != nil {
		if err := x.appendValues(p, row.scope); err != nil {
			return err
		}
	}
	if err := x.appendRowIdentity(p, c, row); err != nil {
		return err
	}
	if !p.changes {
		// One position can hold many rows, and both a delete and a create of one row.
		for _, member := range pos.texts[:len(pos.log.members)] {
			x.text = nodup.AppendKeyPart(x.text, member)
		}
		x.text = nodup.AppendKeyPart(x.text, op)
	}
	e.Key = x.since(start)

	inner := c.scope
	if row != nil {
		inner = row.scope
	}
	if err := x.addTimeAndChange(p, e, inner, c.scope); err != nil || !p.changes {
		return err
	}
	e.Change.Row, e.Change.Delete = x.record.Raw(row.object), row == &c.before
	if p.ranking == byPosition {
		start = len(x.text)
		x.text = order.AppendPosition(x.text, pos.log.kind, pos.parts[:pos.size])
		e.Change.Order = x.since(start)
	}
	return nil
}

// isTombstone allows no other member beside a null payload, since a tombstone may be dropped.
func (x *extractor) isTombstone(d *debezium, text []byte) bool {
	if string(x.record.Raw(d.payload)) != "null" {
		return string(bytes.Trim(text, spaces)) == "null"
	}
	members := 1
	if x.record.Raw(d.schema) != nil {
		members++
	}
	return x.record.CountMembers() == members
}

// appendRowIdentity appends the key parts of the table and, unless it is nil, of row.
func (x *extractor) appendRowIdentity(p *plan, c *changeFields, row *image) (err error) {
	for _, i := range c.table {
		name, _, err := x.record.Field(i)
		if err != nil || len(name) > maxSourceBytes {
			return fmt.Errorf("source.%s is too long to be a name", p.fields[i])
		}
		x.text = nodup.AppendKeyPart(x.text, name)
	}
	if row == nil {
		return nil
	}
	if object := x.record.Raw(row.object); len(object) == 0 || object[0] != '{' {
		return fmt.Errorf("the change has no row: %q is not an object", row.name)
	}
	if x.text, err = p.key.AppendKeyAt(x.text, &x.record, row.key); err != nil {
		return fmt.Errorf("in %q, %w", row.name, err)
	}
	return nil
}
