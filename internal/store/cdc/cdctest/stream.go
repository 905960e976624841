// Package cdctest makes change streams as Debezium writes them, from a random workload on a table whose end is known.
package cdctest

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Kind is a database, and how it is set up.
type Kind int

// The kinds. PostgreSQL has its default replica identity. MySQL fails over, and has GTIDs.
const (
	PostgreSQL Kind = iota
	MySQL
	CompressedMySQL
	// Kinds counts them.
	Kinds
)

// A Record is a message. Its Key is empty if it has none, and its Value is "null" if it is a tombstone.
type Record struct{ Key, Value string }

// A Stream is what a connector has written, and what that should come to.
type Stream struct {
	// Records holds all, with the copies that restarts and failovers have made. Originals has no copies.
	Records, Originals []Record
	// Rows holds the table at the end, as JSON by its id.
	Rows map[int]string
}

// Lines returns the values of records as a file has them.
func Lines(records []Record) string {
	var text strings.Builder
	for _, r := range records {
		text.WriteString(r.Value + "\n")
	}
	return text.String()
}

// SortedRows returns a table's rows in the order of their text.
func SortedRows[K comparable](rows map[K]string) []string { return slices.Sorted(maps.Values(rows)) }

// A row has a small value, which often returns to what it was, and a large one.
type row struct {
	id, small int
	large     string
}

func (r *row) json() string {
	if r == nil {
		return "null"
	}
	return fmt.Sprintf(`{"id":%d,"n":%d,"bio":%q}`, r.id, r.small, r.large)
}

type change struct {
	op            byte
	before, after *row
	// step counts the transaction's statements. Both halves of a change of primary key have the same.
	step int
}

type transaction struct {
	changes []change
	number  int
	// server made it, as its sequenceth.
	server, sequence int
}

const (
	ids         = 8
	snapshotLSN = 10_000
	startTime   = 1_700_000_000_000
)

type generator struct {
	Stream
	*rand.Rand
	kind    Kind
	table   map[int]*row
	history []transaction
	// server is MySQL's primary, whose binlog is being read.
	server, sequence, versions int
}

// NewStream returns the same stream for the same arguments.
func NewStream(kind Kind, seed uint64, transactions int) Stream {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(kind))), kind: kind, table: map[int]*row{}, server: 1}
	var snapshot transaction
	for id := range ids / 2 {
		g.table[id] = &row{id: id, large: g.newLarge()}
		snapshot.changes = append(snapshot.changes, change{op: 'r', after: g.table[id]})
	}
	g.deliver(snapshot)
	for range transactions {
		g.deliver(g.newTransaction())
		switch g.IntN(12) {
		case 0:
			g.replay()
		case 1:
			g.failOver()
		case 2:
			g.add(Record{Value: fmt.Sprintf(`{"ts_ms":%d}`, len(g.Records))})
		}
	}
	g.replay()
	g.Rows = map[int]string{}
	for id, r := range g.table {
		g.Rows[id] = r.json()
	}
	return g.Stream
}

func (g *generator) newLarge() string {
	g.versions++
	return fmt.Sprint("text ", g.versions)
}

func (g *generator) newTransaction() transaction {
	g.sequence++
	t := transaction{number: len(g.history), server: g.server, sequence: g.sequence}
	if g.IntN(25) == 0 {
		clear(g.table)
		t.changes = []change{{op: 't'}}
		return t
	}
	id := g.IntN(ids)
	for step := range 1 + g.IntN(5) {
		if g.IntN(2) == 0 {
			id = g.IntN(ids)
		}
		for _, c := range g.newStatement(id) {
			c.step = step
			t.changes = append(t.changes, c)
		}
	}
	return t
}

