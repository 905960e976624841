package httpgate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/nodup/gate"
)

func TestReplay(t *testing.T) {
	r := newRig()
	r.before = func(q *gate.Request) error {
		if text := fmt.Sprintf("%s %s %s", q.Key, q.Fingerprint, q.Result); strings.Contains(text, "s3cret") {
			t.Errorf("the ledger was sent %q", text)
		}
		return nil
	}
	m := must(Idempotency(r, IdempotencyOptions{}))
	inner := m.Wrap(r.counting(func(w http.ResponseWriter, request *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Link"] = []string{"<a>", "<\xe9>"}
		w.Header().Set("Set-Cookie", "session=s3cret")
		w.Header().Set("X-Access-Token", "s3cret")
		w.Header().Set("X-Checkout-Session-Id", "cs_1")
		w.Header().Set("X-Next-Page-Token", "2")
		w.Header().Set("Trailer", "Checksum")
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Checksum", "7")
		_, _ = io.Copy(w, request.Body)
	}))
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Request-Id", request.Header.Get("X-Request-Id"))
		inner.ServeHTTP(w, request)
	}))
	const caller = "Authorization: Bearer s3cret"
	first := post(t, url+"/a?b", "s3cret", `Idempotency-Key: "s3cret\"\\"`, caller, "X-Request-Id: 1").want(t, 201, "s3cret").
		wantHeader(t, "Set-Cookie", "session=s3cret").wantHeader(t, replayedHeader, "")
	if first.trailer.Get("Checksum") != "7" {
		t.Errorf("the trailer is %v", first.trailer)
	}
	const key = `Idempotency-Key: s3cret"\`
	post(t, url+"/a?b", "s3cret", key, caller, "X-Request-Id: 2", "X-Forwarded-For: 192.0.2.1").want(t, 201, "s3cret").wantHeader(t, replayedHeader, "true").
		wantHeader(t, "Link", "<a>, <\xe9>").wantHeader(t, "X-Request-Id", "2").wantHeader(t, "Set-Cookie", "").wantHeader(t, "X-Access-Token", "").
		wantHeader(t, "X-Checkout-Session-Id", "cs_1").wantHeader(t, "X-Next-Page-Token", "2")
	post(t, url+"/a?b", "other", key, caller).want(t, 422, "another body,").wantHeader(t, "Content-Type", problemType)
	post(t, url+"/a?c", "s3cret", key, caller).want(t, 422, "another query,")
	send(t.Context(), "PATCH", url+"/b?b", "s3cret", key, caller).want(t, 422, "another method and path,")
	r.wantRuns(t, 1)
	r.pass(gate.DefaultTTL)
	post(t, url+"/a?b", "other", key, caller).want(t, 201, "other")
	if got, want := m.Counts(), (gate.Counts{Ran: 2, Replayed: 1, Conflict: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhichRequestsAreGated(t *testing.T) {
	r := newRig()
	url := r.serve(t, IdempotencyOptions{Options: Options{MaxRequestBytes: 4}}, nil)
	post(t, url, "keyless and long").want(t, 200, "run 1.")
	post(t, url, "keyless and long").want(t, 200, "run 2.")
	send(t.Context(), "GET", url, "", aKey).want(t, 200, "run 3.")
	send(t.Context(), "GET", url, "", aKey).want(t, 200, "run 4.")
	post(t, url, "12345", aKey).want(t, 413, "4 B")
	for _, key := range []string{"", `""`, `"a`, `"a", "b"`, `"\n"`, strings.Repeat("k", 1025)} {
		post(t, url, "", "Idempotency-Key: "+key).want(t, 400, "Idempotency-Key")
	}
	post(t, url, "", aKey, aKey+"2").want(t, 400, "several")
	strict := r.serve(t, IdempotencyOptions{Required: true}, nil)
	post(t, strict, "").want(t, 400, "send an Idempotency-Key")
	send(t.Context(), "GET", strict, "").want(t, 200, "run 5.")
}

