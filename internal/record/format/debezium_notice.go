package format

import (
	"bytes"
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/record/jsonscan"
)

// fromRowless judges a record that has no op: a tombstone, or a notice about the stream itself.
func (x *extractor) fromRowless(p *plan, e *nodup.Event, text []byte) error {
	text = x.unwrap(p.debezium, text)
	isTombstone := string(text) == "null"
	if !isTombstone && !isNotice(text) {
		return errNoOp
	}
	settle(p, e)
	if isTombstone && !p.changes {
		// The store gives it the verdict of its delete.
		x.addChange(e)
		x.newCapture(e.Change)
	}
	return nil
}

// settle judges a record that changes no row. It stays in a stream of changes, and has no place among rows.
func settle(p *plan, e *nodup.Event) {
	e.Judged = true
	if p.changes {
		e.Verdict = nodup.Duplicate
	}
}

// unwrap returns the record's payload, or else the record. It allows no other
// member beside a payload than its schema, since the record may be dropped.
func (x *extractor) unwrap(d *debeziumPlan, text []byte) []byte {
	payload := x.record.Raw(d.payload)
	members := 1
	if x.record.Raw(d.schema) != nil {
		members++
	}
	if payload != nil && x.record.CountMembers() == members {
		return payload
	}
	return bytes.Trim(text, spaces)
}

// A notice is a kind of record that tells of the stream, and not of a row.
type notice struct {
	// required lists members that it always has, and optional all others beside its times.
	required, optional []string
}

var notices = []notice{
	// A heartbeat has only its time.
	{},
	// These mark the beginning and the end of a transaction.
	{[]string{"status", "id"}, []string{"event_count", "data_collections", "transaction_epoch", "transaction_rank"}},
	// These tell of a change of schema, in a table's stream or in the connector's history.
	{[]string{"ddl"}, []string{"source", "position", "databaseName", "schemaName", "tableChanges"}},
	{[]string{"tableChanges"}, []string{"source", "position", "databaseName", "schemaName"}},
	// This tells of a snapshot's progress.
	{[]string{"id", "aggregate_type", "type"}, []string{"additional_data", "timestamp"}},
}

// isNotice goes by all of a record's members, so that a row which merely has a column named status is never taken for one.
func isNotice(object []byte) bool {
	var names []string
	timed := false
	for name, value := range jsonscan.Members(object) {
		switch {
		case name == "ts_ms" || name == "ts_us" || name == "ts_ns":
			timed = true
		case name == "status" && string(value) != `"BEGIN"` && string(value) != `"END"`:
			return false
		default:
			names = append(names, name)
		}
	}
	return (timed || len(names) > 0) && slices.ContainsFunc(notices, func(n notice) bool { return n.fits(names) })
}

func (n notice) fits(names []string) bool {
	for _, name := range n.required {
		if !slices.Contains(names, name) {
			return false
		}
	}
	for _, name := range names {
		if !slices.Contains(n.required, name) && !slices.Contains(n.optional, name) {
			return false
		}
	}
	return true
}
