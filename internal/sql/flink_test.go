package sql_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func recorded(t *testing.T, dir string) string {
	return strings.ReplaceAll(read(t, dir, "job.sql"), "'input.", "'"+dir+"/input.")
}

// changes spells each line of a changelog in one way.
func changes(t *testing.T, changelog string) (list []string) {
	for line := range strings.Lines(changelog) {
		var c struct {
			Op  string
			Row any
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		row, _ := json.Marshal(c.Row)
		list = append(list, c.Op+string(row))
	}
	return list
}

func finalRows(changes []string) map[string]int {
	rows := map[string]int{}
	for _, c := range changes {
		if rows[c[2:]] += map[byte]int{'+': 1, '-': -1}[c[0]]; rows[c[2:]] == 0 {
			delete(rows, c[2:])
		}
	}
	return rows
}

func TestRecordingsOfFlink(t *testing.T) {
	dirs, _ := filepath.Glob("testdata/flink/cases/*")
	if len(dirs) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var how struct{ Compare string }
			if err := json.Unmarshal([]byte(read(t, dir, "case.json")), &how); err != nil {
				t.Fatal(err)
			}
			out, err := newSession(t).run(recorded(t, dir))
			if (err != nil) != (how.Compare == "error") {
				t.Fatalf("the error is %v", err)
			} else if err != nil {
				return
			}
			got, want := changes(t, out), changes(t, read(t, dir, "changelog.jsonl"))
			if !maps.Equal(finalRows(got), finalRows(want)) || how.Compare == "changelog" && !slices.Equal(got, want) {
				t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}

// differing runs a script whose recording nodup departs from, and returns one column of the result.
func (s *session) differing(name, column string) (values string) {
	out, err := s.run(recorded(s.t, "testdata/flink/differences/"+name))
	if err != nil {
		s.t.Fatal(err)
	}
	for _, c := range changes(s.t, out) {
		var row map[string]any
		_ = json.Unmarshal([]byte(c[2:]), &row)
		values += fmt.Sprint(" ", row[column])
	}
	return values[1:]
}

func TestLateRowsAreEmittedAtOnce(t *testing.T) {
	s := newSession(t)
	if got := s.differing("late_keep_first_drops_rows", "val"); got != "1 3 6 5 2 8" || s.counts.Late != 2 || s.counts.Duplicate != 2 {
		t.Errorf("got %s, %+v", got, s.counts)
	}
	if got := s.differing("late_window_drops_rows", "val"); got != "1 3 5 2 6 8" || s.counts.Late != 1 {
		t.Errorf("in windows: got %s, %+v", got, s.counts)
	}
}

func TestLateRowCorrectsItsWindow(t *testing.T) {
	s := newSession(t)
	s.write("in", "1,1970-01-01 00:00:01\n2,1970-01-01 00:00:02\n4,1970-01-01 00:00:15\n8,1970-01-01 00:00:03\n")
	source := table("v INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts", "csv")
	query := "SELECT SECOND(window_end), SUM(v) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end"
	s.expect(source+printing("e BIGINT, v INT")+query, "+I[10, 3] -U[10, 3] +U[10, 11] +I[20, 4]")
	s.expect(source+"CREATE TABLE o (e BIGINT, v INT) WITH ('connector' = 'filesystem', 'path' = 'DIR/out', 'format' = 'csv'); INSERT INTO o "+query, "")
	if got := read(t, s.dir, "out", "part-000000.csv"); got != "10,3\n10,11\n20,4\n" || s.counts.Late != 1 {
		t.Errorf("a file gets %q, %+v", got, s.counts)
	}
}

func TestOverflowStops(t *testing.T) {
	s := newSession(t)
	s.expectError(recorded(t, "testdata/flink/differences/agg_decimal_precision"), "line 10: column amount: overflow")
	wide := strings.Repeat("9", 38)
	s.write("in", "2147483647,"+wide+"\n0,0\n1,1\n")
	source := table("i INT, d DECIMAL(38, 0)", "csv")
	s.expectError(source+"SELECT SUM(i) AS total FROM t", "in: line 3: column total: overflow: 2147483648 does not fit in INT")
	s.expectError(source+"SELECT SUM(d) AS total FROM t", "in: line 3: column total: overflow")
	s.expectError(source+"SELECT i + 1 AS next FROM (SELECT DISTINCT i FROM t)", "in: line 1: column next: overflow")
	s.expect(source+printing("a INT")+"SELECT AVG(i) FROM t HAVING COUNT(*) = 3", "+U[715827882]")
}

func TestOnlyLosslessConversions(t *testing.T) {
	s := newSession(t)
	s.job.Invalid = filepath.Join(s.dir, "bad")
	if got := s.differing("json_coercions", "id"); got != "7 z p q" || s.counts.Invalid != 3 || s.counts.Read != 9 {
		t.Errorf("got %s, %+v", got, s.counts)
	}
	s.write("in", `{"id":{"a": [1]},"n":" 13 ","b":"TRUE"}`+"\n"+`{"id":1.50,"n":2.0}`+"\n"+`{"b":"yes"}`+"\n"+`{"b":1}`)
	s.expect(table("id STRING, n INT, b BOOLEAN", "json")+printing("id STRING, n INT, b BOOLEAN")+"SELECT * FROM t", `+I[{"a":[1]}, 13, true] +I[1.50, 2, null]`)
}

func TestBothSpellingsOfATimestamp(t *testing.T) {
	if got := newSession(t).differing("error_timestamp_format", "ts"); got != "2025-03-10 09:00:01 2025-03-10 09:00:02" {
		t.Errorf("got %s", got)
	}
}

func TestAscendingTopOneRetracts(t *testing.T) {
	s := newSession(t)
	s.write("in", "a,5\na,3\na,4\n")
	s.expect(table("k STRING, v INT", "csv")+printing("v INT")+"SELECT v FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1", "+I[5] -U[5] +U[3]")
}

func TestLastArrivalOfUpdatingInputWins(t *testing.T) {
	s := newSession(t)
	s.write("in", `{"op":"c","after":{"v":1}}`+"\n"+`{"op":"c","after":{"v":2}}`+"\n"+`{"op":"d","before":{"v":2}}`)
	s.expect(table("v INT", "debezium-json")+printing("v INT")+"SELECT v FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY PROCTIME() DESC) = 1",
		"+I[1] -D[1] +I[2] -D[2] +I[1]")
}

func TestTTLForgetsKeysAndKeepsTotals(t *testing.T) {
	s, input, start := newSession(t).withState(), "", time.Now()
	script := "SET 'table.exec.state.ttl' = '1 h';" + table("id STRING, v INT", "csv") + printing("total INT") +
		"SELECT SUM(v) FROM (SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY PROCTIME()) = 1)"
	for _, step := range []struct {
		after     time.Duration
		row, want string
	}{
		{0, "a,5", "+I[5]"},
		{time.Hour - time.Millisecond, "a,5", ""},
		{time.Hour + time.Minute, "a,5", "-U[5] +U[10]"},
		{100 * time.Hour, "b,1", "-U[10] +U[11]"},
	} {
		input += step.row + "\n"
		s.write("in", input)
		s.now = func() time.Time { return start.Add(step.after) }
		s.expect(script, step.want)
	}
}
