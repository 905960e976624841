package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/server/plain"
)

// A name can be too long for an index, so a row's key is the SHA-256 of its database and name.
const plainTable = `CREATE TABLE %[1]s (
	digest bytea PRIMARY KEY,
	db smallint NOT NULL,
	name bytea NOT NULL,
	value bytea NOT NULL,
	expires_ms bigint NOT NULL
);
CREATE INDEX ON %[1]s (expires_ms);
COMMENT ON TABLE %[1]s IS 'nodup plain keys, format version 1'`

// nowMillis is the server's time during a statement.
const nowMillis = `floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint`

// plainTableOf names the table of plain keys after the ledger's.
func plainTableOf(ledger pg.Name) pg.Name {
	const suffix = "_keys"
	if len(ledger.Table)+len(suffix) > pg.MaxNameBytes {
		// PostgreSQL would cut the name off, perhaps to that of another ledger.
		return pg.Name{Schema: ledger.Schema, Table: fmt.Sprintf("nodup_%.16x%s", sha256.Sum256([]byte(ledger.Table)), suffix)}
	}
	return pg.Name{Schema: ledger.Schema, Table: ledger.Table + suffix}
}

// PlainKeys returns the keys that "nodup serve" keeps beside the leases. Their table is created by the first write.
func (l *Ledger) PlainKeys() plain.Store { return plainStore{l.pool, l.plain} }

// A plainStore leaves nothing in a session, so it works through a pooler in transaction mode.
type plainStore struct {
	pool  *pgxpool.Pool
	table pg.Name
}

func digestOf(key plain.Key) []byte {
	digest := sha256.Sum256(append([]byte{key.DB}, key.Name...))
	return digest[:]
}

func (plainStore) Partition(plain.Key) string { return "" }

// liveRow joins each k.digest to its row t, unless that has expired. The LIMIT keeps it to one look in the index.
func (s plainStore) liveRow() string {
	return ` LEFT JOIN LATERAL (SELECT value, expires_ms FROM ` + s.table.SQL() + ` t
		WHERE t.digest = k.digest AND t.expires_ms >= ` + nowMillis + ` LIMIT 1) t ON true `
}

func (s plainStore) Read(ctx context.Context, keys []plain.Key) (entries []plain.Entry, now int64, err error) {
	digests := make([][]byte, len(keys))
	for i, key := range keys {
		digests[i] = digestOf(key)
	}
	rows, _ := s.pool.Query(ctx, `SELECT `+nowMillis+`, value, coalesce(expires_ms, 0), expires_ms IS NOT NULL FROM (
			SELECT n, value, expires_ms, sum(octet_length(value)) OVER (ORDER BY n) AS bytes
			FROM unnest($1::bytea[]) WITH ORDINALITY AS k(digest, n)`+s.liveRow()+`
		) found WHERE coalesce(bytes, 0) <= $2::bigint ORDER BY n`, digests, int64(plain.MaxReadBytes))
	var e plain.Entry
	_, err = pgx.ForEachRow(rows, []any{&now, &e.Value, &e.Expires, &e.Found}, func() error {
		entries = append(entries, e)
		return nil
	})
	if pg.Code(err) == pg.NoTable || err == nil && len(keys) == 0 {
		entries = make([]plain.Entry, len(keys))
		err = s.pool.QueryRow(ctx, `SELECT `+nowMillis).Scan(&now)
	}
	return entries, now, err
}

// Commit is one round trip. An absent key has no row to lock, so it takes advisory locks, in order, each
// of which stands for many keys. The statement after them then sees every commit that came before.
func (s plainStore) Commit(ctx context.Context, changes []plain.Change) (committed bool, err error) {
	var locks []int32
	var read, written plainColumns
	for _, c := range changes {
		digest := digestOf(c.Key)
		locks = append(locks, int32(digest[0]))
		if c.Read != nil {
			read.add(digest, plain.Key{}, *c.Read)
		}
		if c.Written != nil {
			written.add(digest, c.Key, *c.Written)
		}
	}
	var batch pgx.Batch
	batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	batch.Queue(`SELECT count(pg_advisory_xact_lock(hashtext($1), n)) FROM (SELECT DISTINCT unnest($2::int[]) AS n ORDER BY n) locks`, s.table.SQL(), locks)
	batch.Queue(`WITH verdict AS (
			SELECT NOT EXISTS (SELECT FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) AS k(digest, value, expires_ms)`+s.liveRow()+`
				WHERE k.expires_ms <> coalesce(t.expires_ms, 0) OR k.value <> coalesce(t.value, '')) AS unchanged
		), written AS (
			SELECT w.* FROM verdict, unnest($4::bytea[], $5::smallint[], $6::bytea[], $7::bytea[], $8::bigint[]) AS w(digest, db, name, value, expires_ms)
			WHERE unchanged
		), deleted AS (
			DELETE FROM `+s.table.SQL()+` WHERE digest = ANY (ARRAY(SELECT digest FROM written WHERE expires_ms = 0))
		), stored AS (
			INSERT INTO `+s.table.SQL()+` (digest, db, name, value, expires_ms) SELECT * FROM written WHERE expires_ms <> 0
			ON CONFLICT (digest) DO UPDATE SET value = excluded.value, expires_ms = excluded.expires_ms
		) SELECT unchanged FROM verdict`,
		read.digests, read.values, read.expiries, written.digests, written.dbs, written.names, written.values, written.expiries,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&committed) })
	batch.Queue(`COMMIT`)
	// After an error the transaction is left open, and the pool closes its connection.
	err = s.pool.SendBatch(ctx, &batch).Close()
	if pg.Code(err) == pg.NoTable {
		return false, pg.Ensure(ctx, s.pool, s.table, fmt.Sprintf(plainTable, s.table.SQL()))
	}
	return committed && err == nil, err
}

// plainColumns are entries as a statement takes them. An absent key has the expiry 0.
type plainColumns struct {
	digests, names, values [][]byte
	dbs                    []int16
	expiries               []int64
}

func (c *plainColumns) add(digest []byte, key plain.Key, e plain.Entry) {
	if e.Value == nil {
		e.Value = []byte{} // Nil would be sent as NULL.
	}
	c.digests = append(c.digests, digest)
	c.dbs = append(c.dbs, int16(key.DB))
	c.names = append(c.names, []byte(key.Name))
	c.values = append(c.values, e.Value)
	c.expiries = append(c.expiries, e.Expires)
}

func (s plainStore) Scan(ctx context.Context, visit func(plain.Key, plain.Entry) error) error {
	rows, _ := s.pool.Query(ctx, `SELECT db, name, value, expires_ms FROM `+s.table.SQL()+` WHERE expires_ms >= `+nowMillis)
	var db uint8
	var name []byte
	e := plain.Entry{Found: true}
	_, err := pgx.ForEachRow(rows, []any{&db, &name, &e.Value, &e.Expires}, func() error {
		return visit(plain.Key{DB: db, Name: string(name)}, e)
	})
	if pg.Code(err) == pg.NoTable {
		return nil
	}
	return err
}
