package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"
)

// An expansion is a job whose small input makes a large output.
type expansion struct {
	command string
	script  string
	// rows, if set, fill the state in a run of their own, and changes are the input that is measured.
	rows, changes string
	// want gives the nth of count lines of the output.
	count int
	want  func(n int) string
}

func numberedLines(count int, layout string) string {
	var text strings.Builder
	for n := range count {
		text.WriteString(strings.NewReplacer("#", strconv.Itoa(n), "^", strconv.Itoa(n+count)).Replace(layout) + "\n")
	}
	return text.String()
}

const pipedTable = `CREATE TABLE src (id INT, v STRING, at AS PROCTIME()) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'json');`

// Each job makes over 100 MB from one batch or a few, and took several times that when it held them whole.
func TestMemoryBoundsWhatABatchExpandsTo(t *testing.T) {
	const count, allowedBytes = 2500, 130 << 20
	large := strings.Repeat("x", 50_000)
	row := func(n int) string { return fmt.Sprintf(`{"id":%d,"v":"%s"}`, n, large) }
	operation := func(op, row string) string { return `{"op":"` + op + `","row":` + row + "}" }
	replaced := func(n int) string {
		if n%2 == 0 {
			return operation("-U", row(n/2))
		}
		return operation("+U", fmt.Sprintf(`{"id":%d,"v":""}`, n/2))
	}
	const cdc = "nodup run --memory 32MiB --state state --key id --keep last --cdc debezium "
	const last = "nodup run --memory 32MiB --state state --key id --keep last "
	const sql = "nodup sql --memory 32MiB --state state job.sql"
	const source = `"source":{"connector":"postgresql","table":"t","lsn":`
	created := numberedLines(count, `{"op":"c","after":{"id":#,"v":"`+large+`"},`+source+`1#}}`)
	rows := numberedLines(count, `{"id":#,"v":"`+large+`"}`)
	small := numberedLines(count, `{"id":#,"v":""}`)
	for name, e := range map[string]expansion{
		"deletes": {
			command: cdc + "--emit changelog", rows: created, changes: numberedLines(count, `{"op":"d","before":{"id":#},`+source+`9000^}}`),
			count: count, want: func(n int) string { return operation("-D", row(n)) },
		},
		"unchanged large values": {
			command: cdc + "--emit upsert", rows: created,
			changes: numberedLines(count, `{"op":"u","after":{"id":#,"v":"__debezium_unavailable_value"},`+source+`9000^}}`),
			count:   count, want: row,
		},
		"updates": {command: last + "--emit changelog", rows: rows, changes: small, count: 2 * count, want: replaced},
		"losers": {
			command: last + "--out /dev/null --duplicates -", rows: rows, changes: small, count: count,
			want: func(n int) string { return strings.ReplaceAll(row(n), `"`, `\"`) },
		},
		"updates in SQL": {
			command: sql, rows: rows, changes: small, count: 2 * count, want: replaced,
			script: "SELECT id, v FROM src QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY at DESC) = 1",
		},
		"REPEAT": {
			command: sql, script: "SELECT id, REPEAT('x' || v, 50000) AS v FROM src", changes: small,
			count: count, want: func(n int) string { return operation("+I", row(n)) },
		},
		"REGEXP_REPLACE after the state": {
			command: sql, script: "SELECT id, REGEXP_REPLACE(v, '^', REPEAT('x', 50000)) AS v FROM (SELECT DISTINCT id, v FROM src) WHERE NOW() IS NOT NULL", changes: small,
			count: count, want: func(n int) string { return operation("+I", row(n)) },
		},
		"an array on one line": {
			command: sql, script: "SELECT id FROM src", changes: "[" + strings.ReplaceAll(numberedLines(600_000, `{"id":#}`), "\n", ",") + "{}]\n",
			count: 600_000, want: func(n int) string { return operation("+I", fmt.Sprintf(`{"id":%d}`, n)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peak := e.run(workplace{t, t.TempDir()})
			t.Logf("the peak was %d MiB", peak>>20)
			if peak > allowedBytes && !isRaceBuild() {
				t.Errorf("the job took %d MiB", peak>>20)
			}
		})
	}
}

// run checks the output, and returns the most memory that the job has had by then.
func (e expansion) run(w workplace) (peakBytes int) {
	t := w.t
	w.write("job.sql", pipedTable+e.script)
	if e.rows != "" {
		fill := w.command(e.command + " > /dev/null")
		fill.Stdin = strings.NewReader(e.rows)
		testenv.Check(t, fill.Run())
	}
	cmd := w.command("exec " + e.command)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	testenv.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Check(t, err)
	testenv.Check(t, cmd.Start())
	go func() { _, _ = io.WriteString(stdin, e.changes) }() // A fault shows in the output.

	lines := bufio.NewReader(stdout)
	for n := range e.count {
		line, err := lines.ReadString('\n')
		if want := e.want(n); err != nil || !strings.Contains(line, want) {
			t.Fatalf("line %d is %.80q, want %.80q: %v", n, line, want, err)
		}
	}
	peakBytes = peakMemory(t, cmd.Process.Pid)
	testenv.Check(t, stdin.Close())
	_, _ = io.Copy(io.Discard, lines)
	testenv.Check(t, cmd.Wait())
	return peakBytes
}

// peakMemory needs a process that is alive. The figure for one that has ended includes what its parent had.
func peakMemory(t *testing.T, pid int) (bytes int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Skip("needs /proc")
	}
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	testenv.Check(t, err)
	return kilobytes << 10
}

