//go:build unix

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// The job's directory is also moved or copied between runs.
func TestSignalsAtRandomMoments(t *testing.T) {
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(1, 0))
	var input, want []byte
	seen := map[int]bool{}
	for n := range 400_000 {
		id := random.IntN(n + 1)
		line := fmt.Appendf(nil, "{\"id\":\"event-%d\",\"n\":%d,\"pad\":\"%060d\"}\n", id, n, 0)
		input = append(input, line...)
		if !seen[id] {
			seen[id], want = true, append(want, line...)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "in.jsonl"), input, 0o600); err != nil {
		t.Fatal(err)
	}
	out := filepath.Join(dir, "out.jsonl")
	size := func() int {
		info, err := os.Stat(out)
		if err != nil {
			return 0
		}
		return int(info.Size())
	}
	signalled := 0
	for done := false; !done; signalled++ {
		if signalled%8 == 3 {
			next := filepath.Join(t.TempDir(), "job")
			var err error
			if signalled/8%2 == 0 {
				err = os.CopyFS(next, os.DirFS(dir))
			} else {
				err = os.Rename(dir, next)
			}
			if err != nil {
				t.Fatal(err)
			}
			dir, out = next, filepath.Join(next, "out.jsonl")
		}
		cmd := exec.Command("nodup", "run", "--key", "id", "--ttl", "24h", "--memory", "32MiB", "--shards", "2", "--state", "state", "--out", out, "in.jsonl")
		var stderr bytes.Buffer
		cmd.Dir = dir
		cmd.Stderr = &stderr
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		exited := make(chan error, 1)
		go func() { exited <- cmd.Wait() }()
		// Mostly once the output has grown; otherwise while the run starts or recovers.
		target, delay := size()+1+random.IntN(len(want)/20), time.Duration(0)
		if random.IntN(3) == 0 {
			target, delay = 0, time.Duration(random.IntN(40))*time.Millisecond
		}
		for deadline := time.Now().Add(delay); len(exited) == 0 && (size() < target || time.Now().Before(deadline)); {
			time.Sleep(200 * time.Microsecond)
		}
		_ = cmd.Process.Signal([]os.Signal{os.Kill, os.Kill, syscall.SIGTERM, os.Interrupt}[random.IntN(4)])
		done = <-exited == nil
		if cmd.ProcessState.ExitCode() > 0 && !bytes.Contains(stderr.Bytes(), []byte("interrupted before the end")) {
			t.Fatalf("run %d failed: %s", signalled, &stderr)
		}
	}
	got, err := os.ReadFile(out)
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("after %d signals: %d lines, want %d; %v", signalled, bytes.Count(got, []byte("\n")), len(seen), err)
	}
	if signalled < 3 {
		t.Errorf("only %d runs were interrupted", signalled)
	}
}

func TestFollowingSeveralFilesIsExactlyOnce(t *testing.T) {
	const lines = 300_000
	dir := t.TempDir()
	total := 0
	for _, name := range []string{"a", "b"} {
		var text []byte
		for n := range lines {
			text = fmt.Appendf(text, "%s %040d\n", name, n)
		}
		total += len(text)
		if os.WriteFile(filepath.Join(dir, name), text, 0o600) != nil {
			t.Fatal("cannot write", name)
		}
	}
	var out []byte
	for tenths := 1; tenths <= 10; tenths++ {
		cmd := exec.Command("nodup", "run", "--follow", "--state", "state", "--out", "out", "a", "b")
		cmd.Dir = dir
		if cmd.Start() != nil {
			t.Fatal("cannot start")
		}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
			if info, err := os.Stat(filepath.Join(dir, "out")); err == nil && int(info.Size()) >= total*tenths/10 {
				break
			}
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		out, _ = os.ReadFile(filepath.Join(dir, "out"))
	}
	distinct := map[string]bool{}
	for line := range bytes.Lines(out) {
		distinct[string(line)] = true
	}
	if missing, duplicate := 2*lines-len(distinct), bytes.Count(out, []byte("\n"))-len(distinct); missing != 0 || duplicate != 0 {
		t.Errorf("%d missing, %d duplicate", missing, duplicate)
	}
}
