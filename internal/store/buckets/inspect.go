package buckets

import (
	"fmt"
	"time"

	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

// Stats describe a store at its last checkpoint.
type Stats struct {
	FormatVersion int
	// Keys counts a key once for each live bucket that holds it.
	Keys    int64
	Buckets int
	// DiskBytes is the size of the snapshot and the journal.
	DiskBytes int64
	// TTL is the one that Decide last applied.
	TTL      time.Duration
	Position []byte
}

// ReadStats describes the store in dir, and fills settings as [Open] does.
func ReadStats(format manifest.Format, fs vfs.FS, dir string, settings any) (Stats, error) {
	d := newDirectory(format, fs, dir)
	m := contents{Settings: settings}
	if err := d.readManifest(&m); err != nil {
		return Stats{}, fmt.Errorf("read state %s: %w", dir, err)
	}
	return Stats{
		FormatVersion: format.Version, Keys: m.Keys, Buckets: m.Buckets, DiskBytes: m.Bytes,
		TTL: time.Duration(m.TTL) * time.Millisecond, Position: m.Position,
	}, nil
}

// Verify checks every byte of the last checkpoint in dir against its checksum.
func Verify(format manifest.Format, fs vfs.FS, dir string) error {
	d := newDirectory(format, fs, dir)
	if err := d.read(new(contents), func(_, _ *Decoder) error { return nil }); err != nil {
		return fmt.Errorf("read state %s: %w", dir, err)
	}
	return nil
}

// Size measures the store as it is now: on disk or, if nothing is to be durable, in
// memory. written is the length of the journal, which starts again with each snapshot.
func (s *Store) Size() (keys, bytes, written int64) {
	if s.journal == nil {
		return s.timeline.keys, s.MemoryBytes(), 0
	}
	return s.timeline.keys, s.journal.Bytes, s.journal.Bytes
}
