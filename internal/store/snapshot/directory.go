package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"example.com/nodup/vfs"
)

// unfinished ends the name of a file that is being written, or that a crash left.
const unfinished = ".tmp"

// A directory is a storage in the file system. Only its owner can read what is put there.
type directory string

func openDirectory(location string) (directory, error) {
	root, err := filepath.Abs(location)
	return directory(root), err
}

func (d directory) String() string { return string(d) }

func (d directory) path(name string) string {
	return filepath.Join(string(d), filepath.FromSlash(name))
}

func (d directory) put(_ context.Context, name string, content *io.SectionReader, digest string) error {
	file := d.path(name)
	if err := (vfs.OS{}).MkdirAll(filepath.Dir(file)); err != nil {
		return err
	}
	f, err := os.OpenFile(file+unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, found, err := copyDigest(f, content)
	if err == nil && found != digest {
		err = fmt.Errorf("the content of %s changed while it was being saved", name)
	}
	err = errors.Join(err, f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), file)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return vfs.OS{}.SyncDir(filepath.Dir(file))
}

func (d directory) get(_ context.Context, name string, read func(io.Reader) error) error {
	f, err := os.Open(d.path(name))
	if err != nil {
		return err
	}
	return errors.Join(read(f), f.Close())
}

func (d directory) list(_ context.Context, dir string) ([]entry, error) {
	files, err := os.ReadDir(d.path(dir))
	if unlessGone(err) != nil {
		return nil, err
	}
	var entries []entry
	for _, f := range files {
		info, err := f.Info()
		if unlessGone(err) != nil {
			return nil, err
		}
		if err == nil && info.Mode().IsRegular() {
			entries = append(entries, entry{path.Join(dir, f.Name()), info.Size(), info.ModTime()})
		}
	}
	return entries, nil
}

// remove does not sync. An index that a power loss brings back is older than
// those kept, and is pruned again.
func (d directory) remove(_ context.Context, name string) error {
	return unlessGone(os.Remove(d.path(name)))
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
