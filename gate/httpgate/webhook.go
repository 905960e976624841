package httpgate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/nodup/gate"
)

// Where well-known senders put the id that their retries share, for [WebhookOptions.Key].
const (
	Stripe = "id"
	// GitHub's id is the event's, so the hook is added: two hooks may share a URL.
	GitHub           = "@header.X-GitHub-Delivery,@header.X-GitHub-Hook-ID?"
	StandardWebhooks = "@header.webhook-id|@header.svix-id"
)

// DefaultWebhookTTL outlasts the senders' retries, of about three days, and the 30 days in which Stripe resends on request.
const DefaultWebhookTTL = 31 * 24 * time.Hour

// WebhookOptions configure [Webhook].
type WebhookOptions struct {
	// Options has [DefaultWebhookTTL] for its TTL, unless that is set.
	Options
	// Key says where a delivery's id is, as nodup's --key does: "@header.NAME", a field of a form, a path in the
	// JSON body such as "event.id", or several of these with commas. In a body that is an array, each element has an id.
	// So has each element of an array inside the body, which a path such as "events[].id" names.
	Key string
	// Scope names a delivery's sender, whose ids never meet another's. If it is nil or returns "", the request's credentials do.
	Scope func(*http.Request) string
}

type webhook struct {
	*Middleware
	scope func(*http.Request) string
	key   *eventKey
}

// Webhook returns middleware that passes each delivery on, untouched, until the handler has
// answered it with 2xx. From then on its duplicates get an empty 200, whatever their bodies.
// The handler must verify the signature: an id that it rejects stays free.
func Webhook(ledger gate.Ledger, o WebhookOptions) (*Middleware, error) {
	key, err := parseEventKey(o.Key)
	if err != nil {
		return nil, err
	}
	o.Gate.TTL = cmp.Or(o.Gate.TTL, DefaultWebhookTTL)
	m, err := newMiddleware(ledger, o.Options)
	if err != nil {
		return nil, err
	}
	hook := &webhook{Middleware: m, scope: o.Scope, key: key}
	m.secretPaths = true
	m.serve = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		m.withBody(w, r, func(x *exchange) { hook.deliver(w, x, next) })
	}
	return m, nil
}

func (m *webhook) deliver(w http.ResponseWriter, x *exchange, next http.Handler) {
	d := m.identify(x)
	if len(d.ids) == 0 {
		m.options.Log.Warn("passed on a delivery that has no id, so its duplicates pass too: " + d.fault.Error())
		next.ServeHTTP(w, x.request)
		return
	}
	keys := &deliveryKeys{claims: claims{ledger: m.ledger}, ids: d.ids, v1Peeks: m.v1Peeks(d.v1ID)}
	if d.fault != nil {
		m.options.Log.Warn("a delivery has an element with no id, so its duplicates pass too: " + d.fault.Error())
	}
	// There is no fingerprint: a sender may change the body between attempts.
	work := gate.Work{Key: gate.Key{ID: d.ids[0]}, Label: fmt.Sprintf("the delivery %.100q", d.firstID), Ledger: keys}
	x.response = newRecorder(w, DefaultMaxResponseBytes)
	report, _ := m.run(x, work, next, judgeDelivery) // It has answered for any error.
	switch {
	case report.Outcome == gate.Replayed && d.fault != nil:
		next.ServeHTTP(w, x.request)
	case report.Outcome == gate.Replayed:
		w.Header().Set(replayedHeader, "true")
		w.WriteHeader(http.StatusOK)
	case report.Outcome == gate.Quarantined:
		// A signature may expire before the copy is replayed, so the sender must keep trying too.
		m.refuse(w, work.Label, quarantined.because("the store of keys is unavailable; the delivery is kept, but has not been processed; send it again later"))
	}
}

func judgeDelivery(response *recorder) ([]byte, error) {
	switch {
	case response.panicked != nil:
		return nil, gate.ErrUnknown
	case response.status < http.StatusMultipleChoices:
		return nil, nil
	}
	return nil, errUndone
}

// deliveryKeys makes the keys of all of a delivery's ids act as one. The delivery is completed if all of them are. It
// is pending if any is, since that key's holder may yet fail. Otherwise it holds the keys that are new.
type deliveryKeys struct {
	claims
	ids     []string
	v1Peeks []gate.Request
}

// Apply implements [gate.Ledger] for the key of the delivery's first id.
func (k *deliveryKeys) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	return k.apply(ctx, requests[0], k.claim)
}

func (k *deliveryKeys) claim(ctx context.Context, request gate.Request) (gate.Reply, error) {
	var requests []gate.Request
	for _, id := range k.ids {
		request.Key.ID = id
		requests = append(requests, request)
	}
	replies, err := k.send(ctx, append(requests, k.v1Peeks...))
	if err != nil {
		return gate.Reply{}, err
	}
	answer := replies[0]
	for i, reply := range replies[:len(k.ids)] {
		k.keep(requests[i].Key, reply, false)
		if answer.Status == gate.Completed || answer.Status == gate.Acquired && reply.Status != gate.Completed {
			answer = reply
		}
	}
	if v1Reply, found := v1Answer(replies[len(k.ids):]); found && answer.Status == gate.Acquired {
		answer = v1Reply
	}
	if answer.Status != gate.Acquired {
		return k.decline(ctx, answer)
	}
	return answer, nil
}
