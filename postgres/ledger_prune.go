package postgres

import (
	"context"
	"log/slog"
	"time"
)

const (
	// pruneDelay is how long an expired row stays, and also the longest time between a read and the write that
	// depends on it. So a key that was read as absent cannot have been created with a higher token and deleted
	// again before that write.
	pruneDelay = time.Minute
	// pruneRows bounds one statement, and with it how long a claim can wait for a row that is being deleted.
	pruneRows = 2000
)

func (l *Ledger) keepPruning(ctx context.Context, log *slog.Logger) {
	defer close(l.stopped)
	for {
		if err := l.prune(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot delete the expired rows of " + l.table + ": " + err.Error())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneDelay):
		}
	}
}

// prune deletes the rows that expired over a minute ago, a few at a time. No answer depends on it.
func (l *Ledger) prune(ctx context.Context) error {
	if err := l.pruneTable(ctx, l.table); err != nil {
		return err
	}
	var hasPlain bool
	if err := l.db.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL`, l.plain.SQL()).Scan(&hasPlain); err != nil || !hasPlain {
		return err
	}
	return l.pruneTable(ctx, l.plain.SQL())
}

func (l *Ledger) pruneTable(ctx context.Context, table string) error {
	for {
		deleted, err := l.db.Exec(ctx, `DELETE FROM `+table+` WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM `+table+` WHERE expires_ms < (extract(epoch FROM now()) * 1000)::bigint - $1
			ORDER BY expires_ms LIMIT $2 FOR UPDATE SKIP LOCKED))`, pruneDelay.Milliseconds(), pruneRows)
		if err != nil || deleted.RowsAffected() < pruneRows {
			return err
		}
	}
}
