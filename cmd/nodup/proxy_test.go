//go:build unix

package main

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/nodup/internal/testing/testenv"
)

// A shop is an upstream that counts its runs by Idempotency-Key. The first run of the key "slow" waits to be let go.
type shop struct {
	*httptest.Server
	entered chan struct{}
	letGo   func()

	mu   sync.Mutex
	runs map[string]int
}

func newShop(t *testing.T, start func(*httptest.Server)) *shop {
	free := make(chan struct{})
	s := &shop{entered: make(chan struct{}), letGo: sync.OnceFunc(func() { close(free) }), runs: map[string]int{}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		key := r.Header.Get("Idempotency-Key")
		s.mu.Lock()
		s.runs[key]++
		run := s.runs[key]
		s.mu.Unlock()
		if key == "slow" && run == 1 {
			close(s.entered)
			<-free
		}
		_, _ = fmt.Fprintf(w, "run %d of %s", run, body)
	}))
	start(s.Server)
	t.Cleanup(s.Close)
	t.Cleanup(s.letGo)
	return s
}

func (s *shop) runsOf(key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[key]
}

type runningProxy struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr io.Reader
	client *http.Client
	url    string
}

func startProxy(t *testing.T, upstream *shop, flags ...string) *runningProxy {
	t.Helper()
	return startProxyBy(t, upstream, exec.Command("nodup"), flags...)
}

func startProxyBy(t *testing.T, upstream *shop, cmd *exec.Cmd, flags ...string) *runningProxy {
	t.Helper()
	p := &runningProxy{t: t, cmd: cmd, client: upstream.Client()}
	cmd.Args = append(append(cmd.Args, "proxy", "--http", "127.0.0.1:0", "--upstream", upstream.URL), flags...)
	pipe, err := p.cmd.StderrPipe()
	if err = errors.Join(err, p.cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.end(syscall.SIGKILL) })
	lines := bufio.NewReader(pipe)
	said := ""
	for p.url == "" {
		line, err := lines.ReadString('\n')
		said += line
		if err != nil {
			t.Fatalf("the proxy did not start: %s", said)
		}
		_, p.url, _ = strings.Cut(strings.TrimSpace(line), "listening on ")
	}
	p.stderr = io.MultiReader(strings.NewReader(said), lines)
	return p
}

// end returns all that the proxy has said.
func (p *runningProxy) end(signal os.Signal) string {
	if signal != nil {
		_ = p.cmd.Process.Signal(signal)
	}
	said, _ := io.ReadAll(p.stderr)
	_ = p.cmd.Wait()
	return string(said)
}

// post returns the status and the body, or the error.
func (p *runningProxy) post(key, body string) string {
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost, p.url+"/orders?a=%20", strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	request.Header = http.Header{"Idempotency-Key": {key}, "Authorization": {"Bearer s3cret\xe9"}}
	response, err := p.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func (p *runningProxy) want(key, body, prefix string) {
	p.t.Helper()
	if got := p.post(key, body); !strings.HasPrefix(got, prefix) {
		p.t.Fatalf("key %s gave %q, want %q", key, got, prefix)
	}
}

// postSlowly returns once the upstream is working on the key "slow".
func (p *runningProxy) postSlowly(upstream *shop) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- p.post("slow", "b") }()
	select {
	case <-upstream.entered:
	case got := <-answer:
		p.t.Fatal(got)
	}
	return answer
}

// await sends a request until its answer has text in it.
func (p *runningProxy) await(key, body, text string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got := p.post(key, body)
		if strings.Contains(got, text) {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("key %s still gives %q, want %q", key, got, text)
		}
	}
}

// forEachLedger runs test with the flags of a new ledger of each kind. The second of them is its place.
func forEachLedger(t *testing.T, test func(t *testing.T, flags []string)) {
	for name, flags := range map[string]func(*testing.T) []string{
		"state":    func(t *testing.T) []string { return []string{"--state", t.TempDir(), "--memory", "32MiB"} },
		"postgres": func(t *testing.T) []string { return []string{"--store", testenv.Postgres(t)} },
		// A database of its own spares a listing the keys of other tests.
		"redis": func(t *testing.T) []string { return []string{"--store", testenv.Redis(t) + "/8", "--ttl", "10m"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, slices.Clip(flags(t)))
		})
	}
}

