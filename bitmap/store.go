// Package bitmap is nodup's store for integer ids. It keeps them in memory, in
// Roaring bitmaps, where dense ids cost less than two bits each.
//
// Keys are built by [nodup.AppendKeyPart]. The last part is the id: a 64-bit
// integer in plain decimal, signed or unsigned. The parts before it are its
// scope. Both are compared in full, and any other key is Invalid.
//
// Ids are forgotten a bucket of time at once, so one may linger past its horizon
// by less than an eighth of the TTL that it was remembered under.
//
// Nothing is durable until a checkpoint: after a crash, or a Close without one,
// the store reopens exactly as its last checkpoint left it.
package bitmap

import (
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/store/buckets"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

var format = manifest.Format{Kind: "bitmap", Version: 1}

// Options configure a store. The zero value remembers keys for ever.
type Options struct {
	// Horizon may differ from the last one: a shorter horizon applies at once, to
	// whole buckets, and a longer one revives no key that was forgotten.
	Horizon nodup.Horizon
	// MemoryBytes limits the bitmaps. Outgrowing it is an error. Zero means 4 GiB.
	MemoryBytes int64
	// Scratch leaves the directory as it is, even while another process uses it.
	// The store starts from the last checkpoint there, if any. Checkpoints do nothing.
	Scratch bool
	// FS is the file system. Nil means the operating system's.
	FS vfs.FS
}

// A Store remembers ids. Its methods are for one goroutine at a time. After an
// error it refuses further work: close it, and open it again.
type Store struct{ buckets *buckets.Store }

var _ nodup.Store = (*Store)(nil)

// Open opens the store in dir, creating it if need be, and locks it. With an
// empty dir the store is temporary.
func Open(dir string, o Options) (*Store, error) {
	b, err := buckets.Open(dir, buckets.Config{
		Format: format, Kind: new(kind),
		Horizon: o.Horizon, MemoryBytes: o.MemoryBytes, Scratch: o.Scratch, FS: o.FS,
	})
	if err != nil {
		return nil, err
	}
	return &Store{b}, nil
}

// CheckKey says why a store would find a key Invalid, for [nodup.Pipeline.CheckKey].
func CheckKey(key []byte) error {
	var text [256]byte
	_, err := parseKey(text[:0], key)
	return err
}

// Decide implements [nodup.Store]. It leaves Event.First alone. If it fails, no verdict in events counts.
func (s *Store) Decide(now time.Time, events []nodup.Event) error {
	return s.buckets.Decide(now, events)
}

// Forget makes key's next event new. It is durable from the next checkpoint.
func (s *Store) Forget(key []byte) error { return s.buckets.Forget(key) }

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
// Buckets, DiskBytes, TTL and Position.
type Stats = buckets.Stats

// ReadStats describes the store in dir, which may be in use. A nil fs is the operating system's.
func ReadStats(fs vfs.FS, dir string) (Stats, error) { return buckets.ReadStats(format, fs, dir, nil) }

// Verify reads every byte of the last checkpoint in dir, which may be in use.
// A nil fs is the operating system's.
func Verify(fs vfs.FS, dir string) error { return buckets.Verify(format, fs, dir) }
