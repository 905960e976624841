package pgsink

import (
	"slices"

	"example.com/nodup"
	"example.com/nodup/exact"
	"example.com/nodup/internal/store/conflict"
	"example.com/nodup/internal/store/latest"
)

// undecided returns, in order, the indexes of the events that the table must decide: those that Local
// does not know, and those that it would drop though someone has deleted their row.
func (s *Sink) undecided(events []nodup.Event) ([]int, error) {
	var unknown, dropped []int
	for i := range events {
		switch e := &events[i]; {
		case e.Verdict == nodup.Unique:
			unknown = append(unknown, i)
		case e.Verdict == nodup.Duplicate && !e.Judged:
			dropped = append(dropped, i)
		}
	}
	if len(dropped) == 0 {
		return unknown, nil
	}
	var gone map[string]bool
	err := s.retry(func() (err error) {
		gone, err = s.goneKeys(events, unknown, dropped)
		return err
	})
	if err != nil || len(gone) == 0 {
		return unknown, err
	}
	for _, i := range dropped {
		if e := &events[i]; gone[string(e.Key)] {
			e.Verdict = nodup.Unique
			e.First = nodup.Sighting{}
			unknown = append(unknown, i)
		}
	}
	slices.Sort(unknown)
	if !s.KeepLast {
		return unknown, nil
	}
	// The table may take an older version than Local has, and Local would then drop those in between.
	for key := range gone {
		if err := s.Keys.Put([]byte(key), exact.Entry{Stamp: exact.Deleted}); err != nil {
			return nil, err
		}
	}
	return unknown, nil
}

// goneKeys returns the keys of the dropped events whose rows should be in the table, but are not.
func (s *Sink) goneKeys(events []nodup.Event, unknown, dropped []int) (map[string]bool, error) {
	if err := s.begin(); err != nil {
		return nil, err
	}
	var met map[string]bool
	var toVerify []nodup.Event
	gone := map[string]bool{}
	truncate := slices.IndexFunc(events, func(e nodup.Event) bool { return e.Change != nil && e.Change.Truncate })
	for _, i := range dropped {
		e := &events[i]
		if 0 <= truncate && truncate < i {
			gone[string(e.Key)] = true // A truncate earlier in the batch may remove the row that outranks it.
			continue
		}
		if !s.KeepLast && e.First.Time > s.verifyUntil {
			continue
		}
		if met == nil {
			// The keys that Local does not know are about to get their rows, so they need no lookup.
			met = make(map[string]bool, len(events))
			for _, i := range unknown {
				met[string(events[i].Key)] = true
			}
		}
		if !met[string(e.Key)] {
			met[string(e.Key)] = true
			toVerify = append(toVerify, *e)
		}
	}
	lacking, err := s.lacking(toVerify)
	if err != nil {
		return nil, err
	}
	for _, e := range lacking {
		// A row that the stream itself has deleted is rightly absent.
		if changes, ok := s.Local.(*latest.Store); ok {
			deleted, err := changes.IsDeleted(e.Key)
			if err != nil {
				return nil, err
			}
			if deleted {
				continue
			}
		}
		gone[string(e.Key)] = true
	}
	return gone, nil
}

// lacking returns the events for whose keys the table has no row.
func (s *Sink) lacking(events []nodup.Event) ([]nodup.Event, error) {
	if len(events) == 0 || s.table == nil {
		return events, nil
	}
	plain := slices.Clone(events)
	for i := range plain {
		plain[i].Key = conflict.Key(plain[i].Key)
	}
	indexes, err := s.table.Lacks(s.ctx, s.tx, plain)
	lacking := make([]nodup.Event, len(indexes))
	for i, at := range indexes {
		lacking[i] = events[at]
	}
	return lacking, err
}
