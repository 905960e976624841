package pgsink_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// captured is a change to server.schema.table. row is the one before a delete, and empty for a truncate.
func captured(source, op string, lsn int, row string) string {
	names := strings.Split(source, ".")
	image := map[string]string{"d": `"before":` + row + ",", "t": ""}
	if _, special := image[op]; !special {
		image[op] = `"after":` + row + ","
	}
	return fmt.Sprintf(`{"op":%q,%s"source":{"connector":"postgresql","name":%q,"db":"shop","schema":%q,"table":%q,"lsn":%d}}`+"\n",
		op, image[op], names[0], names[1], names[2], lsn)
}

func newMirror(t *testing.T, ddl string) *world {
	w := newWorld(t, ddl)
	w.CDC = "debezium"
	w.Table = ""
	return w
}

func TestEachSourceTableHasItsOwn(t *testing.T) {
	w := newMirror(t, `CREATE TABLE lines (order_id int, line int, n int, PRIMARY KEY (order_id, line))`)
	const odd = `x"; DROP TABLE lines; --`
	w.Key = ""
	w.TableKeys = []string{"public.orders=id", odd + "=sku"}
	changes := captured("a.public.orders", "t", 1, "") +
		captured("a.public.orders", "c", 2, `{"id":1,"n":1}`) +
		captured("a.public.Lines", "c", 3, `{"orderId":1,"line":1,"n":2}`) +
		captured("a.public.Lines", "c", 4, `{"orderId":1,"line":2,"n":3}`) +
		captured("a.public."+odd, "c", 5, `{"sku":"1","n":4}`) +
		captured("a.public.Lines", "d", 6, `{"orderId":1,"line":1}`)
	w.add("a.jsonl", changes)
	w.expectRun(6, 0, 0, 0)
	w.add("a.jsonl", captured("a.public.orders", "t", 7, "")+captured("a.public.orders", "c", 8, `{"id":2,"n":5,"paid":true}`)+changes)
	w.must(w.run().err)
	for range 2 {
		w.expect("SELECT * FROM orders", "(2,5,t)")
		w.expect("SELECT * FROM lines", "(1,2,3)")
		w.expect(`SELECT * FROM "x""; DROP TABLE lines; --"`, "(1,4)")

		w.expectRun(0, 0, 0, 0)
		w.exec("TRUNCATE lines")
		w.expectText(w.run().log, "lines was recreated, truncated or emptied")
	}

	w.add("a.jsonl", captured("a.public.keyless", "c", 9, `{"n":1}`))
	w.expectText(w.run().err, "--table-key keyless=COLUMNS")
}

func TestTwoSourcesNeverShareATable(t *testing.T) {
	for name, c := range map[string]struct{ table, other, remedy string }{
		"tables":  {"t", "a.public.u", "--table '{table}'"},
		"schemas": {"", "a.sales.t", "--table '{schema}_{table}'"},
		"servers": {"t", "b.public.t", "--table '{server}_{table}'"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newMirror(t, "")
			w.Table = c.table
			first, second := captured("a.public.t", "c", 5, `{"id":1,"n":1}`), captured(c.other, "c", 1, `{"id":1,"n":2}`)
			w.add("a.jsonl", first+second)
			w.expectText(w.run().err, c.remedy)
			w.State = ""
			w.add("b.jsonl", second)
			w.expectText(w.run().err, c.remedy)
			w.expect("SELECT * FROM t", "(1,1)")

			w.Table = "{server}_{schema}_{table}"
			w.add("a.jsonl", "")
			w.expectRun(2, 0, 0, 0)
			w.expect("SELECT * FROM "+strings.ReplaceAll(c.other, ".", "_"), "(1,2)")
		})
	}
}

func TestTablesAreWrittenInTheStreamsOrderWhereThatMatters(t *testing.T) {
	w := newMirror(t, "CREATE TABLE a (id int PRIMARY KEY, n int CHECK (n > 0)); CREATE TABLE b (id int PRIMARY KEY REFERENCES a)")
	var changes string
	for id := 1; id <= 4; id++ {
		changes += captured("s.public.a", "c", 10*id, fmt.Sprintf(`{"id":%d,"n":%d}`, id, (id-3)*(id-3)))
		if id != 3 {
			changes += captured("s.public.b", "c", 10*id+1, fmt.Sprintf(`{"id":%d}`, id))
		}
		if id == 2 {
			changes += captured("s.public.b", "d", 22, `{"id":1}`) + captured("s.public.a", "d", 23, `{"id":1}`)
		}
	}
	w.add("a.jsonl", changes)
	w.expectText(w.run().err, "violates check constraint")
	w.expect("SELECT id FROM a UNION ALL SELECT id FROM b", "(2) (2)")
	w.Invalid = filepath.Join(w.dir, "invalid")
	w.expectRun(2, 0, 0, 1)
	w.expect("SELECT id FROM a UNION ALL SELECT id FROM b ORDER BY 1", "(2) (2) (4) (4)")
}

func TestTableThatItsChangesEmptiedIsNotReadAgain(t *testing.T) {
	for _, table := range []string{"t", "{table}"} {
		t.Run(table, func(t *testing.T) {
			w := newMirror(t, "")
			w.Table = table
			w.add("a.jsonl", captured("s.public.t", "c", 1, `{"id":1}`)+captured("s.public.t", "t", 2, ""))
			w.expectRun(2, 0, 0, 0)
			w.expectRun(0, 0, 0, 0)
			w.expect("SELECT count(*) FROM t", "(0)")
		})
	}
}

func TestColumnKeepsItsUnitFromRunToRun(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id int PRIMARY KEY, at timestamp)")
	w.add("a.jsonl", `{"id":1,"at":1700000000000}`+"\n")
	w.expectRun(1, 0, 0, 0)
	w.add("a.jsonl", `{"id":2,"at":63072000000}`+"\n"+`{"id":3,"at":1700000000}`+"\n")
	w.expectText(w.run().err, "the column's other numbers count ms")
	w.TimeFormat = "s"
	w.expectRun(1, 0, 0, 0)
	w.expect("SELECT at::date FROM t ORDER BY id", "(2023-11-14) (1972-01-01) (2023-11-14)")
}

func TestARowCountsAfreshAfterATruncate(t *testing.T) {
	w := newMirror(t, "")
	w.OrderBy = "n"
	w.add("a.jsonl", captured("a.public.t", "c", 1, `{"id":1,"n":9}`)+captured("a.public.t", "t", 2, "")+captured("a.public.t", "c", 3, `{"id":1,"n":1}`))
	w.must(w.run().err)
	w.expect("SELECT * FROM t", "(1,1)")
}
