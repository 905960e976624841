//go:build unix

package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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

	"example.com/nodup/gate"
	"example.com/nodup/gate/httpgate"
	"example.com/nodup/gate/ledgertest"
	"example.com/nodup/internal/testing/testenv"
)

// A gateServer is a running nodup serve.
type gateServer struct {
	t          *testing.T
	cmd        *exec.Cmd
	stderr     *bufio.Reader
	said       string
	http, resp string // URLs
}

func startGate(t *testing.T, flags ...string) *gateServer {
	t.Helper()
	s := &gateServer{t: t, cmd: exec.Command("nodup", append([]string{"serve", "--http", "127.0.0.1:0", "--resp", "127.0.0.1:0"}, flags...)...)}
	pipe, err := s.cmd.StderrPipe()
	s.must(err)
	s.must(s.cmd.Start())
	t.Cleanup(func() {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	})
	for s.stderr = bufio.NewReader(pipe); s.http == "" || s.resp == ""; {
		line, err := s.stderr.ReadString('\n')
		s.said += line
		s.must(err)
		if _, url, _ := strings.Cut(strings.TrimSpace(line), "listening on "); strings.HasPrefix(url, "http") {
			s.http = url
		} else if url != "" {
			s.resp = url
		}
	}
	return s
}

func (s *gateServer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v\n%s", err, s.said)
	}
}

func (s *gateServer) end(signal syscall.Signal) {
	s.t.Helper()
	s.must(s.cmd.Process.Signal(signal))
	rest, _ := io.ReadAll(s.stderr)
	s.said += string(rest)
	if err := s.cmd.Wait(); signal != syscall.SIGKILL {
		s.must(err)
	}
}

func (s *gateServer) port() string { return s.resp[strings.LastIndex(s.resp, ":")+1:] }

// redis returns a client that sends nothing twice.
func (s *gateServer) redis(o redis.Options) *redis.Client {
	o.Addr = "127.0.0.1:" + s.port()
	o.MaxRetries = -1
	o.DialerRetries = 1
	o.ReadTimeout = time.Minute
	o.WriteTimeout = time.Minute
	client := redis.NewClient(&o)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// outputOf runs a program that must succeed.
func outputOf(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func TestServeKeepsItsWordAcrossKills(t *testing.T) {
	state, history := t.TempDir(), ledgertest.NewHistory()
	var mu sync.Mutex
	var won []string // plain keys
	for life := range uint64(6) {
		s := startGate(t, "--state", state)
		client := s.redis(redis.Options{})
		var clients sync.WaitGroup
		var ending atomic.Bool
		enough := make(chan struct{}, 8)
		// Each client says when it has done its share, and goes on until the server is gone.
		drive := func(share int, step func(n int) error) {
			clients.Go(func() {
				for n := 0; ; n++ {
					if n == share {
						enough <- struct{}{}
					}
					if err := step(n); err != nil {
						if !ending.Load() {
							t.Error(err)
							enough <- struct{}{}
						}
						return
					}
				}
			})
		}
		for i := range uint64(4) {
			drive(20, func(n int) error {
				return history.Exercise(t.Context(), &httpgate.Client{URL: s.http}, life<<40|i<<32|uint64(n), 1)
			})
		}
		for range 2 { // They race for the same keys.
			drive(100, func(n int) error {
				key := fmt.Sprint(life, ":", n)
				ok, err := client.SetNX(t.Context(), key, 1, time.Hour).Result()
				mu.Lock()
				if ok {
					won = append(won, key)
				}
				mu.Unlock()
				return err
			})
		}
		for range 6 {
			<-enough
		}
		ending.Store(true)
		s.end([]syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM}[life%3])
		clients.Wait()
	}
	s := startGate(t, "--state", state)
	s.must(history.Survey(t.Context(), &httpgate.Client{URL: s.http}))
	s.must(history.Check())
	answers := history.Answers()
	if answers[0] == 0 || answers[gate.Completed] == 0 || answers[gate.Pending] == 0 || answers[gate.Lost] == 0 {
		t.Errorf("the history is too tame: %v", answers)
	}
	kept, err := s.redis(redis.Options{}).Exists(t.Context(), won...).Result()
	s.must(err)
	if twice := len(won) - len(slices.Compact(slices.Sorted(slices.Values(won)))); int(kept) != len(won) || twice != 0 {
		t.Errorf("of %d plain keys, %d are missing and %d were won twice", len(won), len(won)-int(kept), twice)
	}
}

func TestServeState(t *testing.T) {
	state := t.TempDir()
	refused := func(want string, args ...string) {
		t.Helper()
		cmd := exec.Command("nodup", append(args, "--state", state)...)
		if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), want) {
			t.Errorf("%q: status %d, %s", args, cmd.ProcessState.ExitCode(), output)
		}
	}
	s := startGate(t, "--state", state)
	if !strings.Contains(s.said, "pending is never reported as done") {
		t.Error(s.said)
	}
	for _, key := range []string{"a", "b", "c"} {
		s.must(s.redis(redis.Options{}).Set(t.Context(), key, 1, 0).Err())
	}
	s.end(syscall.SIGKILL)
	refused("the state was built with the gate's keys (nodup serve)", "run")

	journal := filepath.Join(state, "0.journal")
	sound, err := os.ReadFile(journal)
	s.must(err)
	s.must(os.WriteFile(journal, slices.Concat([]byte("harm"), sound[4:]), 0o600))
	refused("0.journal: group 1 is not whole at byte 0", "serve", "--resp", "127.0.0.1:0")
	if output, err := exec.Command("nodup", "state", "verify", state).CombinedOutput(); err == nil || !strings.Contains(string(output), "0.journal") {
		t.Errorf("verify: %v, %s", err, output)
	}
	s.must(os.WriteFile(journal, sound, 0o600))

	s = startGate(t, "--state", state)
	refused("in use by another process", "serve", "--resp", "127.0.0.1:0")
	outputOf(t, "nodup", "state", "verify", state)
	s.end(syscall.SIGTERM)
	if stats := outputOf(t, "nodup", "state", "stats", "--json", state); !strings.Contains(stats, `"keys":3,`) || !strings.Contains(stats, `"settled":true`) {
		t.Error(stats)
	}
}

func TestServeWithTokensAndTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer lender.Close()
	certificate := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "cert.pem")
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NODUP_TOKEN", "sesame")
	s := startGate(t, "--state", t.TempDir(), "--tls-cert", file, "--lease", "1h")
	trust := &tls.Config{RootCAs: lender.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}

	claim := []gate.Request{{Op: gate.Claim, Key: gate.Key{ID: "k"}, Owner: "o", Lease: time.Second}}
	_, overHTTP := (&httpgate.Client{URL: s.http, HTTP: lender.Client(), Token: "wrong"}).Apply(t.Context(), claim)
	for name, err := range map[string]error{
		"a wrong token over HTTP": overHTTP,
		"a wrong token":           s.redis(redis.Options{TLSConfig: trust, Password: "wrong"}).Ping(t.Context()).Err(),
		"no token":                s.redis(redis.Options{TLSConfig: trust}).Ping(t.Context()).Err(),
		"no TLS":                  s.redis(redis.Options{Password: "sesame"}).Ping(t.Context()).Err(),
	} {
		if err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
	for _, protocol := range []int{2, 3} {
		client := s.redis(redis.Options{TLSConfig: trust, Password: "sesame", Protocol: protocol, DB: protocol, ClientName: "worker"})
		var first, second *redis.BoolCmd
		_, err := client.TxPipelined(t.Context(), func(pipe redis.Pipeliner) error {
			first, second = pipe.SetNX(t.Context(), "k", protocol, time.Hour), pipe.SetNX(t.Context(), "k", 0, time.Hour)
			return nil
		})
		s.must(err)
		value, _ := client.Get(t.Context(), "k").Int()
		if !first.Val() || second.Val() || value != protocol || !errors.Is(client.Get(t.Context(), "absent").Err(), redis.Nil) {
			t.Errorf("%v, %v, then %d", first, second, value)
		}
	}
	s.must(s.redis(redis.Options{TLSConfig: trust, Password: "sesame"}).Do(t.Context(), "NODUP.CLAIM", "k").Err())
	replies, err := (&httpgate.Client{URL: s.http, HTTP: lender.Client(), Token: "sesame"}).Apply(t.Context(), claim)
	s.must(err)
	if replies[0].Status != gate.Pending || replies[0].RetryAfter <= gate.DefaultLease {
		t.Errorf("%+v, want the other protocol's lease", replies[0])
	}
	s.end(syscall.SIGTERM)
	if strings.Contains(s.said, "sesame") || !strings.HasPrefix(s.resp, "rediss://") {
		t.Error(s.said)
	}
}

func TestServersShareAStore(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{"redis": testenv.Redis, "postgres": testenv.Postgres} {
		t.Run(name, func(t *testing.T) {
			store, key := url(t), testenv.Name(t)
			one, other := startGate(t, "--store", store), startGate(t, "--store", store)
			client := one.redis(redis.Options{})
			claim, err := client.Do(t.Context(), "NODUP.CLAIM", key).Slice()
			one.must(err)
			one.must(client.Do(t.Context(), "NODUP.COMPLETE", key, claim[1], "RESULT", "done", "EX", 600).Err())
			replies, err := (&httpgate.Client{URL: other.http}).Apply(t.Context(), []gate.Request{{Op: gate.Claim, Key: gate.Key{ID: key}, Owner: "o", Lease: time.Second}})
			other.must(err)
			if string(replies[0].Result) != "done" {
				t.Errorf("%+v", replies[0])
			}
			one.must(client.Set(t.Context(), key, "plain", time.Hour).Err())
			if value, err := other.redis(redis.Options{}).Get(t.Context(), key).Result(); value != "plain" {
				t.Errorf("%q, %v", value, err)
			}
			one.end(syscall.SIGTERM)
			if strings.Contains(one.said, "password") {
				t.Error(one.said)
			}
		})
	}
}