func TestScopeOutlivesRotation(t *testing.T) {
	url := newRig().serve(t, IdempotencyOptions{Scope: ScopeBy("x-user", "cookie:sid")}, nil)
	post(t, url, "", aKey, "X-User: a", "Authorization: 1").want(t, 200, "run 1.")
	post(t, url, "", aKey, "X-User: a", "Authorization: 2").want(t, 200, "run 1.")
	post(t, url, "", aKey, `Cookie: seen=1; sid="a\`).want(t, 200, "run 2.")
	post(t, url, "", aKey, `Cookie: sid="a\; seen=2`).want(t, 200, "run 2.")
	post(t, url, "", aKey, `Cookie: sid="b\`).want(t, 200, "run 3.")
	// Those whom the scope does not name share nothing.
	post(t, url, "", aKey, "Authorization: 1").want(t, 200, "run 4.")
	post(t, url, "", aKey, "Authorization: 2").want(t, 422, "has already run")
}

func TestAScopeThatMayChangeNeverRunsARandomKeyTwice(t *testing.T) {
	url := newRig().serve(t, IdempotencyOptions{Scope: ScopeBy("Authorization"), ScopeMayChange: NamesCredential("Authorization")}, nil)
	post(t, url, "", randomKey, "Authorization: 1").want(t, 200, "run 1.")
	post(t, url, "", randomKey, "Authorization: 2").want(t, 422, "has already run")
	post(t, url, "", aKey, "Authorization: 1").want(t, 200, "run 2.")
	post(t, url, "", aKey, "Authorization: 2").want(t, 200, "run 3.")
}

func TestKeyHeaders(t *testing.T) {
	url := newRig().serve(t, IdempotencyOptions{KeyHeaders: []string{"x-order-token"}}, nil)
	for _, name := range []string{"X-Idempotency-Key", "Idempotency-Key", "X-Order-Token"} {
		post(t, url, "", name+": a").want(t, 200, "run 1.")
	}
	post(t, url, "", "X-Order-Token: a", "Idempotency-Key: new with each attempt").want(t, 200, "run 1.")
	post(t, url, "", "X-Order-Token: b").want(t, 200, "run 2.")
	post(t, url, "", `X-Order-Token: "`).want(t, 400, "x-order-token")
}

func TestRoundTripsToTheLedger(t *testing.T) {
	r := newRig()
	url := r.serve(t, IdempotencyOptions{Options: Options{Gate: gate.Options{Lease: time.Hour}}}, nil)
	for _, want := range []int64{2, 1} {
		post(t, url, "", randomKey).want(t, 200, "run 1.")
		if got := r.trips.Swap(0); got != want {
			t.Errorf("%d round trips, want %d", got, want)
		}
	}
}

func TestWhichResponsesAreStored(t *testing.T) {
	url := newRig().serve(t, IdempotencyOptions{Options: Options{RetryStatuses: []int{501, 504}}}, func(w http.ResponseWriter, r *http.Request) {
		status, wait, _ := strings.Cut(r.Header.Get(keyHeader), "+")
		w.Header().Set("Retry-After", wait)
		w.WriteHeader(must(strconv.Atoi(status)))
	})
	for want, keys := range map[string]string{
		"stored": "200 202+1 204 303 400 402 404 422 500", "run again": "307 401 403 408 409 400+1 415 429 501 503 504", "held": "502",
	} {
		for key := range strings.FieldsSeq(keys) {
			first, second, got := post(t, url, "", keyHeader+": "+key), post(t, url, "", keyHeader+": "+key), "run again"
			if second.status != first.status {
				got = map[int]string{409: "held"}[second.status]
			} else if second.header.Get(replayedHeader) != "" {
				got = "stored"
			}
			if got != want || strconv.Itoa(first.status) != key[:3] {
				t.Errorf("%s gave %d and was %s, want %s", key, first.status, got, want)
			}
		}
	}
}

func TestConcurrentRetries(t *testing.T) {
	const clients = 16
	r, proceed, answers := newRig(), make(chan struct{}), make(chan response, clients)
	url := r.serve(t, IdempotencyOptions{Options: impatient}, func(http.ResponseWriter, *http.Request) { <-proceed })
	finish := sync.OnceFunc(func() { close(proceed) })
	defer finish()
	for range clients {
		go func() { answers <- post(t, url, "", aKey) }()
	}
	for range clients - 1 {
		(<-answers).want(t, 409, "running").wantHeader(t, "Retry-After", "30")
	}
	finish()
	(<-answers).want(t, 200, "")
	r.wantRuns(t, 1)
}

func TestRetriesWaitForTheFirstAttempt(t *testing.T) {
	const clients = 16
	for firstStatus, wantRuns := range map[int]int64{200: 1, 503: 2} {
		r, answers := newRig(), make(chan response, clients)
		var waiters sync.Map
		var waiting atomic.Int64
		r.before = func(q *gate.Request) error {
			if q.Peek && strings.HasPrefix(q.Owner, "hold") {
				if _, seen := waiters.LoadOrStore(q.Owner, nil); !seen {
					waiting.Add(1)
				}
			}
			return nil
		}
		url := r.serve(t, IdempotencyOptions{Options: Options{Gate: gate.Options{Wait: time.Hour}}}, func(w http.ResponseWriter, _ *http.Request) {
			if r.runs.Load() == 1 {
				await(t, "the retries", func() bool { return waiting.Load() == clients-1 })
				w.WriteHeader(firstStatus)
			}
		})
		for range clients {
			go func() { answers <- post(t, url, "", aKey) }()
		}
		statuses := map[int]int64{}
		for range clients {
			statuses[(<-answers).status]++
		}
		if statuses[200] != clients+1-wantRuns {
			t.Errorf("after a first %d the clients got %v", firstStatus, statuses)
		}
		r.wantRuns(t, wantRuns)
		post(t, url, "other", aKey).want(t, 422, "another body")
	}
}

func TestClientThatLeaves(t *testing.T) {
	r, left, served := newRig(), make(chan struct{}), make(chan struct{}, 2)
	ctx, leave := context.WithCancel(t.Context())
	h := must(Idempotency(r, IdempotencyOptions{})).Wrap(r.counting(func(w http.ResponseWriter, request *http.Request) {
		leave()
		<-left
		_, _ = fmt.Fprint(w, "the context's error is ", request.Context().Err())
	}))
	notice := sync.OnceFunc(func() { close(left) })
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		context.AfterFunc(request.Context(), notice)
		h.ServeHTTP(w, request)
		served <- struct{}{}
	}))
	if got := send(ctx, "POST", url, "body", aKey); got.err == nil {
		t.Fatal("the client was answered")
	}
	<-served
	post(t, url, "body", aKey).want(t, 200, "is <nil>").wantHeader(t, replayedHeader, "true")
}

