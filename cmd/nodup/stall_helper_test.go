//go:build unix

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/nodup/internal/testing/testenv"
)

// A stallRoute is a job, and the faults that it is exactly once through.
type stallRoute struct {
	name string
	// in is "file", "pipe", "topic" or "fake", whose broker can hang. out is "file", "stdout" or "topic".
	in, out          string
	isSQL, usesRedis bool
	flags            []string
	// age is how much older than their sending the records' timestamps are.
	age    time.Duration
	faults []stallFault
}

type stallFault func(r *stallRig, length time.Duration)

var stallRoutes = []stallRoute{
	{name: "file to file", in: "file", out: "file", faults: []stallFault{freeze, kill}},
	{name: "file to a reader, in a bitmap", in: "file", out: "stdout", flags: []string{"--store=bitmap"}, faults: []stallFault{freeze, holdReader}},
	{name: "file to file, by Redis", in: "file", out: "file", usesRedis: true, faults: []stallFault{freeze, kill}},
	{name: "pipe to a reader", in: "pipe", out: "stdout", faults: []stallFault{freeze, holdReader}},
	{name: "SQL from a pipe", in: "pipe", out: "stdout", isSQL: true, faults: []stallFault{freeze, holdReader}},
	{name: "topic to file", in: "topic", out: "file", faults: []stallFault{freeze, kill}},
	{name: "topic to topic, with old timestamps", in: "topic", out: "topic", age: time.Hour, faults: []stallFault{freeze, kill}},
	{name: "SQL from a topic", in: "topic", out: "file", isSQL: true, faults: []stallFault{freeze, kill}},
	{name: "a broker that hangs, with old timestamps", in: "fake", out: "file", age: time.Hour, faults: []stallFault{hangBroker}},
	{name: "SQL from a broker that hangs", in: "fake", out: "stdout", isSQL: true, faults: []stallFault{hangBroker, holdReader}},
}

func freeze(r *stallRig, length time.Duration) {
	r.check(r.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(length)
	r.check(r.cmd.Process.Signal(syscall.SIGCONT))
}

func kill(r *stallRig, length time.Duration) {
	r.end()
	time.Sleep(length)
	r.start()
}

func holdReader(r *stallRig, length time.Duration) {
	r.reading.Lock()
	defer r.reading.Unlock()
	time.Sleep(length)
}

func hangBroker(r *stallRig, length time.Duration) {
	r.serving.Lock()
	defer r.serving.Unlock()
	time.Sleep(length)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hangEnded = time.Now()
}

// A stallRig runs a route.
type stallRig struct {
	*testing.T
	stallRoute
	seed        uint64
	dir         string
	addr, topic string
	outTopic    string
	cmd         *exec.Cmd
	stdin       *os.File
	// write hands an event over, and calls done once it has come.
	write func(line string, done func())
	// slack allows for delays in this process, where the coming of an event cannot be seen.
	slack            time.Duration
	reading, serving sync.Mutex
	status           string

	mu        sync.Mutex
	sent      []sending
	lines     []string
	hangEnded time.Time
}

func newStallRig(t *testing.T, route stallRoute, seed uint64) *stallRig {
	r := &stallRig{T: t, stallRoute: route, seed: seed, dir: t.TempDir(), slack: 20 * time.Millisecond}
	switch r.in {
	case "file":
		r.writeToFile()
	case "pipe":
		r.writeToPipe()
	case "topic":
		r.addr = testenv.Kafka(t)
		r.topic = testenv.Topic(t, r.addr, 2)
		r.outTopic = testenv.Topic(t, r.addr, 1)
		r.writeToTopic()
	case "fake":
		r.startFakeBroker()
		r.writeToTopic()
	}
	t.Cleanup(r.end)
	return r
}

func (r *stallRig) check(err error) {
	r.Helper()
	testenv.Check(r, err)
}

func (r *stallRig) writeToFile() {
	f, err := os.Create(filepath.Join(r.dir, "in.jsonl"))
	r.check(err)
	r.Cleanup(func() { r.check(f.Close()) })
	r.write = func(line string, done func()) {
		if _, err := f.WriteString(line + "\n"); err != nil {
			r.Error(err)
		}
		done()
	}
}

// writeToPipe queues what the pipe has no room for, as a writer does that reads from a log.
func (r *stallRig) writeToPipe() {
	var feed *os.File
	var err error
	r.stdin, feed, err = os.Pipe()
	r.check(err)
	queue := make(chan string, 1<<16)
	var writer sync.WaitGroup
	writer.Go(func() {
		for line := range queue {
			_, _ = io.WriteString(feed, line+"\n") // What is lost shows as missing.
		}
	})
	r.Cleanup(func() {
		close(queue)
		r.check(r.stdin.Close())
		writer.Wait()
		r.check(feed.Close())
	})
	r.slack = stallTTL / 2
	r.write = func(line string, done func()) {
		queue <- line
		done()
	}
}

func (r *stallRig) startFakeBroker() {
	r.topic = "in"
	r.slack = stallTTL / 2
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, r.topic))
	r.check(err)
	r.Cleanup(fake.Close)
	r.addr = fake.ListenAddrs()[0]
	fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		r.serving.Lock()
		defer r.serving.Unlock()
		return nil, nil, false
	})
}

