package pgsink

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/support/delay"
)

// A session is a connection that is made again when it is lost.
type session struct {
	// Tracer, if set, is given to each connection.
	Tracer pgx.QueryTracer
	// Reconnecting says that the address has worked in this run, so that an outage at the start is waited out.
	Reconnecting bool

	config *pgx.ConnConfig
	log    *slog.Logger
	// ctx ends some time after stopping does, so that work under way can finish.
	stopping, ctx context.Context
	cancel        context.CancelFunc

	conn *pgx.Conn
	tx   pgx.Tx // if one is open
}

const stopGrace = 10 * time.Second

// connect fails at once if no server answers, unless one has before: at the start, a wrong address is likelier than an outage.
func (s *session) connect(ctx context.Context, url string, log *slog.Logger) error {
	config, err := pg.Config(url)
	if err != nil {
		return err
	}
	config.ConnConfig.Tracer = s.Tracer
	s.config = config.ConnConfig
	s.log = log
	s.stopping = ctx
	s.ctx, s.cancel = delay.Outlast(ctx, stopGrace)
	s.conn, err = pgx.ConnectConfig(ctx, s.config)
	if pg.IsWorthWaiting(err) || s.Reconnecting && pg.IsPassing(err) {
		return nil // The first work connects.
	}
	return err
}

// retry runs work until it succeeds or fails with an error that is not transient. After a transient error, work
// runs on a new connection, with no transaction open.
func (s *session) retry(work func() error) error {
	var warned time.Time
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		var err error
		if s.conn == nil {
			s.conn, err = pgx.ConnectConfig(s.ctx, s.config)
		}
		if err == nil {
			err = work()
		}
		if !pg.IsPassing(err) && s.ctx.Err() == nil || err == nil {
			return err
		}
		s.disconnect()
		if time.Since(warned) > 30*time.Second {
			warned = time.Now()
			s.log.Warn(err.Error() + "; trying again")
		}
		if !delay.Sleep(s.stopping, wait/2+rand.N(wait)) {
			// This is no clean stop, so it must not pass for a mere signal.
			return fmt.Errorf("stopped before the last rows were known to be committed: %s", err.Error())
		}
	}
}

// beginLocked opens a transaction that holds the position row.
func (s *session) beginLocked(p *position) (err error) {
	// Constraints are checked at once, since a violation that is found at the commit cannot be traced to its row.
	s.tx, err = s.conn.BeginTx(s.ctx, pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE;
		SET LOCAL idle_in_transaction_session_timeout = '1min'; SET LOCAL client_min_messages = warning; SET LOCAL jit = off`})
	if err != nil {
		return err
	}
	return p.lock(s.ctx, s.tx)
}

func (s *session) rollback() {
	if s.tx != nil {
		_ = s.tx.Rollback(s.ctx) // If this fails, it closes the connection, which does as well.
		s.tx = nil
	}
}

func (s *session) disconnect() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // All that matters was committed, or will be sent again.
	}
	s.conn = nil
	s.tx = nil
}

// leave ends the session, and deletes the position row of a temporary job.
func (s *session) leave(p *position, temporary bool) {
	s.rollback()
	if s.conn != nil && temporary {
		p.remove(s.ctx, s.conn)
	}
	s.disconnect()
	if s.cancel != nil {
		s.cancel()
	}
}
