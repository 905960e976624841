package latest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
	"example.com/nodup/internal/record/format"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/store/cdc/cdctest"
	"example.com/nodup/internal/store/latest"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/internal/testing/testenv"
)

// mirror returns the rows that a change stream leaves, sorted.
func mirror(t *testing.T, orderBy, text string) (rows []string) {
	t.Helper()
	key, err := identity.Parse("id")
	testenv.Check(t, err)
	layout, err := format.Detect([]byte(text), false, format.Options{Name: format.JSONL, Key: key, Changes: true, CDC: format.Debezium, OrderBy: orderBy})
	testenv.Check(t, err)
	keys, err := exact.Open("/state", exact.Options{FS: crashfs.New(0), MemoryBytes: 1 << 20, Shards: 1})
	testenv.Check(t, err)
	defer func() { testenv.Check(t, keys.Close()) }()

	store := &latest.Store{Store: keys, Final: true, Redeliveries: true, Mirror: true}
	events := new(format.Decoder).Decode(layout, []byte(text), nodup.Origin{Line: 1}, nil)
	testenv.Check(t, store.Decide(time.Now(), events))
	for _, e := range events {
		if e.Verdict == nodup.Invalid {
			t.Errorf("line %d: %v", e.Line, e.Err)
		}
	}
	testenv.Check(t, store.Rows(1<<20, func(row []byte) error {
		rows = append(rows, strings.TrimSpace(string(row)))
		return nil
	}))
	slices.Sort(rows)
	return rows
}

func TestRandomStreams(t *testing.T) {
	for kind := range cdctest.Kinds {
		for seed := range uint64(60) {
			s := cdctest.NewStream(kind, seed, 60)
			if got, want := mirror(t, "", cdctest.Lines(s.Records)), cdctest.SortedRows(s.Rows); !slices.Equal(got, want) {
				t.Errorf("kind %d, seed %d:\ngot  %q\nwant %q", kind, seed, got, want)
			}
		}
	}
}

// changes writes a stream for the row with id 1. Each step is an op, the row's v, and members of source.
func changes(steps ...string) string {
	var text strings.Builder
	for _, step := range steps {
		fields := strings.Fields(step)
		image := "after"
		if fields[0] == "d" {
			image = "before"
		}
		fmt.Fprintf(&text, `{"op":%q,%q:{"id":1,"v":%s},"source":{%s}}`+"\n", fields[0], image, fields[1], strings.Join(fields[2:], ","))
	}
	return text.String()
}

func TestOrder(t *testing.T) {
	const (
		snapshot    = `r 1 "lsn":100 "ts_ms":500000`
		incremental = `"snapshot":"incremental" "sequence":"[\"90\",\"100\"]"`
		oldPrimary  = `"server_id":1 "file":"b.812" "ts_ms":500000`
		newPrimary  = `"server_id":2 "file":"b.3" "ts_ms":499000`
		gone        = ""
	)
	for name, test := range map[string]struct {
		orderBy, want string
		steps         []string
	}{
		"open across the snapshot":      {"", "2", []string{snapshot, `u 2 "lsn":90 "ts_ms":500001`, snapshot}},
		"open, and read before":         {"", "2", []string{`u 2 "lsn":90 "sequence":"[\"101\",\"90\"]"`, snapshot}},
		"committed before the snapshot": {"", "1", []string{snapshot, `u 2 "lsn":90 "sequence":"[\"80\",\"90\"]" "ts_ms":499999`}},
		"replayed after a new snapshot": {"", "1", []string{`u 2 "lsn":90`, snapshot, `u 2 "lsn":90`}},
		"incremental snapshot":          {"", "2", []string{`u 1 "lsn":80`, "r 2 " + incremental, `u 1 "lsn":80`}},
		"replayed incremental snapshot": {"", "3", []string{"r 2 " + incremental, `u 3 "lsn":95`, "r 2 " + incremental}},
		"snapshot that has only a time": {"", gone, []string{`r 1 "snapshot":"incremental" "ts_ms":5`, `d 1 "lsn":1 "ts_ms":6`, `r 1 "snapshot":"incremental" "ts_ms":5`}},
		"restored database":             {"", "2", []string{`u 1 "lsn":900 "ts_ms":1`, `u 2 "lsn":5 "ts_ms":70000`}},
		"replay after a restore":        {"", "2", []string{`u 1 "lsn":900 "ts_ms":1`, `u 2 "lsn":5 "ts_ms":70000`, `u 1 "lsn":900 "ts_ms":1`}},
		"failover to a slow clock":      {"", "2", []string{`u 1 "pos":9 ` + oldPrimary, `u 2 "pos":4 ` + newPrimary, `u 1 "pos":9 ` + oldPrimary}},
		"failing back":                  {"", "3", []string{`u 1 "pos":9 ` + oldPrimary, `u 2 "pos":4 ` + newPrimary, `u 3 "pos":10 ` + oldPrimary}},
		"failover after the snapshot":   {"", "2", []string{`r 1 "file":"b.812" "pos":9 "ts_ms":1`, `u 2 "pos":4 ` + newPrimary}},
		"long before the failover":      {"", "2", []string{`u 2 "pos":4 ` + newPrimary, `u 1 "server_id":1 "file":"b.812" "pos":9 "ts_ms":1`}},
		"MariaDB's one sequence":        {"", "2", []string{`u 2 "gtid":"0-2-8" "file":"b.3" "pos":4 "server_id":2 "ts_ms":2`, `u 1 "gtid":"0-1-7" "file":"b.9" "pos":4 "server_id":1 "ts_ms":1`}},
		"rows counted afresh":           {"", "2", []string{`u 1 "file":"b.1" "pos":9 "row":5`, `u 2 "file":"b.1" "pos":9 "row":0`, `u 1 "file":"b.1" "pos":9 "row":5`}},
		"truncate that comes early":     {"", gone, []string{`t 0 "lsn":5`, `c 1 "lsn":4`}},
		"truncate that comes late":      {"", "1", []string{`c 1 "lsn":6`, `t 0 "lsn":5`}},
		"replayed truncate":             {"", "1", []string{`t 0 "lsn":5`, `c 1 "lsn":6`, `t 0 "lsn":5`}},
		"another table's truncate":      {"", "1", []string{`c 1 "lsn":4`, `t 0 "lsn":5 "table":"other"`}},

		"the field beats the position":   {"v", "2", []string{`u 2 "lsn":1`, `u 1 "lsn":2`}},
		"update replayed after a delete": {"v", gone, []string{`u 2 "lsn":1`, `d 2 "lsn":2`, `u 2 "lsn":1`}},
		"the same without positions":     {"v", gone, []string{`c 2`, `d 2`, `u 2`, `c 2`}},
		"delete that has only its key":   {"v", gone, []string{`u 2 "lsn":1`, `d null "lsn":2`, `u 2 "lsn":1`}},
		"delete that has a default":      {"v", gone, []string{`u 2 "lsn":1`, `d 0 "lsn":2`}},
		"row that counts afresh":         {"v", "1", []string{`u 5 "lsn":1`, `d 5 "lsn":2`, `c 1 "lsn":3`, `u 5 "lsn":1`, `d 5 "lsn":2`}},
		"truncate under a field":         {"v", "1", []string{`u 5 "lsn":1`, `t 0 "lsn":2`, `c 1 "lsn":3`, `u 5 "lsn":1`}},
	} {
		var want []string
		if test.want != gone {
			want = []string{`{"id":1,"v":` + test.want + "}"}
		}
		if got := mirror(t, test.orderBy, changes(test.steps...)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
