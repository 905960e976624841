package cdc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"example.com/nodup"
)

// A Store is a pipeline's store with a [Tracker] around it. The tracker's memo is one more member of each checkpoint.
type Store struct {
	nodup.Store
	Options
	// Recaller asks the store that has the keys. It may be nil.
	Recaller nodup.Recaller

	tracker *Tracker
}

// ResumeTracker returns the tracker that a store's position was committed with.
func ResumeTracker(o Options, position []byte) (*Tracker, error) {
	var checkpoint struct {
		Used bool  `json:"used"`
		Memo *Memo `json:"cdc"`
	}
	if position != nil {
		if err := json.Unmarshal(position, &checkpoint); err != nil {
			return nil, fmt.Errorf("%w: %w", nodup.ErrCorrupt, err)
		}
	}
	return NewTracker(o, checkpoint.Memo, !checkpoint.Used), nil
}

// resume creates the tracker on first use. That cannot be done sooner, as a store may learn its position only once
// it has connected.
func (s *Store) resume() (err error) {
	if s.tracker == nil {
		s.tracker, err = ResumeTracker(s.Options, s.Position())
	}
	return err
}

// Decide implements [nodup.Store].
func (s *Store) Decide(now time.Time, events []nodup.Event) error {
	if err := s.resume(); err != nil {
		return err
	}
	if err := s.tracker.Before(events, s.Recaller); err != nil {
		return err
	}
	if err := s.Store.Decide(now, events); err != nil {
		return err
	}
	s.tracker.After(events)
	return nil
}

// Prepare implements [nodup.Store]. The position that it is committed with must be a JSON object with members.
func (s *Store) Prepare() (nodup.Commit, error) {
	if err := s.resume(); err != nil {
		return nil, err
	}
	memo, err := json.Marshal(s.tracker.Memo())
	if err != nil {
		return nil, err
	}
	commit, err := s.Store.Prepare()
	return func(position []byte) error {
		return commit(fmt.Appendf(nil, `%s,"cdc":%s}`, bytes.TrimSuffix(position, []byte("}")), memo))
	}, err
}
