//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/nodup/internal/testing/testenv"
)

var installClients = sync.OnceValues(func() ([]byte, error) { return exec.Command("../../scripts/need-clients").CombinedOutput() })

// clientCommand runs a script of testdata with the pinned clients for its language, which it installs if need be.
func clientCommand(t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	testenv.Redis(t) // Those who test without servers do not want clients either.
	if output, err := installClients(); err != nil {
		t.Fatalf("install the clients: %v\n%s", err, output)
	}
	cache, err := filepath.Abs("../../.cache")
	testenv.Check(t, err)
	program := filepath.Join(cache, "node-22/bin/node")
	if filepath.Ext(script) == ".py" {
		program = filepath.Join(cache, "venv/bin/python")
	}
	cmd := exec.CommandContext(t.Context(), program, append([]string{filepath.Join("testdata", script)}, args...)...)
	// The rest of the environment could name a proxy, or real credentials.
	cmd.Env = []string{"HOME=" + t.TempDir(), "NODE_PATH=" + filepath.Join(cache, "node/node_modules")}
	return cmd
}

// A chargeCall is one call of charges.create. Without a key, the SDK makes its own.
type chargeCall struct {
	URL     string `json:"url"`
	Token   string `json:"token"`
	Account string `json:"account"`
	Key     string `json:"key"`
	Order   string `json:"order"`
	Retries int    `json:"retries"`
}

// An sdk makes calls at once, and returns for each "charged ID" or "raised STATUS CODE".
type sdk func(calls ...chargeCall) []string

func forEachStripeSDK(t *testing.T, test func(*testing.T, sdk)) {
	for name, script := range map[string]string{"python": "stripe_client.py", "node": "node/stripe_client.js"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := clientCommand(t, script)
			cmd.Stderr = os.Stderr
			in, err := cmd.StdinPipe()
			testenv.Check(t, err)
			out, err := cmd.StdoutPipe()
			testenv.Check(t, err)
			testenv.Check(t, cmd.Start())
			t.Cleanup(func() { _ = cmd.Wait() })
			results := json.NewDecoder(out)
			test(t, func(calls ...chargeCall) (ends []string) {
				testenv.Check(t, json.NewEncoder(in).Encode(calls))
				testenv.Check(t, results.Decode(&ends))
				return ends
			})
		})
	}
}

