//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/nodup/internal/testing/testenv"
)

func TestWrongAddressAtPgBouncerFailsAtOnce(t *testing.T) {
	t.Parallel()
	good := testenv.PgBouncer(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for want, address := range map[string]string{
		"authentication failed":         strings.Replace(good, "@", "x@", 1),
		"no such user":                  strings.Replace(good, "//", "//x", 1),
		"unsupported startup parameter": good + "&no_such_setting=1",
	} {
		for _, args := range [][]string{{"relay", address, "--outbox", "o"}, {"run", "--key", "id", "--out", address, "--table", "t"}} {
			output, err := exec.CommandContext(ctx, "nodup", args...).CombinedOutput()
			// Newer versions do not tell an unknown user from a wrong password.
			refused := strings.Contains(string(output), want) || strings.Contains(string(output), "authentication failed")
			if err == nil || !refused || strings.Contains(string(output), "trying again") {
				t.Errorf("%s, want %q: %v\n%s", args[0], want, err, output)
			}
		}
	}
}

func TestOutageBehindPgBouncerIsWaitedOut(t *testing.T) {
	t.Parallel()
	// By default it takes PgBouncer up to two minutes to report an outage, and 15 seconds to see its end.
	pooler, server := testenv.OwnPgBouncer(t, "query_wait_timeout = 1\nserver_login_retry = 1")
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	create := func(name string) *os.File {
		f, err := os.Create(filepath.Join(dir, name))
		must(err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	await := func(name, text string) {
		t.Helper()
		for ; ; time.Sleep(10 * time.Millisecond) {
			got, err := os.ReadFile(filepath.Join(dir, name))
			must(err)
			if strings.Contains(string(got), text) {
				return
			}
			if ctx.Err() != nil {
				t.Fatalf("%s lacks %q:\n%s", name, text, got)
			}
		}
	}
	var running []*exec.Cmd
	start := func(name string, args ...string) {
		cmd := exec.CommandContext(ctx, "nodup", args...)
		cmd.Stdout = create(name)
		cmd.Stderr = cmd.Stdout
		must(cmd.Start())
		running = append(running, cmd)
	}
	input := create("in.jsonl")
	add := func(id int) {
		_, err := fmt.Fprintf(input, "{\"id\":%d}\n", id)
		must(err)
	}
	run := func(table string) []string {
		return []string{"run", "--key", "id", "--follow", input.Name(), "--out", pooler.Addr, "--table", table, "--outbox", "o", "--memory", "64MiB"}
	}

	add(1)
	start("run", run("t")...)
	start("relay", "relay", pooler.Addr, "--outbox", "o")
	await("relay", `"key":"1"`)
	server.Crash()
	add(2)
	start("late", run("u")...)
	await("late", "08P01")
	await("relay", "08P01")
	server.Start()
	await("relay", `"key":"2"`)
	pooler.Crash()
	add(3)
	pooler.Start()

	conn := testenv.Connect(t, server.Addr)
	for sent := 0; sent < 6; time.Sleep(10 * time.Millisecond) {
		must(conn.QueryRow(ctx, "SELECT count(DISTINCT delivery_id) FROM o WHERE sent_at IS NOT NULL").Scan(&sent))
	}
	for _, cmd := range running {
		must(cmd.Process.Signal(syscall.SIGTERM))
		must(cmd.Wait())
	}
}
