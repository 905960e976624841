// Package bloom is nodup's approximate store. It keeps any key in about five
// bytes of memory, and in return drops new events at a stated rate, without
// trace. Do not use it for money, or wherever a lost event matters.
//
// It lets no duplicate through. Keys are forgotten a bucket of time at once, so
// one may linger past its horizon by less than an eighth of the TTL that it was
// remembered under.
//
// Nothing is durable until a checkpoint: after a crash, or a Close without one,
// the store reopens exactly as its last checkpoint left it.
package bloom

import (
	"errors"
	"fmt"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/store/buckets"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

var format = manifest.Format{Kind: "bloom", Version: 1}

// Defaults for [Options].
const (
	DefaultFalseDropRate = 1e-6
	DefaultCapacity      = 10_000_000
)

// Options configure a store. The zero value remembers keys for ever.
type Options struct {
	// Horizon may differ from the last one: a shorter horizon applies at once, to
	// whole buckets, and a longer one revives no key that was forgotten.
	Horizon nodup.Horizon
	// FalseDropRate bounds the chance that a new event is found Duplicate, however
	// full the store is. It is from 1e-18 to 0.1. A higher rate than the last applies
	// to new filters. A lower one is refused, since the old filters cannot keep it.
	FalseDropRate float64
	// Capacity is how many distinct keys are expected within one horizon. More
	// cost memory and speed. A capacity other than the last applies to new buckets.
	Capacity int64
	// Counting allows [Store.Forget], for five times the memory. A store keeps it for life.
	Counting bool
	// MemoryBytes limits the filters. Outgrowing it is an error. Zero means 4 GiB.
	MemoryBytes int64
	// Scratch leaves the directory as it is, even while another process uses it.
	// The store starts from the last checkpoint there, if any. Checkpoints do nothing.
	Scratch bool
	// FS is the file system. Nil means the operating system's.
	FS vfs.FS
}

// A Store remembers keys in Bloom filters. Its methods are for one goroutine at
// a time. After an error it refuses further work: close it, and open it again.
type Store struct {
	buckets *buckets.Store
	kind    *kind
}

var _ nodup.Store = (*Store)(nil)

// Open opens the store in dir, creating it if need be, and locks it. With an
// empty dir the store is temporary.
func Open(dir string, o Options) (*Store, error) {
	want, err := newSettings(o)
	if err != nil {
		return nil, err
	}
	k := &kind{settings: want}
	b, err := buckets.Open(dir, buckets.Config{
		Format: format, Kind: k, Settings: &k.settings,
		Horizon: o.Horizon, MemoryBytes: o.MemoryBytes, Scratch: o.Scratch, FS: o.FS,
	})
	if err != nil {
		return nil, err
	}
	if err := k.allow(want); err != nil {
		return nil, errors.Join(fmt.Errorf("open state %s: %w", dir, err), b.Close())
	}
	want.Seed = k.Seed
	if want != k.settings {
		k.settings = want
		b.Reconfigured()
	}
	return &Store{b, k}, nil
}

// Decide implements [nodup.Store]. It leaves Event.First alone. If it fails, no verdict in events counts.
func (s *Store) Decide(now time.Time, events []nodup.Event) error {
	return s.buckets.Decide(now, events)
}

// EstimatedFalseDrops is the expected number of new events dropped since Open,
// given how full the filters were when each came.
func (s *Store) EstimatedFalseDrops() float64 { return s.buckets.FalseDrops() }

// Forget makes key's next event new. It needs Options.Counting, and is durable
// from the next checkpoint.
//
// Forgetting a key that the store does not hold does nothing, unless a filter
// mistakes it for one that it does, as happens at the false-drop rate. Keys that
// share its counters may then be forgotten too: their duplicates would pass,
// but no new event is dropped for it.
func (s *Store) Forget(key []byte) error {
	if !s.kind.Counting {
		return errors.New("only a counting Bloom store can forget a key")
	}
	return s.buckets.Forget(key)
}

// Recall implements [nodup.Recaller].
func (s *Store) Recall(key []byte) (nodup.Memory, bool, error) { return s.buckets.Recall(key) }

// Prepare implements [nodup.Store]. It never waits for the disk to sync.
func (s *Store) Prepare() (nodup.Commit, error) { return s.buckets.Prepare() }

// Position implements [nodup.Store].
func (s *Store) Position() []byte { return s.buckets.Position() }

// Checkpoint makes everything so far durable, together with position. Call it
// only after the events that were passed on have been delivered.
func (s *Store) Checkpoint(position []byte) error { return s.buckets.Checkpoint(position) }

// Size measures the store as it is now: on disk or, if it is temporary, in memory.
// written grows by what checkpoints save, and starts again when the state is compacted.
func (s *Store) Size() (keys, bytes, written int64) { return s.buckets.Size() }

// Close releases the store. What was decided since the last checkpoint is
// forgotten. If nothing was, Close first compacts the state.
func (s *Store) Close() error { return s.buckets.Close() }

// Stats describe a store at its last checkpoint: its FormatVersion, Keys,
// Buckets, DiskBytes, TTL and Position, and the options that it was given.
type Stats struct {
	buckets.Stats
	FalseDropRate float64
	Capacity      int64
	Counting      bool
}

// ReadStats describes the store in dir, which may be in use. A nil fs is the operating system's.
func ReadStats(fs vfs.FS, dir string) (Stats, error) {
	var saved settings
	stats, err := buckets.ReadStats(format, fs, dir, &saved)
	return Stats{stats, saved.Rate, saved.Capacity, saved.Counting}, err
}

// Verify reads every byte of the last checkpoint in dir, which may be in use.
// A nil fs is the operating system's.
func Verify(fs vfs.FS, dir string) error { return buckets.Verify(format, fs, dir) }
