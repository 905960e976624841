package format

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"example.com/nodup/internal/record/order"
)

func change(op, position string) string {
	return fmt.Sprintf(`{"before":{"id":1,"at":5},"after":{"id": 2},"source":{"db":"shop","table":"orders","ts_ms":9,%s},"op":%q}`, position, op)
}

func TestDebezium(t *testing.T) {
	const lsn, same = `"schema":"s","lsn":70,"commit_lsn":80`, ""
	// A want that ends in "..." is a prefix.
	for _, test := range []struct{ line, last, first string }{
		{change("c", lsn), `shop+s+orders+2 @9000 put {"id": 2}`, "shop+s+orders+2+70+c @9000"},
		{change("d", lsn), `shop+s+orders+1 @5000 delete {"id":1,"at":5}`, "shop+s+orders+1+70+d @5000"},
		{change("u", `"file":"bin.000003","pos":154,"row":2,"server_id":7`), `shop++orders+2 @9000 put {"id": 2}`, "shop++orders+2+bin.000003+154+2+u+7+..."},
		{change("u", `"file":"bin.000003","pos":154,"gtid":"0-7-12"`), `shop++orders+2 @9000 put {"id": 2}`, "shop++orders+2+0-7-12+u+..."},
		{change("r", `"snapshot":"incremental","sequence":"[\"60\",\"70\"]"`), `shop++orders+2 @9000 put {"id": 2}`, "shop++orders+2+70+r+..."},
		{change("r", `"commit_lsn":"2a:1:3","change_lsn":null`), `shop++orders+2 @9000 put {"id": 2}`, "shop++orders+2+2a:1:3+++r @9000"},
		{change("t", lsn), "shop+s+orders @9000 put ", "shop+s+orders+70+t @9000"},
		{"null", "judged duplicate", "judged unique"},
		{change("t", `"lsn":null`), errTruncatePosition.Error(), same},
		{change("m", lsn), "judged duplicate", "shop+s+orders+70+m+..."},
		{`{"ts_ms":9}`, "judged duplicate", "judged unique"},
		{`{"status":"END","id":"5:70","event_count":1,"data_collections":[],"ts_ms":9}`, "judged duplicate", "judged unique"},
		{`{"source":{},"ts_ms":9,"databaseName":"shop","schemaName":null,"ddl":"DROP TABLE a","tableChanges":[]}`, "judged duplicate", "judged unique"},
		{`{"status":"END","id":5,"amount":1}`, errNoOp.Error(), same},
		{`{"status":"paid","id":5}`, errNoOp.Error(), same},
		{`{}`, errNoOp.Error(), same},
		{`{"id":1,"op":"x","at":5,"__lsn":70,"__table":"t","__deleted":"true"}`, `++t+1 @5000 delete {"id":1,"op":"x","at":5,"__lsn":70,"__table":"t"}`, "++t+1+70+d @5000"},
		{`{"id":1,"at":5,"__deleted":false}`, `+++1 @5000 put {"id":1,"at":5,"__deleted":false}`, errFlatPosition.Error()},
		{`{"id":1,"__deleted":"yes"}`, `"__deleted" is "yes", which is neither true nor false`, same},
		{`{"op":"c","after":"{\"id\": 1}","source":{"collection":"t","ts_ms":9,"ord":2}}`, `++t+1 @9000 put {"id": 1}`, "++t+1+9+2+c+..."},
		{`{"op":"c","after":"{\"id\": 1}, \"op\": 2","source":{"ts_ms":9,"ord":2}}`, `"after" does not hold a JSON document`, same},
		{`{"op":"d","source":{"collection":"t","ts_ms":9,"ord":2}}`, errNoDocument.Error(), "++t+9+2+d+..."},
		{`{"op":"u","before":{"id":1,"b":"x"},"after":{"id":1,"b":"__debezium_unavailable_value"},"source":{"lsn":1,"ts_ms":9}}`, `+++1 @9000 put {"id":1,"b":"x"}`, "+++1+1+u @9000"},
		{`{"op":"d","before":{"id":1,"b":"__debezium_unavailable_value"},"source":{"lsn":1,"ts_ms":9}}`, `+++1 @9000 delete {"id":1,"b":null}`, "+++1+1+d @9000"},
		{change("x", lsn), `the op "x" is none...`, same},
		{`{"id":1}`, errNoOp.Error(), same},
		{`{"id":1,"payload":null}`, errNoOp.Error(), same},
		{`{"schema":"public","id":1,"payload":null}`, errNoOp.Error(), same},
		{change("r", `"lsn":null`), errNoPosition.Error(), same},
		{change("u", `"commit_lsn":"2a:1:3"`), "the log position lacks source.change_lsn...", same},
		{change("u", `"file":"bin.000003"`), "the log position lacks source.pos...", same},
		{change("u", `"lsn":-1`), `source.lsn is "-1", which is no log position...`, same},
		{change("u", `"file":"bin","pos":4`), `source.file is "bin"...`, same},
		{`{"op":"d","before":null,"after":{"id":1},"source":{"lsn":1}}`, `the change has no row: "before" is not an object`, same},
		{`{"op":"c","after":{"ID":1},"id":1,"source":{"lsn":1}}`, `in "after", key part id is missing (did you mean "ID"?); the record has "ID"`, same},
	} {
		if test.first == same {
			test.first = test.last
		}
		for _, line := range []string{test.line, `{"schema":{"type":"struct"}, "payload": ` + test.line + " }", `{"payload":` + test.line + "}"} {
			for changes, want := range map[bool]string{true: test.last, false: test.first} {
				o := Options{Name: JSONL, CDC: Debezium, Changes: changes, Time: "at|source.ts_ms"}
				e := decodeAll(t, o, "id", line+"\n")[0]
				if !changes {
					e.Change = nil // It is only for the store.
				}
				got := outcome(t, e)
				if prefix, cut := strings.CutSuffix(want, "..."); got != want && (!cut || !strings.HasPrefix(got, prefix)) || string(e.Record) != line+"\n" {
					t.Errorf("%s:\n got %s\nwant %s", line, got, want)
				}
			}
		}
	}
}

