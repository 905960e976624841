// Package testenv leads tests to the real servers that scripts/services runs.
//
// A test that asks for a server is skipped under -short, and when the server's
// variable is unset. Under CI an unset variable fails the test instead.
package testenv

import (
	"crypto/rand"
	"os"
	"regexp"
	"strings"
	"testing"
)

func variable(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a real server")
	}
	value := os.Getenv(name)
	if value == "" {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp(`%s is unset: run eval "$(scripts/services up)"`, name)
	}
	return value
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a name for a topic, a group or a prefix of objects that no other
// test uses. It begins with the test's own name, for those who read server logs.
func Name(t testing.TB) string {
	name := unsafeInName.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return name[:min(len(name), 60)] + "-" + strings.ToLower(rand.Text()[:10])
}

// Bucket is a bucket on an S3-compatible server. All tests share it.
type Bucket struct {
	Endpoint    string // http://host:port
	Name        string
	Key, Secret string
}

// S3 returns the shared bucket.
func S3(t testing.TB) Bucket {
	t.Helper()
	url := variable(t, "NODUP_TEST_S3")
	slash := strings.LastIndex(url, "/")
	return Bucket{
		Endpoint: url[:max(slash, 0)],
		Name:     url[slash+1:],
		Key:      variable(t, "NODUP_TEST_S3_KEY"),
		Secret:   variable(t, "NODUP_TEST_S3_SECRET"),
	}
}