func TestRecordedBeforeItIsSeen(t *testing.T) {
	for body, early := range map[string]string{"1234": "", "12345": "1234", "123456": "12345"} {
		r, w, seen := newRig(), httptest.NewRecorder(), "nothing was recorded"
		r.before = func(q *gate.Request) error {
			if q.Op == gate.Complete {
				seen = w.Body.String()
			}
			return nil
		}
		request := httptest.NewRequest("POST", "/", nil)
		request.Header.Set(keyHeader, "k")
		must(Idempotency(r, IdempotencyOptions{MaxResponseBytes: 4})).Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for i := range body {
				_, _ = io.WriteString(w, body[i:i+1])
				w.(http.Flusher).Flush()
			}
		})).ServeHTTP(w, request)
		if seen != early || w.Body.String() != body || w.Flushed != (early != "") {
			t.Errorf("of %q the client saw %q early, and %q in all; flushed: %v", body, seen, w.Body, w.Flushed)
		}
	}
}

func TestResponseTooLargeToStore(t *testing.T) {
	// The first fits the option, but with its header not the ledger.
	for _, size := range []int{gate.MaxResultBytes, gate.MaxResultBytes + 1} {
		r, body := newRig(), strings.Repeat("x", size)
		url := r.serve(t, IdempotencyOptions{MaxResponseBytes: gate.MaxResultBytes}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, body)
		})
		post(t, url, "", aKey).want(t, 201, body)
		post(t, url, "", aKey).want(t, 410, `"original_status":201`)
		r.wantRuns(t, 1)
	}
}

func TestPanics(t *testing.T) {
	r := newRig()
	url := r.serve(t, IdempotencyOptions{MaxResponseBytes: 4}, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(w, request.Body)
		panic("bug")
	})
	if got := post(t, url, "half", aKey); got.status != 0 {
		t.Fatalf("the client got %+v", got)
	}
	post(t, url, "half", aKey).want(t, 409, "unknown")
	r.pass(gate.DefaultLease)
	post(t, url, "half", aKey).want(t, 409, "outcome_unknown")
	r.decide(t, gate.Release)
	post(t, url, "half", aKey)
	r.wantRuns(t, 2)

	if got := post(t, url, "too large", aKey+"2"); got.err == nil {
		t.Fatal("half a response passed for whole")
	}
	post(t, url, "too large", aKey+"2").want(t, 410, "")
}

func TestReplayWithAnotherEncoding(t *testing.T) {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	if _, err := io.WriteString(z, "plain text"); errors.Join(err, z.Close()) != nil {
		t.Fatal(err)
	}
	url := newRig().serve(t, IdempotencyOptions{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Offered", r.Header.Get("Accept-Encoding"))
		if r.Header.Get("Accept-Encoding") == "gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Content-Length", strconv.Itoa(packed.Len()))
			_, _ = w.Write(packed.Bytes())
		}
	})
	post(t, url, "", aKey, "Accept-Encoding: br, GZIP;q=0.5").want(t, 200, packed.String())
	post(t, url, "", aKey, "Accept-Encoding: gzip").want(t, 200, packed.String()).wantHeader(t, "Content-Encoding", "gzip")
	for _, header := range []string{"Accept: */*", "Accept-Encoding: br", "Accept-Encoding: gzip; q=0"} {
		post(t, url, "", aKey, header).want(t, 200, "plain text").wantHeader(t, "Content-Encoding", "")
	}
	post(t, url, "", aKey+"2", "Accept-Encoding: br").wantHeader(t, "Offered", "identity")
}

