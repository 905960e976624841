package httpgate

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/ledgertest"
)

var named = IdempotencyOptions{Options: Options{Gate: gate.Options{Namespace: "shop"}}}

func TestWhatTellsCallersApart(t *testing.T) {
	const always, unlessRandom, never = "always", "unless the key is random", "never"
	for counts, headers := range map[string][]string{
		always: {
			"Authorization: ", "Apikey: ", "Host: ", "Private-Token: ", "X-Forwarded-User: ", "Stripe-Account: ", "Stripe-Context: ", "X-Tenant-Id: ", "X_User_Id: ", "X-Shop: ",
			"Cf-Access-Jwt-Assertion: ", "X-Forwarded-Client-Cert: ", "Ocp-Apim-Subscription-Key: ", "X-On-Behalf-Of: ", "X-Correlation-User-Id: ",
			"X-Sso-Ticket: ", "X-License: ", "X-Bearer: ", "X-Pass: ", "X-Access-Code: ", "X-Workshop-User: ",
			"Cookie: _ga=1; sessionid=", "Cookie: s=", "Cookie: connect.sid=", "Cookie: PHPSESSID=1; account=", "Cookie: _sp_session=", "Cookie: analytics_auth=",
		},
		unlessRandom: {"X-Shibboleth: ", "X-Signature: ", "X-Unheard-Of: ", "Cookie: PHPSESSID=1; last_page="},
		never: {
			"Traceparent: ", "X-Retry-Count: ", "User-Agent: ", "X-Csrf-Token: ", "X-Forwarded-For: ", "X-Timestamp: ", "X-ARR-LOG-ID: ", "X-Trace-Token: ",
			"X-Company-Request-Id: ", "X-Shop-Trace: ", "X-Monkey-Span: ", "X-Partner-Attempt: ", "X-Org-Traceparent: ",
			"Cookie: AWSALB=", "Cookie: AWSALBCORS=", "Cookie: GCLB=", "Cookie: SERVERID=", "Cookie: BIGipServerpool=", "Cookie: ARRAffinity=", "Cookie: __cf_bm=",
			"Cookie: route=", "Cookie: srv_id=", "Cookie: sid=1; _ga_X1Y2=", "Cookie: _gid=", "Cookie: _fbp=", "Cookie: _hjSessionUser_1=", "Cookie: ajs_user_id=",
		},
	} {
		for _, header := range headers {
			for _, key := range []string{aKey, randomKey} {
				t.Run(header+key, func(t *testing.T) {
					const shared = "X-Api-Key: shared"
					r := newRig()
					url := r.serve(t, named, nil)
					post(t, url, "same", key, shared, header+"alice").want(t, 200, "run 1.")
					second := post(t, url, "same", key, shared, header+"bob")
					r.wantRuns(t, 1)
					if counts == never || counts == unlessRandom && key == randomKey {
						second.want(t, 200, "run 1.")
						post(t, url, "other", key, shared, header+"bob").want(t, 422, "another body")
						return
					}
					words := strings.FieldsFunc(header, func(r rune) bool { return strings.ContainsRune(": =", r) })
					second.body = strings.ToLower(second.body)
					second.want(t, 422, "has already run").want(t, 422, strings.ToLower(words[len(words)-1])+" differs")
					post(t, url, "same", key, shared).want(t, 422, "caller_differs")
					post(t, url, "other", key, shared, header+"bob").want(t, 200, "run 2.")
					post(t, url, "same", key, shared, header+"alice").want(t, 200, "run 1.")
				})
			}
		}
	}
}

func TestCertificatesAndAddresses(t *testing.T) {
	const weak, random = "k", "5f0c2a9e-7b1d-4c58-9a36-e2d48b7f1c03"
	r := newRig()
	h := r.middleware(t, named).Wrap(r.counting(nil))
	for i, c := range []struct{ key, certificate, address, want string }{
		{weak, "", "192.0.2.1:1", "run 1."}, {weak, "", "192.0.2.1:2", "run 1."}, {weak, "", "192.0.2.2:1", "address differs"},
		{random, "", "192.0.2.1:1", "run 2."}, {random, "", "192.0.2.2:1", "run 2."},
		{"c", "alice", "192.0.2.1:1", "run 3."}, {"c", "bob", "192.0.2.1:1", "certificate differs"}, {"c", "alice", "192.0.2.2:1", "run 3."},
	} {
		request, w := httptest.NewRequest("POST", "/", nil), httptest.NewRecorder()
		request.Header.Set(keyHeader, c.key)
		request.RemoteAddr = c.address
		if c.certificate != "" {
			request.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Raw: []byte(c.certificate)}}}
		}
		h.ServeHTTP(w, request)
		if !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("request %d got %s, want %s", i, w.Body, c.want)
		}
	}
}

