package snapshot

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

var errNoneWhole = errors.New("no snapshot there is whole, though one has just been saved; is something else removing objects?")

// prune removes all snapshots older than the two that are kept, and returns the offset of the older of those two.
func (s *Series) prune(ctx context.Context) (oldest int64, err error) {
	v, err := s.survey(ctx)
	if err != nil {
		return 0, err
	}
	kept := v.kept()
	if len(kept) == 0 {
		return 0, errNoneWhole
	}
	oldest = kept[len(kept)-1].Offset

	dropped := false
	freed := map[string]bool{}
	for _, snap := range v.snapshots {
		if snap.Offset >= oldest {
			continue
		}
		if err := s.repo.storage.remove(ctx, snap.name); err != nil {
			return 0, err
		}
		dropped = true
		for p := range snap.pieces() {
			freed[s.objectPath(p.Object)] = true
		}
	}
	if dropped {
		// Since the survey, a save may have borrowed objects from the snapshots just removed.
		if v, err = s.survey(ctx); err != nil {
			return 0, err
		}
	}

	for _, snap := range v.snapshots {
		for p := range snap.pieces() {
			delete(v.objects, s.objectPath(p.Object))
		}
	}
	// Age is by the storage's clock: ours may be wrong, or have run on during a pause.
	abandoned := kept[0].modified.Add(-s.repo.orphanAge)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for name, object := range v.objects {
		if freed[name] || object.modified.Before(abandoned) {
			group.Go(func() error { return s.repo.storage.remove(ctx, name) })
		}
	}
	return oldest, group.Wait()
}