func TestPositionsAscend(t *testing.T) {
	for _, positions := range [][]string{
		{`"lsn":9`, `"lsn":"10"`, `"lsn":9007199254740992`, `"lsn":9007199254740993`},
		{
			`"file":"a.b.999999","pos":9,"row":9`,
			`"file":"a.b.999999","pos":10,"row":0`, `"file":"a.b.1000000","pos":4,"row":0`,
		},
		{
			`"commit_lsn":"00000027:00000758:0009","change_lsn":null,"event_serial_no":null`,
			`"commit_lsn":"00000027:00000758:0009","change_lsn":"00000027:00000758:0003","event_serial_no":1`,
			`"commit_lsn":"00000027:00000758:0009","change_lsn":"00000027:00000758:0003","event_serial_no":2`,
			`"commit_lsn":"00000027:00000758:0009","change_lsn":"00000027:00000758:0004","event_serial_no":1`,
			`"commit_lsn":"00000027:00000758:000a","change_lsn":"00000026:00000001:0001","event_serial_no":1`,
		},
	} {
		var text string
		for _, position := range positions {
			text += change("r", position) + "\n"
		}
		last := decodeAll(t, Options{Name: JSONL, CDC: Debezium, Changes: true, Time: "source.ts_ms"}, "id", text)
		first := decodeAll(t, Options{Name: JSONL, CDC: Debezium}, "id", text)
		for i := 1; i < len(positions); i++ {
			if order.Compare(last[i-1].Change.Order, last[i].Change.Order) != -1 || bytes.Equal(first[i-1].Key, first[i].Key) {
				t.Errorf("%s does not follow %s", positions[i], positions[i-1])
			}
		}
	}
}

func TestOrderByReplacesThePosition(t *testing.T) {
	const text = `{"op":"u","v":1,"after":{"id":1,"v":3},"source":{"lsn":1}}` + "\n" + `{"op":"d","v":2,"before":{"id":1,"v":null}}`
	e := decodeAll(t, Options{Name: JSONL, CDC: Debezium, Changes: true, OrderBy: "v"}, "id", text)
	if order.Compare(e[0].Change.Order, e[1].Change.Order) != 1 {
		t.Error("the row's 3 does not rank after the change's 2")
	}
}
