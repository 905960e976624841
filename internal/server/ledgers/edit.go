package ledgers

import (
	"bytes"
	"context"
	"slices"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/server/plain"
)

// A Name identifies the key of a lease, or a plain key. A lease and a plain key never collide, even if they are spelt
// alike.
type Name struct {
	Plain bool
	// DB is a plain key's database.
	DB uint8
	// Key has no namespace if it is plain.
	Key gate.Key
}

// An Entry is what a gate knows of one key.
type Entry struct {
	Name
	// Record is set only for a lease.
	Record gate.Record
	// Value and Expires are set only for a plain key. Expires is in milliseconds since the Unix epoch, or [plain.Forever].
	Value   []byte
	Expires int64
}

// LeaseEntry returns the entry of a lease's key. It shares no bytes with r.
func LeaseEntry(key gate.Key, r gate.Record) Entry {
	r.Fingerprint = bytes.Clone(r.Fingerprint)
	r.Result = bytes.Clone(r.Result)
	return Entry{Name: Name{Key: key}, Record: r}
}

// PlainEntry returns the entry of a plain key. It shares no bytes with e.
func PlainEntry(key plain.Key, e plain.Entry) Entry {
	return Entry{Name: Name{Plain: true, DB: key.DB, Key: gate.Key{ID: key.Name}}, Value: bytes.Clone(e.Value), Expires: e.Expires}
}

// isVacant reports whether a claim would find nothing in r: it was released, or has expired.
func isVacant(r *gate.Record, now time.Time) bool {
	return r.Owner == "" && !r.Done || now.UnixMilli() >= r.Expires()
}

// An Action is what an operator does to a key.
type Action uint8

// The actions.
const (
	look Action = iota
	forget
	add // unless the gate has the key already
)

// An Edit is one action on several keys, which must differ. Only add needs more of an entry than its name.
type Edit struct {
	Action  Action
	Entries []Entry
}

// An Outcome is what an edit found and did at one key.
type Outcome struct {
	Before         Entry
	Found, Changed bool
}

// An editor edits the keys of any kind of ledger. Its two functions may call edit more than once for a key, and only
// the last call counts.
type editor struct {
	leases func(ctx context.Context, keys []gate.Key, edit func(i int, r *gate.Record, now time.Time) bool) error
	plain  func(ctx context.Context, keys []plain.Key, edit func(i int, tx plain.Tx)) error
}

func (e editor) apply(ctx context.Context, edit Edit) ([]Outcome, error) {
	var leaseKeys []gate.Key
	var plainKeys []plain.Key
	var leasePlaces, plainPlaces []int
	for i, entry := range edit.Entries {
		if entry.Plain {
			plainKeys = append(plainKeys, plain.Key{DB: entry.DB, Name: entry.Key.ID})
			plainPlaces = append(plainPlaces, i)
		} else {
			leaseKeys = append(leaseKeys, entry.Key)
			leasePlaces = append(leasePlaces, i)
		}
	}
	outcomes := make([]Outcome, len(edit.Entries))
	err := e.leases(ctx, leaseKeys, func(i int, r *gate.Record, now time.Time) bool {
		place := leasePlaces[i]
		outcomes[place] = editLease(edit.Action, &edit.Entries[place], r, now)
		return outcomes[place].Changed
	})
	if err != nil {
		return nil, err
	}
	err = e.plain(ctx, plainKeys, func(i int, tx plain.Tx) {
		place := plainPlaces[i]
		outcomes[place] = editPlain(edit.Action, &edit.Entries[place], tx)
	})
	return outcomes, err
}

func editLease(action Action, entry *Entry, r *gate.Record, now time.Time) (o Outcome) {
	o.Found = !isVacant(r, now)
	if o.Found && action != add {
		o.Before = LeaseEntry(entry.Key, *r)
	}
	switch {
	case action == forget && o.Found:
		// This is a release. The token stays, so that the next one is above it.
		*r = gate.Record{Token: r.Token, Until: now.UnixMilli()}
		o.Changed = true
	case action == add && !o.Found && !isVacant(&entry.Record, now):
		token := max(r.Token, entry.Record.Token)
		*r = entry.Record
		r.Token = token
		o.Changed = true
	}
	return o
}

func editPlain(action Action, entry *Entry, tx plain.Tx) (o Outcome) {
	name := []byte(entry.Key.ID)
	value, expires, found := tx.Get(entry.DB, name)
	o.Found = found
	if found && action != add {
		o.Before = Entry{Name: entry.Name, Value: bytes.Clone(value), Expires: shifted(expires, -tx.Skew())}
	}
	wanted := shifted(entry.Expires, tx.Skew())
	switch {
	case action == forget && found:
		tx.Delete(entry.DB, name)
		o.Changed = true
	case action == add && !found && wanted >= tx.Now():
		tx.Set(entry.DB, name, entry.Value, wanted)
		o.Changed = true
	}
	return o
}

// shifted adds millis to an expiry, to convert it between the machine's clock and the ledger's. It leaves
// [plain.Forever] as it is, and never turns another expiry into that.
func shifted(expires, millis int64) int64 {
	if expires == plain.Forever {
		return expires
	}
	return min(expires, plain.Forever-1-max(millis, 0)) + millis
}

// localEditor edits an embedded ledger, or a view of one, through its transactions.
func localEditor(transact func(context.Context, func(*embedded.Tx)) error) editor {
	return editor{
		leases: func(ctx context.Context, keys []gate.Key, edit func(int, *gate.Record, time.Time) bool) error {
			return transact(ctx, func(tx *embedded.Tx) {
				for i, key := range keys {
					tx.Edit(key, func(r *gate.Record, now time.Time) bool { return edit(i, r, now) })
				}
			})
		},
		plain: func(ctx context.Context, keys []plain.Key, edit func(int, plain.Tx)) error {
			return transact(ctx, func(tx *embedded.Tx) {
				for i := range keys {
					edit(i, tx)
				}
			})
		},
	}
}

// sharedEditor edits a ledger in PostgreSQL or Redis.
func sharedEditor(ledger sharedLedger) editor {
	store := ledger.PlainKeys()
	editPlain := func(ctx context.Context, keys []plain.Key, edit func(int, plain.Tx)) error {
		shared := plain.NewShared(store)
		defer shared.Close()
		for from := 0; from < len(keys); {
			// One transaction takes the keys up to the first of another partition.
			partition := store.Partition(keys[from])
			count := slices.IndexFunc(keys[from:], func(key plain.Key) bool { return store.Partition(key) != partition })
			if count < 0 {
				count = len(keys) - from
			}
			err := shared.Transact(ctx, keys[from:from+count], func(tx plain.Tx) {
				for i := range count {
					edit(from+i, tx)
				}
			})
			if err != nil {
				return err
			}
			from += count
		}
		return nil
	}
	return editor{leases: ledger.Edit, plain: editPlain}
}
