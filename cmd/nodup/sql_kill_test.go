//go:build unix

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const bankTables = `SET 'table.exec.state.ttl' = '1 d';
CREATE TABLE raw (id STRING, account INT, amount DECIMAL(15, 2), ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), pt AS PROCTIME(),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) WITH ('connector' = 'filesystem', 'path' = '../in.jsonl', 'format' = 'json');
CREATE TABLE result (k STRING, a DECIMAL(38, 2), b STRING) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'debezium-json');
INSERT INTO result `

var differenceWarning = regexp.MustCompile(`.*compared with their originals differ.*\n`)

// runSQL returns what a query writes, killing the process whenever that has grown by about step bytes.
func runSQL(t *testing.T, dir, query string, step int) (out []byte, kills int) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	path, random := filepath.Join(dir, "out", "part-000000.jsonl"), rand.New(rand.NewPCG(1, 0))
	size := func() int {
		info, err := os.Stat(path)
		if err != nil {
			return 0
		}
		return int(info.Size())
	}
	for done := false; !done; kills++ {
		cmd := exec.Command("nodup", "sql", "-q", "--state", "state", "--memory", "32MiB", "-")
		var stderr bytes.Buffer
		cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(bankTables+query), &stderr
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		exited := make(chan error, 1)
		go func() { exited <- cmd.Wait() }()
		for target := size() + step/2 + random.IntN(step); len(exited) == 0 && size() < target; {
			time.Sleep(200 * time.Microsecond)
		}
		_ = cmd.Process.Kill()
		done = <-exited == nil
		// The rows of one key differ on purpose, which a run that ends warns of.
		said := differenceWarning.ReplaceAllString(stderr.String(), "")
		if cmd.ProcessState.ExitCode() > 0 || said != "" {
			t.Fatalf("run %d: %s", kills, &stderr)
		}
	}
	out, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return out, kills - 1
}

func TestSQLEndsTheSameAfterKills(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(2, 0))
	var input []byte
	ids := map[int]bool{}
	for n := range 16_000 {
		id := max(0, n-random.IntN(50))
		ids[id] = true
		input = fmt.Appendf(input, `{"id":"t%d","account":%d,"amount":%d.%02d,"ms":%d,"pad":"%0200d"}`+"\n", id, id%37, random.IntN(900), id%100, 10*n+random.IntN(6000), 0)
	}
	if err := os.WriteFile(filepath.Join(dir, "in.jsonl"), input, 0o600); err != nil {
		t.Fatal(err)
	}
	first := func(order string) string {
		return "(SELECT * FROM raw QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY " + order + ") = 1)"
	}
	totals := "SELECT CAST(account AS STRING), SUM(amount), MAX(id) FROM " + first("ts") + " GROUP BY account"
	want, _ := runSQL(t, filepath.Join(dir, "calm"), totals, 1<<30)
	if got, kills := runSQL(t, filepath.Join(dir, "killed"), totals, len(want)/5); !bytes.Equal(got, want) || kills == 0 {
		t.Errorf("after %d kills: %d lines, want %d", kills, bytes.Count(got, []byte("\n")), bytes.Count(want, []byte("\n")))
	}

	// No two runs have the same processing times, but a replay must.
	got, kills := runSQL(t, filepath.Join(dir, "clock"), "SELECT id, amount, CAST(pt AS STRING) FROM "+first("pt"), len(want)/10)
	seen := map[string]bool{}
	for line := range strings.Lines(string(got)) {
		id, _, _ := strings.Cut(line, `,"a":`)
		seen[id] = true
	}
	if missing, duplicate := len(ids)-len(seen), bytes.Count(got, []byte("\n"))-len(seen); missing != 0 || duplicate != 0 || kills == 0 {
		t.Errorf("after %d kills: %d missing, %d duplicate", kills, missing, duplicate)
	}
}
