package pgsink

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/record/jsonscan"
	"example.com/nodup/postgres"
)

// A route takes the changes of one source to their table.
type route struct {
	source postgres.Source
	// fault says why the changes cannot go to any table, or is nil.
	fault error

	name    pg.Name
	options postgres.Options
	table   *postgres.Table // nil until the first rows create it
	// outgrown is set when the table needs more columns.
	outgrown bool

	key      identity.Spec
	selector *identity.Selector
	// tentative is set if the key was found without a row, which a truncate does not have.
	tentative bool
}

// ownTables are nodup's, and no source may write to them.
var ownTables = []string{"nodup_positions", "nodup_tables", "nodup_versions"}

// route gives a change a key that begins with its table's name, or sets e.Err if it cannot. It returns an error
// only if the database fails.
func (r *router) route(e *nodup.Event) error {
	source := postgres.SourceOf(e.Change.Capture)
	to := r.bySource[source]
	if to == nil || to.tentative {
		// Opening a table commits, so no other work may be under way.
		r.sink.rollback()
		err := r.sink.retry(func() (err error) {
			to, err = r.open(source, e.Change)
			return err
		})
		if err != nil {
			return err
		}
		r.bySource[source] = to
	}

	switch {
	case to.fault == nil:
		e.Key, e.Err = r.keyOf(e, to)
	case e.Change.Truncate && to.tentative:
		e.Judged = true // No table has been made for it, so there is nothing to empty.
	default:
		e.Err = to.fault
	}
	return nil
}

func (r *router) keyOf(e *nodup.Event, to *route) (key []byte, err error) {
	key = nodup.AppendKeyPart(nil, []byte(to.name.SQL()))
	if e.Change.Truncate {
		return append(key, e.Key...), nil
	}
	if r.sink.isKeyedByFormat() {
		own, err := cutSource(e.Key)
		return append(key, own...), err
	}
	if err := r.record.ReadJSON(to.selector, e.Change.Row); err != nil {
		return nil, err
	}
	if key, err = to.key.AppendKey(key, &r.record); err != nil {
		return nil, fmt.Errorf("for %s, %w", to.name, err)
	}
	return key, nil
}

// open finds the route of a source, given one of its changes.
func (r *router) open(source postgres.Source, change *nodup.Change) (*route, error) {
	s := r.sink
	to := &route{source: source, options: s.Options}
	if to.options.Table, to.fault = Pattern(s.Table).nameFor(source); to.fault != nil {
		return to, nil
	}
	name, exists, err := pg.Resolve(s.ctx, s.conn, to.options.Table)
	if err != nil {
		return nil, err
	}
	to.name = name
	to.options.Table = name.SQL()
	if slices.Contains(ownTables, name.Table) {
		to.fault = fmt.Errorf("the change is to %s, and %s is nodup's own; leave it out of the stream, or use another --table", source, name)
		return to, nil
	}
	if other := r.byName[name.SQL()]; other != nil && other.source != source {
		to.fault = other.source.CheckSame(source, name.String())
		return to, nil
	}

	if err := r.findKey(to, change, exists); err != nil || to.fault != nil {
		return to, err
	}
	if exists {
		if err := r.openTable(to); err != nil || to.fault != nil {
			return to, err
		}
	}
	r.byName[name.SQL()] = to
	return to, nil
}

func (r *router) openTable(to *route) (err error) {
	s := r.sink
	if to.table, err = postgres.OpenExistingTable(s.ctx, s.conn, to.options); err != nil {
		return err
	}
	held, err := to.table.Source(s.ctx, s.conn)
	if held != nil {
		to.fault = held.CheckSame(to.source, to.name.String())
	}
	return err
}

// findKey finds a route's key. It tries the user's options first, then the record's key in Kafka, and then the
// table's primary key.
func (r *router) findKey(to *route, change *nodup.Change, exists bool) (err error) {
	s := r.sink
	key := cmp.Or(keyFor(s.TableKeys, to.source), s.Key)
	to.tentative = key == "" && change.Truncate
	if key == "" {
		key = keyText(messageKeyFields(change.MessageKey))
	}
	if key == "" && exists {
		fields, err := postgres.PrimaryKeyFields(s.ctx, s.conn, to.options.Table, change.Row)
		if err != nil {
			return err
		}
		key = keyText(fields)
	}
	if key == "" {
		to.fault = fmt.Errorf("nothing says what the key of %s is; name it with --key or --table-key %s=COLUMNS, or create %s with a primary key",
			to.source, cmp.Or(to.source.Table, "TABLE"), to.name)
		return nil
	}
	to.options.Key = key
	to.key, err = identity.Parse(key)
	to.selector = identity.SelectJSON(to.key.Fields())
	return err
}

// messageKeyFields returns the columns that Debezium has put in a record's key, if that is JSON.
func messageKeyFields(key []byte) (fields []string) {
	if !json.Valid(key) {
		return nil
	}
	var payload []byte
	for name, value := range jsonscan.Members(key) {
		fields = append(fields, name)
		payload = value
	}
	if slices.Equal(fields, []string{"schema", "payload"}) {
		return messageKeyFields(payload)
	}
	return fields
}

// keyText spells fields as --key does.
func keyText(fields []string) string {
	parts := make([]string, len(fields))
	for i, name := range fields {
		parts[i] = identity.Member(name).String()
	}
	return strings.Join(parts, ",")
}
