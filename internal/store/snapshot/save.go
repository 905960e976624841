package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/nodup/internal/store/manifest"
)

// Save uploads what the series lacks of c, then its index, and then prunes all
// but the newest two snapshots. It adds none if a whole one has reached offset already.
//
// It returns the offset of the oldest snapshot kept, having seen each of that
// one's objects listed with the right size. After an error, oldest is zero.
func (s *Series) Save(ctx context.Context, offset int64, c *Checkpoint) (oldest int64, err error) {
	if offset < 0 {
		err = errors.New("the offset is negative")
	} else if err = s.publish(ctx, offset, c); err == nil {
		oldest, err = s.prune(ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("save snapshot %d of %s in %s: %w", offset, s.name, s.repo, err)
	}
	return oldest, nil
}

func (s *Series) publish(ctx context.Context, offset int64, c *Checkpoint) error {
	v, err := s.survey(ctx)
	if err != nil {
		return err
	}
	kept := v.kept()
	if len(kept) == 0 {
		_, err := s.upload(ctx, offset, c, index{})
		return err
	}
	base := kept[0]
	if base.Offset >= offset {
		return nil
	}
	name, err := s.upload(ctx, offset, c, base.index)
	if err != nil {
		return err
	}

	// Invariant: a snapshot counts only if its base outlived the writing of its index.
	// Otherwise a prune that never saw that index may yet remove what it borrowed.
	s.distrusted[name] = true
	left, _, err := s.listIndexes(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(left, func(snap snapshot) bool { return snap.name == base.name }) {
		// Another owner may be counting on this snapshot, so it stays until there is a better one.
		if err := s.publish(ctx, offset, c); err != nil {
			return err
		}
		if err := s.repo.storage.remove(ctx, name); err != nil {
			return err
		}
	}
	delete(s.distrusted, name)
	return nil
}

// upload sends the pieces that base lacks, and then the index, whose name it returns.
func (s *Series) upload(ctx context.Context, offset int64, c *Checkpoint, base index) (string, error) {
	files, err := s.hash(ctx, c)
	if err != nil {
		return "", err
	}
	stored := map[string]piece{}
	for p := range base.pieces() {
		stored[p.digest()] = p
	}
	tag := newTag()
	x := index{Offset: offset, Manifest: c.manifest}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, f := range files {
		var pieces []piece
		for i, digest := range f.digests {
			if _, ok := stored[digest]; !ok {
				content := s.section(f.heldFile, i)
				p := piece{Object: digest + "-" + tag, Bytes: content.Size()}
				group.Go(func() error { return s.repo.storage.put(groupCtx, s.objectPath(p.Object), content, digest) })
				stored[digest] = p
			}
			pieces = append(pieces, stored[digest])
		}
		x.Files = append(x.Files, file{Name: f.Name, Pieces: pieces})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	data, err := indexFormat.Seal(x)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s/index/%019d-%s", s.name, offset, tag)
	return name, putBytes(ctx, s.repo.storage, name, data)
}

type hashedFile struct {
	heldFile
	digests []string // of its pieces
}

// section returns the ith piece of f. Cuts are at fixed places, so appending changes only the last.
func (s *Series) section(f heldFile, i int) *io.SectionReader {
	start := int64(i) * s.repo.pieceBytes
	return io.NewSectionReader(f.content, start, min(s.repo.pieceBytes, f.Bytes-start))
}

// hash returns the digests of every file's pieces. It reads only the files that may have changed since the last
// save.
func (s *Series) hash(ctx context.Context, c *Checkpoint) ([]hashedFile, error) {
	var files []hashedFile
	hashed := map[string]hashedFile{}
	for _, held := range c.files {
		f := hashedFile{heldFile: held}
		if earlier := s.hashed[f.Name]; f.sameAs(earlier.heldFile) {
			f.digests = earlier.digests
		}
		for int64(len(f.digests))*s.repo.pieceBytes < f.Bytes {
			content := s.section(held, len(f.digests))
			err := s.repo.hashing.do(ctx, func(context.Context) error {
				n, digest, err := copyDigest(io.Discard, content)
				if err == nil && n < content.Size() {
					return manifest.Damage(f.Name, "cut short")
				}
				f.digests = append(f.digests, digest)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		files = append(files, f)
		hashed[f.Name] = f
	}
	s.hashed = hashed
	return files, nil
}
