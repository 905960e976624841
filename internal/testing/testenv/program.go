package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program finds a tool on the PATH. If the tool is missing, the test is skipped or, under CI, fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs " + name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp(`%v; "make test" installs it`, err)
	}
	return path
}
