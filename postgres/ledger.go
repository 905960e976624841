package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup/gate"
	"example.com/nodup/internal/connector/pg"
)

// LedgerOptions configure a [Ledger].
type LedgerOptions struct {
	// Table is "table" or "schema.table". It defaults to nodup_gate.
	Table string
	// Log receives failures to delete expired rows. It defaults to [slog.Default].
	Log *slog.Logger
}

// A Ledger is a [gate.Ledger] in a table. Leases and TTLs follow the server's clock.
//
// It reads a batch's rows, decides, and writes those that changed unless someone
// else has written them since; those it decides again. So it holds no lock between
// statements, and a client that stalls holds nobody up.
type Ledger struct {
	pool    *pgxpool.Pool
	db      DB      // the pool, with no prepared statements
	table   string  // quoted
	plain   pg.Name // the table of plain keys, which need not exist
	stop    context.CancelFunc
	stopped chan struct{}
}

const ledgerTable = `CREATE TABLE %[1]s (
	namespace bytea NOT NULL,
	id bytea NOT NULL,
	revision bigint NOT NULL,
	token bigint NOT NULL,
	owner bytea,
	fingerprint bytea,
	done boolean NOT NULL,
	result bytea,
	until_ms bigint NOT NULL,
	expires_ms bigint NOT NULL,
	PRIMARY KEY (namespace, id)
);
CREATE INDEX ON %[1]s (expires_ms);
COMMENT ON TABLE %[1]s IS 'nodup gate ledger, format version 1'`

// OpenLedger finds the ledger's table, and creates it if it is absent. Until it is
// closed, the ledger deletes expired rows in the background. The pool stays the caller's.
func OpenLedger(ctx context.Context, pool *pgxpool.Pool, options LedgerOptions) (*Ledger, error) {
	db := pg.Unprepared(pool)
	name, _, err := pg.Resolve(ctx, db, cmp.Or(options.Table, "nodup_gate"))
	if err != nil {
		return nil, err
	}
	if err := pg.Ensure(ctx, db, name, fmt.Sprintf(ledgerTable, name.SQL())); err != nil {
		return nil, err
	}
	l := &Ledger{pool: pool, db: db, table: name.SQL(), plain: plainTableOf(name), stopped: make(chan struct{})}
	if _, err := l.read(ctx, nil); err != nil {
		return nil, fmt.Errorf("table %s cannot serve as a ledger: %w", name, err)
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.keepPruning(ctx, cmp.Or(options.Log, slog.Default()))
	return l, nil
}

// Close stops the deleting of expired rows.
func (l *Ledger) Close() error {
	l.stop()
	<-l.stopped
	return nil
}

// A ledgerRow is a key, and the requests of a batch that are for it.
type ledgerRow struct {
	key gate.Key
	gate.Record
	// revision rises by one with each write. It starts at random, so that two writers who both found the key
	// absent do not take each other's row for the one that they read.
	revision int64
	requests []int
}

// ledgerBatch keeps a statement under PostgreSQL's limit of 1 GiB, even if every result has the largest size.
const ledgerBatch = 256

// Apply implements [gate.Ledger]. A batch takes one statement if nothing changes, and usually two otherwise.
func (l *Ledger) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if err := gate.Check(requests...); err != nil {
		return nil, err
	}
	replies := make([]gate.Reply, len(requests))
	for from := 0; from < len(requests); from += ledgerBatch {
		to := min(from+ledgerBatch, len(requests))
		if err := l.apply(ctx, requests[from:to], replies[from:to]); err != nil {
			return nil, fmt.Errorf("postgres: %w", err)
		}
	}
	return replies, nil
}

func (l *Ledger) apply(ctx context.Context, requests []gate.Request, replies []gate.Reply) error {
	var rows []*ledgerRow
	byKey := map[gate.Key]*ledgerRow{}
	for i, q := range requests {
		if byKey[q.Key] == nil {
			byKey[q.Key] = &ledgerRow{key: q.Key}
			rows = append(rows, byKey[q.Key])
		}
		byKey[q.Key].requests = append(byKey[q.Key].requests, i)
	}
	return l.update(ctx, rows, func(row *ledgerRow, now time.Time) (changed bool) {
		for _, i := range row.requests {
			reply, changes := row.Apply(now, &requests[i])
			reply.Result = bytes.Clone(reply.Result) // It may be an earlier request's.
			replies[i] = reply
			changed = changed || changes
		}
		return changed
	})
}

