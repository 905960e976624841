package format

import (
	"slices"

	"example.com/nodup/internal/record/identity"
)

// Debezium is the one value of [Options.CDC].
const Debezium = "debezium"

// A member identifies one member of a change's "source" object.
type member int

const (
	sourceServer member = iota
	sourceConnector
	sourceDatabase
	sourceSchema
	sourceTable
	sourceCollection
	sourceTime
	sourceSnapshot
	sourceLSN
	sourceSequence
	sourceFile
	sourcePos
	sourceRow
	sourceServerID
	sourceGTID
	sourceCommitLSN
	sourceChangeLSN
	sourceSerial
	sourceOrd
	sourceTransaction
	sourceMembers
)

var memberNames = [sourceMembers]string{
	"name", "connector", "db", "schema", "table", "collection", "ts_ms", "snapshot",
	"lsn", "sequence",
	"file", "pos", "row", "server_id", "gtid",
	"commit_lsn", "change_lsn", "event_serial_no",
	"ord", "txnNumber",
}

func (m member) String() string { return "source." + memberNames[m] }

// debeziumPlan holds the indexes in plan.fields of a change's fields, for each form that a change can have.
type debeziumPlan struct {
	schema, payload int
	// The first of each pair is for a bare record, and the second for one that is in a payload.
	envelopes, flattened [2]changeFields
	// positionOptional lets a change without a position rank by its arrival.
	positionOptional bool
}

// changeFields holds the indexes in plan.fields for one form of change. A flattened record is its own before and
// after.
type changeFields struct {
	scope
	isFlattened, inPayload bool

	op            int
	before, after image
	source        [sourceMembers]int
	// detail is a logical message, or MongoDB's description of an update. deleted is a flattened record's flag.
	detail, deleted int
}

// An image is the row before or after a change.
type image struct {
	scope
	name   string
	object int
}

func planDebezium(p *plan) *debeziumPlan {
	d := &debeziumPlan{
		schema:    p.add(identity.Member("schema")),
		payload:   p.add(identity.Member("payload")),
		envelopes: [2]changeFields{planEnvelope(p), planEnvelope(p, "payload")},
	}
	d.flattened[0] = planFlattened(p, d.envelopes[0].scope)
	d.flattened[1] = planFlattened(p, d.envelopes[1].scope, "payload")
	return d
}

func planEnvelope(p *plan, base ...string) changeFields {
	under := func(name string) []string { return append(slices.Clip(base), name) }
	row := func(name string) image {
		return image{p.addScope(under(name)...), name, p.add(identity.Member(name), base...)}
	}
	c := changeFields{
		scope:     p.addScope(base...),
		inPayload: len(base) > 0,
		op:        p.add(identity.Member("op"), base...),
		before:    row("before"),
		after:     row("after"),
		detail:    p.add(either("updateDescription", "message"), base...),
	}
	for m, name := range memberNames {
		c.source[m] = p.add(identity.Member(name), under("source")...)
	}
	return c
}

// planFlattened plans the fields of a flattened record, under the names that the add.fields option of
// ExtractNewRecordState gives.
func planFlattened(p *plan, own scope, base ...string) changeFields {
	row := image{scope: own, name: "the record"}
	c := changeFields{
		scope:       own,
		isFlattened: true,
		inPayload:   len(base) > 0,
		op:          p.add(identity.Member("__op"), base...),
		deleted:     p.add(identity.Member("__deleted"), base...),
		before:      row,
		after:       row,
	}
	for m, name := range memberNames {
		field := either("__source_"+name, "__"+name)
		if member(m) == sourceTime {
			field = identity.Member("__source_ts_ms") // __ts_ms is when the connector ran.
		}
		c.source[m] = p.add(field, base...)
	}
	return c
}

func either(first, second string) identity.Field {
	f, _ := identity.ParseField(first + "|" + second) // The names are our own.
	return f
}
