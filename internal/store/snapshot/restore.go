package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/nodup"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

// Restore replaces the content of dir, whose store must be closed, with the
// snapshot at offset. If that is broken or gone, it returns [nodup.ErrCorrupt]
// and leaves the old state. A crash leaves the old state, the new, or no dir.
//
// It works in the sibling directory dir+".restoring". What a crash leaves there
// may be deleted, and the next Restore does so.
func (s *Series) Restore(ctx context.Context, offset int64, dir string) error {
	if err := s.restore(ctx, offset, dir); err != nil {
		return fmt.Errorf("restore snapshot %d of %s from %s: %w", offset, s.name, s.repo, err)
	}
	return nil
}

func (s *Series) restore(ctx context.Context, offset int64, dir string) error {
	if dir == "" {
		return errors.New("no directory was given")
	}
	snapshots, _, err := s.listIndexes(ctx)
	if err != nil {
		return err
	}
	err = manifest.Damage("its index", "missing")
	for _, snap := range snapshots {
		if snap.Offset != offset || !errors.Is(err, nodup.ErrCorrupt) {
			continue
		}
		err = missingIsDamage(snap.name, s.readIndex(ctx, &snap))
		if err == nil {
			err = replace(dir, func(fresh string) error { return s.download(ctx, snap.index, fresh) })
		}
	}
	return err
}

// replace has fill write a new directory, and puts that in the place of dir. It renames whole directories, because
// a store treats files without their manifest as damage.
func replace(dir string, fill func(fresh string) error) (err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	var disk vfs.OS
	lock, err := manifest.Lock(disk, dir)
	if err != nil {
		return err
	}
	work := dir + ".restoring"
	fresh, old := filepath.Join(work, "new"), filepath.Join(work, "old")
	err = os.RemoveAll(work)
	if err == nil {
		err = disk.MkdirAll(fresh)
	}
	if err == nil {
		err = fill(fresh)
	}
	// Windows cannot rename a directory while a file in it is open.
	if err := errors.Join(err, lock.Close()); err != nil {
		return errors.Join(err, os.RemoveAll(work))
	}
	if err := os.Rename(dir, old); err != nil {
		return errors.Join(err, os.RemoveAll(work))
	}
	if err := os.Rename(fresh, dir); err != nil {
		return err
	}
	// The old files may go only once no power loss can bring their directory back.
	if err := disk.SyncDir(filepath.Dir(dir)); err != nil {
		return err
	}
	return os.RemoveAll(work)
}

// download durably writes the files and manifest of x into dir.
func (s *Series) download(ctx context.Context, x index, dir string) error {
	for _, f := range x.Files {
		if err := os.WriteFile(filepath.Join(dir, f.Name), nil, 0o666); err != nil {
			return err
		}
	}
	var mu sync.Mutex // for s.distrusted
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, f := range x.Files {
		var end int64
		for _, p := range f.Pieces {
			start := end
			end += p.Bytes
			group.Go(func() error {
				err := s.downloadPiece(ctx, p, filepath.Join(dir, f.Name), start)
				if errors.Is(err, nodup.ErrCorrupt) {
					// A listing cannot show this damage, so it is remembered, or later snapshots would borrow the
					// object.
					mu.Lock()
					defer mu.Unlock()
					s.distrusted[s.objectPath(p.Object)] = true
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// This syncs the directory too.
	return vfs.WriteFile(vfs.OS{}, filepath.Join(dir, manifest.Name), bytes.NewReader(x.Manifest))
}

func (s *Series) downloadPiece(ctx context.Context, p piece, file string, start int64) error {
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	name := s.objectPath(p.Object)
	err = s.repo.storage.get(ctx, name, func(r io.Reader) error {
		n, digest, err := copyDigest(io.NewOffsetWriter(f, start), io.LimitReader(r, p.Bytes))
		if err == nil && (n != p.Bytes || digest != p.digest()) {
			return manifest.Damage(name, "wrong checksum")
		}
		return err
	})
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(missingIsDamage(name, err), f.Close())
}