func (g *generator) newStatement(id int) []change {
	old := g.table[id]
	if old == nil {
		g.table[id] = &row{id: id, large: g.newLarge()}
		return []change{{op: 'c', after: g.table[id]}}
	}
	next := *old
	switch choice, other := g.IntN(8), g.IntN(ids); {
	case choice == 0:
		delete(g.table, id)
		return []change{{op: 'd', before: old}}
	case choice == 1 && g.table[other] == nil:
		delete(g.table, id)
		next.id = other
		g.table[other] = &next
		return []change{{op: 'd', before: old}, {op: 'c', before: old, after: &next}}
	case choice == 2:
		next.large = g.newLarge()
	default:
		next.small = 1 - next.small
	}
	g.table[id] = &next
	return []change{{op: 'u', before: old, after: &next}}
}

func (g *generator) add(records ...Record) {
	g.Records = append(g.Records, records...)
	g.Originals = append(g.Originals, records...)
}

func (g *generator) deliver(t transaction) {
	g.history = append(g.history, t)
	g.add(g.write(t)...)
}

// replay repeats the last transactions, as a connector does when it restarts.
func (g *generator) replay() {
	for _, t := range g.history[max(1, len(g.history)-1-g.IntN(8)):] {
		g.Records = append(g.Records, g.write(t)...)
	}
}

// failOver goes on in a binlog that has lower numbers, where the last transactions are found again.
func (g *generator) failOver() {
	if g.kind != PostgreSQL {
		g.server++
		g.sequence = 0
	}
	g.replay()
}

func (g *generator) write(t transaction) (records []Record) {
	for i, c := range t.changes {
		before, after, source := c.before, c.after, g.binlogSource(t, i)
		if g.kind == PostgreSQL {
			before, after = asPostgreSQLLogs(c)
			source = walSource(t, c)
		}
		if c.op == 'c' {
			before = nil
		}
		r := Record{Value: fmt.Sprintf(`{"before":%s,"after":%s,"source":{"name":"srv","db":"shop","table":"t",%s},"op":"%c"}`,
			before.json(), after.json(), source, c.op)}
		if keyed := cmp.Or(after, before); keyed != nil {
			r.Key = fmt.Sprintf(`{"id":%d}`, keyed.id)
		}
		records = append(records, r)
		if c.op == 'd' {
			records = append(records, Record{Key: r.Key, Value: "null"})
		}
	}
	return records
}

func asPostgreSQLLogs(c change) (before, after *row) {
	switch {
	case c.op == 'd':
		return &row{id: c.before.id}, nil
	case c.before != nil && c.before.large == c.after.large:
		return nil, &row{id: c.after.id, small: c.after.small, large: "__debezium_unavailable_value"}
	}
	return nil, c.after
}

// walSource has the first two transactions open across the snapshot.
func walSource(t transaction, c change) string {
	lsn := snapshotLSN + (t.number-3)*100 + c.step + 1
	lastCommit := "null"
	if t.number > 1 {
		lastCommit = fmt.Sprintf(`\"%d\"`, snapshotLSN+t.number)
	}
	if c.op == 'r' {
		lsn = snapshotLSN
	}
	return fmt.Sprintf(`"connector":"postgresql","schema":"public","ts_ms":%d,"sequence":"[%s,\"%d\"]","lsn":%[3]d`, startTime+t.number, lastCommit, lsn)
}

// binlogSource gives times in whole seconds, from clocks that differ by less than a failover takes.
func (g *generator) binlogSource(t transaction, i int) string {
	pos := 1000*t.number + 10*i
	if g.kind == CompressedMySQL {
		pos = 1000 * t.number
	}
	gtid := fmt.Sprintf(`"3e11fa47-0000-0000-0000-%012d:%d"`, t.server, t.sequence)
	if t.number == 0 {
		pos = 0
		gtid = "null"
	}
	time := startTime + 1000*(t.number/4+4*t.server-t.server%3)
	return fmt.Sprintf(`"connector":"mysql","ts_ms":%d,"server_id":%d,"gtid":%s,"file":"bin.%06d","pos":%d,"row":0`, time, t.server, gtid, 900-g.server, pos)
}
