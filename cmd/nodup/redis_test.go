//go:build unix

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/vfs"
)

// sharers are jobs in one directory, with one namespace in Redis.
type sharers struct {
	*testing.T
	dir   string
	flags []string
}

func newSharers(t *testing.T, url string) *sharers {
	return &sharers{t, t.TempDir(), []string{"run", "--store", url, "--namespace", testenv.Name(t), "--key", "id", "--ttl", "1h"}}
}

func (s *sharers) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *sharers) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), "nodup", slices.Concat(s.flags, args)...)
	cmd.Dir = s.dir
	cmd.Stderr = new(bytes.Buffer)
	return cmd
}

// end waits for a job, and checks its exit status and messages.
func (s *sharers) end(cmd *exec.Cmd, status int, says string) {
	s.Helper()
	if cmd.Process == nil {
		s.must(cmd.Start())
	}
	_ = cmd.Wait()
	if said := fmt.Sprint(cmd.Stderr); cmd.ProcessState.ExitCode() != status || !strings.Contains(said, says) || strings.Contains(said, "test-password") {
		s.Fatalf("%v: %v, want status %d and %q:\n%s", cmd.Args[len(s.flags):], cmd.ProcessState, status, says, said)
	}
}

func (s *sharers) write(name, text string) {
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *sharers) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name)) // An absent file is empty.
	return string(text)
}

// shuffled is count events, in an order of the seed's.
func shuffled(seed uint64, count int) string {
	var text []byte
	for _, id := range rand.New(rand.NewPCG(seed, 0)).Perm(count) {
		text = fmt.Appendf(text, "{\"id\":%d,\"pad\":\"%0300d\"}\n", id, 0)
	}
	return string(text)
}

func (s *sharers) wantEachOnce(count int, output string) {
	s.Helper()
	lines := slices.Sorted(strings.Lines(output))
	total := len(lines)
	if distinct := len(slices.Compact(lines)); distinct != count || total != count {
		s.Fatalf("%d missing, %d duplicate", count-distinct, total-distinct)
	}
}

func TestRedisJobsShareOneDecision(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{"Single": testenv.Redis, "Cluster": testenv.RedisCluster} {
		t.Run(name, func(t *testing.T) {
			const count = 3000
			s := newSharers(t, url(t))
			var jobs []*exec.Cmd
			for i, name := range []string{"a", "b", "c"} {
				s.write(name+".jsonl", shuffled(uint64(i), count))
				jobs = append(jobs, s.command("--out", name, name+".jsonl"))
			}
			jobs[0].Args = append(jobs[0].Args, "--state", "state")
			for _, cmd := range jobs {
				s.must(cmd.Start())
			}
			for _, cmd := range jobs {
				s.end(cmd, 0, "at least once")
			}
			s.wantEachOnce(count, s.read("a")+s.read("b")+s.read("c"))
			_, position, err := manifest.Peek(vfs.OS{}, filepath.Join(s.dir, "state"))
			if err != nil || strings.Contains(string(position)+s.read("state/MANIFEST"), "test-password") {
				t.Fatalf("%v: %s", err, position)
			}
		})
	}
}

func TestRedisJobKilledBetweenClaimAndOutput(t *testing.T) {
	const count = 100
	s := newSharers(t, testenv.Redis(t))
	// No pipe holds the first event, so the job stalls with its claims made.
	s.write("in.jsonl", fmt.Sprintf("{\"id\":\"big\",\"pad\":\"%s\"}\n", strings.Repeat("x", 2<<20))+shuffled(1, count-1))
	doomed := s.command("--lease", "500ms", "in.jsonl")
	output, err := doomed.StdoutPipe()
	s.must(err)
	s.must(doomed.Start())
	_, err = output.Read(make([]byte, 1))
	s.must(err)
	heir := s.command("--out", "out", "in.jsonl")
	s.must(heir.Start())
	s.must(doomed.Process.Kill())
	s.end(doomed, -1, "")
	s.end(heir, 0, "100 unique")
	s.wantEachOnce(count, s.read("out"))
}

