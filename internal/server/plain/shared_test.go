package plain

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// Package resp tests the commands on the real stores.

// A stalledStore is empty, and answers no read until it is resumed.
type stalledStore struct {
	Store
	resume  chan struct{}
	written []Key
}

func (*stalledStore) Partition(Key) string { return "" }

func (s *stalledStore) Read(_ context.Context, keys []Key) ([]Entry, int64, error) {
	<-s.resume
	return make([]Entry, len(keys)), 1, nil
}

func (s *stalledStore) Commit(_ context.Context, changes []Change) (bool, error) {
	for _, c := range changes {
		s.written = append(s.written, c.Key)
	}
	return true, nil
}

// Its work would otherwise write replies while the connection has gone on to other commands.
func TestATransactionThatTimedOutNeverRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &stalledStore{resume: make(chan struct{})}
		shared := NewShared(store)
		defer shared.Close()
		set := func(name string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return shared.Transact(ctx, nil, func(tx Tx) { tx.Set(0, []byte(name), nil, Forever) })
		}
		for _, name := range []string{"in the stalled round", "behind it"} {
			if err := set(name); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: %v", name, err)
			}
		}
		close(store.resume)
		if err := set("later"); err != nil || len(store.written) != 1 || store.written[0].Name != "later" {
			t.Errorf("wrote %v: %v", store.written, err)
		}
	})
}
