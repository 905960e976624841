package pgsink

import (
	"errors"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/postgres"
)

var (
	errKeylessTombstone = errors.New("the record is a tombstone that lacks the key, so no row can be deleted for it")
	errTombstone        = errors.New("the record is a tombstone, which has no row to insert; --keep last would delete one")
)

// screen marks the events that cannot go to the table as Invalid, and returns the events that are to be decided.
func (s *Sink) screen(events []nodup.Event) ([]nodup.Event, error) {
	for i := range events {
		e := &events[i]
		switch {
		case e.Verdict != nodup.Unique:
			continue
		case !s.KeepLast && (e.Judged || e.Change.Delete):
			e.Err = errTombstone
		case e.Judged:
			e.Err = errKeylessTombstone
		case s.router != nil:
			if err := s.router.route(e); err != nil {
				return nil, err
			}
		case s.CDC:
			e.Err = s.checkSource(e)
		}
		if e.Err == nil {
			continue
		}
		e.Verdict = nodup.Invalid
		if s.StopAtInvalid {
			return events[:i], nil
		}
	}
	return events, nil
}

// isKeyedByFormat reports whether changes come with their rows' keys. Otherwise a router finds each table's.
func (s *Sink) isKeyedByFormat() bool { return s.Key != "" && s.TableKeys == nil }

// checkSource refuses a change from any source but the first that the table has met, and cuts the source's names
// off the change's key. It runs before Local, which would drop a change from another server as an old one.
func (s *Sink) checkSource(e *nodup.Event) (err error) {
	source := postgres.SourceOf(e.Change.Capture)
	if s.source == nil {
		held := source
		// A position of format version 1 may have the names of the table's source, except that of its server.
		if path := s.position.Source; path != nil && *path != source.Path() {
			return postgres.Source{Table: *path}.CheckSame(source, s.position.target.String())
		}
		s.source = &held
	}
	if source != *s.source {
		return s.source.CheckSame(source, s.position.target.String())
	}
	if !e.Change.Truncate {
		e.Key, err = cutSource(e.Key)
	}
	return err
}

// cutSource takes off a change's key the parts that name its database, its schema and its table.
func cutSource(key []byte) (_ []byte, err error) {
	var name [pg.MaxNameBytes]byte
	for range 3 {
		if _, key, err = nodup.CutKeyPart(name[:0], key); err != nil {
			return nil, err
		}
	}
	return key, nil
}