func TestProxyHoldsWhatACrashCutOffForAnOperator(t *testing.T) {
	t.Parallel()
	for decision, want := range map[string]string{"release": "200 run 2 of b", "settle": "410"} {
		t.Run(decision, func(t *testing.T) {
			t.Parallel()
			forEachLedger(t, func(t *testing.T, flags []string) {
				namespace := testenv.Name(t)
				operate := func(command string, keys ...string) (string, error) {
					arguments := append([]string{"state", command, flags[1], "--namespace", namespace}, keys...)
					out, err := exec.Command("nodup", arguments...).CombinedOutput()
					return string(out), err
				}
				upstream := newShop(t, (*httptest.Server).Start)
				flags = append(flags, "--lease", "2s", "--namespace", namespace)
				p := startProxy(t, upstream, flags...)
				p.want("done", "a", "200 run 1 of a")
				answer := p.postSlowly(upstream)
				p.end(syscall.SIGKILL)
				if got := <-answer; strings.HasPrefix(got, "200") {
					t.Fatalf("a dead proxy answered %q", got)
				}

				p = startProxy(t, upstream, flags...)
				p.want("done", "a", "200 run 1 of a")
				p.want("slow", "other", "422")
				p.await("slow", "b", "outcome_unknown")
				if out, err := operate("held"); err != nil || !strings.Contains(out, `POST /orders with the key "slow"`) || !strings.Contains(out, "1 held") {
					t.Fatalf("the listing is %s, %v", out, err)
				}
				if out, err := operate(decision, "done"); err == nil || !strings.Contains(out, "no such key is held") {
					t.Errorf("for a key that is done: %s, %v", out, err)
				}
				if out, err := operate(decision, "slow"); err != nil {
					t.Fatal(out, err)
				}
				p.want("slow", "b", want)
				p.want("slow", "other", "422")
				if out, err := operate("held", "--json"); err != nil || strings.Contains(out, "slow") {
					t.Errorf("afterwards the listing is %s, %v", out, err)
				}
				if said := p.end(syscall.SIGTERM); !strings.Contains(said, "409 outcome_unknown") {
					t.Errorf("the proxy said %s", said)
				}
			})
		})
	}
}

func TestProxyRetriesAfterACrashIfAskedTo(t *testing.T) {
	t.Parallel()
	upstream := newShop(t, (*httptest.Server).Start)
	flags := []string{"--state", t.TempDir(), "--memory", "32MiB", "--lease", "2s", "--on-unknown", "retry"}
	p := startProxy(t, upstream, flags...)
	p.postSlowly(upstream)
	p.end(syscall.SIGKILL)
	startProxy(t, upstream, flags...).await("slow", "b", "200 run 2 of b")
}

func TestProxyRecordsALateResponseBeforeItExits(t *testing.T) {
	t.Parallel()
	forEachLedger(t, func(t *testing.T, flags []string) {
		upstream, namespace := newShop(t, (*httptest.Server).Start), testenv.Name(t)
		flags = append(flags, "--timeout", "1s", "--wait", "0", "--namespace", namespace)
		p := startProxy(t, upstream, flags...)
		p.want("slow", "b", "504")
		if out, err := exec.Command("nodup", "state", "release", flags[1], "slow", "--namespace", namespace).CombinedOutput(); err == nil || !strings.Contains(string(out), "may still be running") {
			t.Errorf("a release of running work gave %s, %v", out, err)
		}
		testenv.Check(t, p.cmd.Process.Signal(syscall.SIGTERM))
		p.await("slow", "b", "Post ")
		upstream.letGo()
		if said := p.end(nil); !strings.Contains(said, "1 recorded late") {
			t.Errorf("the proxy said %s", said)
		}
		startProxy(t, upstream, flags...).want("slow", "b", "200 run 1 of b")
	})
}

