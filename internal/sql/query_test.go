package sql_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestSpellingsOfOneRow(t *testing.T) {
	s := newSession(t)
	s.write("in", "a,1\na,2\nb,\nb,3\n")
	source := table("k STRING, v INT, pt AS PROCTIME()", "csv") +
		"CREATE VIEW ranked AS SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY pt) AS rn FROM t;" + printing("v INT")
	for _, query := range []string{
		"SELECT v FROM ranked WHERE rn < 2", "SELECT v FROM ranked r WHERE 2 > r.rn AND TRUE", "SELECT v FROM ranked WHERE rn IN (1)",
		"SELECT v FROM ranked WHERE rn BETWEEN 0 AND 1", "SELECT v FROM (SELECT v, rn AS n FROM ranked WHERE k <> 'z') WHERE n = 1",
		"SELECT v FROM (SELECT v, ROW_NUMBER() OVER (PARTITION BY (k) ORDER BY pt, v DESC) AS n FROM t QUALIFY n = 1)",
	} {
		s.expect(source+query, "+I[1] +I[null]")
	}
	s.expect(source+"SELECT v FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v NULLS LAST) = 1", "+I[1] +I[null] -U[null] +U[3]")
	s.expect(source+"SELECT v FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY k DESC, pt DESC) = 1", "+I[1] -U[1] +U[2] -U[2] +U[null] -U[null] +U[3]")
}

func TestAggregates(t *testing.T) {
	s := newSession(t)
	s.write("in", "a,1,0.5\na,1,1.5\nb,4,\n,4,2\n")
	source := table("k STRING, v INT, f DOUBLE", "csv", "'csv.null-literal' = ''")
	s.expect(source+printing("a BIGINT, b BIGINT, c INT, d DOUBLE, e STRING, f STRING")+
		"SELECT COUNT(*) FILTER (WHERE v > 1), COUNT(DISTINCT k, v), SUM(DISTINCT v), AVG(f), FIRST_VALUE(k), LAST_VALUE(k) FROM t HAVING COUNT(*) = 4",
		"+U[2, 2, 5, 1.3333333333333333, a, b]")
	s.expect(source+printing("n BIGINT")+"SELECT DISTINCT COUNT(*) FROM t WHERE k IS NOT NULL GROUP BY k", "+I[1] -D[1] +I[2] +I[1]")
	if s.counts.Filtered != 1 || s.counts.Unique != 4 {
		t.Errorf("the counts are %+v", s.counts)
	}
}

func TestAFilterGuardsWhatComesBeforeIt(t *testing.T) {
	s := newSession(t)
	s.write("in", "n,1\ntext,x\nn,1\n")
	source := table("kind STRING, s STRING", "csv") + printing("n INT")
	s.expect(source+"SELECT n FROM (SELECT kind, CAST(s AS INT) AS n FROM t) WHERE kind = 'n' AND n > 0", "+I[1] +I[1]")
	s.expect(source+"SELECT CAST(s AS INT) FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY PROCTIME()) = 1", "+I[1]")
}

func TestProcessingTimeAsAValue(t *testing.T) {
	s := newSession(t)
	s.now = func() time.Time { return time.Date(2025, 3, 10, 23, 30, 0, 0, time.UTC) }
	s.write("in", "a,2025-03-11\na,2025-03-11\nb,2025-03-10\n")
	s.expect("SET 'table.local-time-zone' = 'Asia/Tokyo';"+table("k STRING, d DATE, pt AS PROCTIME()", "csv")+printing("k STRING, pt TIMESTAMP_LTZ(3)")+
		"SELECT k, pt FROM t WHERE d = CURRENT_DATE QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY pt) = 1", "+I[a, 2025-03-10T23:30:00Z]")
	if s.counts.Filtered != 1 || s.counts.Duplicate != 1 {
		t.Errorf("the counts are %+v", s.counts)
	}
}

const timed = "k STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' DAY"

func TestARerunEmitsNoSecondRowForAFlushedKey(t *testing.T) {
	s := newSession(t).withState()
	script := table(timed, "csv") + printing("k STRING, h BIGINT") + "SELECT k, HOUR(ts) FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) = 1"
	s.write("in", "a,2025-03-10 09:00\n")
	s.expect(script, "+I[a, 9]")
	s.write("in", "a,2025-03-10 09:00\na,2025-03-10 08:00\nb,2025-03-10 07:00\nb,2025-03-10 06:00\n")
	s.expect(script, "+I[b, 6]")
	if s.counts.Late != 0 {
		t.Errorf("the end of the first input moved the watermark: %+v", s.counts)
	}
}

