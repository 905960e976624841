package cli

import (
	"os"
	"strings"
	"testing"
)

func TestAURLIsNotTakenForANewStateDirectory(t *testing.T) {
	inDirectoryWith(t, nil)
	for _, line := range []string{
		"serve --state s3://bucket/gate",
		"proxy --state file:///backups/gate",
		"run --key id --state s3://bucket/job a.jsonl",
		"sql --state redis://:secret@cache a.sql",
		"state restore backup s3://bucket/gate",
	} {
		if got := say(t, line); !strings.Contains(got, "nodup state restore URL DIR") || strings.Contains(got, "secret") {
			t.Errorf("%s: %s", line, got)
		}
	}
	if made, _ := os.ReadDir("."); len(made) > 0 {
		t.Errorf("made %v", made)
	}
}

func TestABackupThatWasStartedOnIsNotCalledDamaged(t *testing.T) {
	inDirectoryWith(t, map[string]string{"a.jsonl": `{"id":1}`, "b.jsonl": `{"id":2}`})
	for _, step := range [][2]string{
		{"run --key id --ttl 1h --state s a.jsonl", "1 unique"},
		{"state backup s copy", "copied"},
		{"state restore copy first", "restored"},
		{"run --key id --ttl 1h --state copy b.jsonl", "1 unique"},
		{"state restore copy second", "has been used as a --state"},
	} {
		if got := say(t, step[0]); !strings.Contains(got, step[1]) {
			t.Errorf("%s: want %s in:\n%s", step[0], step[1], got)
		}
	}
}
