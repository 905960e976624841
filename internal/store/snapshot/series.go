package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/nodup"
	"example.com/nodup/internal/store/manifest"
)

// maxIndexBytes is enough for a store of several terabytes.
const maxIndexBytes = 128 << 20

// A Series is the snapshots of one shard. Its methods are for one goroutine at a time.
type Series struct {
	repo *Repository
	name string
	// hashed has the files of the last save, by name.
	hashed map[string]hashedFile
	// distrusted has the indexes and objects that are listed, but may not be relied on.
	distrusted map[string]bool
}

type snapshot struct {
	entry // of its index
	index
	// whole is set if the index is sound, and all of its objects are there.
	whole bool
}

// List returns the offsets of the snapshots, newest first. It does not check them.
func (s *Series) List(ctx context.Context) ([]int64, error) {
	snapshots, _, err := s.listIndexes(ctx)
	if err != nil {
		return nil, fmt.Errorf("list snapshots of %s in %s: %w", s.name, s.repo, err)
	}
	var offsets []int64
	for _, snap := range snapshots {
		offsets = append(offsets, snap.Offset)
	}
	return slices.Compact(offsets), nil
}

func (s *Series) objectPath(object string) string { return s.name + "/objects/" + object }

// listIndexes returns the snapshots unread and newest first, and any unfinished
// files among them. Two owners can each make a snapshot at one offset.
func (s *Series) listIndexes(ctx context.Context) (snapshots []snapshot, leftovers []entry, err error) {
	if !fs.ValidPath(s.name) || s.name == "." || !filepath.IsLocal(s.name) {
		return nil, nil, errors.New("the shard's name is not a plain relative path")
	}
	entries, err := s.repo.storage.list(ctx, s.name+"/index")
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		base, isLeftover := strings.CutSuffix(path.Base(e.name), unfinished)
		match := indexName.FindStringSubmatch(base)
		if match == nil {
			continue
		}
		if offset, err := strconv.ParseInt(match[1], 10, 64); isLeftover {
			leftovers = append(leftovers, e)
		} else if err == nil {
			snapshots = append(snapshots, snapshot{entry: e, index: index{Offset: offset}})
		}
	}
	slices.SortFunc(snapshots, func(a, b snapshot) int {
		return cmp.Or(cmp.Compare(b.Offset, a.Offset), b.modified.Compare(a.modified))
	})
	return snapshots, leftovers, nil
}

func (s *Series) readIndex(ctx context.Context, snap *snapshot) error {
	return s.repo.storage.get(ctx, snap.name, func(r io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(r, maxIndexBytes))
		if err != nil {
			return err
		}
		x, err := decodeIndex(snap.name, snap.Offset, data)
		if err == nil {
			snap.index = x
		}
		return err
	})
}

// A survey is what a listing of a series found.
type survey struct {
	snapshots []snapshot // newest first
	// objects includes unfinished files, but no file that another program has put there.
	objects map[string]entry
}

// survey lists the series and reads its indexes. It starts again when an index vanishes, because the newer one
// that displaced it may need its objects.
func (s *Series) survey(ctx context.Context) (v survey, err error) {
	for range 5 {
		if v, err = s.trySurvey(ctx); !errors.Is(err, fs.ErrNotExist) {
			return v, err
		}
	}
	return v, errors.New("its indexes keep vanishing between being listed and being read")
}

func (s *Series) trySurvey(ctx context.Context) (survey, error) {
	// Objects are written before their index, so they are listed after it.
	snapshots, leftovers, err := s.listIndexes(ctx)
	if err != nil {
		return survey{}, err
	}
	objects, err := s.repo.storage.list(ctx, s.name+"/objects")
	if err != nil {
		return survey{}, err
	}
	objects = slices.DeleteFunc(objects, func(e entry) bool {
		return !objectName.MatchString(strings.TrimSuffix(path.Base(e.name), unfinished))
	})
	v := survey{snapshots: snapshots, objects: map[string]entry{}}
	for _, e := range append(objects, leftovers...) {
		v.objects[e.name] = e
	}
	for i := range snapshots {
		snap := &snapshots[i]
		err := s.readIndex(ctx, snap)
		if err != nil && !errors.Is(err, nodup.ErrCorrupt) {
			return survey{}, err
		}
		snap.whole = err == nil && !s.distrusted[snap.name]
		for p := range snap.pieces() {
			name := s.objectPath(p.Object)
			snap.whole = snap.whole && v.objects[name].bytes == p.Bytes && !s.distrusted[name]
		}
	}
	return v, nil
}

// kept returns the newest whole snapshot at each of the two highest offsets that have one.
func (v survey) kept() []snapshot {
	whole := slices.DeleteFunc(slices.Clone(v.snapshots), func(snap snapshot) bool { return !snap.whole })
	whole = slices.CompactFunc(whole, func(a, b snapshot) bool { return a.Offset == b.Offset })
	return whole[:min(2, len(whole))]
}

// missingIsDamage turns the absence of an object into damage. It is for objects that an index or a listing has
// promised.
func missingIsDamage(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return manifest.Damage(name, "missing")
	}
	return err
}