func TestManyRowsAreReleasedInOrder(t *testing.T) {
	const rows = 25_000 // more than one batch may hold
	var in, want strings.Builder
	for n := range rows {
		fmt.Fprintf(&in, "%d,%s\n", rows-n, time.UnixMilli(int64(rows-n)).UTC().Format("2006-01-02 15:04:05.000"))
		fmt.Fprintf(&want, "+I[%d]\n", n+1)
	}
	s := newSession(t)
	s.write("in", in.String())
	got, err := s.run(table(timed, "csv") + printing("k STRING") + "SELECT k FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts) = 1")
	if err != nil || got != want.String() {
		t.Errorf("got %d lines, %v", strings.Count(got, "\n"), err)
	}
}

func TestChangesThatRepeatAreAppliedByPrimaryKey(t *testing.T) {
	s := newSession(t)
	created := `{"payload":{"op":"c","after":{"id":1,"v":5},"source":{"table":"x"}}}` + "\n"
	s.write("in", created+created+`{"op":"u","before":null,"after":{"id":1,"v":6}}`+"\n"+`{"op":"d","before":{"id":1}}`+"\nnull\n")
	columns := "id INT PRIMARY KEY NOT ENFORCED, v INT, origin STRING METADATA FROM 'source.table'"
	query := table(columns, "debezium-json") + printing("v INT, origin STRING") + "SELECT v, origin FROM t"
	s.expect("SET 'table.exec.source.cdc-events-duplicate' = 'true';"+query, "+I[5, x] -U[5, x] +U[6, null] -D[6, null]")
	s.expectError(query, "line 3: the change has no row in \"before\"")
}

func TestWhatIsWrittenCanBeReadBack(t *testing.T) {
	const columns = "s STRING, b BYTES, d DECIMAL(38, 10), f FLOAT, day DATE, at TIME, z TIMESTAMP_LTZ(9), a ARRAY<INT>, r ROW<x BOOLEAN, y STRING>"
	s := newSession(t)
	s.write("in", `{"s":"a\u0000,\"b\"\n\u00e9","b":"AP8=","d":-1234567890123456789012345678.0123456789,"f":"-Infinity","day":"0001-01-01","at":"23:59:59",`+
		`"z":"2025-03-10T09:00:00.000000001Z","a":[1,null,3],"r":{"y":"\\","x":true}}`+"\n"+`{"s":""}`)
	want, err := s.run(table(columns, "json") + "SELECT * FROM t")
	if err != nil || !strings.Contains(want, `"-1234567890123456789012345678.0123456789"`) {
		t.Fatalf("got %s, %v", want, err)
	}
	for _, format := range []string{"json", "csv", "debezium-json"} {
		s.expect(table(columns, "json")+"CREATE TABLE o WITH ('path' = 'DIR/"+format+"', 'format' = '"+format+"') LIKE t; INSERT INTO o SELECT * FROM t; SELECT * FROM o",
			strings.Join(strings.Fields(want), " "))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	s := newSession(t)
	query := printing("k STRING, v INT") + "SELECT * FROM t"
	csv, json := table("k STRING, v INT", "csv")+query, table("k STRING, v INT", "json")+query
	for _, text := range []string{"\ufeffa,1\r\n\r\n,\r\n", "\xff\xfea\x00,\x001\x00", `"a", 1 ,`} {
		s.write("in", text)
		s.expect(csv, "+I[a, 1]")
	}
	s.write("in", "# a note\n\"a\t1\n")
	s.expect(table("k STRING, v INT", "csv", `'csv.field-delimiter' = '\t', 'csv.allow-comments' = 'true', 'csv.disable-quote-character' = 'true'`)+query, `+I["a, 1]`)
	s.write("in", `"a";1`)
	s.expectError(csv, "set 'csv.field-delimiter' = ';'")
	s.write("in", "[\n{}\n]")
	s.expectError(json, "end the file's name in .json")
	s.write("in.json", "[\n{\"k\":\"a\",\n\"v\":1}\n]")
	s.expect(json+" /*+ OPTIONS('path' = 'DIR/in.json') */", "+I[a, 1]")
}
