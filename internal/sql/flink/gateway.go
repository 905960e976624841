package flink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const maxAnswerBytes = 256 << 20

// A Gateway is the REST endpoint of a Flink SQL Gateway.
type Gateway struct {
	url       *url.URL
	client    *http.Client
	heartbeat time.Duration
}

// NewGateway reads an address such as http://host:8083. A login in it is sent as basic authentication.
func NewGateway(address string) (*Gateway, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	// A password with a bare slash would pass for a port and a path, which errors show.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(address, "?#") || strings.Contains(u.Path, "@") {
		return nil, errors.New("want the address of a SQL Gateway, such as http://host:8083, with any special characters in a password percent-encoded")
	}
	return &Gateway{url: u, heartbeat: 30 * time.Second, client: &http.Client{
		Timeout: 2 * time.Minute,
		// A script may hold passwords, so it goes only where the user sent it.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// String returns the address without its login.
func (g *Gateway) String() string {
	return g.url.Scheme + "://" + g.url.Host + strings.TrimRight(g.url.EscapedPath(), "/")
}

// call sends one request, and decodes the response into answer. It never retries, since a statement that is sent
// twice starts two jobs.
func (g *Gateway) call(ctx context.Context, method, path string, question, answer any) error {
	if !strings.HasPrefix(path, "/") {
		return errors.New("the gateway ended a result without saying that it was complete")
	}
	var body bytes.Buffer
	if question != nil {
		if err := json.NewEncoder(&body).Encode(question); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, g.String()+path, &body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	password, _ := g.url.User.Password()
	if g.url.User != nil {
		request.SetBasicAuth(g.url.User.Username(), password)
	}
	response, err := g.client.Do(request)
	if err != nil {
		return fmt.Errorf("reach the gateway: %w", errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	decoder.UseNumber()
	if response.StatusCode != http.StatusOK {
		if r := new(gatewayError); decoder.Decode(r) == nil && len(r.Errors) > 0 {
			return r
		}
		return fmt.Errorf("the answer was %s", response.Status)
	}
	if err := decoder.Decode(answer); err != nil {
		return fmt.Errorf("read the answer: %w", err)
	}
	return nil
}
