package httpgate

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/nodup/gate"
)

const signed = "Signature: good"

// receiver echoes the deliveries that are signed.
func receiver(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Signature") != "good" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.WriteHeader(http.StatusAccepted)
	_, _ = io.Copy(w, r.Body)
}

func TestWebhookPresets(t *testing.T) {
	type delivery struct{ body, header string }
	for name, c := range map[string]struct {
		key                 string
		first, retry, other delivery
	}{
		"stripe": {Stripe, delivery{"{\n  \"data\": {\"id\": \"ch_1\"},\n  \"id\": \"evt_1\",\n  \"pending_webhooks\": 2\n}", "Stripe-Signature: t=1"},
			delivery{`{"id":"evt_1","pending_webhooks":1}`, "Stripe-Signature: t=2"}, delivery{`{"data":{"id":"ch_1"},"id":"evt_2"}`, "A: b"}},
		"github":   {GitHub, delivery{"payload=%7B", "X-GitHub-Delivery: 1"}, delivery{"", "x-github-delivery: 1"}, delivery{"payload=%7B", "X-GitHub-Delivery: 2"}},
		"standard": {StandardWebhooks, delivery{"\xff", "webhook-id: 1"}, delivery{"{}", "svix-id: 1"}, delivery{"\xff", "webhook-id: 2"}},
		"own":      {"@key,e.n", delivery{`{"e":{"n":7}}`, aKey}, delivery{`{"e":{"n":"7"}}`, aKey}, delivery{`{"e":{"n":7}}`, aKey + "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			url := listen(t, must(Webhook(r, WebhookOptions{Key: c.key})).Wrap(r.counting(receiver)))
			post(t, url, c.first.body, c.first.header, "Signature: forged").want(t, 400, "")
			post(t, url, c.first.body, c.first.header, signed).want(t, 202, c.first.body)
			r.pass(30 * 24 * time.Hour)
			post(t, url, c.retry.body, c.retry.header).want(t, 200, "").wantHeader(t, "Content-Length", "0").wantHeader(t, replayedHeader, "true")
			r.wantRuns(t, 2)
			post(t, url, c.other.body, c.other.header, signed).want(t, 202, c.other.body)
			post(t, url+"/other", c.first.body, c.first.header, signed).want(t, 202, c.first.body)
			post(t, url+"/?shop=2", c.first.body, c.first.header, signed).want(t, 202, c.first.body)
			for _, body := range []string{"", "not JSON", `{"id":null}`, `{"id":""}`, "[]"} {
				post(t, url, body, signed).want(t, 202, body)
				post(t, url, body, signed).want(t, 202, body)
			}
		})
	}
}

