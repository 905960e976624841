package drill

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A process is one run of the pipeline, with all the processes that it starts.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}

	mu      sync.Mutex
	tail    []byte // It holds the end of what the process has printed.
	address string // It is where the process serves its metrics.
}

const (
	tailBytes = 2000
	// stopTime is how long a pipeline has to finish after SIGTERM.
	stopTime = 20 * time.Second
)

func (t *trial) start() error {
	args := t.Command(t.places)
	if t.fileLimit != 0 {
		// POSIX counts blocks of 512 bytes. Some shells count twice that, which the output also outgrows.
		args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -c 0 && ulimit -f %d && exec "$@"`, t.fileLimit/512), "sh"}, args...)
	}
	ttl := ""
	if t.TTL != 0 {
		ttl = strconv.FormatInt(int64(t.TTL.Seconds()), 10)
	}
	p := &process{cmd: exec.Command(args[0], args[1:]...), done: make(chan struct{})}
	p.cmd.Env = slices.Concat(t.Env, t.secrets, []string{
		"DRILL_INPUT=" + t.places.Input, "DRILL_OUTPUT=" + t.places.Output, "DRILL_TABLE=" + t.places.Table,
		"DRILL_GROUP=" + t.places.Group, "DRILL_STATE=" + t.places.State, "DRILL_TTL_SECONDS=" + ttl,
	})
	p.cmd.Stdout = p
	p.cmd.Stderr = p
	if err := startGroup(p.cmd); err != nil {
		return fmt.Errorf("start the pipeline: %w", err)
	}
	go func() {
		defer close(p.done)
		// This also waits for children that share the output. ProcessState says how it ended.
		_ = p.cmd.Wait()
	}()
	t.process = p
	return nil
}

var announcement = regexp.MustCompile(`listening on (http://127\.0\.0\.1:\d+)\s`)

// Write takes what the process prints.
func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail = append(p.tail, text...)
	if found := announcement.FindSubmatch(p.tail); found != nil && p.address == "" {
		p.address = string(found[1])
	}
	p.tail = p.tail[max(0, len(p.tail)-tailBytes):]
	return len(text), nil
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) kill() { p.signal(true) }

func (p *process) stop() {
	p.signal(false)
	p.kill()
}

func (p *process) signal(kill bool) {
	signalGroup(p.cmd, kill)
	select {
	case <-p.done:
	case <-time.After(stopTime): // It may be something that has left the group, and holds its output open.
	}
}

// explain adds the last that the process has printed.
func (p *process) explain(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if tail := bytes.TrimSpace(p.tail); len(tail) > 0 {
		return fmt.Errorf("%w. It printed:\n  %s", err, bytes.ReplaceAll(tail, []byte("\n"), []byte("\n  ")))
	}
	return err
}

var requestSeries = regexp.MustCompile(`(?m)^nodup_requests_total\{.*\} (\S+)$`)

// countRequests adds the requests of a process that is about to be ended. If it has ended already,
// the sum becomes unknown.
func (t *trial) countRequests(ctx context.Context) {
	if t.requests == nil {
		return
	}
	text, ok := t.process.metrics(ctx)
	series := requestSeries.FindAllSubmatch(text, -1)
	ok = ok && (len(series) > 0 || t.From == File && t.To == File)
	for _, s := range series {
		count, err := strconv.ParseFloat(string(s[1]), 64)
		*t.requests += int64(count)
		ok = ok && err == nil
	}
	if !ok {
		t.requests = nil
	}
}

func (p *process) metrics(ctx context.Context) (text []byte, ok bool) {
	p.mu.Lock()
	address := p.address
	p.mu.Unlock()
	if address == "" || p.ended() { // Its port may be another's by now.
		return nil, false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address+"/metrics", nil)
	if err != nil {
		return nil, false
	}
	request.Close = true
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return nil, false
	}
	defer func() { _ = response.Body.Close() }() // It was only read.
	text, err = io.ReadAll(response.Body)
	return text, err == nil && response.StatusCode == http.StatusOK
}
