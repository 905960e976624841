package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

// copyIndexName lists a copy's files. It is written last, so a copy that has it is whole.
const copyIndexName = "BACKUP"

var copyFormat = manifest.Format{Kind: "backup", Version: 1}

type copyIndex struct {
	Files []copiedFile `json:"files"`
}

type copiedFile struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// A Copy is a backup that is being written. Unlike a snapshot it has each file whole and
// under its own name, so that it is a state directory, or becomes one by any tool that downloads it.
type Copy struct {
	repo *Repository
	// storage has no limit on a request's time, as a file may be of any size.
	storage storage
	index   copyIndex
}

// NewCopy begins a backup in the repository, which must hold no file.
func (r *Repository) NewCopy(ctx context.Context) (*Copy, error) {
	entries, err := r.storage.list(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r, err)
	}
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty, and a backup replaces nothing; name a new place, such as one with the date in it", r)
	}
	return &Copy{repo: r, storage: r.storage.(limited).storage}, nil
}

// Directory returns the repository's path if it is in the file system, and otherwise the empty string.
func (r *Repository) Directory() string {
	dir, _ := r.storage.(limited).storage.(directory)
	return string(dir)
}

// Add durably stores one file. Its name is relative, with slashes. Add a manifest only after the files that it lists.
func (c *Copy) Add(ctx context.Context, name string, content *io.SectionReader) error {
	size := content.Size()
	n, digest, err := copyDigest(io.Discard, io.NewSectionReader(content, 0, size))
	if err == nil && n < size {
		err = manifest.Damage(name, "cut short at byte %d of %d", n, size)
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	c.index.Files = append(c.index.Files, copiedFile{Name: name, Bytes: size, SHA256: digest})
	if err := c.storage.put(ctx, name, content, digest); err != nil {
		return fmt.Errorf("write %s to %s: %w", name, c.repo, err)
	}
	return nil
}

// Finish marks the copy as whole, and returns its size.
func (c *Copy) Finish(ctx context.Context) (size int64, err error) {
	data, err := copyFormat.Seal(c.index)
	if err != nil {
		return 0, err
	}
	for _, f := range c.index.Files {
		size += f.Bytes
	}
	return size, putBytes(ctx, c.repo.storage, copyIndexName, data)
}

// Discard removes what was added, manifests first. It stops at the first fault.
func (c *Copy) Discard(ctx context.Context) error {
	for _, f := range slices.Backward(c.index.Files) {
		if err := c.repo.storage.remove(ctx, f.Name); err != nil {
			return fmt.Errorf("remove the unfinished backup in %s: %w", c.repo, err)
		}
	}
	return nil
}

// RestoreCopy durably writes the repository's backup into dir, and returns its size. After an error, dir may hold some of it.
func (r *Repository) RestoreCopy(ctx context.Context, dir string) (size int64, err error) {
	index, err := r.readCopyIndex(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%s holds no backup, or one that was not finished", r)
	}
	for i := 0; err == nil && i < len(index.Files); i++ {
		err = r.restoreFile(ctx, index.Files[i], dir)
		size += index.Files[i].Bytes
	}
	if err != nil {
		return 0, fmt.Errorf("restore %s: %w", r, err)
	}
	return size, nil
}

func (r *Repository) readCopyIndex(ctx context.Context) (index copyIndex, err error) {
	var data bytes.Buffer
	err = r.storage.get(ctx, copyIndexName, func(content io.Reader) error {
		_, err := data.ReadFrom(io.LimitReader(content, maxIndexBytes))
		return err
	})
	if err != nil {
		return index, err
	}
	format, text, err := manifest.Unseal(copyIndexName, data.Bytes())
	if err != nil {
		return index, err
	}
	if format != copyFormat {
		return index, fmt.Errorf("%s has the format %s %d: use a newer nodup", copyIndexName, format.Kind, format.Version)
	}
	return index, json.Unmarshal(text, &index)
}

func (r *Repository) restoreFile(ctx context.Context, f copiedFile, dir string) error {
	if !filepath.IsLocal(f.Name) {
		return manifest.Damage(copyIndexName, "it lists a file named %q", f.Name)
	}
	path := filepath.Join(dir, filepath.FromSlash(f.Name))
	if err := errors.Join(vfs.OS{}.MkdirAll(filepath.Dir(path)), ctx.Err()); err != nil {
		return err
	}
	return missingIsDamage(f.Name, r.storage.(limited).storage.get(ctx, f.Name, func(content io.Reader) error {
		sum := sha256.New()
		if err := vfs.WriteFile(vfs.OS{}, path, io.TeeReader(io.LimitReader(content, f.Bytes), sum)); err != nil {
			return err
		}
		if hex.EncodeToString(sum.Sum(nil)) != f.SHA256 {
			return manifest.Damage(f.Name, "wrong checksum")
		}
		return nil
	}))
}
