package runsql

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/connector/file"
	"example.com/nodup/internal/connector/kafka"
	"example.com/nodup/internal/sql/engine"
	"example.com/nodup/internal/support/delay"
)

// keyPatience is how long an input that may go on is given to come up with a key column.
const keyPatience = 5 * time.Second

// A keyGuard keeps rows from a query until a record has had each column of its key.
// Mostly the first does. Otherwise the whole input is searched, or a pipe is read ahead.
type keyGuard struct {
	check *engine.KeyCheck
	// reopen returns the input from its start to its present end. It is nil for a pipe.
	reopen  func() closingSource
	isTopic bool
	endless bool
}

type closingSource interface {
	nodup.Source
	io.Closer
}

// topicGuard is for a query that reads the topic at input.
func (q *query) topicGuard(input kafka.Cluster) *keyGuard {
	return &keyGuard{
		check: engine.NewKeyCheck(q.Query), isTopic: true, endless: q.Job.Endless(),
		reopen: func() closingSource {
			return &kafka.Source{Input: input, UntilEnd: true, Log: slog.New(slog.DiscardHandler)}
		},
	}
}

// guarded returns what the query's pipeline is to read in place of its source.
func (q *query) guarded(source nodup.Source) nodup.Source {
	if topic, ok := source.(*kafka.Source); ok {
		return &guardedSource{Source: source, guard: q.topicGuard(topic.Input)}
	}
	files := source.(*file.Source)
	g := &keyGuard{check: engine.NewKeyCheck(q.Query)}
	g.check.Lenient = q.last != nil && q.last.Used // The records that had the column may have been in other files.
	if !slices.ContainsFunc(files.Paths, file.IsStream) {
		g.reopen = func() closingSource {
			return &file.Source{Paths: files.Paths, Format: files.Format, Log: slog.New(slog.DiscardHandler)}
		}
	}
	return &guardedSource{Source: source, guard: g, maxHeldBytes: int(min(q.Job.MemoryBytes/8, 256<<20))}
}

// see decodes a chunk, passes its records to the check, and returns its events.
func (g *keyGuard) see(c nodup.Chunk) []nodup.Event {
	var b nodup.Batch
	c.Decode(&b)
	for i := 0; i < len(b.Events) && !g.check.Passed(); i++ {
		m := engine.Message{Value: b.Events[i].Record}
		if g.isTopic {
			describe(kafka.RecordOf(c, i), &m)
		}
		g.check.See(m)
	}
	return b.Events
}

// confirm is called after a row that lacks a key column. It fails if every row of the input lacks that column. On
// an endless topic a lone row is let through, since no rows can be merged before a second one comes.
func (g *keyGuard) confirm(ctx context.Context) error {
	began := time.Now()
	rows, err := g.search(ctx)
	if err != nil || g.check.Passed() || g.endless && rows < 2 {
		return err
	}
	if wait := keyPatience - time.Since(began); g.endless && wait > 0 {
		if !delay.Sleep(ctx, wait) {
			return ctx.Err()
		}
		_, err = g.search(ctx)
	}
	return cmp.Or(err, g.check.Err())
}

// search reads the input until the check has passed, and counts its rows.
func (g *keyGuard) search(ctx context.Context) (rows int, err error) {
	source := g.reopen()
	before := g.check.Rows()
	err = source.Open(nil)
	for c := nodup.Chunk(nil); err == nil && !g.check.Passed(); {
		c, err = source.Read(ctx, c)
		if err == nil {
			c.Consume(len(g.see(c)))
		}
	}
	if err == io.EOF {
		err = nil
	}
	return g.check.Rows() - before, errors.Join(err, source.Close())
}

// A guardedSource gives out no chunk whose rows could collapse for want of a key column.
type guardedSource struct {
	nodup.Source
	guard        *keyGuard
	maxHeldBytes int

	held []nodup.Chunk // read ahead from a pipe
}

func (s *guardedSource) Read(ctx context.Context, spent nodup.Chunk) (nodup.Chunk, error) {
	g := s.guard
	if !g.check.Passed() && g.reopen == nil {
		if err := s.readAhead(ctx); err != nil {
			return nil, err
		}
	}
	if len(s.held) > 0 {
		c := s.held[0]
		s.held = slices.Delete(s.held, 0, 1)
		return c, nil
	}
	c, err := s.Source.Read(ctx, spent)
	if err != nil || g.check.Passed() {
		return c, err
	}
	before := g.check.Rows()
	g.see(c)
	if !g.check.Passed() && g.check.Rows() > before {
		err = g.confirm(ctx)
	}
	return c, err
}

// readAhead holds a pipe's chunks until the check has passed, or there is at most one row so far.
func (s *guardedSource) readAhead(ctx context.Context) error {
	check := s.guard.check
	began := time.Now()
	for bytes := 0; bytes < s.maxHeldBytes && time.Since(began) < keyPatience; {
		c, err := s.Source.Read(ctx, nil)
		if err == io.EOF || err != nil && len(s.held) > 0 {
			return cmp.Or(check.Err(), err)
		} else if err != nil {
			return err
		}
		s.held = append(s.held, c)
		for _, e := range s.guard.see(c) {
			bytes += len(e.Record)
		}
		if check.Passed() || check.Rows() < 2 {
			return nil
		}
	}
	return check.Err()
}

// guardMappers has a worker's mappers stop it, rather than let rows collapse for want of a key column.
func (g *keyGuard) guardMappers(ctx context.Context, newMapper func() kafka.Mapper) func() kafka.Mapper {
	var mu sync.Mutex
	var passed atomic.Bool
	var refusal error
	admit := func(r *kgo.Record) error {
		mu.Lock()
		defer mu.Unlock()
		if refusal != nil || g.check.Passed() {
			passed.Store(refusal == nil)
			return refusal
		}
		var m engine.Message
		describe(r, &m)
		before := g.check.Rows()
		g.check.See(m)
		if g.check.Passed() || g.check.Rows() == before {
			return nil
		}
		err := g.confirm(ctx)
		if !kafka.IsOutage(err) {
			refusal = err
		}
		return err
	}
	return func() kafka.Mapper {
		mapper := newMapper()
		return func(rows []kafka.Row, r *kgo.Record, identitiesOnly bool) ([]kafka.Row, error) {
			if !passed.Load() {
				if err := admit(r); err != nil {
					return rows, &kafka.StopError{Err: err}
				}
			}
			return mapper(rows, r, identitiesOnly)
		}
	}
}
