package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/postgres"
)

func TestOutboxKeepsWhatCommitsInOrder(t *testing.T) {
	ctx, conn := t.Context(), testenv.Connect(t, testenv.Postgres(t))
	outbox, err := postgres.OpenOutbox(ctx, conn, "outbox")
	if err != nil {
		t.Fatal(err)
	}
	messages := make([]postgres.Message, 20_000)
	for i := range messages {
		messages[i] = postgres.Message{Key: "it's", Payload: fmt.Appendf(nil, `{"z": %d.50,  "a":"\u0000"}`, i)}
	}
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			return outbox.Add(ctx, savepoint, messages[0], postgres.Message{Payload: []byte("{")})
		}) == nil {
			t.Error("a payload that is not JSON was taken")
		}
		return outbox.Add(ctx, tx, messages...)
	})
	if err != nil {
		t.Fatal(err)
	}
	var payloads []string
	var ids int
	err = conn.QueryRow(ctx, `SELECT array_agg(payload::text ORDER BY id), count(DISTINCT delivery_id) FROM outbox WHERE key = 'it''s'`).Scan(&payloads, &ids)
	if err != nil || len(payloads) != len(messages) || ids != len(messages) {
		t.Fatalf("%d entries with %d ids, want %d; %v", len(payloads), ids, len(messages), err)
	}
	for i, m := range messages {
		if payloads[i] != string(m.Payload) {
			t.Fatalf("entry %d is %s, want %s", i, payloads[i], m.Payload)
		}
	}
}

func TestOutboxRefusesAnotherTable(t *testing.T) {
	conn := testenv.Connect(t, testenv.Postgres(t))
	if _, err := conn.Exec(t.Context(), `CREATE TABLE orders (id int, payload json)`); err != nil {
		t.Fatal(err)
	}
	if _, err := postgres.OpenOutbox(t.Context(), conn, "orders"); err == nil || !strings.Contains(err.Error(), "lacks the columns key, delivery_id, ") {
		t.Errorf("got %v", err)
	}
}

func TestOutboxesAreCreatedAtOnce(t *testing.T) {
	url := testenv.Postgres(t)
	var group errgroup.Group
	for i := range 6 {
		conn := testenv.Connect(t, url)
		group.Go(func() error {
			_, err := postgres.OpenOutbox(t.Context(), conn, fmt.Sprint("outbox", i%2))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func TestHeadersNeedTheirColumn(t *testing.T) {
	ctx, url := t.Context(), testenv.Postgres(t)
	owner := &bench{T: t, conn: testenv.Connect(t, url)}
	_, err := postgres.OpenOutbox(ctx, owner.conn, "o")
	owner.must(err)
	guestURL, guest := testenv.Guest(t, url)
	owner.exec("ALTER TABLE o DROP headers; GRANT INSERT ON o TO " + guest)

	conn := testenv.Connect(t, guestURL)
	outbox, err := postgres.OpenOutbox(ctx, conn, "o")
	owner.must(err)
	add := func(headers map[string]string) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			return outbox.Add(ctx, tx, postgres.Message{Payload: []byte("1"), Headers: headers})
		})
	}
	owner.must(add(nil))
	if err := add(map[string]string{"a": "b"}); !strings.Contains(fmt.Sprint(err), "ADD COLUMN IF NOT EXISTS headers jsonb;") {
		t.Errorf("got %v", err)
	}
	_, err = postgres.OpenOutbox(ctx, owner.conn, "o")
	owner.must(err)
	owner.must(add(map[string]string{"a": "b"}))
}
