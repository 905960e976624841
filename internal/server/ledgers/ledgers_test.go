package ledgers_test

import (
	"context"
	"strings"
	"testing"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/testing/testenv"
)

func TestEachLedgerRemembersAcrossOpenings(t *testing.T) {
	apart := func(url string) ledgers.Options {
		return ledgers.Options{Store: strings.Replace(url, ":test-password", "", 1), Password: "test-password"}
	}
	for name, place := range map[string]func(t *testing.T) ledgers.Options{
		"state":    func(t *testing.T) ledgers.Options { return ledgers.Options{State: t.TempDir()} },
		"redis":    func(t *testing.T) ledgers.Options { return apart(testenv.Redis(t)) },
		"cluster":  func(t *testing.T) ledgers.Options { return apart(testenv.RedisCluster(t)) },
		"sentinel": func(t *testing.T) ledgers.Options { return apart(testenv.RedisSentinel(t)) },
		"postgres": func(t *testing.T) ledgers.Options { return apart(testenv.Postgres(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			options, key := place(t), testenv.Name(t)
			options.AcceptNoPersistence = name == "cluster" || name == "sentinel"
			for _, want := range []gate.Outcome{gate.Ran, gate.Replayed} {
				ledger, err := ledgers.Open(t.Context(), options)
				if err != nil {
					t.Fatal(err)
				}
				g, _ := gate.New(ledger, gate.Options{})
				report, err := g.Do(t.Context(), key, func(context.Context, int64) ([]byte, error) { return nil, nil })
				if closing := ledger.Close(); report.Outcome != want || err != nil || closing != nil {
					t.Fatal(report.Outcome, err, closing)
				}
			}
		})
	}
}

func TestWrongLedgerOptions(t *testing.T) {
	for want, options := range map[string]ledgers.Options{
		"name a place":      {},
		"only one":          {State: "dir", Store: "redis://:secret@host"},
		"must begin with":   {Store: "reddis://:secret@host"},
		"Redis address":     {Store: "redis://:secret@host:port"},
		"PostgreSQL":        {Store: "postgres://user:secret@host:port"},
		"--memory needs":    {Store: "redis://:secret@host", MemoryBytes: 1 << 30},
		"--accept-eviction": {State: "dir", AcceptEviction: true},
		"--store-table":     {State: "dir", Table: "t"},
	} {
		if err := options.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error()+options.String(), "secret") {
			t.Errorf("%s: %v, want %s", options, err, want)
		}
	}
}