// update reads rows, calls edit with each, and stores those that it reports as changed.
// It does so again for any row that another writer changed in between.
func (l *Ledger) update(ctx context.Context, rows []*ledgerRow, edit func(row *ledgerRow, now time.Time) (changed bool)) error {
	for len(rows) > 0 {
		now, err := l.read(ctx, rows)
		if err != nil {
			return err
		}
		changed := map[gate.Key]*ledgerRow{}
		for _, row := range rows {
			if edit(row, now) {
				changed[row.key] = row
			}
		}
		rows, err = l.write(ctx, now, changed)
		if err != nil {
			return err
		}
	}
	return nil
}

// read fills rows in, and returns the server's time.
func (l *Ledger) read(ctx context.Context, rows []*ledgerRow) (now time.Time, err error) {
	namespaces, ids := make([][]byte, len(rows)), make([][]byte, len(rows))
	for i, row := range rows {
		namespaces[i] = []byte(row.key.Namespace)
		ids[i] = []byte(row.key.ID)
	}
	// The LIMIT keeps this to one index lookup for each key, however small the table was when it was planned.
	found, _ := l.db.Query(ctx, `SELECT statement_timestamp(), k.n, coalesce(revision, -1), coalesce(token, 0),
			owner, fingerprint, done IS TRUE, result, coalesce(until_ms, 0)
		FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS k(namespace, id, n)
		LEFT JOIN LATERAL (SELECT * FROM `+l.table+` t WHERE t.namespace = k.namespace AND t.id = k.id LIMIT 1) t ON true`, namespaces, ids)
	var n int
	var revision int64
	var owner []byte
	var r gate.Record
	_, err = pgx.ForEachRow(found, []any{&now, &n, &revision, &r.Token, &owner, &r.Fingerprint, &r.Done, &r.Result, &r.Until}, func() error {
		r.Owner = string(owner)
		if revision < 0 {
			revision = rand.Int64N(1 << 62)
		}
		rows[n-1].Record = r
		rows[n-1].revision = revision
		return nil
	})
	return now, err
}

// write stores rows that were read at the given time, and returns those that it could not store because they have
// changed since. Every writer locks its rows in the order of their keys, so none deadlock.
func (l *Ledger) write(ctx context.Context, read time.Time, rows map[gate.Key]*ledgerRow) ([]*ledgerRow, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	var namespaces, ids, owners, fingerprints, results [][]byte
	var revisions, tokens, untils, expiries []int64
	var dones []bool
	for key, r := range rows {
		namespaces = append(namespaces, []byte(key.Namespace))
		ids = append(ids, []byte(key.ID))
		revisions = append(revisions, r.revision+1)
		tokens = append(tokens, r.Token)
		owners = append(owners, []byte(r.Owner))
		fingerprints = append(fingerprints, r.Fingerprint)
		dones = append(dones, r.Done)
		results = append(results, r.Result)
		untils = append(untils, r.Until)
		expiries = append(expiries, r.Expires())
	}
	written, _ := l.db.Query(ctx, `INSERT INTO `+l.table+` AS t (namespace, id, revision, token, owner, fingerprint, done, result, until_ms, expires_ms)
		SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[], $7::boolean[], $8::bytea[], $9::bigint[], $10::bigint[])
		WHERE statement_timestamp() < $11 ORDER BY 1, 2
		ON CONFLICT (namespace, id) DO UPDATE SET revision = excluded.revision, token = excluded.token, owner = excluded.owner,
			fingerprint = excluded.fingerprint, done = excluded.done, result = excluded.result, until_ms = excluded.until_ms, expires_ms = excluded.expires_ms
		WHERE t.revision = excluded.revision - 1
		RETURNING namespace, id`,
		namespaces, ids, revisions, tokens, owners, fingerprints, dones, results, untils, expiries, read.Add(pruneDelay))
	var namespace, id []byte
	_, err := pgx.ForEachRow(written, []any{&namespace, &id}, func() error {
		delete(rows, gate.Key{Namespace: string(namespace), ID: string(id)})
		return nil
	})
	return slices.Collect(maps.Values(rows)), err
}
