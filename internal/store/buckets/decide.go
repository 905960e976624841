package buckets

import (
	"time"

	"example.com/nodup"
)

// Decide implements [nodup.Store]. If it fails, no verdict in events counts.
func (s *Store) Decide(now time.Time, events []nodup.Event) error {
	if err := s.failure.Err(); err != nil {
		return err
	}
	if now.UnixMilli() < s.now && nodup.Rewinds(events) {
		s.now = now.UnixMilli()
		s.timeline.rewind(s.now)
	}
	s.advance(now.UnixMilli())
	for i := range events {
		if e := &events[i]; e.NeedsVerdict() {
			if err := s.judge(e); err != nil {
				return s.failure.Set(err)
			}
		}
	}
	return nil
}

// advance moves the clock. The TTL that the store was closed with still applies to the time since then, so that a
// longer TTL brings back no key that has expired meanwhile.
func (s *Store) advance(now int64) {
	s.now = max(s.now, now)
	s.timeline.advance(s.now)
	if ttl := s.horizon.TTL.Milliseconds(); ttl != s.timeline.ttl {
		s.timeline.setTTL(ttl)
		s.timeline.advance(s.now)
		s.Reconfigured()
	}
}

func (s *Store) judge(e *nodup.Event) error {
	member, err := s.kind.Member(s.member[:0], e.Key)
	if err != nil {
		e.Verdict = nodup.Invalid
		e.Err = err
		return nil
	}
	s.member = member
	// Expiry follows each event's watermark, so that it cannot matter where a batch ends.
	watermark, stamp := s.horizon.Place(e, s.now)
	if e.Rewinds {
		s.timeline.rewind(watermark)
	}
	s.timeline.advance(watermark)
	at := moment{cutoff: s.timeline.cutoff, time: e.Time, stamp: stamp}
	if !s.horizon.EventTime {
		at.time = watermark
	}

	found, risk := s.timeline.find(member, at)
	if found {
		e.Verdict = nodup.Duplicate
		if s.horizon.Refresh {
			return s.refresh(at, member)
		}
		return nil
	}
	e.Verdict = nodup.Unique
	if e.Time < watermark {
		e.Verdict = nodup.Late
	}
	// For each new event that passes, this many were dropped on average.
	s.falseDrops += risk / (1 - risk)
	return s.applyAndRecord(change{moment: at, member: member})
}

// refresh remembers a duplicate as if it were new. A horizon is extended only
// forwards: a copy from before its original must not reach further back.
func (s *Store) refresh(at moment, member []byte) error {
	b := s.timeline.home(at)
	held := false
	if b != nil {
		held, _ = b.set.Has(member)
	}
	if held && b.covers(at) || !s.timeline.arrivals && !s.timeline.seenBefore(member, at.time) {
		return nil
	}
	if held {
		member = nil // The bucket must still last as long as this event needs.
	}
	return s.applyAndRecord(change{moment: at, member: member})
}

// Forget removes key from every set, each of which must be a [Remover].
func (s *Store) Forget(key []byte) error {
	if err := s.failure.Err(); err != nil {
		return err
	}
	member, err := s.kind.Member(s.member[:0], key)
	if err != nil {
		return err
	}
	s.member = member
	return s.failure.Set(s.applyAndRecord(change{moment: moment{cutoff: s.timeline.cutoff}, member: member, forget: true}))
}

// FalseDrops is the expected number of new events found Duplicate since Open.
func (s *Store) FalseDrops() float64 { return s.falseDrops }

// applyAndRecord makes a change, and journals it.
func (s *Store) applyAndRecord(c change) error {
	if err := s.apply(c); err != nil || s.journal == nil {
		return err
	}
	return s.journal.record(c, s.snapshotBytes)
}

// apply is the only way in which sets change, so a replayed journal rebuilds them exactly.
func (s *Store) apply(c change) error {
	s.timeline.cutoff = c.cutoff // It may have been rewound since the change before.
	s.timeline.expire(c.cutoff)
	if c.forget {
		s.timeline.forget(c.member)
		return nil
	}
	b := s.timeline.home(c.moment)
	if b == nil {
		b = s.timeline.newBucket(c.moment)
		b.set = s.kind.NewSet(s.timeline.forecast(b))
		s.timeline.insert(b)
		if err := s.budget.reserve(b.memoryBytes()); err != nil {
			return err
		}
	}
	b.cover(c.moment)
	if len(c.member) == 0 {
		return nil
	}
	if err := s.budget.reserve(b.set.Cost(c.member)); err != nil {
		return err
	}
	b.set.Add(c.member)
	s.timeline.count(b, 1)
	return nil
}