func withPolicy(policy gate.Policy, quarantine string) Options {
	return Options{Gate: gate.Options{OnStoreError: policy, Patience: 50 * time.Millisecond, Quarantine: must(QuarantineFile(quarantine))}}
}

func TestLedgerDown(t *testing.T) {
	r, path := newRig(), filepath.Join(t.TempDir(), "kept.jsonl")
	if err := os.WriteFile(path, []byte(`{"torn`), 0o644); err != nil {
		t.Fatal(err)
	}
	under := func(policy gate.Policy) string {
		return r.serve(t, IdempotencyOptions{Options: withPolicy(policy, path)}, nil)
	}
	r.down.Store(true)
	post(t, under(gate.Block), "", aKey).want(t, 503, "did nothing").wantHeader(t, "Retry-After", "1")
	post(t, under(gate.Allow), "", aKey).want(t, 200, "run 1.")
	url := under(gate.Quarantine)
	post(t, url+"/a?b", "\xff", aKey, "Name: \xe9").want(t, 202, "quarantined")
	torn, line, _ := strings.Cut(string(must(os.ReadFile(path))), "\n")
	for _, part := range []string{`"method":"POST","target":"/a?b"`, `["Name","é"]`, `["Idempotency-Key","k"]`, `"body_base64":"/w=="}` + "\n"} {
		if torn != `{"torn` || !strings.Contains(line, part) {
			t.Errorf("%q and %q lack %s", torn, line, part)
		}
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("the file's mode is %v", mode)
	}
	post(t, url, "", aKey, "X-Stainless-Lang: js").want(t, 503, `"code":"quarantined"`)
	if err := os.RemoveAll(filepath.Dir(path)); err != nil {
		t.Fatal(err)
	}
	post(t, url, "", aKey).want(t, 503, "")
	r.wantRuns(t, 1)
}

func TestResponseThatCannotBeRecordedIsDeliveredAndRecordedLater(t *testing.T) {
	r := newRig()
	url := r.serve(t, IdempotencyOptions{Options: Options{Gate: gate.Options{Patience: 500 * time.Millisecond, Wait: time.Hour}}}, func(w http.ResponseWriter, _ *http.Request) {
		r.down.Store(true)
		w.WriteHeader(http.StatusCreated)
	})
	post(t, url, "", aKey).want(t, 201, "")
	r.down.Store(false)
	post(t, url, "", aKey).want(t, 201, "").wantHeader(t, replayedHeader, "true")
}

func TestBodiesShareABudget(t *testing.T) {
	m, inner := must(Idempotency(newRig(), IdempotencyOptions{})), make(chan response, 1)
	m.bodies.limit = 10
	url := listen(t, m.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/outer" {
			inner <- post(t, "http://"+r.Host, "123456", aKey+"2")
		}
	})))
	post(t, url+"/outer", "123456", aKey).want(t, 200, "")
	(<-inner).want(t, 503, "too many")
	post(t, url, "123456", aKey+"2").want(t, 200, "")
}

func FuzzKey(f *testing.F) {
	f.Add(`"a\"\\b";v=1`)
	f.Add(`a\"b`)
	f.Fuzz(func(t *testing.T, text string) {
		key, err := parseKey(keyHeader, []string{text})
		if (key == "") != (err != nil) {
			t.Fatalf("got %q, %v", key, err)
		}
		if err == nil && len(key) < 500 && !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
			if again, err := parseKey(keyHeader, []string{strconv.Quote(key)}); again != key {
				t.Errorf("%q became %q, %v", key, again, err)
			}
		}
	})
}

func TestEveryRefusalIsAProblemAndAnSDKsError(t *testing.T) {
	for _, reason := range reasons {
		w := httptest.NewRecorder()
		reason.because("why").send(w)
		var body struct {
			problem
			Error sdkError
		}
		must(0, json.Unmarshal(w.Body.Bytes(), &body))
		if w.Code < 400 || body.Status != w.Code || body.Detail != "why" || w.Header().Get("Content-Type") != problemType ||
			body.Error.Code != reason.code || body.Error.Message != "why" || !strings.HasSuffix(body.Error.Type, "_error") {
			t.Errorf("%s is sent as %d %s", reason.code, w.Code, w.Body)
		}
	}
}