func TestRedisOutages(t *testing.T) {
	t.Parallel()
	server := testenv.OwnRedis(t)
	const before, during = `{"id":1}` + "\n", `{"id":2, "a":1}` + "\n" + `{"id":1}` + "\n"
	for name, outage := range map[string]struct{ begin, end func() }{"stopped": {server.Stop, server.Start}, "stalled": {server.Stall, server.Resume}} {
		s := newSharers(t, server.Addr)
		s.flags = append(s.flags, "--lease", "2s")
		var inputs []io.WriteCloser
		var jobs []*exec.Cmd
		policies := []string{"block", "quarantine", "allow"}
		for _, policy := range policies {
			cmd := s.command("--on-store-error", policy, "--store-patience", "1s", "--stats", policy+".json", "--out", policy, "--namespace", name+policy)
			if policy == "quarantine" {
				cmd.Args = append(cmd.Args, "--quarantine", "aside")
			}
			input, err := cmd.StdinPipe()
			s.must(err)
			s.must(cmd.Start())
			_, err = io.WriteString(input, before)
			s.must(err)
			inputs, jobs = append(inputs, input), append(jobs, cmd)
			// This job ends only once the first has marked the key done.
			for deadline := time.Now().Add(time.Minute); s.read(policy) == "" && time.Now().Before(deadline); {
				time.Sleep(time.Millisecond)
			}
			witness := s.command("--namespace", name+policy)
			witness.Stdin = strings.NewReader(before)
			s.end(witness, 0, "1 duplicate")
		}
		outage.begin()
		for _, input := range inputs {
			_, _ = io.WriteString(input, during) // The exit status tells.
			s.must(input.Close())
		}
		s.end(jobs[0], 1, "the ledger is unavailable")
		s.end(jobs[1], 0, "2 of the unique were quarantined")
		s.end(jobs[2], 0, "2 of the unique were passed on unchecked")
		for file, want := range map[string]string{"block": before, "quarantine": before, "aside": during, "allow": before + during} {
			if got := s.read(file); got != want {
				t.Errorf("%s: %s has %q, want %q", name, file, got, want)
			}
		}
		var stats struct{ Read, Unique, Late, Quarantined int }
		s.must(json.Unmarshal([]byte(s.read("quarantine.json")), &stats))
		if stats.Read != 3 || stats.Unique != 3 || stats.Late != 0 || stats.Quarantined != 2 {
			t.Errorf("%s: %s", name, s.read("quarantine.json"))
		}
		if name == "stopped" {
			s.end(s.command("--on-store-error", "allow", "--store-patience", "50ms", "aside"), 0, "2 of the unique were passed on")
		}
		outage.end()
		s.end(s.command("--namespace", name+"quarantine", "aside"), 0, "1 unique, 1 duplicate")
	}
}

func TestRedisFromKafkaUntilStopped(t *testing.T) {
	s, broker, topic := newSharers(t, testenv.Redis(t)), testenv.Kafka(t), testenv.Name(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic), kgo.AllowAutoTopicCreation())
	s.must(err)
	defer client.Close()
	for _, id := range []string{"1", "1", "2"} {
		s.must(client.ProduceSync(t.Context(), kgo.KeyStringRecord("k", `{"id":`+id+`}`)).FirstErr())
	}
	cmd := s.command("--state", "state", "kafka://"+broker+"/"+topic)
	output, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	lines := bufio.NewScanner(output)
	for _, want := range []string{`{"id":1}`, `{"id":2}`} {
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
	}
	s.must(cmd.Process.Signal(syscall.SIGTERM))
	s.end(cmd, 0, "2 unique, 1 duplicate")
}

func TestRedisUsage(t *testing.T) {
	s := newSharers(t, testenv.Redis(t))
	s.write("in.jsonl", `{"id":1}`+"\n"+`{"id":"`+strings.Repeat("z", 70_000)+`"}`+"\n"+`{"id":2}`+"\n")
	for says, args := range map[string][]string{
		"--keep last needs":       {"--keep", "last"},
		"--time needs":            {"--time", "at"},
		"--ttl-refresh needs":     {"--ttl-refresh"},
		"without claiming":        {"--dry-run"},
		"needs --quarantine":      {"--on-store-error", "quarantine"},
		"needs --on-store-error":  {"--quarantine", "aside"},
		"one file":                {"--on-store-error", "quarantine", "--quarantine", "x", "--out", "x"},
		"need --store redis://":   {"--store", "exact"},
		"address is malformed":    {"--store", "redis://:test-password@127.0.0.1:port"},
		"or a URL that begins":    {"--store", "redis:/:test-password@127.0.0.1"},
		"--lease must be from 10": {"--lease", "1ms"},
	} {
		s.end(s.command(append(args, "in.jsonl")...), 2, says)
	}

	// Nothing after an invalid record is claimed, and an output is never replaced.
	s.end(s.command("--out", "out", "in.jsonl"), 1, "line 2: the key is")
	s.end(s.command("--out", "out", "--invalid", "bad", "in.jsonl"), 1, "out is not empty")
	s.end(s.command("--out", "out", "--invalid", "bad", "--state", "state", "in.jsonl"), 0, "1 unique, 1 duplicate, 1 invalid")
	s.wantEachOnce(2, s.read("out"))
	s.end(s.command("--state", "state", "--namespace", "other", "in.jsonl"), 1, "the state was built with")

	// Jobs share only by a name that they were given.
	id := testenv.Name(t)
	s.write("in.jsonl", `{"a":7}`)
	s.flags = []string{"run", "--store", testenv.Redis(t), "--ttl", "1h", "in.jsonl"}
	s.end(s.command("--key", "a"), 2, "needs --namespace")
	s.flags = append(s.flags, "--namespace", id)
	s.end(s.command("--key", "a", "--namespace", id+"other"), 0, "1 unique")
	s.end(s.command("--key", "a"), 0, "1 unique")
	s.end(s.command("--key", "a"), 0, "1 duplicate")

	s.write("in.jsonl", strings.Repeat("z", 70_000)+"\n"+id+"\n")
	s.end(s.command("--format", "lines"), 1, "line 1: the key is over 64 KiB")
	s.end(s.command("--format", "lines", "--on-invalid", "pass"), 0, "1 unique, 0 duplicate, 1 invalid")
}
