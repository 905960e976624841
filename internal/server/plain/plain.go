// Package plain is the contract between the commands on plain keys, which have a value and an
// expiry as in Redis, and the places that keep them: the embedded ledger, PostgreSQL and Redis.
package plain

import (
	"context"
	"math"
)

// Forever is the expiry of a key that has none. Other expiries are the last
// millisecond, since the Unix epoch, in which the key exists.
const Forever = math.MaxInt64

// Databases is the number of databases. Each has its own separate keys.
const Databases = 16

// A Tx reads and writes keys during one transaction. Its methods return no errors: after
// a fault their answers mean nothing, and the transaction fails.
type Tx interface {
	// Now is the time of the transaction, in milliseconds since the Unix epoch.
	Now() int64
	// Skew is how many milliseconds Now is ahead of the machine's clock, which happens when that clock is set back.
	Skew() int64
	// Get returns a value that is read-only, and valid until the next call.
	Get(db uint8, key []byte) (value []byte, expires int64, found bool)
	// Set must not be given a value that Get returned.
	Set(db uint8, key, value []byte, expires int64)
	// Expire gives another expiry to a key that Get has found.
	Expire(db uint8, key []byte, expires int64)
	Delete(db uint8, key []byte)
}

// A Key names a plain key.
type Key struct {
	DB   uint8
	Name string
}

// An Entry is what a key holds. The zero Entry is that of an absent key.
type Entry struct {
	Value   []byte
	Expires int64
	Found   bool
}

// A Change is what a transaction did with one key.
type Change struct {
	Key Key
	// Read is what the transaction found, or nil if it did not look.
	Read *Entry
	// Written is what it left, or nil if it only looked.
	Written *Entry
}

// MaxReadBytes bounds the values that one [Store.Read] returns.
const MaxReadBytes = 16 << 20

// A Store keeps plain keys for several servers. It knows no commands.
type Store interface {
	// Partition names the part of the store that has a key. One call of Read or Commit stays within one partition.
	Partition(key Key) string
	// Read returns the keys' entries at one instant, and the store's time. It leaves out those
	// that follow the first [MaxReadBytes] of values.
	Read(ctx context.Context, keys []Key) (entries []Entry, now int64, err error)
	// Commit makes all the writes if every key still holds what was read, and otherwise none.
	// It must never send them twice: a repeat would take its own writes for another's.
	Commit(ctx context.Context, changes []Change) (committed bool, err error)
	// Scan visits every key that exists from its start to its end, some perhaps twice.
	Scan(ctx context.Context, visit func(Key, Entry) error) error
}