func TestAUUIDMadeFromANameIsNoSecret(t *testing.T) {
	const key = "Idempotency-Key: 2ed6657d-e927-568b-95e1-2665a8aea6a2"
	url := newRig().serve(t, named, nil)
	post(t, url, "", key, "X-Forwarded-For: 192.0.2.1").want(t, 200, "run 1.")
	post(t, url, "", key, "X-Forwarded-For: 192.0.2.2").want(t, 422, "X-Forwarded-For differs")

	byToken := named
	byToken.Scope = ScopeBy("Authorization")
	byToken.ScopeMayChange = true
	url = newRig().serve(t, byToken, nil)
	post(t, url, "", key, "Authorization: old").want(t, 200, "run 1.")
	post(t, url, "", key, "Authorization: refreshed").want(t, 422, "caller_differs")

	url = newRig().serve(t, named, nil)
	post(t, url, "", key, stripeClientHeader+": {}", "X-Unheard-Of: 1").want(t, 200, "run 1.")
	post(t, url, "", key, stripeClientHeader+": {}", "X-Unheard-Of: 2").want(t, 200, "run 1.")
}

func TestWithoutANamespaceTheSpellingOfHostDoesNotCount(t *testing.T) {
	url := newRig().serve(t, IdempotencyOptions{}, nil)
	for _, c := range [][2]string{
		{"localhost:81", "run 1."}, {"127.0.0.1:81", "run 1."}, {"localhost:82", "run 2."}, {"shop.example", "run 3."}, {"Shop.Example.:443", "run 3."},
	} {
		post(t, url, "", randomKey, "Host: "+c[0]).want(t, 200, c[1])
	}
}

func TestAResponseIsReplayedOnlyForTheHostThatGaveIt(t *testing.T) {
	for _, c := range []struct {
		first, second string
		same          bool
	}{
		{"127.0.0.1:80", "LocalHost.", true},
		{"[::1]:80", "0.0.0.0:80", true},
		{"192.0.2.1", "[::ffff:192.0.2.1]:80", true},
		{"192.0.2.1", "192.0.2.2", false},
		{"127.0.0.1", "127.0.0.2", false},
	} {
		r := newRig()
		first, second := named, named
		first.UpstreamHost = c.first
		second.UpstreamHost = c.second
		post(t, r.serve(t, first, nil), "", randomKey).want(t, 200, "run 1.")
		got := post(t, r.serve(t, second, nil), "", randomKey)
		if c.same {
			got.want(t, 200, "run 1.")
		} else {
			got.want(t, 422, "upstream_differs")
		}
		r.wantRuns(t, 1)
	}
}

func TestACallerMayGiveOneKeyToTwoServices(t *testing.T) {
	r := newRig()
	orders, billing := named, named
	orders.UpstreamHost = "192.0.2.1:8080"
	billing.UpstreamHost = "192.0.2.2:8080"
	ordersURL, billingURL := r.serve(t, orders, nil), r.serve(t, billing, nil)
	for range 2 {
		post(t, ordersURL+"/orders", "", aKey).want(t, 200, "run 1.")
		post(t, billingURL+"/invoices", "", aKey).want(t, 200, "run 2.")
	}
	post(t, billingURL+"/refunds", "", aKey).want(t, 422, "another path")
}

func TestAnUpstreamIsKnownByItsAddresses(t *testing.T) {
	sidecar := upstreamNames{localhost, "192.0.2.1"}
	if sidecar.differFrom(t.Context(), upstreamNames{"192.0.2.1"}) {
		t.Error("a machine differs from its own address")
	}
	// HostName would have changed this spelling, so only resolving it finds the other.
	if sidecar.differFrom(t.Context(), upstreamNames{"127.0.0.1"}) {
		t.Error("a host differs from what it resolves to")
	}
}

func TestASignatureCountsWhereItIsTheOnlyCredential(t *testing.T) {
	url := newRig().serve(t, named, nil)
	post(t, url, "", randomKey, "X-Signature: a").want(t, 200, "run 1.")
	post(t, url, "", randomKey, "X-Signature: b").want(t, 422, "X-Signature differs")
}

