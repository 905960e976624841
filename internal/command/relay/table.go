package relay

import (
	"context"
	"time"

	"example.com/nodup/internal/connector/pg"
)

const (
	// pending is the condition of the index on (due_at, id). Queries order by both
	// columns, so that stale statistics cannot make the primary key look as good.
	pending = `sent_at IS NULL AND dead_at IS NULL`
	// claimBytes limits the payloads of one claim, which always takes at least one entry.
	claimBytes = 16 << 20
	// stepRows bounds a statement that prunes or revives.
	stepRows = 2000
)

// A row names an entry. The serial id alone could name another in a recreated table.
type row struct {
	serial   int64
	delivery string
}

// A table runs the statements on an outbox. Each is a transaction of its own, is safe to repeat after a lost reply,
// and goes by the server's clock alone.
type table struct {
	db    pg.DB
	name  pg.Name
	owner string
	lease time.Duration

	unordered, hasKeyIndex bool
}

func (t *table) renew(ctx context.Context, held map[row]int) error {
	var serials []int64
	for r := range held {
		serials = append(serials, r.serial)
	}
	_, err := t.db.Exec(ctx, `UPDATE `+t.name.SQL()+` SET due_at = now() + $3::interval WHERE id = ANY ($1) AND claimed_by = $2`,
		serials, t.owner, t.lease)
	return err
}

// settle ends claims. An acknowledgement counts even if the lease has passed to another relay.
func (t *table) settle(ctx context.Context, outcomes []outcome) error {
	var serials, waits []int64
	var ids, fates, reasons []string
	for _, o := range outcomes {
		serials = append(serials, o.serial)
		waits = append(waits, o.wait.Microseconds())
		ids = append(ids, o.ID)
		fates = append(fates, string(o.fate))
		reasons = append(reasons, o.reason)
	}
	_, err := t.db.Exec(ctx, `UPDATE `+t.name.SQL()+` AS e SET
			claimed_by = NULL,
			attempts = attempts + (fate <> 'released')::int,
			sent_at = CASE WHEN fate = 'sent' THEN now() END,
			dead_at = CASE WHEN fate = 'dead' THEN now() END,
			due_at = CASE WHEN fate = 'deferred' OR fate = 'released' AND attempts > 0 THEN now() + wait * interval '1 microsecond' END,
			last_error = coalesce(nullif(reason, ''), last_error)
		FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::text[]) AS o(serial, delivery, fate, wait, reason)
		WHERE e.id = serial AND delivery_id = delivery::uuid AND sent_at IS NULL AND (fate = 'sent' OR claimed_by = $6)`,
		serials, ids, fates, waits, reasons, t.owner)
	return err
}

// prune deletes up to stepRows of the entries that were sent more than keep ago.
func (t *table) prune(ctx context.Context, keep time.Duration) (int64, error) {
	name := t.name.SQL()
	tag, err := t.db.Exec(ctx, `DELETE FROM `+name+` WHERE id = ANY (ARRAY(
		SELECT id FROM `+name+` WHERE sent_at < now() - $1::interval ORDER BY sent_at LIMIT $2 FOR UPDATE SKIP LOCKED))`, keep, stepRows)
	return tag.RowsAffected(), err
}

// revive makes up to stepRows of the entries that were dead by the time at pending again, with no attempts counted.
func (t *table) revive(ctx context.Context, at time.Time) (int64, error) {
	name := t.name.SQL()
	tag, err := t.db.Exec(ctx, `UPDATE `+name+` SET dead_at = NULL, due_at = NULL, attempts = 0 WHERE id = ANY (ARRAY(
		SELECT id FROM `+name+` WHERE dead_at <= $1 ORDER BY dead_at LIMIT $2 FOR UPDATE))`, at, stepRows)
	return tag.RowsAffected(), err
}

func (t *table) backlog(ctx context.Context) (b Backlog, at time.Time, err error) {
	name := t.name.SQL()
	err = t.db.QueryRow(ctx, `SELECT (SELECT count(*) FROM `+name+` WHERE `+pending+`),
		(SELECT count(*) FROM `+name+` WHERE dead_at IS NOT NULL), now()`).Scan(&b.Pending, &b.Dead, &at)
	return b, at, err
}
