//go:build unix

package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/testing/testenv"
)

// A releasedRequest is a request that the first release's proxy forwarded, and the record that it stored.
// They are in testdata/format-1-proxy.json, which is never made again. The upstream answered "before".
type releasedRequest struct {
	Name, Body, ID      string
	Flags               []string
	Headers             map[string]string
	Fingerprint, Result []byte
}

func readReleasedRequests(t *testing.T) (requests []releasedRequest) {
	text, err := os.ReadFile("testdata/format-1-proxy.json")
	testenv.Check(t, err)
	testenv.Check(t, json.Unmarshal(text, &requests))
	return requests
}

// restore stores the record under the namespace that the release chose by default. Unless done is set, its lease has lapsed.
func (r releasedRequest) restore(t *testing.T, flags []string, upstream *shop, done bool) {
	options := ledgers.Options{Store: flags[1]}
	key := gate.Key{Namespace: upstream.URL, ID: r.ID}
	if flags[0] == "--state" {
		options = ledgers.Options{State: flags[1]}
		key.Namespace = "proxy"
	}
	ledger, err := ledgers.Open(t.Context(), options)
	testenv.Check(t, err)
	defer func() { testenv.Check(t, ledger.Close()) }()
	replies, err := ledger.Apply(t.Context(), []gate.Request{{Op: gate.Claim, Key: key, Owner: "release", Fingerprint: r.Fingerprint, Lease: time.Millisecond}})
	testenv.Check(t, err)
	if done {
		_, err = ledger.Apply(t.Context(), []gate.Request{{Op: gate.Complete, Key: key, Token: replies[0].Token, Result: r.Result, TTL: 10 * time.Minute}})
		testenv.Check(t, err)
	}
}

func (r releasedRequest) retry(t *testing.T, p *runningProxy) string {
	header := http.Header{}
	for name, value := range r.Headers {
		header.Set(name, value)
	}
	_, body := postTo(t, p.url+"/orders?z=1&a=2", r.Body, header)
	return body
}

func TestARetryThatStraddlesTheUpgradeDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	forEachLedger(t, func(t *testing.T, flags []string) {
		upstream := newShop(t, (*httptest.Server).Start)
		for _, r := range readReleasedRequests(t) {
			r.restore(t, flags, upstream, true)
			p := startProxy(t, upstream, append(flags, r.Flags...)...)
			want := "before"
			if len(r.Result) == 0 {
				want = "" // It is a webhook.
			}
			for range 2 {
				if got := r.retry(t, p); got != want {
					t.Errorf("%s: the retry gave %q, want %q", r.Name, got, want)
				}
			}
			r.Body += " "
			if got := r.retry(t, p); want != "" && !strings.Contains(got, "has already run") {
				t.Errorf("%s: another body gave %q", r.Name, got)
			}
			p.end(syscall.SIGKILL)
		}
	})
}

func TestWhatTheFirstReleaseLeftUnknownIsHeld(t *testing.T) {
	t.Parallel()
	forEachLedger(t, func(t *testing.T, flags []string) {
		upstream, r, namespace := newShop(t, (*httptest.Server).Start), readReleasedRequests(t)[0], "proxy"
		if flags[0] == "--store" {
			namespace = testenv.Name(t)
		}
		r.restore(t, flags, upstream, false)
		p := startProxy(t, upstream, append(flags, "--namespace", namespace)...)
		for range 2 {
			if got := r.retry(t, p); !strings.Contains(got, "outcome_unknown") {
				t.Fatalf("the retry gave %q", got)
			}
		}
		if out, err := exec.Command("nodup", "state", "release", flags[1], r.Headers["Idempotency-Key"], "--namespace", namespace).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v", out, err)
		}
		if got := r.retry(t, p); !strings.HasPrefix(got, "run 1") {
			t.Errorf("after the release the retry gave %q", got)
		}
	})
}