// newTill is an upstream that counts its charges by order. A charge's id says whose it is. Some orders make it misbehave.
func newTill(t *testing.T) *shop {
	free := make(chan struct{})
	s := &shop{letGo: sync.OnceFunc(func() { close(free) }), runs: map[string]int{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		order := r.PostFormValue("description")
		s.mu.Lock()
		s.runs[order]++
		s.mu.Unlock()
		padding := ""
		switch order {
		case "cut":
			panic(http.ErrAbortHandler)
		case "slow":
			<-free
		case "long":
			padding = strings.Repeat(" ", 2048)
		}
		owner := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + r.Header.Get("Stripe-Account")
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"object":"charge","id":"%s of %s"}%s`, order, owner, padding)
	}))
	t.Cleanup(s.Close)
	t.Cleanup(s.letGo)
	return s
}

// newLossyBalancer loses the first response to each key. It gives each attempt another cookie, address and tracing header.
func newLossyBalancer(t *testing.T, proxy string) (address string, lost *atomic.Int64) {
	target, err := url.Parse(proxy)
	testenv.Check(t, err)
	var attempts atomic.Int64
	var seen sync.Map
	lost = new(atomic.Int64)
	server := httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			n := attempts.Add(1)
			r.SetURL(target)
			r.Out.Header.Set("Cookie", fmt.Sprint("AWSALB=", n))
			r.Out.Header.Set("X-Forwarded-For", fmt.Sprint("192.0.2.", n%250))
			r.Out.Header.Set("X-Hop-Serial", fmt.Sprint(n))
		},
		ModifyResponse: func(r *http.Response) error {
			if _, again := seen.LoadOrStore(r.Request.Header.Get("Idempotency-Key"), nil); again {
				return nil
			}
			lost.Add(1)
			return io.ErrUnexpectedEOF
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(server.Close)
	return server.URL, lost
}

func TestStripesSDKsChargeOnceThoughTheFirstResponseIsLost(t *testing.T) {
	t.Parallel()
	forEachLedger(t, func(t *testing.T, flags []string) {
		till := newTill(t)
		proxy := startProxy(t, till, append(flags, "--namespace", testenv.Name(t))...)
		forEachStripeSDK(t, func(t *testing.T, charge sdk) {
			const orders = 20
			balancer, lost := newLossyBalancer(t, proxy.url)
			var calls, strangers []chargeCall
			for i := range orders {
				call := chargeCall{URL: balancer, Token: "sk_test_shop", Account: "acct_alice", Order: testenv.Name(t), Retries: 2}
				if i%2 == 0 {
					call.Key = fmt.Sprintf("5f0c2a9e-7b1d-4c58-9a36-e2d48b7f1c%02x-%s", i, call.Order)
					refreshed, neighbour := call, call
					refreshed.Token = "sk_test_refreshed"
					neighbour.Account = "acct_bob"
					strangers = append(strangers, refreshed, neighbour)
				}
				calls = append(calls, call)
			}
			for i, got := range charge(calls...) {
				if want := "charged " + calls[i].Order + " of sk_test_shopacct_alice"; got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
			for _, got := range charge(strangers...) {
				if got != "raised 422 caller_differs" {
					t.Errorf("another caller got %q", got)
				}
			}
			for _, call := range calls {
				if runs := till.runsOf(call.Order); runs != 1 {
					t.Errorf("%s was charged %d times", call.Order, runs)
				}
			}
			if lost.Load() != orders {
				t.Errorf("%d responses were lost, want %d", lost.Load(), orders)
			}
		})
	})
}

func TestStripesSDKsRaiseTheProxysErrors(t *testing.T) {
	t.Parallel()
	forEachStripeSDK(t, func(t *testing.T, charge sdk) {
		want := func(p *runningProxy, key, order, prefix string) {
			t.Helper()
			if got := charge(chargeCall{URL: p.url, Token: "sk_test_shop", Key: key, Order: order})[0]; !strings.HasPrefix(got, prefix) {
				t.Errorf("the order %.20s gave %q, want %q", order, got, prefix)
			}
		}
		store, till := testenv.Postgres(t), newTill(t)
		p := startProxy(t, till, "--store", store, "--max-request", "1KiB", "--max-response", "1KiB", "--require-key")
		want(p, `"`, "plain", "raised 400 key_invalid")
		want(p, "a", strings.Repeat("x", 2048), "raised 413 body_too_large")
		want(p, "a", "long", "charged long")
		want(p, "a", "long", "raised 410 response_not_stored")
		want(p, "a", "other", "raised 422 request_differs")
		want(p, "b", "cut", "raised 502 upstream_broke")
		want(p, "b", "cut", "raised 409 outcome_unknown")

		hasty := startProxy(t, till, "--store", store, "--timeout", "1s", "--wait", "0")
		want(hasty, "c", "slow", "raised 504 upstream_timeout")
		want(hasty, "c", "slow", "raised 409 in_progress")
		till.letGo()
		want(p, "c", "slow", "charged slow")
		if cut, slow := till.runsOf("cut"), till.runsOf("slow"); cut != 1 || slow != 1 {
			t.Errorf("the orders with unknown outcomes were charged %d and %d times", cut, slow)
		}

		// Without its certificate the proxy never gets as far as a request.
		want(startProxy(t, newShop(t, (*httptest.Server).StartTLS), "--store", store), "d", "plain", "raised 502 upstream_unreachable")

		keeping := startProxy(t, till, "--store", store, "--quarantine", filepath.Join(t.TempDir(), "kept.jsonl"))
		_, err := testenv.Connect(t, store).Exec(t.Context(), "DROP TABLE nodup_gate")
		testenv.Check(t, err)
		want(keeping, "e", "plain", "raised 503 quarantined")
	})
}
