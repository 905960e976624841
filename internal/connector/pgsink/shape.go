package pgsink

import (
	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/postgres"
)

// fitTable makes the table, or the router's tables, able to take a sample.
func (s *Sink) fitTable(sample []nodup.Event) error {
	s.rollback()
	if s.router != nil {
		return s.router.fit(sample)
	}
	table, err := s.shapeTable(s.Options, s.position.target, sample, &s.position.storage)
	if err == nil {
		s.table = table
		s.openedIn = s.position.storage
	}
	return err
}

// shapeTable creates a table, or changes its columns, in a transaction of its own: two jobs that each held rows
// while they waited to alter it would deadlock. If this gives the table new storage, known is updated to it.
func (s *Sink) shapeTable(o postgres.Options, name pg.Name, sample []nodup.Event, known *storage) (table *postgres.Table, err error) {
	var before, after storage
	err = pgx.BeginFunc(s.ctx, s.conn, func(tx pgx.Tx) (err error) {
		// While this waits for a long reader, all others wait behind it.
		if _, err := tx.Exec(s.ctx, "SET LOCAL lock_timeout = '2s'"); err != nil {
			return err
		}
		if err := tx.QueryRow(s.ctx, `SELECT `+storageOf, name.SQL()).Scan(&before); err != nil {
			return err
		}
		if table, err = postgres.CreateTable(s.ctx, tx, o, sample); err != nil {
			return err
		}
		return tx.QueryRow(s.ctx, `SELECT `+storageOf, name.SQL()).Scan(&after)
	})
	if err != nil {
		return nil, err
	}
	if *known == "" {
		s.Log.Info("created the table " + name.String())
	}
	if *known == "" || *known == before {
		*known = after
	}
	return table, nil
}
