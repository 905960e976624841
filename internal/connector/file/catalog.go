package file

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"example.com/nodup/vfs"
)

// A Catalog stores the pages of a source's history, which would otherwise be
// written again with every checkpoint. A page never changes, and is named by its content.
// The catalog must last at least as long as the checkpoints that refer to it.
type Catalog interface {
	// Put stores a page durably.
	Put(id string, page []byte) error
	// Get returns an error that is [os.ErrNotExist] for a page that is not there.
	Get(id string) ([]byte, error)
	// Prune may delete any page that is not in keep.
	Prune(keep map[string]bool) error
}

// PagePrefix begins the name of each page in a state directory.
const PagePrefix = "INPUTS-"

// A DirCatalog keeps its pages in a state directory.
type DirCatalog struct {
	FS  vfs.FS
	Dir string
	// ReadOnly makes Put and Prune do nothing, for a run that must leave nothing behind.
	ReadOnly bool
}

// Put implements [Catalog].
func (c DirCatalog) Put(id string, page []byte) error {
	if c.ReadOnly {
		return nil
	}
	return vfs.WriteFile(c.FS, filepath.Join(c.Dir, PagePrefix+id), bytes.NewReader(page))
}

// Get implements [Catalog].
func (c DirCatalog) Get(id string) ([]byte, error) {
	return vfs.ReadFile(c.FS, filepath.Join(c.Dir, PagePrefix+id))
}

// Prune implements [Catalog].
func (c DirCatalog) Prune(keep map[string]bool) error {
	if c.ReadOnly {
		return nil
	}
	names, err := c.FS.List(c.Dir)
	for _, name := range names {
		if id, ok := strings.CutPrefix(name, PagePrefix); ok && !keep[id] {
			err = errors.Join(err, c.FS.Remove(filepath.Join(c.Dir, name)))
		}
	}
	return err
}

// A MirroredCatalog serves a job whose checkpoints are on a server. It keeps each page both on that server and in
// the state directory, since some commands read only the state directory.
type MirroredCatalog struct {
	Server, Local Catalog
}

// Put implements [Catalog].
func (c MirroredCatalog) Put(id string, page []byte) error {
	if err := c.Server.Put(id, page); err != nil {
		return err
	}
	return c.Local.Put(id, page)
}

// Get implements [Catalog].
func (c MirroredCatalog) Get(id string) ([]byte, error) {
	page, err := c.Local.Get(id)
	if err == nil && pageID(page) == id {
		return page, nil
	}
	page, err = c.Server.Get(id)
	if err != nil {
		return nil, fmt.Errorf("page %s of the list of inputs: %w", id, err)
	}
	return page, c.Local.Put(id, page)
}

// Prune implements [Catalog].
func (c MirroredCatalog) Prune(keep map[string]bool) error {
	return errors.Join(c.Server.Prune(keep), c.Local.Prune(keep))
}