func TestProxyTakesAnotherHeaderAndMoreStatuses(t *testing.T) {
	t.Parallel()
	upstream := newShop(t, func(s *httptest.Server) {
		inner := s.Config.Handler
		s.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/fails" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			inner.ServeHTTP(w, r)
		})
		s.Start()
	})
	p := startProxy(t, upstream, "--state", t.TempDir(), "--memory", "32MiB", "--key-header", "X-Order", "--retry-status", "500,501", "--retry-status", "404")
	for i, c := range [][2]string{{"/a", "run 1"}, {"/a", "run 1"}, {"/fails", "run 2"}, {"/fails", "run 3"}} {
		if _, got := postTo(t, p.url+c[0], "", http.Header{"X-Order": {c[0]}}); !strings.HasPrefix(got, c[1]) {
			t.Errorf("request %d gave %q, want %q", i, got, c[1])
		}
	}
	if said := p.end(syscall.SIGTERM); !strings.Contains(said, "in API mode, by the header X-Order") {
		t.Errorf("the proxy said %s", said)
	}
}

func TestProxiesShareKeysHoweverTheUpstreamIsSpelt(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]string{"--require-key": `200 run 1 of {"id":1}`, "--webhook=stripe": "200 "} {
		store, upstream := testenv.Postgres(t), newShop(t, (*httptest.Server).Start)
		startProxy(t, upstream, "--store", store, mode).want("a", `{"id":1}`, "200 run 1")
		respelt := strings.Replace(upstream.URL, "127.0.0.1", "LocalHost", 1) + "/"
		if got := startProxy(t, upstream, "--store", store, mode, "--upstream", respelt).post("a", `{"id":1}`); got != want {
			t.Errorf("with %s the second proxy gave %q", mode, got)
		}
		other := newShop(t, (*httptest.Server).Start)
		startProxy(t, other, "--store", store, mode).want("a", `{"id":1}`, "200 run 1")
		if other.runsOf("a") != 1 {
			t.Errorf("with %s another service did not get the request", mode)
		}
	}
}

func TestASecondServiceOnThePortGetsNoFalseSuccess(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]string{"--require-key": "upstream_differs", "--webhook=stripe": "200 run 1"} {
		store, first := testenv.Postgres(t), newShop(t, (*httptest.Server).Start)
		second := newShop(t, func(s *httptest.Server) {
			_ = s.Listener.Close()
			listener, err := net.Listen("tcp", strings.Replace(first.Listener.Addr().String(), "127.0.0.1", "127.0.0.2", 1))
			if err != nil {
				t.Skip("the machine has no second loopback address: ", err)
			}
			s.Listener = listener
			s.Start()
		})
		startProxy(t, first, "--store", store, mode).want("a", `{"id":1}`, "200 run 1")
		if got := startProxy(t, second, "--store", store, mode).post("a", `{"id":1}`); !strings.Contains(got, want) {
			t.Errorf("with %s the second service's proxy gave %q", mode, got)
		}
	}
}

func TestProxyFinishesItsRequestsOnSIGTERM(t *testing.T) {
	t.Parallel()
	upstream, flags := newShop(t, (*httptest.Server).Start), []string{"--state", t.TempDir(), "--memory", "32MiB", "--wait", "0"}
	p := startProxy(t, upstream, flags...)
	answer := p.postSlowly(upstream)
	p.want("slow", "b", "409")
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	for strings.HasPrefix(p.post("slow", "b"), "409") {
		time.Sleep(time.Millisecond)
	}
	upstream.letGo()
	if got, said := <-answer, p.end(nil); got != "200 run 1 of b" || !p.cmd.ProcessState.Success() || !strings.Contains(said, "1 done") {
		t.Fatalf("the client got %q; the proxy ended with %v and said %s", got, p.cmd.ProcessState, said)
	}
	startProxy(t, upstream, flags...).want("slow", "b", "200 run 1 of b")
}

func TestProxyOfWebhooksOverTLS(t *testing.T) {
	t.Parallel()
	upstream, dir := newShop(t, (*httptest.Server).StartTLS), t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(upstream.TLS.Certificates[0].PrivateKey)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path := filepath.Join(dir, "both.pem")
	if err = errors.Join(err, os.WriteFile(path, both, 0o600)); err != nil {
		t.Fatal(err)
	}
	flags := []string{"--state", filepath.Join(dir, "state"), "--memory", "32MiB", "--webhook", "stripe", "--tls-cert", path, "--upstream-ca", path}
	p := startProxy(t, upstream, flags...)
	p.want("a", `{"id":"evt_1","pending_webhooks":2}`, "200 run 1")
	if got := p.post("a", `{"id":"evt_1","pending_webhooks":1}`); got != "200 " || !strings.HasPrefix(p.url, "https:") {
		t.Errorf("the duplicate got %q from %s", got, p.url)
	}
	p.want("a", `{"type":"ping"}`, "200 run 2")
	if said := p.end(syscall.SIGTERM); !strings.Contains(said, "has no id") || !strings.Contains(said, "in webhook mode") {
		t.Errorf("the proxy said %s", said)
	}
	startProxy(t, upstream, append(flags, "--tls-client-ca", path)...).want("a", "without a certificate", "Post ")
}

