package postgres_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup/gate"
	"example.com/nodup/gate/ledgertest"
	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/postgres"
)

func openLedger(t *testing.T, url, table string) (*postgres.Ledger, *pgxpool.Pool) {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	ledger, err := postgres.OpenLedger(t.Context(), pool, postgres.LedgerOptions{Table: table})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ledger.Close() })
	return ledger, pool
}

func TestLedgerConformance(t *testing.T) {
	ledger, _ := openLedger(t, testenv.Postgres(t), `odd "%s" name`)
	ledgertest.Run(t, func(*testing.T) gate.Ledger { return ledger })
}

func TestLedgerPrunesOnlyWhatHasExpired(t *testing.T) {
	ledger, pool := openLedger(t, testenv.Postgres(t), "")
	const expired = 4500 // more than two statements' worth
	claims := make([]gate.Request, expired+1)
	for i := range claims {
		claims[i] = gate.Request{Op: gate.Claim, Key: gate.Key{ID: strconv.Itoa(i)}, Owner: "a", Lease: time.Millisecond}
	}
	if _, err := ledger.Apply(t.Context(), claims); err != nil {
		t.Fatal(err)
	}
	if _, err := pool.Exec(t.Context(), `UPDATE nodup_gate SET expires_ms = expires_ms - 2 * 3600000 WHERE id <> '0'`); err != nil {
		t.Fatal(err)
	}
	_ = ledger.Close() // lest the background's pruning hold rows that this one would skip
	if err := ledger.Prune(t.Context()); err != nil {
		t.Fatal(err)
	}
	var left []string
	if err := pool.QueryRow(t.Context(), `SELECT array_agg(encode(id, 'escape')) FROM nodup_gate`).Scan(&left); err != nil || len(left) != 1 || left[0] != "0" {
		t.Fatalf("%d rows are left: %v", len(left), err)
	}
}

func TestLedgerRefusesAnotherTable(t *testing.T) {
	_, pool := openLedger(t, testenv.Postgres(t), "")
	if _, err := pool.Exec(t.Context(), `CREATE TABLE orders (id int)`); err != nil {
		t.Fatal(err)
	}
	if _, err := postgres.OpenLedger(t.Context(), pool, postgres.LedgerOptions{Table: "orders"}); err == nil || !strings.Contains(err.Error(), "cannot serve as a ledger") {
		t.Fatal(err)
	}
}

func TestLedgerThroughACrashOfTheServer(t *testing.T) {
	server := testenv.OwnPostgres(t)
	ledger, _ := openLedger(t, server.Addr, "")
	patient, _ := gate.New(ledger, gate.Options{Lease: time.Hour, Patience: time.Minute})
	hasty, _ := gate.New(ledger, gate.Options{Patience: 50 * time.Millisecond})
	forbidden := func(context.Context, int64) ([]byte, error) { return nil, errors.New("the work ran") }

	report, err := patient.Do(t.Context(), "held", func(ctx context.Context, _ int64) ([]byte, error) {
		server.Crash()
		if _, err := hasty.Do(ctx, "other", forbidden); !errors.Is(err, gate.ErrUnavailable) {
			t.Errorf("without the server: %v", err)
		}
		server.Start()
		if _, err := patient.Do(ctx, "held", forbidden); !errors.Is(err, gate.ErrPending) {
			t.Errorf("the claim did not survive: %v", err)
		}
		return []byte("done"), nil
	})
	if report.Outcome != gate.Ran || err != nil {
		t.Fatal(report, err)
	}
	if report, err := patient.Do(t.Context(), "held", forbidden); string(report.Result) != "done" || err != nil {
		t.Fatal(report, err)
	}
}
