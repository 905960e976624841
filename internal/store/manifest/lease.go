package manifest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/nodup"
	"example.com/nodup/vfs"
)

// A Lease is a handle on one version of a manifest, by which a reader in any
// process keeps a running store from deleting the files of that checkpoint.
//
// The reader holds a shared lock on the manifest's file. The store opens that file before it
// replaces it, and afterwards keeps the checkpoint's files for as long as it finds the lock held.
// Where there are no such locks, a lease holds nothing.
type Lease struct{ file vfs.File }

// Borrow is [Format.Read] for a reader that will need the checkpoint's files until it closes the lease.
func (f Format) Borrow(disk vfs.FS, dir string, content any) (Lease, error) {
	for {
		file, err := disk.OpenFile(filepath.Join(dir, Name), os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			return Lease{}, nodup.ErrNoState
		} else if err != nil {
			return Lease{}, err
		}
		locked := lockShared(file)
		if locked && file.Link() != vfs.Named {
			// The store has replaced it, and may have looked for the lock already.
			_ = file.Close()
			continue
		}
		err = f.decodeFile(file, content)
		if err != nil || !locked {
			return Lease{}, errors.Join(err, file.Close())
		}
		return Lease{file}, nil
	}
}

func (f Format) decodeFile(file vfs.File, content any) error {
	size, err := file.Size()
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	if err != nil {
		return err
	}
	return f.decodeSealed(data, content)
}

// Watch returns the store's side of the lease on the manifest that it is about to replace.
func Watch(disk vfs.FS, dir string) (Lease, error) {
	if !hasLocks {
		return Lease{}, nil
	}
	file, err := disk.OpenFile(filepath.Join(dir, Name), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return Lease{}, nil
	} else if err != nil {
		return Lease{}, err
	}
	return Lease{file}, nil
}

// IsBorrowed reports whether a reader still needs the checkpoint, whose manifest must have been replaced.
func (l Lease) IsBorrowed() bool { return l.file != nil && isLocked(l.file) }

// Close ends the lease.
func (l Lease) Close() {
	if l.file != nil {
		_ = l.file.Close() // It was only read.
	}
}
