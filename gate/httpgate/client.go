package httpgate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"example.com/nodup/gate"
)

// maxAnswerBytes is room for the largest result in base64, and the fields round it.
const maxAnswerBytes = gate.MaxResultBytes/3*4 + 1024

// A Client is the [gate.Ledger] behind a server's API. It may be used from many goroutines.
type Client struct {
	// URL is where the server is, without /v1.
	URL string
	// Token is the server's bearer token, if it has one.
	Token string
	// HTTP defaults to [http.DefaultClient]. A client that is used from many
	// goroutines wants a transport with as high a MaxIdleConnsPerHost.
	HTTP *http.Client
}

// wireRequest holds all bytes in base64, so that none is changed on the way.
type wireRequest struct {
	Op          string `json:"op"`
	Namespace   []byte `json:"namespace_base64,omitempty"`
	Key         []byte `json:"key_base64"`
	Owner       []byte `json:"owner_base64,omitempty"`
	Fingerprint []byte `json:"fingerprint_base64,omitempty"`
	Token       int64  `json:"token,omitempty"`
	LeaseMS     int64  `json:"lease_ms,omitempty"`
	TTLMS       int64  `json:"ttl_ms,omitempty"`
	Result      []byte `json:"result_base64,omitempty"`
	ExactResult bool   `json:"exact_result,omitempty"`
}

func newWireRequest(q *gate.Request) wireRequest {
	w := wireRequest{Op: q.Op.String(), Namespace: []byte(q.Key.Namespace), Key: []byte(q.Key.ID), Token: q.Token}
	switch q.Op {
	case gate.Claim:
		w.Owner = []byte(q.Owner)
		w.Fingerprint = q.Fingerprint
		w.Token = 0
		w.LeaseMS = q.Lease.Milliseconds()
		w.ExactResult = true
	case gate.Renew:
		w.LeaseMS = q.Lease.Milliseconds()
	case gate.Complete:
		w.Result = q.Result
		w.TTLMS = q.TTL.Milliseconds()
	}
	return w
}

// Apply implements [gate.Ledger]. Requests that do not fit in one call of the API are sent in several, in order.
func (c *Client) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if err := gate.Check(requests...); err != nil {
		return nil, err
	}
	replies := make([]gate.Reply, 0, len(requests))
	for len(replies) < len(requests) {
		var batch []wireRequest
		size := 0
		for i := len(replies); i < len(requests) && len(batch) < maxBatch && size < gate.MaxResultBytes; i++ {
			batch = append(batch, newWireRequest(&requests[i]))
			size += len(requests[i].Result)
		}
		answers, err := c.post(ctx, batch)
		if err != nil {
			return nil, fmt.Errorf("gate server: %w", err)
		}
		for _, a := range answers {
			reply, err := a.reply()
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
		}
	}
	return replies, nil
}

func (c *Client) post(ctx context.Context, batch []wireRequest) ([]answer, error) {
	body, err := json.Marshal(map[string]any{"requests": batch})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(c.URL, "/")+"/v1/batch", bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is malformed") // err would show a password in it.
	}
	request.Header.Set("Content-Type", jsonType)
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(io.LimitReader(response.Body, int64(len(batch))*maxAnswerBytes)); err != nil {
		return nil, err
	}
	var got struct {
		Replies []answer `json:"replies"`
		problem
	}
	err = json.Unmarshal(body, &got)
	cutShort := response.StatusCode == http.StatusRequestEntityTooLarge && 0 < len(got.Replies) && len(got.Replies) < len(batch)
	switch {
	case err == nil && (len(got.Replies) == len(batch) || cutShort):
		return got.Replies, nil
	case err != nil || got.Detail == "":
		return nil, fmt.Errorf("status %d with a body that is not the API's; check the URL", response.StatusCode)
	case response.StatusCode == http.StatusBadRequest:
		return nil, fmt.Errorf("%w: %s", gate.ErrInvalid, got.Detail)
	default:
		return nil, fmt.Errorf("status %d: %s", response.StatusCode, got.Detail)
	}
}

func (a *answer) reply() (gate.Reply, error) {
	for status := gate.Acquired; status <= gate.Lost; status++ {
		if status.String() == a.Outcome {
			return gate.Reply{Status: status, Token: a.Token, RetryAfter: time.Duration(a.RetryAfterMS) * time.Millisecond, Result: a.ResultBase64}, nil
		}
	}
	return gate.Reply{}, fmt.Errorf("gate server: unknown outcome %.40q", a.Outcome)
}