func TestRefusalsAreLoggedAndCounted(t *testing.T) {
	var said strings.Builder
	r := newRig()
	m := r.middleware(t, IdempotencyOptions{Options: Options{Log: slog.New(slog.NewTextHandler(&said, nil))}})
	h := m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/lost" {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	for _, c := range [][2]string{{"/", "s3cret-a"}, {"/", "s3cret-b"}, {"/lost?s3cret", "s3cret-c"}, {"/lost?s3cret", "s3cret-c"}} {
		request := httptest.NewRequest("POST", c[0], nil)
		request.Header = http.Header{keyHeader: {"order-1"}, "Authorization": {c[1]}}
		h.ServeHTTP(httptest.NewRecorder(), request)
	}
	for _, want := range []string{"422 caller_differs", `POST /lost with the key \"order-1\" is held`, "409 outcome_unknown"} {
		if !strings.Contains(said.String(), want) || strings.Contains(said.String(), "s3cret") {
			t.Errorf("the log lacks %q, or has a secret: %s", want, &said)
		}
	}
	if got := m.Refusals(); got["caller_differs"] != 1 || got["outcome_unknown"] != 1 || m.Counts().Held != 1 {
		t.Errorf("got %v and %+v", got, m.Counts())
	}
}

func TestWhichKeysAreRandom(t *testing.T) {
	for _, key := range []string{
		"k", "order-1", "8e03978e", "1798882573123456789", "12345678901234567890123456789012345", "507f1f77bcf86cd799439011", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
		"00000000-0000-4000-8000-000000000001", "abcdefghijklmnopqrstuvwxyz",
		"customer-12345-invoice-2027-01-02T10:00:00Z", "PaymentForOrder20270102Number17", "monthlySubscriptionRenewalJanuary2027", "INV2027-000123-RETRY1-BATCH7",
	} {
		if isRandom(key) {
			t.Errorf("%s passes for random", key)
		}
	}
	const digits, upper, lower = "0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz"
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		pattern, alphabet string
		wantPerMille      int
	}{
		{"stripe-node-retry-????????-????-4???-a???-????????????", digits + "abcdef", 1000},
		{"????????-????-????-????-????????????", digits + "ABCDEF", 1000},
		{strings.Repeat("?", 32), digits + "abcdef", 1000},
		{strings.Repeat("?", 43), digits + upper + lower + "-_", 995},
		{"pay_" + strings.Repeat("?", 24), digits + upper + lower, 980},
		{"pay_01" + strings.Repeat("?", 24), digits + "ABCDEFGHJKMNPQRSTVWXYZ", 1000},
		{strings.Repeat("?", 26), digits + "ABCDEFGHJKMNPQRSTVWXYZ", 900},
		{strings.Repeat("?", 21), digits + upper + lower + "-_", 850},
	} {
		recognised := 0
		for range 1000 {
			key := strings.Map(func(r rune) rune {
				if r == '?' {
					return rune(c.alphabet[random.IntN(len(c.alphabet))])
				}
				return r
			}, c.pattern)
			if isRandom(key) {
				recognised++
			}
		}
		if recognised < c.wantPerMille {
			t.Errorf("%d of 1000 keys such as %s are random, want %d", recognised, c.pattern, c.wantPerMille)
		}
	}
}

func TestWhichBodiesAreTheSame(t *testing.T) {
	upload := func(content string) [2]string {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		must(io.WriteString(must(form.CreateFormFile("file", "a.txt")), content))
		must(0, form.Close())
		return [2]string{form.FormDataContentType(), body.String()}
	}
	for i, c := range []struct {
		first, second [2]string
		same          bool
	}{
		{[2]string{jsonType, `{"a":1,"b":{"c":"é","d":[1,2]}}`}, [2]string{jsonType, ` {"b": {"d": [1, 2], "c": "\u00e9"}, "a": 1}` + "\n"}, true},
		{[2]string{formType, `{"a":1,"b":2}`}, [2]string{"", `{"b":2,"a":1}`}, true},
		{[2]string{jsonType, byteOrderMark + `{"a":1,"b":2}`}, [2]string{jsonType, byteOrderMark + `{"b":2,"a":1}`}, true},
		{[2]string{jsonType, `[1,2]`}, [2]string{jsonType, `[2,1]`}, false},
		{[2]string{jsonType, `{"a":9007199254740993}`}, [2]string{jsonType, `{"a":9007199254740992}`}, false},
		{[2]string{jsonType, `{"a":1}`}, [2]string{jsonType, `{"a":"1"}`}, false},
		{[2]string{formType, "a=1&b=2"}, [2]string{formType, "b=2&a=1"}, true},
		{[2]string{formType, "a=1&a=2"}, [2]string{formType, "a=2&a=1"}, false},
		{[2]string{"text/plain", "a=1&b=2"}, [2]string{"text/plain", "b=2&a=1"}, false},
		{upload("x"), upload("x"), true},
		{upload("x"), upload("y"), false},
		{[2]string{"multipart/mixed; boundary=b", "x\r\n--b--"}, [2]string{"multipart/mixed; boundary=b", "y\r\n--b--"}, false},
		{[2]string{"multipart/mixed; boundary=b", "--b\r\n\r\nx\r\n--b\r\ncut"}, [2]string{"multipart/mixed; boundary=b", "--b\r\n\r\nx\r\n--b\r\nshort"}, false},
	} {
		url := newRig().serve(t, named, nil)
		post(t, url, c.first[1], aKey, "Content-Type: "+c.first[0]).want(t, 200, "run 1.")
		got := post(t, url, c.second[1], aKey, "Content-Type: "+c.second[0])
		if got.status != map[bool]int{true: 200, false: 422}[c.same] || got.body == "run 2." {
			t.Errorf("pair %d gave %d %s", i, got.status, got.body)
		}
	}
}

