// Package webhook delivers outbox entries to an HTTP endpoint.
//
// No error or result from this package holds a header's value, or a URL's user, password or query.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"example.com/nodup/internal/command/relay"
)

// An Endpoint is a [relay.Destination] that gets a POST for each entry.
type Endpoint struct {
	url         *url.URL
	header      http.Header
	client      *http.Client
	concurrency int
}

// IsAddress reports whether text is meant as an endpoint's URL, well formed or not.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

// New returns an endpoint, without connecting to it. Each of headers is one or more lines of "Name: value".
func New(address string, headers []string, timeout time.Duration, concurrency int) (*Endpoint, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("--to is malformed: want https://host/path, with any special characters percent-encoded")
	}
	header, err := parseHeaders(headers)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = concurrency
	transport.MaxIdleConnsPerHost = concurrency
	return &Endpoint{u, header, &http.Client{
		Transport: transport,
		Timeout:   timeout,
		// Following a 301 would turn the POST into a GET, whose 200 would lose the entry.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, concurrency}, nil
}

// Limits gives each entry a request of its own, so that a slow one holds up no other.
func (e *Endpoint) Limits() (batch, concurrency int) { return 1, e.concurrency }

func (e *Endpoint) String() string { return e.url.Scheme + "://" + e.url.Host + e.url.EscapedPath() }

// Close ends the connections.
func (e *Endpoint) Close() { e.client.CloseIdleConnections() }

// Send posts one entry.
func (e *Endpoint) Send(ctx context.Context, entries []relay.Entry) ([]relay.Result, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(entries[0].Payload))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Host = e.header.Get("Host")
	request.Header, err = e.headerFor(&entries[0])
	if err != nil {
		return []relay.Result{{Verdict: relay.Hopeless, Reason: err.Error()}}, nil
	}
	response, err := e.client.Do(request)
	if err != nil {
		result := relay.Result{Verdict: relay.Failed, Reason: withoutURL(err).Error()}
		if !connected.Load() {
			result.Verdict = relay.Unavailable
		} else if errors.Is(err, context.DeadlineExceeded) {
			result.Reason = fmt.Sprintf("no answer within --timeout %s", e.client.Timeout)
		}
		return []relay.Result{result}, nil
	}
	// The body is read only to keep the connection. It could echo credentials, so it is never shown.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	_ = response.Body.Close()
	return []relay.Result{resultOf(response.StatusCode, response.Header, time.Now())}, nil
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func resultOf(status int, header http.Header, now time.Time) relay.Result {
	if status/100 == 2 {
		return relay.Result{Verdict: relay.Acknowledged}
	}
	r := relay.Result{Reason: strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))), RetryAfter: retryAfter(header, now)}
	if strings.EqualFold(header.Get("Idempotent-Replayed"), "true") {
		r.Verdict = relay.Hopeless
		r.Reason += ", which the receiver has stored as its answer to this id (Idempotent-Replayed)"
		return r
	}
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusRequestHeaderFieldsTooLarge:
		r.Verdict = relay.Refused
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		r.Verdict = relay.Unavailable
	case http.StatusUnauthorized, http.StatusForbidden:
		r.Reason += " (check the credentials in --header)"
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone:
		r.Reason += " (check --to)"
	}
	if status/100 == 3 {
		r.Reason += " (redirects are not followed; give --to the final URL)"
	}
	return r
}

// retryAfter reads seconds or a date. A date is measured by the server's own clock, if it tells it.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return max(at.Sub(now), 0)
}
