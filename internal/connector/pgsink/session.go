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
	// Tracer, if set, is each connection's.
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

// retry runs work until it has no fault that may pass. After one, work finds a new connection, and no transaction.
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
		s.hangUp()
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
	// A constraint that waited for the commit could not be pinned on its row.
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

func (s *session) hangUp() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // All that matters was committed, or will be sent again.
	}
	s.conn = nil
	s.tx = nil
}

// leave ends the session, and with it a job that is temporary.
func (s *session) leave(p *position, temporary bool) {
	s.rollback()
	if s.conn != nil && temporary {
		p.remove(s.ctx, s.conn)
	}
	s.hangUp()
	if s.cancel != nil {
		s.cancel()
	}
}
