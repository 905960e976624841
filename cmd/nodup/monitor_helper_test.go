//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/nodup/internal/testing/testenv"
)

// A watched command runs with --listen, in a directory of its own.
type watched struct {
	*testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stderr *bufio.Reader
	said   string
	url    string
	token  string
}

func startWatched(t *testing.T, args ...string) *watched {
	t.Helper()
	w := &watched{T: t, cmd: exec.Command("nodup", append([]string{args[0], "--listen", "127.0.0.1:0"}, args[1:]...)...)}
	w.cmd.Dir = t.TempDir()
	stderr, err := w.cmd.StderrPipe()
	w.must(err)
	w.stdin, err = w.cmd.StdinPipe()
	w.must(errors.Join(err, w.cmd.Start()))
	t.Cleanup(func() {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
	})
	w.stderr = bufio.NewReader(stderr)
	w.url = w.nextAddress()
	return w
}

func (w *watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *watched) nextAddress() string {
	w.Helper()
	for {
		line, err := w.stderr.ReadString('\n')
		w.said += line
		if err != nil {
			w.Fatalf("it did not listen: %s", w.said)
		}
		if _, address, ok := strings.Cut(line, "listening on "); ok {
			return strings.Fields(address)[0]
		}
	}
}

func (w *watched) write(lines ...string) {
	_, err := io.WriteString(w.stdin, strings.Join(lines, "\n")+"\n")
	w.must(err)
}

// stop expects a clean end.
func (w *watched) stop() {
	w.Helper()
	w.must(w.cmd.Process.Signal(syscall.SIGTERM))
	rest, _ := io.ReadAll(w.stderr)
	if err := w.cmd.Wait(); err != nil {
		w.Errorf("%v\n%s%s", err, w.said, rest)
	}
}

// call returns the status and the body. Without a body to send, it is a GET. header is names and values in turn.
func (w *watched) call(url, body string, header ...string) string {
	w.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(w.Context(), method, url, strings.NewReader(body))
	w.must(err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	w.must(err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	w.must(err)
	return fmt.Sprintf("%d\n%s", response.StatusCode, text)
}

func (w *watched) why(key string) string {
	return w.call(w.url+"/api/why", url.Values{"key": {key}}.Encode(), "Content-Type", "application/x-www-form-urlencoded", "Authorization", "Bearer "+w.token)
}

func (w *watched) wantText(got string, want ...string) {
	w.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			w.Errorf("%q is missing from %s", text, got)
		}
	}
}

// some stands for any value above zero.
const some = -1

// await waits until the series that begin with each name add up to its value, and returns all the metrics.
func (w *watched) await(want map[string]float64) (metrics string) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		metrics = strings.TrimPrefix(w.call(w.url+"/metrics", ""), "200\n")
		var wrong []string
		for name, value := range want {
			series, sum := regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(name)+`\S* (\S+)$`).FindAllStringSubmatch(metrics, -1), 0.0
			for _, s := range series {
				n, _ := strconv.ParseFloat(s[1], 64)
				sum += n
			}
			if series == nil || sum != value && (value != some || sum <= 0) {
				wrong = append(wrong, fmt.Sprintf("%s is %v in %d series, want %v", name, sum, len(series), value))
			}
		}
		if wrong == nil {
			return metrics
		} else if time.Now().After(deadline) {
			w.Fatal(strings.Join(wrong, "\n"), "\n", w.call(w.url+"/readyz", ""))
		}
	}
}

// secret is in the tests' keys and passwords.
const secret = "s3cret"

// inspect awaits the metrics of a command that is ready, lints them, and looks for secrets in all that needs no token.
func (w *watched) inspect(want map[string]float64) (metrics string) {
	w.Helper()
	want["nodup_ready"] = 1
	metrics = w.await(want)
	promtool(w.T, metrics, "check", "metrics")
	for _, path := range []string{"/", "/api/status", "/metrics", "/healthz", "/readyz"} {
		if got := w.call(w.url+path, ""); !strings.HasPrefix(got, "200") || strings.Contains(got, secret) {
			w.Errorf("%s: %s", path, got)
		}
	}
	return metrics
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, said)
	}
}

func newPipe(t *testing.T) *os.File {
	path := filepath.Join(t.TempDir(), "pipe")
	err := syscall.Mkfifo(path, 0o600)
	pipe, opening := os.OpenFile(path, os.O_RDWR, 0)
	if err := errors.Join(err, opening); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pipe.Close() })
	return pipe
}
