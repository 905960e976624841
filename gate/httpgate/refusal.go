package httpgate

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// A reason is one kind of answer that the middleware gives in place of the handler's.
type reason struct {
	status int
	code   string
	// retry says whether the same request may fare better soon.
	retry bool
}

var (
	keyMissing          = reason{http.StatusBadRequest, "key_missing", false}
	keyInvalid          = reason{http.StatusBadRequest, "key_invalid", false}
	bodyBroken          = reason{http.StatusBadRequest, "body_broken", true}
	bodyTooSlow         = reason{http.StatusRequestTimeout, "body_too_slow", true}
	bodyTooLarge        = reason{http.StatusRequestEntityTooLarge, "body_too_large", false}
	inProgress          = reason{http.StatusConflict, "in_progress", true}
	outcomeUnknown      = reason{http.StatusConflict, "outcome_unknown", false}
	responseNotStored   = reason{http.StatusGone, "response_not_stored", false}
	requestDiffers      = reason{http.StatusUnprocessableEntity, "request_differs", false}
	callerDiffers       = reason{http.StatusUnprocessableEntity, "caller_differs", false}
	upstreamDiffers     = reason{http.StatusUnprocessableEntity, "upstream_differs", false}
	responseUnreadable  = reason{http.StatusInternalServerError, "response_unreadable", false}
	upstreamUnreachable = reason{http.StatusBadGateway, "upstream_unreachable", true}
	upstreamBroke       = reason{http.StatusBadGateway, "upstream_broke", true}
	upstreamTimeout     = reason{http.StatusGatewayTimeout, "upstream_timeout", true}
	overloaded          = reason{http.StatusServiceUnavailable, "overloaded", true}
	storeUnavailable    = reason{http.StatusServiceUnavailable, "store_unavailable", true}
	quarantined         = reason{http.StatusServiceUnavailable, "quarantined", true}

	reasons = []reason{
		keyMissing, keyInvalid, bodyBroken, bodyTooSlow, bodyTooLarge, inProgress, outcomeUnknown, responseNotStored, requestDiffers,
		callerDiffers, upstreamDiffers, responseUnreadable, upstreamUnreachable, upstreamBroke, upstreamTimeout, overloaded, storeUnavailable, quarantined,
	}
)

// A refusal is a reason with its particulars.
type refusal struct {
	reason
	detail string
	// originalStatus is that of a response which was not stored.
	originalStatus int
	// retryAfter is a second unless it is set.
	retryAfter time.Duration
	// cause is for the log alone.
	cause error
}

func (r reason) because(detail string) *refusal { return &refusal{reason: r, detail: detail} }

// advise tells the client whether to retry. The SDKs of Stripe, and those made by Stainless
// such as OpenAI's, obey these headers. Without them they retry every 409 and 5xx.
func (r *refusal) advise(w http.ResponseWriter) {
	w.Header().Set("Stripe-Should-Retry", strconv.FormatBool(r.retry))
	w.Header().Set("X-Should-Retry", strconv.FormatBool(r.retry))
	if r.reason == inProgress || r.status == http.StatusServiceUnavailable {
		setRetryAfter(w, cmp.Or(r.retryAfter, time.Second))
	}
}

// An sdkError is where SDKs look for an error. Stripe's for Node takes any body without one for a success.
type sdkError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) send(w http.ResponseWriter) {
	kind := "invalid_request_error"
	switch {
	case r.status >= http.StatusInternalServerError:
		kind = "api_error"
	case r.status == http.StatusConflict, r.status == http.StatusGone, r.status == http.StatusUnprocessableEntity:
		kind = "idempotency_error"
	}
	r.advise(w)
	writeJSON(w, r.status, struct {
		problem
		OriginalStatus int      `json:"original_status,omitempty"`
		Error          sdkError `json:"error"`
	}{newProblem(r.status, r.detail), r.originalStatus, sdkError{kind, r.code, r.detail}})
}
