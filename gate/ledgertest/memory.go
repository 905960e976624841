// Package ledgertest holds the tests that every [gate.Ledger] must pass, and a ledger in memory for other tests.
package ledgertest

import (
	"bytes"
	"context"
	"sync"
	"time"

	"example.com/nodup/gate"
)

// Memory is a ledger for tests: it is not durable, and never frees a key. The zero value is ready.
type Memory struct {
	// Now is its clock, if set.
	Now func() time.Time

	mu      sync.Mutex
	records map[gate.Key]gate.Record
}

// Apply implements [gate.Ledger].
func (m *Memory) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if err := gate.Check(requests...); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = map[gate.Key]gate.Record{}
	}
	now := time.Now
	if m.Now != nil {
		now = m.Now
	}
	replies := make([]gate.Reply, len(requests))
	for i, q := range requests {
		q.Fingerprint = bytes.Clone(q.Fingerprint)
		q.Result = bytes.Clone(q.Result)
		record := m.records[q.Key]
		replies[i], _ = record.Apply(now(), &q)
		replies[i].Result = bytes.Clone(replies[i].Result)
		m.records[q.Key] = record
	}
	return replies, nil
}

// Func makes a function a ledger, to put faults in front of another.
type Func func(ctx context.Context, requests []gate.Request) ([]gate.Reply, error)

// Apply implements [gate.Ledger].
func (f Func) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	return f(ctx, requests)
}