func (r *stallRig) writeToTopic() {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.addr), kgo.DefaultProduceTopic(r.topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	r.check(err)
	r.Cleanup(client.Close)
	r.write = func(line string, done func()) {
		record := &kgo.Record{Value: []byte(line), Timestamp: time.Now().Add(-r.age)}
		client.Produce(r.Context(), record, func(*kgo.Record, error) { done() })
	}
}

// send pads each event, so that a stall fills the pipes.
func (r *stallRig) send(id int) {
	r.mu.Lock()
	n := len(r.sent)
	r.sent = append(r.sent, sending{id: id, from: time.Now()})
	r.mu.Unlock()
	r.write(fmt.Sprintf(`{"id":%d,"n":%d,"pad":"%02000d"}`, id, n, 0), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		s := &r.sent[n]
		s.to = time.Now().Add(-max(r.hangEnded.Sub(s.from), 0))
	})
}

func (r *stallRig) sendings() []sending {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sent)
}

func (r *stallRig) arguments() []string {
	if r.isSQL {
		return r.sqlArguments()
	}
	args := append([]string{"run", "--key=id", "--state=state", "--ttl=" + stallTTL.String()}, r.flags...)
	if r.usesRedis {
		args = append(args, "--store="+testenv.Redis(r), "--namespace="+r.dir)
	}
	broker := "kafka://" + r.addr + "/"
	switch r.in {
	case "file":
		args = append(args, "--follow", "in.jsonl")
	case "topic", "fake":
		args = append(args, broker+r.topic)
	}
	return append(args, "--out="+map[string]string{"file": "part-000000.jsonl", "stdout": "-", "topic": broker + r.outTopic}[r.out])
}

func (r *stallRig) sqlArguments() []string {
	source, insert := `'connector' = 'filesystem', 'path' = '-'`, ""
	if r.in != "pipe" {
		source = fmt.Sprintf(`'connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s', 'scan.startup.mode' = 'earliest-offset'`, r.topic, r.addr)
	}
	if r.out == "file" {
		insert = `CREATE TABLE clean (n INT, pad STRING) WITH ('connector' = 'filesystem', 'path' = '.', 'format' = 'json'); INSERT INTO clean`
	}
	script := fmt.Sprintf(`SET 'table.exec.state.ttl' = '%d';
		CREATE TABLE raw (id INT, n INT, pad STRING) WITH (%s, 'format' = 'json');
		%s SELECT n, pad FROM raw QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY PROCTIME()) = 1`, stallTTL.Milliseconds(), source, insert)
	r.check(os.WriteFile(filepath.Join(r.dir, "job.sql"), []byte(script), 0o600))
	return []string{"sql", "--state=state", "job.sql"}
}

func (r *stallRig) start() {
	r.cmd = exec.Command("nodup", r.arguments()...)
	r.cmd.Dir, r.cmd.Stderr = r.dir, r.Output()
	if r.stdin != nil {
		r.cmd.Stdin = r.stdin
	}
	stdout, err := r.cmd.StdoutPipe()
	r.check(err)
	r.check(r.cmd.Start())
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			r.reading.Lock()
			r.mu.Lock()
			r.lines = append(r.lines, lines.Text())
			r.mu.Unlock()
			r.reading.Unlock()
		}
	}()
}

func (r *stallRig) end() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill() // If it has ended by itself, its output is missing.
		_ = r.cmd.Wait()
	}
}

// output returns the whole lines so far.
func (r *stallRig) output() (lines []string) {
	switch r.out {
	case "file":
		text, _ := os.ReadFile(filepath.Join(r.dir, "part-000000.jsonl")) // It may not be there yet.
		lines = strings.Split(string(text), "\n")
		return lines[:len(lines)-1]
	case "topic":
		for _, record := range testenv.ReadTopic(r, r.addr, r.outTopic) {
			lines = append(lines, string(record.Value))
		}
		return lines
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

func (r *stallRig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s: %s", what, cmp.Or(r.status, "no more is known"))
		}
	}
}
