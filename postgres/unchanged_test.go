package postgres_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/nodup"
	"example.com/nodup/postgres"
)

const unchanged = `"__debezium_unavailable_value"`

// linked is a delete or a create, which shares its link with the other half of a change of key.
func linked(id, version int, row string) nodup.Event {
	e := captured(id, version, "postgresql", "", row)
	e.Change.Capture.Link = fmt.Append(nil, version)
	return e
}

func truncation(version int) nodup.Event {
	e := captured("all", version, "postgresql", "", "")
	e.Change.Order = ranked('t', version, "")
	e.Change.Delete = false
	e.Change.Truncate = true
	return e
}

func TestPlaceholderWithoutAnEarlierValueIsInvalid(t *testing.T) {
	b := newBench(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	table, row := b.open(mirror), `{"v":`+unchanged+`}`
	b.decide(table, linked(1, 1, `{"v":"a"}`), linked(2, 2, `{"v":null}`), linked(3, 3, `{"v":"c"}`))
	events := []nodup.Event{linked(9, 4, row), linked(1, 5, row), linked(2, 6, row), linked(3, 7, ""), linked(3, 8, row)}
	b.same(b.decide(table, events...), "iuiui")
	if !matches(events[0].Err.Error(), "!REPLICA IDENTITY FULL") {
		t.Errorf("%v has no remedy", events[0].Err)
	}
	b.expect("SELECT * FROM t ORDER BY id", "(1,a)", "(2,)")
}

func TestChangeOfKeyAcrossPartitions(t *testing.T) {
	b := newBench(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	table, row := b.open(mirror), `{"v":`+unchanged+`}`
	b.same(b.decide(table, linked(3, 3, row), linked(2, 2, row), linked(2, 3, ""), linked(1, 1, `{"v":"a"}`), linked(1, 2, "")), "uuuuu")
	b.expect("SELECT * FROM t", "(3,a)")

	// A delete that its headers mark keeps its row for as long as its create takes.
	deletion, creation := linked(3, 4, ""), linked(4, 4, row)
	deletion.Change.Capture.Moved = true
	creation.Change.Capture.Moved = true
	for _, e := range []nodup.Event{deletion, linked(7, 5, `{"v":"b"}`), creation} {
		b.same(b.decide(table, e), "u")
	}
	b.expect("SELECT * FROM t ORDER BY id", "(4,a)", "(7,b)")
	b.expect(`SELECT count(*) FROM nodup_versions WHERE position('"v"'::bytea IN rank) > 0`, "(0)")
}

func TestTruncateSparesLaterRows(t *testing.T) {
	b := newBench(t, "CREATE TABLE t (id numeric(5,1), v text, PRIMARY KEY (id)); INSERT INTO t VALUES (9, 'not ours')")
	table := b.open(mirror)
	b.decide(table, linked(1, 1, `{"v":"a"}`), linked(2, 7, `{"v":"b"}`), linked(3, 8, ""))
	b.same(b.decide(table, truncation(5), linked(4, 6, `{"v":"d"}`)), "uu")
	b.same(b.decide(b.open(mirror), linked(1, 1, `{"v":"a"}`), linked(5, 4, `{"v":"e"}`), linked(3, 6, `{"v":"c"}`), truncation(2)), "dddd")
	b.expect("SELECT * FROM t ORDER BY id", "(2.0,b)", "(4.0,d)")
}

// The changes are cut into transactions at random, and each is written by a table that has just been opened.
func TestUnchangedValuesSurviveAnyBatches(t *testing.T) {
	for name, o := range map[string]struct{ ddl, value, column string }{
		"columns":       {"CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL, n int)", "v, n", ""},
		"whole records": {"CREATE TABLE t (id int PRIMARY KEY, doc jsonb)", "doc->>'v', doc->'n'", "doc=."},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, o.ddl)
			options := postgres.Options{KeepLast: true, Dialect: postgres.Debezium}
			if o.column != "" {
				options.Columns = []string{o.column}
			}
			random := rand.New(rand.NewPCG(4, 4))
			events, want := randomHistory(random, 250)
			for len(events) > 0 {
				size := min(len(events), 1+random.IntN(9))
				b.same(b.decide(b.open(options), events[:size]...), "uuuuuuuuu"[:size])
				events = events[size:]
			}
			b.expect("SELECT id, "+o.value+" FROM t ORDER BY id", want...)
		})
	}
}

// randomHistory returns changes that leave out every value which is unchanged, and the rows at their end.
func randomHistory(random *rand.Rand, steps int) (events []nodup.Event, want []string) {
	type row struct{ v, n int }
	rows := map[int]row{}
	for step := 1; step <= steps; step++ {
		id, other := random.IntN(12), random.IntN(12)
		old, exists := rows[id]
		_, taken := rows[other]
		partial := fmt.Sprintf(`{"v":%s,"n":%d}`, unchanged, step)
		switch choice := random.IntN(6); {
		case step == steps/2:
			clear(rows)
			events = append(events, truncation(step))
		case !exists || choice == 0:
			rows[id] = row{step, step}
			events = append(events, linked(id, step, fmt.Sprintf(`{"v":"%d","n":%[1]d}`, step)))
		case choice == 1:
			delete(rows, id)
			events = append(events, linked(id, step, ""))
		case choice < 5 && !taken:
			delete(rows, id)
			rows[other] = row{old.v, step}
			events = append(events, linked(id, step, ""), linked(other, step, partial))
		default:
			rows[id] = row{old.v, step}
			events = append(events, captured(id, step, "postgresql", "", partial))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		want = append(want, fmt.Sprintf("(%d,%d,%d)", id, rows[id].v, rows[id].n))
	}
	return events, want
}