func TestABodyThatIsCompressedAgainIsTheSame(t *testing.T) {
	compress := func(text string, second int64) string {
		var body strings.Builder
		w := gzip.NewWriter(&body)
		w.ModTime = time.Unix(second, 0)
		must(io.WriteString(w, text))
		must(0, w.Close())
		return body.String()
	}
	const encoding = "Content-Encoding: gzip"
	url := newRig().serve(t, named, nil)
	post(t, url, compress("a", 1), aKey, encoding).want(t, 200, "run 1.")
	post(t, url, compress("a", 2), aKey, encoding).want(t, 200, "run 1.")
	post(t, url, compress("b", 1), aKey, encoding).want(t, 422, "another body")
	post(t, url, compress("a", 1)+"damage", aKey, encoding).want(t, 422, "another body")
}

// Clients send few keys and bodies at once, to two middlewares whose ledger loses replies. Some ledgers ignore a peek.
func TestNoRequestRunsTwiceNorIsShownToAnotherCaller(t *testing.T) {
	for seed := range uint64(4) {
		r := newRig()
		faults := make(chan bool, 1<<16)
		random := rand.New(rand.NewPCG(seed, 0))
		for range cap(faults) {
			faults <- random.IntN(8) == 0
		}
		close(faults)
		ledger := ledgertest.Func(func(ctx context.Context, requests []gate.Request) (replies []gate.Reply, err error) {
			// Each request goes on its own, so that those of several batches interleave.
			for _, request := range requests {
				request.Peek = request.Peek && seed%2 == 0
				replies = append(replies, must(r.Apply(context.WithoutCancel(ctx), []gate.Request{request}))...)
			}
			if <-faults {
				return nil, io.ErrUnexpectedEOF
			}
			return replies, nil
		})
		const clients, requestsEach = 8, 40
		ran, answers := make(chan string, clients*requestsEach), make(chan [2]string, clients*requestsEach)
		service := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			operation := request.Header.Get(keyHeader) + request.URL.Path
			ran <- operation
			_, _ = io.WriteString(w, operation+request.Header.Get("Authorization"))
		})
		gates := []*Middleware{must(Idempotency(ledger, named)), must(Idempotency(ledger, named))}
		for client := range uint64(clients) {
			go func() {
				random := rand.New(rand.NewPCG(seed, client+1))
				for i := range requestsEach {
					key, path, user := fmt.Sprint(i/2), fmt.Sprint("/", random.IntN(2)), fmt.Sprint("user", random.IntN(3))
					request, w := httptest.NewRequest("POST", path, nil), httptest.NewRecorder()
					request.Header = http.Header{keyHeader: {key}, "Authorization": {user}}
					gates[client%2].Wrap(service).ServeHTTP(w, request)
					answers <- [2]string{w.Body.String(), key + path + user}
				}
			}()
		}
		for range cap(answers) {
			if answer := <-answers; answer[0] != answer[1] && !strings.Contains(answer[0], `"status":422`) {
				t.Errorf("seed %d: %s got %s", seed, answer[1], answer[0])
			}
		}
		for _, m := range gates {
			m.Shutdown(t.Context())
		}
		close(ran)
		runs := map[string]int{}
		for operation := range ran {
			runs[operation]++
			if runs[operation] > 1 {
				t.Errorf("seed %d: %s ran twice", seed, operation)
			}
		}
		if len(runs) < requestsEach/2 {
			t.Errorf("seed %d: only %d operations ran", seed, len(runs))
		}
	}
}
