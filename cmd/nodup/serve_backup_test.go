//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/nodup/internal/testing/testenv"
)

// bucketURL returns a new place on the test's S3 server, and lets nodup reach it.
func bucketURL(t *testing.T) string {
	bucket := testenv.S3(t)
	t.Setenv("AWS_ACCESS_KEY_ID", bucket.Key)
	t.Setenv("AWS_SECRET_ACCESS_KEY", bucket.Secret)
	t.Setenv("AWS_ENDPOINT_URL", bucket.Endpoint)
	return "s3://" + bucket.Name + "/" + testenv.Name(t)
}

// refusalOf runs nodup, which must fail and say want.
func refusalOf(t *testing.T, want string, args ...string) {
	t.Helper()
	if output, err := exec.Command("nodup", args...).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
		t.Errorf("%q: %v, %s", args, err, output)
	}
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("still waiting for " + what)
		}
	}
}

func TestABackupUnderLoadHasEveryAcknowledgedKey(t *testing.T) {
	const writers, batch = 3, 100
	state, bucket := t.TempDir(), bucketURL(t)
	s := startGate(t, "--state", state, "--memory", "64MiB")
	keyOf := func(writer int, n int64) string { return fmt.Sprint("key:", writer, ":", n) }
	var acknowledged [writers]atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	for writer := range writers {
		client := s.redis(redis.Options{})
		load.Go(func() {
			for n := int64(0); !stop.Load(); n += batch {
				pipe := client.Pipeline()
				for i := range int64(batch) {
					pipe.SetNX(t.Context(), keyOf(writer, n+i), 1, time.Hour)
				}
				// These fill the journal, so that checkpoints come and its files are written over.
				pipe.Set(t.Context(), "ballast", strings.Repeat("b", 256<<10), 0)
				pipe.Eval(t.Context(), "redis.call('incr', 'left') return redis.call('incr', 'right')", nil)
				if _, err := pipe.Exec(t.Context()); err != nil {
					t.Error(err)
					return
				}
				acknowledged[writer].Store(n + batch)
			}
		})
	}

	type backup struct {
		dir  string
		owed []string
	}
	var backups []backup
	for round := range int64(4) {
		waitUntil(t, "more keys", func() bool { return acknowledged[0].Load() > (1+40*round)*batch })
		b := backup{dir: filepath.Join(t.TempDir(), "copy")}
		for writer := range writers {
			for n := range acknowledged[writer].Load() {
				b.owed = append(b.owed, keyOf(writer, n))
			}
		}
		if round == 0 {
			outputOf(t, "nodup", "state", "backup", state, bucket)
			outputOf(t, "nodup", "state", "restore", bucket, b.dir)
		} else {
			outputOf(t, "nodup", "state", "backup", state, b.dir)
		}
		backups = append(backups, b)
	}
	stop.Store(true)
	load.Wait()
	s.end(syscall.SIGKILL)

	for i, b := range backups {
		restored := startGate(t, "--state", b.dir)
		client := restored.redis(redis.Options{})
		missing := len(b.owed)
		for keys := range slices.Chunk(b.owed, 10_000) {
			missing -= int(client.Exists(t.Context(), keys...).Val())
		}
		if missing != 0 {
			t.Errorf("backup %d lacks %d of %d keys", i, missing, len(b.owed))
		}
		if pair := client.MGet(t.Context(), "left", "right").Val(); pair[0] == nil || pair[0] != pair[1] {
			t.Errorf("backup %d has part of a script: %v", i, pair)
		}
		restored.end(syscall.SIGKILL)
	}
	refusalOf(t, "is not empty", "state", "backup", state, bucket)
	refusalOf(t, "holds no backup", "state", "restore", bucket+"-absent", t.TempDir())
}

// Each job follows a file. It is backed up in mid-flow, goes on, loses its state, and is started on the copy.
func TestAJobGoesOnFromItsBackup(t *testing.T) {
	run := []string{"run", "--follow", "--key", "id", "--out", "out.jsonl", "in.jsonl"}
	for name, args := range map[string][]string{
		"exact":  run,
		"bitmap": append(slices.Clone(run), "--store", "bitmap"),
		"bloom":  append(slices.Clone(run), "--store", "bloom", "--false-drop-rate", "1e-12"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			in, err := os.Create(filepath.Join(dir, "in.jsonl"))
			must(err)
			defer func() { _ = in.Close() }()
			var want []byte
			next := 0
			// feed adds new events, each with a copy of an early one.
			feed := func() {
				var lines []byte
				for range 1000 {
					want = fmt.Appendf(want, "{\"id\":%d}\n", next)
					lines = fmt.Appendf(lines, "{\"id\":%d}\n{\"id\":%d}\n", next, next%1000)
					next++
				}
				_, err := in.Write(lines)
				must(err)
			}
			output := func() []byte {
				text, _ := os.ReadFile(filepath.Join(dir, "out.jsonl"))
				return text
			}
			caughtUp := func() bool { return bytes.HasSuffix(output(), fmt.Appendf(nil, ":%d}\n", next-1)) }
			start := func(state string) *exec.Cmd {
				cmd := exec.CommandContext(t.Context(), "nodup", append(slices.Clone(args), "--state", state)...)
				cmd.Dir = dir
				cmd.Stderr = t.Output()
				must(cmd.Start())
				return cmd
			}

			feed()
			first := start("state")
			waitUntil(t, "a checkpoint with keys", func() bool {
				stats, _ := exec.Command("nodup", "state", "stats", "--json", filepath.Join(dir, "state")).Output()
				return len(stats) > 0 && !bytes.Contains(stats, []byte(`"keys":0,`))
			})
			feed()
			outputOf(t, "nodup", "state", "backup", filepath.Join(dir, "state"), filepath.Join(dir, "copy"))
			feed()
			waitUntil(t, "the first run", caughtUp)
			must(first.Process.Kill())
			_ = first.Wait()
			must(os.RemoveAll(filepath.Join(dir, "state")))

			feed()
			second := start("copy")
			waitUntil(t, "the run on the copy", caughtUp)
			must(second.Process.Signal(syscall.SIGTERM))
			must(second.Wait())
			if got := output(); !bytes.Equal(got, want) {
				t.Errorf("%d lines, want %d", bytes.Count(got, []byte("\n")), next)
			}
		})
	}
}

func TestAKafkaJobGoesOnFromItsBackup(t *testing.T) {
	addr := testenv.Kafka(t)
	for name, way := range map[string]route{"worker": topicToTopic, "from file": fileToTopic} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, addr, way, "--ttl=1h")
			stopFeed := r.feed(copiesOfAnyAge)
			first := r.start(t.TempDir())
			r.awaitFlow()
			backup := t.TempDir()
			outputOf(t, "nodup", "state", "backup", first.state, backup)
			if shards, _ := filepath.Glob(filepath.Join(backup, "shard-*", "MANIFEST")); way == topicToTopic && len(shards) != partitions {
				t.Errorf("the backup has the shards %q", shards)
			}
			r.awaitFlow()
			r.stop(first, syscall.SIGKILL)
			second := r.start(backup)
			r.awaitFlow()
			stopFeed()
			r.awaitEnd()
			r.stop(second, syscall.SIGTERM)
			r.judge()
		})
	}
}
