package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/nodup/internal/testing/testenv"
)

// A workplace is a directory to run commands in.
type workplace struct {
	t   *testing.T
	dir string
}

func (w workplace) write(name, text string) {
	w.t.Helper()
	testenv.Check(w.t, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
}

// read gives nothing for a file that is missing.
func (w workplace) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(w.dir, name))
	return string(data)
}

func (w workplace) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(w.t.Context(), "sh", "-c", line)
	cmd.Dir = w.dir
	return cmd
}

// hold starts a job that reads a pipe, and returns once it has begun. finish sends it the rest, and waits for its end.
func (w workplace) hold(line, first string) (finish func(rest string)) {
	w.t.Helper()
	cmd := w.command("exec " + line + " 2> log")
	stdin, err := cmd.StdinPipe()
	testenv.Check(w.t, err)
	testenv.Check(w.t, cmd.Start())
	_, err = io.WriteString(stdin, first)
	testenv.Check(w.t, err)
	for deadline := time.Now().Add(time.Minute); w.read("log") == ""; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("%s did not start", line)
		}
	}
	return func(rest string) {
		w.t.Helper()
		_, err := io.WriteString(stdin, rest)
		testenv.Check(w.t, err)
		testenv.Check(w.t, stdin.Close())
		if err := cmd.Wait(); err != nil {
			w.t.Fatalf("%s: %v\n%s", line, err, w.read("log"))
		}
	}
}

const distinctIDs = `CREATE TABLE src (id INT) WITH ('connector' = 'filesystem', 'path' = '%s', 'format' = 'json'); SELECT DISTINCT id FROM src;`

func TestSecondJobIsRefusedTheFilesOfARunningOne(t *testing.T) {
	const first, rest = "{\"id\":1}\n{\"id\":1}\nbad\n", "{\"id\":2}\n"
	seconds := []string{
		"nodup run --key id --out held.jsonl --duplicates spared.jsonl other.jsonl",
		"nodup run --key id --out link.jsonl other.jsonl",
		"nodup run --key id --out held.jsonl --state second other.jsonl",
		"nodup run --key id --out held.jsonl --keep last other.jsonl",
		"nodup run --key id --out spared.jsonl --duplicates held.jsonl other.jsonl",
		"nodup run --key id --out spared.jsonl --invalid held.jsonl other.jsonl",
		"nodup run --key id --out spared.jsonl --time id --late held.jsonl other.jsonl",
		"nodup run --key id --out spared.jsonl --stats held.jsonl other.jsonl",
		"nodup state import second --key id --invalid held.jsonl other.jsonl",
		"nodup sql --invalid held.jsonl other.sql",
		"nodup sql --stats held.jsonl other.sql",
	}
	for line, want := range map[string]string{
		"nodup run --key id --invalid bad --out held.jsonl":               "{\"id\":1}\n{\"id\":2}\n",
		"nodup run --key id --invalid bad --out held.jsonl --state first": "{\"id\":1}\n{\"id\":2}\n",
		"nodup run --key id --invalid bad --out held.jsonl --keep last":   "{\"id\":1}\n{\"id\":2}\n",
		"nodup run --key id --invalid bad > held.jsonl":                   "{\"id\":1}\n{\"id\":2}\n",
		"nodup run --key id --invalid bad --duplicates held.jsonl":        `"line":2`,
		"nodup run --key id --invalid bad --stats held.jsonl":             `"read":4`,
		"nodup sql --invalid held.jsonl piped.sql":                        `"record":"bad"`,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			w := workplace{t, t.TempDir()}
			w.write("other.jsonl", "{\"id\":1767225600}\n")
			w.write("spared.jsonl", "old\n")
			w.write("other.sql", fmt.Sprintf(distinctIDs, "other.jsonl"))
			w.write("piped.sql", fmt.Sprintf(distinctIDs, "-"))
			testenv.Check(t, os.Symlink("held.jsonl", filepath.Join(w.dir, "link.jsonl")))
			finish := w.hold(line, first)
			for _, second := range seconds {
				said, err := w.command(second).CombinedOutput()
				if err == nil || !strings.Contains(string(said), ".jsonl is in use by another process") {
					t.Errorf("%s gave %v: %s", second, err, said)
				}
			}
			finish(rest)
			if got := w.read("held.jsonl"); !strings.Contains(got, want) || strings.Contains(got, "1767225600") {
				t.Errorf("the first job's file holds %q, want %q", got, want)
			}
			if got := w.read("spared.jsonl"); got != "old\n" {
				t.Errorf("a job that was refused changed its other output to %q", got)
			}
			if said, err := w.command(seconds[0]).CombinedOutput(); err != nil {
				t.Errorf("once the first job had ended, %s gave %v: %s", seconds[0], err, said)
			}
			entries, err := os.ReadDir(w.dir)
			testenv.Check(t, err)
			if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return e.Name()[0] == '.' }); i >= 0 {
				t.Errorf("%s was left behind", entries[i].Name())
			}
		})
	}
}

func TestJobsMayAppendToOneFileThroughTheShell(t *testing.T) {
	w := workplace{t, t.TempDir()}
	finish := w.hold("nodup run >> both", "")
	if said, err := w.command("echo second | nodup run >> both").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, said)
	}
	finish("first\n")
	if got := w.read("both"); got != "second\nfirst\n" {
		t.Errorf("got %q", got)
	}
}
