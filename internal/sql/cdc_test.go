package sql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/nodup/internal/store/cdc/cdctest"
)

const (
	changeColumns = "id INT, n INT, bio STRING"
	changeKey     = ", PRIMARY KEY (id) NOT ENFORCED"
	byKey         = "SET 'table.exec.source.cdc-events-duplicate' = 'true';"
)

// applyPrinted returns the rows that a printed changelog leaves, as JSON.
func applyPrinted(t *testing.T, printed string) (rows []string) {
	t.Helper()
	for line := range strings.Lines(printed) {
		values := strings.Split(strings.TrimSuffix(line[3:], "]\n"), ", ")
		row := fmt.Sprintf(`{"id":%s,"n":%s,"bio":%q}`, values[0], values[1], values[2])
		switch i := slices.Index(rows, row); {
		case line[0] == '+':
			rows = append(rows, row)
		case i < 0:
			t.Fatalf("%s takes back a row that never came", line)
		default:
			rows = slices.Delete(rows, i, i+1)
		}
	}
	slices.Sort(rows)
	return rows
}

func TestQueryMirrorsItsSource(t *testing.T) {
	t.Parallel()
	for kind := range cdctest.Kinds {
		stream := cdctest.NewStream(kind, 3, 150)
		scripts := map[string][]cdctest.Record{
			table(changeColumns+changeKey, "debezium-json"):         stream.Records,
			byKey + table(changeColumns+changeKey, "debezium-json"): stream.Records,
		}
		if kind != cdctest.PostgreSQL {
			// Without a key, an update needs its old row, and a copy counts again.
			scripts[table(changeColumns, "debezium-json")] = stream.Originals
		}
		for script, records := range scripts {
			s := newSession(t).withState()
			var printed string
			for _, end := range []int{len(records) / 3, len(records) / 2, len(records)} {
				s.write("in", cdctest.Lines(records[:end]))
				out, err := s.run(script + printing(changeColumns) + "SELECT * FROM t")
				if err != nil {
					t.Fatal(script, err)
				}
				printed += out
			}
			if got, want := applyPrinted(t, printed), cdctest.SortedRows(stream.Rows); !slices.Equal(got, want) {
				t.Errorf("kind %d, %s\ngot  %q\nwant %q", kind, script, got, want)
			}
		}
	}
}

func TestKindsOfChange(t *testing.T) {
	s := newSession(t)
	keyed := table(changeColumns+changeKey, "debezium-json") + printing(changeColumns) + "SELECT * FROM t"

	s.write("in", `{"ts_ms":1}
{"status":"BEGIN","id":"1:2","event_count":null,"data_collections":null,"ts_ms":1}
{"op":"c","after":{"id":1}}
{"op":"c","after":{"id":1}}
{"op":"m","source":{"lsn":1},"message":{"prefix":"a","content":"YQ=="}}
{"op":"t"}
{"op":"c","after":{"id":2}}`)
	s.expect(table("id INT", "debezium-json")+printing("n BIGINT")+"SELECT COUNT(*) FROM t",
		"+I[1] -U[1] +U[2] -U[2] +U[1] -D[1] +I[1]")

	s.write("in", `{"id":1,"n":1,"__deleted":"false"}
{"schema":{"type":"struct","fields":[]},"payload":{"id":1,"n":2,"__deleted":"false"}}
{"id":1,"n":null,"__deleted":"true"}`)
	s.expect(keyed, "+I[1, 1, null] -U[1, 1, null] +U[1, 2, null] -D[1, 2, null]")
	s.expectError(table("id INT", "debezium-json")+printing("id INT")+"SELECT * FROM t", "declare the table's PRIMARY KEY")

	s.write("in", `{"op":"c","after":"{\"id\": 1, \"n\": 1}","source":{"ts_ms":1000,"ord":1}}
{"op":"u","after":"{\"id\": 1, \"n\": 2}","source":{"ts_ms":1000,"ord":2}}
{"op":"c","after":"{\"id\": 1, \"n\": 1}","source":{"ts_ms":1000,"ord":1}}`)
	s.expect(keyed, "+I[1, 1, null] -U[1, 1, null] +U[1, 2, null]")

	s.write("in", `{"op":"c","after":{"id":1,"bio":"a"},"source":{"lsn":1}}
{"op":"u","after":{"id":2,"bio":"__debezium_unavailable_value"},"source":{"lsn":2}}
{"op":"c","after":{"id":3,"bio":"c"},"source":{"lsn":3}}`)
	out, err := s.run(keyed)
	if out != "+I[1, null, a]\n" || err == nil || !strings.Contains(err.Error(), "line 2: column bio is Debezium's placeholder") {
		t.Errorf("got %q, %v", out, err)
	}
	s.expect(table(changeColumns+changeKey, "debezium-json")+printing("id INT")+"SELECT id FROM t", "+I[1] +I[2] +I[3]")
}
