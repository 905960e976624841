package plain

import (
	"context"
	"errors"
	"fmt"
)

// maxTransactionBytes bounds the values that a transaction on a shared store reads.
const maxTransactionBytes = 64 << 20

// After either of these errors, the transaction has changed nothing.
var (
	ErrCrossPartition = errors.New("the keys are in different partitions")
	ErrTooLarge       = fmt.Errorf("the keys hold over %d bytes; name fewer at a time", maxTransactionBytes)
)

// A round is one attempt at some transactions. As a [Tx], it reads from the
// store, and notes what the commit has to check and to write.
type round struct {
	ctx       context.Context
	store     Store
	partition string
	now       int64

	fetched map[Key]Entry
	reads   int // calls of Store.Read
	changes map[Key]*Change
	writes  bool
	bytes   int   // of the values in changes
	err     error // of the transaction that is running
}

// fetch reads keys from the store. The first call fixes the round's time.
func (r *round) fetch(keys []Key) error {
	entries, now, err := r.store.Read(r.ctx, keys)
	if err != nil {
		return err
	}
	if r.reads == 0 {
		r.now = now
	}
	r.reads++
	for i, e := range entries {
		r.fetched[keys[i]] = e
	}
	return nil
}

// run calls work, and keeps its writes unless it fails.
func (r *round) run(work func(Tx)) error {
	r.err = nil
	draft := NewDraft(r)
	work(draft)
	for key := range draft.writes {
		r.checkPartition(key)
	}
	if r.err == nil {
		draft.Apply()
	}
	return r.err
}

func (r *round) checkPartition(key Key) {
	if r.store.Partition(key) != r.partition {
		r.err = ErrCrossPartition
	}
}

func (r *round) Now() int64 { return r.now }

func (r *round) Skew() int64 { return 0 }

func (r *round) Get(db uint8, name []byte) (value []byte, expires int64, found bool) {
	var e Entry
	key := Key{db, string(name)}
	switch c := r.changes[key]; {
	case c == nil:
		e = r.read(key)
	case c.Written != nil:
		e = *c.Written
	default:
		e = *c.Read
	}
	return e.Value, e.Expires, e.Found
}

// read returns a key that the round has not looked at before, and notes it for the commit to check. It fetches the key
// if that was not done ahead, since a script may name any key.
func (r *round) read(key Key) Entry {
	r.checkPartition(key)
	if r.bytes > maxTransactionBytes {
		r.err = ErrTooLarge
	}
	if _, fetched := r.fetched[key]; !fetched && r.err == nil {
		r.err = r.fetch([]Key{key})
	}
	if r.err != nil {
		return Entry{}
	}
	e := r.fetched[key]
	r.changes[key] = &Change{Key: key, Read: &e}
	r.bytes += len(e.Value)
	return e
}

func (r *round) Set(db uint8, name, value []byte, expires int64) {
	r.write(Key{db, string(name)}, Entry{Value: value, Expires: expires, Found: true})
}

func (r *round) Expire(db uint8, name []byte, expires int64) {
	value, _, _ := r.Get(db, name)
	r.Set(db, name, value, expires)
}

func (r *round) Delete(db uint8, name []byte) { r.write(Key{db, string(name)}, Entry{}) }

func (r *round) write(key Key, e Entry) {
	if r.changes[key] == nil {
		r.changes[key] = &Change{Key: key}
	}
	r.changes[key].Written = &e
	r.writes = true
	r.bytes += len(e.Value)
}

// commit reports whether the round's transactions took effect. A round that wrote nothing and read the store only once
// saw a single instant, so it needs no check.
func (r *round) commit() (bool, error) {
	if len(r.changes) == 0 || !r.writes && r.reads == 1 {
		return true, nil
	}
	changes := make([]Change, 0, len(r.changes))
	for _, c := range r.changes {
		changes = append(changes, *c)
	}
	return r.store.Commit(r.ctx, changes)
}
