package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/gate"
)

// Scan visits the record of every key that has not expired.
func (l *Ledger) Scan(ctx context.Context, visit func(gate.Key, gate.Record) error) error {
	rows, _ := l.db.Query(ctx, `SELECT namespace, id, token, owner, fingerprint, done, result, until_ms FROM `+l.table+` WHERE expires_ms > `+nowMillis)
	var namespace, id, owner []byte
	var r gate.Record
	_, err := pgx.ForEachRow(rows, []any{&namespace, &id, &r.Token, &owner, &r.Fingerprint, &r.Done, &r.Result, &r.Until}, func() error {
		r.Owner = string(owner)
		return visit(gate.Key{Namespace: string(namespace), ID: string(id)}, r)
	})
	return err
}

// Edit calls edit with the record of each of keys, which must differ, and stores those that it reports as changed.
// The record may have expired. If another writer comes between, edit is called again for that key.
func (l *Ledger) Edit(ctx context.Context, keys []gate.Key, edit func(i int, r *gate.Record, now time.Time) (changed bool)) error {
	rows := make([]*ledgerRow, len(keys))
	indexByKey := map[gate.Key]int{}
	for i, key := range keys {
		rows[i] = &ledgerRow{key: key}
		indexByKey[key] = i
	}
	return l.update(ctx, rows, func(row *ledgerRow, now time.Time) bool {
		return edit(indexByKey[row.key], &row.Record, now)
	})
}
