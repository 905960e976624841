package buckets

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/store/filepool"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

// contents is what the store keeps in its manifest.
type contents struct {
	Position []byte `json:"position"`
	Settings any    `json:"settings,omitempty"`
	Now      int64  `json:"now"`
	TTL      int64  `json:"ttl"`
	Floor    int64  `json:"floor"` // Floor is the expiry cutoff.
	Keys     int64  `json:"keys"`
	Buckets  int    `json:"buckets"`
	extent
}

var dataName = regexp.MustCompile(`^\d{8,}\.keys$`)

func fileName(number int64) string { return fmt.Sprintf("%08d.keys", number) }

// A directory holds a manifest and the one state file that it names.
type directory struct {
	format manifest.Format
	fs     vfs.FS
	path   string
	lock   io.Closer
}

func newDirectory(format manifest.Format, fs vfs.FS, path string) directory {
	if fs == nil {
		fs = vfs.OS{}
	}
	return directory{format: format, fs: fs, path: path}
}

func (d *directory) acquire() (err error) {
	d.lock, err = manifest.Lock(d.fs, d.path)
	return err
}

func (d *directory) release() error {
	if lock := d.lock; lock != nil {
		d.lock = nil
		return lock.Close()
	}
	return nil
}

func (d *directory) writeManifest(m *contents) error {
	if m.Bytes == 0 {
		return d.format.Write(d.fs, d.path, m) // The state file need not exist yet.
	}
	return d.format.Write(d.fs, d.path, m, manifest.File{Name: fileName(m.File), Bytes: m.Bytes})
}

func (d *directory) readManifest(m *contents) error {
	if d.path == "" {
		return nodup.ErrNoState
	}
	// The manifest is made before any state file, so the list must be taken first.
	names, _ := d.fs.List(d.path)
	err := d.format.Read(d.fs, d.path, m)
	if errors.Is(err, nodup.ErrNoState) && slices.ContainsFunc(names, dataName.MatchString) {
		return manifest.Damage(manifest.Name, "missing")
	}
	return err
}

// read fills m, checks every byte that it names, and only then calls decode.
// It needs no lock: if a running job removes the file, there is a newer manifest to try.
func (d *directory) read(m *contents, decode func(snapshot, changes *Decoder) error) error {
	for missing := int64(0); ; missing = m.File {
		if err := d.readManifest(m); err != nil {
			return err
		}
		name := fileName(m.File)
		if m.Bytes == 0 {
			return decode(newDecoder(name, nil, 0, 0), newDecoder(name, nil, 0, 0))
		}
		if m.File == missing {
			return manifest.Damage(name, "missing")
		}
		f, err := d.fs.OpenFile(filepath.Join(d.path, name), os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		err = check(f, m.extent)
		if err == nil {
			err = decode(newDecoder(name, f, 0, m.SnapshotBytes), newDecoder(name, f, m.SnapshotBytes, m.Bytes))
		}
		return errors.Join(err, f.Close())
	}
}

func check(f vfs.File, want extent) error {
	sum := crc32.New(castagnoli)
	size, err := io.Copy(sum, io.NewSectionReader(f, 0, want.Bytes))
	switch {
	case err != nil:
		return err
	case size < want.Bytes:
		return manifest.Damage(fileName(want.File), "cut short at byte %d of %d", size, want.Bytes)
	case sum.Sum32() != want.CRC:
		return manifest.Damage(fileName(want.File), "wrong checksum")
	}
	return nil
}

// openJournal opens or creates a state file, and cuts off what was written after at.
func (d *directory) openJournal(at extent, last moment) (*journal, error) {
	f, err := filepool.Shared().Open(d.fs, filepath.Join(d.path, fileName(at.File)), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := f.Truncate(at.Bytes); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return newJournal(f, at, last), nil
}

func (d *directory) removeAllBut(number int64) error {
	names, err := d.fs.List(d.path)
	if err != nil {
		return err
	}
	for _, name := range names {
		if dataName.MatchString(name) && name != fileName(number) {
			if err := d.fs.Remove(filepath.Join(d.path, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
