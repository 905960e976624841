package conflict

import (
	"time"

	"example.com/nodup"
)

// A Store finds conflicts with the help of any other store, which is given two keys for an event.
//
// The compound key alone decides whether the event is dropped, so only a true copy ever
// is. The plain key then tells whether an event that passes is new or a conflict. Each
// has its own horizon: a copy of a conflict counts from the conflict, and a conflict from the original.
type Store struct {
	nodup.Store
	// Refresh must be as in the inner store's horizon.
	Refresh bool
	// OneByOne is for an inner store that forgets keys as the watermark moves within
	// a batch. It would otherwise be asked about plain keys at the time of the batch's end.
	OneByOne bool

	known  []bool        // for each event, whether it came as a conflict
	plain  []nodup.Event // the events that are decided again, by their plain keys
	places []int         // where each of those is in the batch
}

// Decide implements [nodup.Store].
//
// An event that already has the verdict Conflict is being replayed from a log. Its original may no longer be in
// that log, and the conflict must not be stored as if it were the original.
func (s *Store) Decide(now time.Time, events []nodup.Event) error {
	if !s.OneByOne || len(events) == 0 {
		return s.decide(now, events)
	}
	// The inner store's clock must go back before the first event, as it would for the whole batch.
	if nodup.Rewinds(events) {
		if err := s.Store.Decide(now, []nodup.Event{{Judged: true, Rewinds: true}}); err != nil {
			return err
		}
	}
	for i := range events {
		if err := s.decide(now, events[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) decide(now time.Time, events []nodup.Event) error {
	s.known = s.known[:0]
	for i := range events {
		s.known = append(s.known, events[i].Verdict == nodup.Conflict)
	}
	if err := s.Store.Decide(now, events); err != nil {
		return err
	}
	s.gather(events)
	if len(s.plain) == 0 {
		return nil
	}
	if err := s.Store.Decide(now, s.plain); err != nil {
		return err
	}
	for i, place := range s.places {
		e := &events[place]
		if s.plain[i].Verdict == nodup.Duplicate && e.Verdict != nodup.Duplicate {
			e.Verdict = nodup.Conflict
			e.First = s.plain[i].First
		}
	}
	clear(s.plain) // Their keys are borrowed.
	return nil
}

// gather picks the events whose plain keys are to be decided.
func (s *Store) gather(events []nodup.Event) {
	s.plain = s.plain[:0]
	s.places = s.places[:0]
	for i := range events {
		e := &events[i]
		if !e.NeedsVerdict() || !IsCompound(e.Key) {
			continue
		}
		// Invariant: an event that is dropped changes nothing, unless it refreshes
		// its key. A changelog leaves such events out, and must rebuild the same store.
		if !s.Refresh && (e.Verdict == nodup.Duplicate || s.known[i]) {
			continue
		}
		plain := *e
		plain.Key = Key(e.Key)
		plain.Verdict = nodup.Unique
		plain.First = nodup.Sighting{}
		s.plain = append(s.plain, plain)
		s.places = append(s.places, i)
	}
}
