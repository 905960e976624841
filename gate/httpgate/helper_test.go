package httpgate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/ledgertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T, h http.Handler) string {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

type response struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

// send takes headers as "Name: value".
func send(ctx context.Context, method, url, body string, headers ...string) response {
	request := must(http.NewRequestWithContext(ctx, method, url, strings.NewReader(body)))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	got, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: time.Minute}).RoundTrip(request)
	if err != nil {
		return response{err: err}
	}
	defer func() { _ = got.Body.Close() }()
	text, err := io.ReadAll(got.Body)
	return response{got.StatusCode, got.Header, got.Trailer, string(text), err}
}

func post(t *testing.T, url, body string, headers ...string) response {
	return send(t.Context(), http.MethodPost, url, body, headers...)
}

func (r response) want(t *testing.T, status int, inBody string) response {
	t.Helper()
	if r.err != nil || r.status != status || !strings.Contains(r.body, inBody) {
		t.Fatalf("got %d %.300q, %v; want %d with %.300q", r.status, r.body, r.err, status, inBody)
	}
	return r
}

func (r response) wantHeader(t *testing.T, name, value string) response {
	t.Helper()
	if got := strings.Join(r.header.Values(name), ", "); got != value {
		t.Errorf("%s is %q, want %q", name, got, value)
	}
	return r
}

// A rig is a ledger whose clock stands still until it is moved, and a count of a handler's runs.
type rig struct {
	memory ledgertest.Memory
	ahead  atomic.Int64
	// before may delay a request, or fail it.
	before func(*gate.Request) error
	down   atomic.Bool
	runs   atomic.Int64
	trips  atomic.Int64
	keys   sync.Map
}

func newRig() *rig {
	r, start := new(rig), time.Now()
	r.memory.Now = func() time.Time { return start.Add(time.Duration(r.ahead.Load())) }
	return r
}

func (r *rig) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if r.down.Load() {
		return nil, errors.New("the disk is on fire")
	}
	r.trips.Add(1)
	for i := range requests {
		r.keys.Store(requests[i].Key, nil)
		if r.before == nil {
			continue
		}
		if err := r.before(&requests[i]); err != nil {
			return nil, err
		}
	}
	return r.memory.Apply(ctx, requests)
}

func (r *rig) pass(d time.Duration) { r.ahead.Add(int64(d)) }

// counting counts the runs of h. If h is nil, it answers with the number of the run.
func (r *rig) counting(h http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		n := r.runs.Add(1)
		if h == nil {
			_, _ = fmt.Fprintf(w, "run %d.", n)
		} else {
			h(w, request)
		}
	})
}

// impatient has a retry refused at once while the first attempt runs.
var impatient = Options{Gate: gate.Options{Wait: -1}}

func (r *rig) middleware(t *testing.T, o IdempotencyOptions) *Middleware {
	m := must(Idempotency(r, o))
	t.Cleanup(func() { m.Shutdown(t.Context()) })
	return m
}

func (r *rig) serve(t *testing.T, o IdempotencyOptions, h http.HandlerFunc) string {
	return listen(t, r.middleware(t, o).Wrap(r.counting(h)))
}

// held lists the requests whose outcome is unknown, as an operator would.
func (r *rig) held() map[gate.Key]gate.Record {
	held := map[gate.Key]gate.Record{}
	r.keys.Range(func(key, _ any) bool {
		peek := gate.Request{Op: gate.Claim, Peek: true, Key: key.(gate.Key), Owner: "operator", Lease: time.Second}
		if record := must(r.memory.Apply(context.Background(), []gate.Request{peek}))[0].Record; record != nil {
			if hold, _ := record.Hold(r.memory.Now()); hold.Unknown {
				held[peek.Key] = *record
			}
		}
		return true
	})
	return held
}

// decide settles or releases the one request that is held.
func (r *rig) decide(t *testing.T, op gate.Op) {
	t.Helper()
	held := r.held()
	if len(held) != 1 {
		t.Fatalf("the held keys are %v, want one", held)
	}
	for key, record := range held {
		must(r.memory.Apply(t.Context(), []gate.Request{{Op: op, Key: key, Token: record.Token, TTL: time.Hour}}))
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func (r *rig) wantRuns(t *testing.T, want int64) {
	t.Helper()
	if got := r.runs.Load(); got != want {
		t.Fatalf("the handler ran %d times, want %d", got, want)
	}
}

const (
	aKey      = "Idempotency-Key: k"
	randomKey = "Idempotency-Key: 5f0c2a9e-7b1d-4c58-9a36-e2d48b7f1c03"
)
