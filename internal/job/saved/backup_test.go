package saved

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/store/snapshot"
)

// A watchedContext calls look each time that it is asked whether it has ended, which a copy does before each file.
type watchedContext struct {
	context.Context
	look func()
}

func (c watchedContext) Err() error {
	c.look()
	return c.Context.Err()
}

func TestNothingStartsOnACopyThatWasCutOff(t *testing.T) {
	state, backup, restored := t.TempDir(), t.TempDir(), t.TempDir()
	start := func(dir string) error {
		ledger, err := embedded.Open(dir, embedded.Options{})
		if err != nil {
			return err
		}
		return ledger.Close()
	}
	if err := start(state); err != nil {
		t.Fatal(err)
	}
	refusals := map[string]int{}
	watch := func(dir string) context.Context {
		return watchedContext{t.Context(), func() {
			if entries, _ := os.ReadDir(dir); len(entries) == 0 {
				return
			}
			left := filepath.Join(t.TempDir(), "left") // what kill -9 would leave now
			if err := os.CopyFS(left, os.DirFS(dir)); err != nil {
				t.Fatal(err)
			}
			if err := start(left); err == nil || !strings.Contains(err.Error(), "has not finished") {
				t.Errorf("starting on part of %s: %v", dir, err)
			}
			refusals[dir]++
		}}
	}
	repository, err := snapshot.Open(backup)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Backup(watch(backup), state, repository); err != nil {
		t.Fatal(err)
	}
	if _, err := Restore(watch(restored), repository, restored); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{backup, restored} {
		if err := start(dir); err != nil || refusals[dir] == 0 {
			t.Errorf("%s: %v, after %d refusals", dir, err, refusals[dir])
		}
	}
}
