// Package flink runs scripts on a Flink cluster, through its SQL Gateway.
//
// No error from this package holds a password of the script or of the gateway's address.
package flink

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"example.com/nodup/internal/sql/syntax"
	"example.com/nodup/internal/support/delay"
)

// Run executes a script's statements in turn, in a session of their own, and stops at the first that fails.
//
// A query's changes go to out as {"op":...,"row":...} lines, a plan as text, and
// each job that an INSERT starts as {"job":ID}. Those jobs go on after Run has
// returned. A query ends with the session, and so with ctx.
func (g *Gateway) Run(ctx context.Context, script syntax.Script, out io.Writer, log *slog.Logger) error {
	hidden := findSecrets(g.url, script.Text)
	statements, err := script.Split()
	if err != nil {
		return errors.New(hidden.replacer().Replace(err.Error()))
	}
	if len(statements) == 0 {
		return fmt.Errorf("%s holds no statement", script.Name)
	}
	var opened struct{ SessionHandle string }
	if err := g.call(ctx, http.MethodPost, "/v2/sessions", map[string]string{"sessionName": "nodup"}, &opened); err != nil || opened.SessionHandle == "" {
		return fmt.Errorf("no Flink SQL Gateway answers at %s: %s; its port is usually 8083, and is not the web interface's", g, hidden.redact(describe(err)))
	}
	s := session{g, "/v2/sessions/" + url.PathEscape(opened.SessionHandle), bufio.NewWriter(out)}
	stop := s.keepAlive(ctx)
	defer func() {
		stop()
		if err := s.close(ctx); err != nil {
			log.Warn("the session stays open, with any query in it, until the gateway finds it idle: " + hidden.redact(describe(err)))
		}
	}()

	for _, statement := range statements {
		last, err := s.execute(ctx, statement.Text)
		switch {
		case err != nil && ctx.Err() != nil && last.IsQueryResult:
			return fmt.Errorf("%s:%d: the query was interrupted: %w", script.Name, statement.Pos.Line, ctx.Err())
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("%s:%d: interrupted (%w); if the statement had started a job, that goes on: see SHOW JOBS", script.Name, statement.Pos.Line, ctx.Err())
		case err != nil:
			line, cause := explain(err, statement)
			return fmt.Errorf("%s:%d: %s", script.Name, line, hidden.redact(cause))
		case last.submitted():
			log.Info(fmt.Sprintf("%s:%d: submitted as job %s", script.Name, statement.Pos.Line, last.JobID))
		}
	}
	return nil
}

type session struct {
	*Gateway
	path string
	out  *bufio.Writer
}

// keepAlive holds the session open while a slow reader of our output keeps us from fetching.
func (s session) keepAlive(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for delay.Sleep(ctx, s.heartbeat) {
			_ = s.call(ctx, http.MethodPost, s.path+"/heartbeat", struct{}{}, new(struct{})) // The next fetch reports a lost session.
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

// close cancels the session's queries, and leaves its INSERT jobs running.
func (s session) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return s.call(ctx, http.MethodDelete, s.path, nil, new(struct{}))
}

// execute prints a statement's result to its end, and returns the last page that it read.
func (s session) execute(ctx context.Context, text string) (last page, err error) {
	var started struct{ OperationHandle string }
	if err := s.call(ctx, http.MethodPost, s.path+"/statements", map[string]string{"statement": text}, &started); err != nil {
		return last, err
	}
	next := s.path + "/operations/" + url.PathEscape(started.OperationHandle) + "/result/0?rowFormat=JSON"
	for wait := time.Duration(0); ; {
		var p page
		if err := s.call(ctx, http.MethodGet, next, nil, &p); err != nil {
			return last, err
		}
		last = p
		if p.ResultType == "EOS" && p.submitted() {
			_, _ = fmt.Fprintf(s.out, "{\"job\":%q}\n", p.JobID) // Flush reports any error.
		}
		if err := errors.Join(p.print(s.out), s.out.Flush()); err != nil || p.ResultType == "EOS" {
			return last, err
		}
		next = p.NextResultURI
		if len(p.Results.Data) > 0 {
			wait = 0
		} else {
			wait = min(2*wait+time.Millisecond, 50*time.Millisecond)
		}
		if !delay.Sleep(ctx, wait) {
			return last, ctx.Err()
		}
	}
}