func TestProxiesShareAStoreAndQuarantineWithoutIt(t *testing.T) {
	t.Parallel()
	store, kept := testenv.Postgres(t), filepath.Join(t.TempDir(), "quarantine.jsonl")
	rename := func(from, to string) {
		if _, err := testenv.Connect(t, store).Exec(t.Context(), "ALTER TABLE "+from+" RENAME TO "+to); err != nil {
			t.Fatal(err)
		}
	}
	upstream := newShop(t, (*httptest.Server).Start)
	first, second := startProxy(t, upstream, "--store", store), startProxy(t, upstream, "--store", store, "--quarantine", kept)
	first.want("a", "a", "200 run 1 of a")
	other := startProxy(t, newShop(t, (*httptest.Server).Start), "--store", store)
	other.want("a", "another service's", "200 run 1 of another")

	rename("nodup_gate", "away")
	var wg sync.WaitGroup
	for key, body := range map[string]string{"a": "a", "b": "\x00\xff"} {
		wg.Go(func() {
			if got := second.post(key, body); !strings.HasPrefix(got, "202") {
				t.Errorf("key %s gave %q", key, got)
			}
		})
	}
	wg.Wait()
	if said := second.end(syscall.SIGKILL); strings.Contains(said, "s3cret") {
		t.Errorf("the proxy said %s", said)
	}
	rename("away", "nodup_gate")

	lines, err := os.ReadFile(kept)
	if err != nil {
		t.Fatal(err)
	}
	replay := exec.Command("python3", "-c", readPage(t, "docs/proxy.md").find(t, "import base64"), strings.TrimPrefix(first.url, "http://"))
	replay.Stdin = strings.NewReader(string(lines) + `{"torn`)
	if out, err := replay.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "1 200\n2 200\n3 was torn") {
		t.Fatalf("the manual's script gave %s, %v", out, err)
	}
	first.want("b", "\x00\xff", "200 run 1 of \x00\xff")
	if said := first.end(syscall.SIGTERM); !strings.Contains(said, "2 done, 2 replayed") {
		t.Errorf("the proxy said %s", said)
	}
}

func TestProxiesShareRedis(t *testing.T) {
	t.Parallel()
	upstream, flags := newShop(t, (*httptest.Server).Start), []string{"--store", testenv.Redis(t), "--namespace", testenv.Name(t), "--ttl", "10m", "--wait", "10ms"}
	first, second := startProxy(t, upstream, flags...), startProxy(t, upstream, flags...)
	answer := first.postSlowly(upstream)
	second.want("slow", "b", "409")
	second.want("slow", "other", "422")
	upstream.letGo()
	if got := <-answer; got != "200 run 1 of b" {
		t.Fatal(got)
	}
	second.want("slow", "b", "200 run 1 of b")
}

func TestProxyExitsOnceItsDiskIsFull(t *testing.T) {
	t.Parallel()
	upstream, flags := newShop(t, (*httptest.Server).Start), []string{"--state", t.TempDir(), "--memory", "32MiB"}
	p := startProxyBy(t, upstream, exec.Command("bash", "-c", `ulimit -f 1100; exec nodup "$@"`, "bash"), flags...)
	body := strings.Repeat("b", 700<<10)
	p.want("fits", body, "200 run 1")
	p.want("does not", body, "200 run 1")
	if said := p.end(nil); p.cmd.ProcessState.ExitCode() != 1 || !strings.Contains(said, "file too large") {
		t.Fatalf("the proxy ended with %v and said %s", p.cmd.ProcessState, said)
	}
	startProxy(t, upstream, flags...).want("fits", body, "200 run 1")
}
