package pgsink_test

import (
	"fmt"
	"testing"
	"time"
)

func TestDebeziumValuesAreDecoded(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id bytea PRIMARY KEY, j jsonb, b bytea, span interval)")
	w.CDC = "debezium"
	for lsn, fields := range []string{
		`"j":"{\"a\":1}","b":"aGk="`,
		`"j":"__debezium_unavailable_value","b":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`,
	} {
		w.add("a.jsonl", fmt.Sprintf(`{"op":"u","after":{"id":"AP8=","span":%d,%s},"source":{"table":"t","lsn":%d}}`+"\n", (lsn+1)*60_000_000, fields, lsn+1))
		w.expectRun(1, 0, 0, 0)
		w.expect("SELECT encode(id, 'hex'), j->'a', encode(b, 'escape'), span FROM t", fmt.Sprintf("(00ff,1,hi,00:0%d:00)", lsn+1))
	}
}

func TestDatesAreNotGuessed(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id int PRIMARY KEY, day date, at timestamp)")
	w.State = ""
	w.add("serial.csv", "id,day\n1,45323\n")
	w.expectText(w.run().err, "45323")
	w.add("a.csv", "id,day,at\n1,01/02/2024,03/04/2024\n")
	w.expectText(w.run().err, "datestyle=DMY")

	w.Time = "at"
	w.TimeFormat = "%d/%m/%Y"
	w.TTL = time.Hour
	w.expectRun(1, 0, 0, 0)
	w.Time, w.TimeFormat, w.TTL, w.Out = "", "", 0, w.Out+"&datestyle=DMY"
	w.add("b.csv", "id,day,at\n2,01/02/2024,03/04/2024\n")
	w.expectRun(1, 0, 0, 0)
	w.expect("SELECT day, at::date FROM t", "(2024-02-01,2024-04-03) (2024-02-01,2024-04-03)")
}