func TestWebhookAcknowledgesOnlyWhatIsDone(t *testing.T) {
	r, path, during := newRig(), filepath.Join(t.TempDir(), "kept.jsonl"), make(chan response, 1)
	const event = `{"id":"1"}`
	url := listen(t, must(Webhook(r, WebhookOptions{Key: Stripe, Options: impatient})).Wrap(r.counting(func(w http.ResponseWriter, request *http.Request) {
		switch r.runs.Load() {
		case 1:
			during <- post(t, "http://"+request.Host, event)
			w.WriteHeader(http.StatusInternalServerError)
		case 2:
			w.WriteHeader(http.StatusFound)
		case 3:
			_, _ = w.Write(make([]byte, DefaultMaxResponseBytes+1))
			panic("bug")
		case 4:
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	})))
	post(t, url, event).want(t, 500, "")
	(<-during).want(t, 409, "")
	post(t, url, event).want(t, 302, "")
	post(t, url, event)
	post(t, url, event).want(t, 409, "")
	r.pass(gate.DefaultLease)
	post(t, url, event).want(t, 504, "")
	post(t, url, event).want(t, 409, "")
	r.pass(gate.DefaultLease)
	post(t, url, event).want(t, 200, "").wantHeader(t, replayedHeader, "")

	r.down.Store(true)
	url = listen(t, must(Webhook(r, WebhookOptions{Key: Stripe, Options: withPolicy(gate.Quarantine, path)})).Wrap(r.counting(nil)))
	post(t, url, event).want(t, 503, "kept")
	if kept := string(must(os.ReadFile(path))); strings.Count(kept, "\n") != 1 {
		t.Errorf("kept %q", kept)
	}
	r.wantRuns(t, 5)
}

// deliveries posts each body, and returns "new" or "dup" for each.
func deliveries(t *testing.T, url string, bodies []string, headers ...string) string {
	var verdicts []string
	for _, body := range bodies {
		verdict := "new"
		if post(t, url, body, headers...).want(t, 200, "").body == "" {
			verdict = "dup"
		}
		verdicts = append(verdicts, verdict)
	}
	return strings.Join(verdicts, " ")
}

func TestWebhookIDsInFormsAndArrays(t *testing.T) {
	const multipart = "--b\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\n%d\r\n--b--\r\n"
	for name, c := range map[string]struct {
		key, contentType string
		bodies           []string
		want             string
	}{
		"form": {"Sid,Status?", formType + "; charset=UTF-8",
			[]string{"Sid=a+b&Body=x;y", "Body=z&Sid=a%20b", "Sid=a+b&Status=sent", "Sid=%ff", "Sid=%fe", "Body=x", "Body=x", "Sid=1&Sid=2", "Sid=1&Sid=3"},
			"new dup new new new new new new new"},
		"JSON in a form": {"payload.id", formType, []string{`payload={"id":1,"n":1}`, `payload={"id":1,"n":2}`, `{"payload":{"id":1}}`}, "new dup dup"},
		"multipart":      {"id", "multipart/form-data; boundary=b", []string{fmt.Sprintf(multipart, 1), fmt.Sprintf(multipart, 1), fmt.Sprintf(multipart, 2)}, "new dup new"},
		"array": {"id", jsonType,
			[]string{`[{"id":1},{"id":2},{"id":1}]`, ` [{"id":2}, {"id":1}]`, `[{"id":2},{"id":3}]`, "\ufeff" + `[{"id":3}]`, `{"id":3}`, `[]`, `[]`},
			"new dup new dup dup new new"},
		"each element":       {"[*].id", jsonType, []string{`[{"id":1},{"id":2}]`, `[{"id":2}]`, `[{"id":2},{"id":3}]`}, "new dup new"},
		"an array in a form": {"events[]._id", formType, []string{`events=[{"_id":1},{"_id":2}]`, `events=[{"_id":2}]`, `events=[{"_id":3}]`}, "new dup new"},
		"an array in the body": {"a.list[].id, a.list[].n?", jsonType,
			[]string{`{"a":{"list":[{"id":1},{"id":2}]}}`, `{"a":{"list":[{"id":2}]}}`, `{"a":{"list":[{"id":2},{"id":2,"n":1}]}}`, `{"id":1}`, `{"a":{"list":null}}`, `{"a":{"list":null}}`},
			"new dup new new new new"},
		"element without an id": {"id", jsonType, []string{`[{"id":1},{}]`, `[{"id":1},{}]`, `[{"id":1},7]`, `[{"id":1}]`}, "new new new dup"},
		"one element":           {"[0].id", jsonType, []string{`[{"id":1}]`, `[{"id":1},{"id":2}]`}, "new dup"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			url := listen(t, must(Webhook(r, WebhookOptions{Key: c.key})).Wrap(r.counting(nil)))
			if got := deliveries(t, url, c.bodies, "Content-Type: "+c.contentType); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestAKeyLeadsIntoOneArray(t *testing.T) {
	for key, valid := range map[string]bool{
		"@header.Shop,a[].id|a[].uid": true, `"a[].id",b`: true, "ids[]": true,
		"shop,a[].id": false, "a[].id,b[].id": false, "a[].b[].id": false,
	} {
		if _, err := parseEventKey(key); (err == nil) != valid {
			t.Errorf("%s gave the error %v", key, err)
		}
	}
}

func TestAnArrayIsNotAcknowledgedWhileOneOfItsEventsMayFail(t *testing.T) {
	r, during := newRig(), make(chan response, 2)
	url := listen(t, must(Webhook(r, WebhookOptions{Key: "id", Options: impatient})).Wrap(r.counting(func(w http.ResponseWriter, request *http.Request) {
		if r.runs.Load() == 2 {
			during <- post(t, "http://"+request.Host, `[{"id":1},{"id":2}]`)
			during <- post(t, "http://"+request.Host, `[{"id":2},{"id":3}]`)
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, "ran")
	})))
	post(t, url, `[{"id":1}]`).want(t, 200, "ran")
	post(t, url, `[{"id":1},{"id":2}]`).want(t, 500, "")
	(<-during).want(t, 409, "")
	(<-during).want(t, 409, "")
	if got := deliveries(t, url, []string{`[{"id":1}]`, `[{"id":2}]`, `[{"id":3}]`}); got != "dup new new" {
		t.Error(got)
	}
}

func TestWebhookIDsBelongToTheirSender(t *testing.T) {
	token := func(claims string) string {
		return "Authorization: Bearer eyJh." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
	}
	r := newRig()
	url := listen(t, must(Webhook(r, WebhookOptions{Key: "@header.X-Idempotency-Key"})).Wrap(r.counting(nil)))
	for _, c := range [][2]string{
		{"Accept: */*", "new"}, {"X-Signature: 2", "dup"}, {"Cookie: AWSALB=2", "dup"}, {"X-Unheard-Of: 1", "dup"},
		{"Authorization: a", "new"}, {"Authorization: a", "dup"}, {"Authorization: b", "new"}, {"X-Api-Key: a", "new"}, {"Cookie: s=a", "new"},
		{token(`{"sub":"a","exp":1}`), "new"}, {token(`{"exp":2,"sub":"a"}`), "dup"}, {token(`{"sub":"b","exp":1}`), "new"},
		{token(`{"sub":"a","tid":"other"}`), "new"}, {token(`{"jti":"a"}`), "new"}, {token(`{"jti":"b"}`), "new"},
		{token(`{"api_key":"a","jti":"1"}`), "new"}, {token(`{"api_key":"a","jti":"2"}`), "dup"}, {token(`{"api_key":"b","jti":"2"}`), "new"},
		{"Authorization: AWS4-HMAC-SHA256 Credential=A/20270101/eu/api/aws4_request, Signature=1", "new"},
		{"Authorization: AWS4-HMAC-SHA256 Credential=A/20270102/eu/api/aws4_request, Signature=2", "dup"},
		{"Authorization: AWS4-HMAC-SHA256 Credential=B/20270102/eu/api/aws4_request, Signature=2", "new"},
		{`Authorization: Signature keyId="a",created=1,signature="MQ=="`, "new"}, {`Authorization: Signature keyId="a",created=2,signature="Mg=="`, "dup"},
		{`Authorization: Signature keyId="b",created=2,signature="Mg=="`, "new"},
		{`Authorization: Signature keyId="/users/10000001/key"`, "new"}, {`Authorization: Signature keyId="/users/10000002/key"`, "new"},
		{"Authorization: HMAC signature=1", "new"}, {"Authorization: HMAC signature=2", "new"},
	} {
		if got := deliveries(t, url, []string{""}, "X-Idempotency-Key: 1", c[0]); got != c[1] {
			t.Errorf("with %s the delivery was %s", c[0], got)
		}
	}
}

func FuzzDelivery(f *testing.F) {
	f.Add(formType, "id=1&id=%7B%7D&%22=\xff")
	f.Add(jsonType, ` [{"id":1},[],{"id":{"a":1}}]`)
	m := &webhook{Middleware: must(newMiddleware(newRig(), Options{})), key: must(parseEventKey("id"))}
	nested := &webhook{Middleware: m.Middleware, key: must(parseEventKey("id[].id"))}
	f.Fuzz(func(t *testing.T, contentType, body string) {
		request := httptest.NewRequest("POST", "/", nil)
		request.Header.Set("Content-Type", contentType)
		if d := m.identify(&exchange{request: request, body: []byte(body)}); len(d.ids) == 0 && d.fault == nil {
			t.Fatal("the delivery has neither an id nor a fault")
		}
		if object, ok := formAsJSON(contentType, []byte(body)); ok && !json.Valid(object) {
			t.Fatalf("the form became %s", object)
		}
		nested.identify(&exchange{request: request, body: []byte(body)})
		hashContent(request.Header, []byte(body))
	})
}