func isRaceBuild() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// A record is still taken whole or not at all, and in its place, when its rows are too many to hold.
func TestLargeArraysKeepTheirOrderAndTheirFaults(t *testing.T) {
	array := func(from int, last string) string {
		var text strings.Builder
		for n := from; n < from+20_000; n++ {
			fmt.Fprintf(&text, `{"id":%d},`, n/2)
		}
		return "[" + text.String() + last + "]\n"
	}
	w := workplace{t, t.TempDir()}
	w.write("in.jsonl", `{"id":0}`+"\n"+array(0, `{"id":0}`)+array(100_000, `{"id":"bad"}`)+"junk\n"+array(20_000, `{"id":0}`)+`{"id":20000}`+"\n")
	w.write("job.sql", fmt.Sprintf(distinctIDs, "in.jsonl"))
	said, err := w.command("nodup sql --invalid bad.jsonl job.sql > out").CombinedOutput()
	testenv.Check(t, err)
	if want := "read 40,006: 20,001 unique, 20,003 duplicate, 2 invalid"; !strings.Contains(string(said), want) {
		t.Errorf("got %s, want %q", said, want)
	}
	if w.read("out") != numberedLines(20_001, `{"op":"+I","row":{"id":#}}`) {
		t.Errorf("the output has %d lines, or not in order", strings.Count(w.read("out"), "\n"))
	}
	if got := regexp.MustCompile(`"line":\d+`).FindAllString(w.read("bad.jsonl"), -1); !slices.Equal(got, []string{`"line":3`, `"line":4`}) {
		t.Errorf("the invalid records are %q", got)
	}
}

func TestWorkersPassOnLargeRowsInPieces(t *testing.T) {
	const count = 1000 // more than one transaction has time for
	broker, large := testenv.Kafka(t), strings.Repeat("x", 50_000)
	produce := func(topic, lines string) {
		var records []*kgo.Record
		for line := range strings.Lines(lines) {
			records = append(records, &kgo.Record{Value: []byte(strings.TrimSpace(line))})
		}
		testenv.Produce(t, broker, topic, records...)
	}
	wantEachOnce := func(t *testing.T, topic, layout string) {
		seen := map[string]int{}
		for _, r := range testenv.ReadTopic(t, broker, topic) {
			seen[string(r.Value)+"\n"]++
		}
		missing, duplicate := 0, 0
		for line := range strings.Lines(numberedLines(count, layout)) {
			missing += max(1-seen[line], 0)
			duplicate += max(seen[line]-1, 0)
		}
		if missing != 0 || duplicate != 0 {
			t.Errorf("%d rows are missing, and %d are duplicates", missing, duplicate)
		}
	}
	for name, query := range map[string]string{"no state": "src", "keep-first": "(SELECT DISTINCT id, v FROM src)"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, in, out := workplace{t, t.TempDir()}, testenv.Topic(t, broker, 2), testenv.Topic(t, broker, 1)
			produce(in, numberedLines(count, `{"id":#,"v":"x"}`))
			const table = "CREATE TABLE %s (id INT, v STRING) WITH ('connector' = 'kafka', 'topic' = '%s', 'format' = 'json', 'properties.bootstrap.servers' = '%s'%s);\n"
			w.write("job.sql", fmt.Sprintf(table, "src", in, broker, ", 'scan.startup.mode' = 'earliest-offset'")+fmt.Sprintf(table, "dst", out, broker, "")+
				"INSERT INTO dst SELECT id, REPEAT(v, 50000) FROM "+query)
			if said, err := w.command("nodup sql --until-end job.sql").CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, said)
			}
			wantEachOnce(t, out, `{"id":#,"v":"`+large+`"}`)
		})
	}
	t.Run("old rows", func(t *testing.T) {
		t.Parallel()
		in, out := testenv.Topic(t, broker, 1), testenv.Topic(t, broker, 1)
		for _, v := range []string{large, ""} {
			produce(in, numberedLines(count, `{"id":#,"v":"`+v+`"}`))
			outputOf(t, "nodup", "run", "--key", "id", "--keep", "last", "--emit", "changelog", "--until-end", "kafka://"+broker+"/"+in, "--out", "kafka://"+broker+"/"+out)
		}
		wantEachOnce(t, out, `{"op":"-U","row":{"id":#,"v":"`+large+`"}}`)
	})
}
