package audit

import (
	"bytes"
	"math"
)

// A judge is shown each key's events in the order of time. It holds only a few of them, however many there are.
//
// Going forward in time, it counts the fewest events that would have to be added or removed to make the output right.
// So the copies of a missing event count once, and those of an unexpected one count as duplicates.
type judge struct {
	horizon int64
	refresh bool

	key []byte
	// sides hold what each side has that the other must match.
	sides [Output + 1]claim
	// kept is the last output that was no duplicate.
	kept     sighting
	keptTill int64

	// unmatched has the missing events under Input, and the unexpected under Output.
	unmatched [Output + 1]faults
	duplicate faults
}

// A claim is an event that waits for its match on the other side. Its times are exclusive: each is
// the first that is too late.
type claim struct {
	// matchedTill is the end of the horizon of the other side's last event.
	matchedTill int64
	waiting     bool
	event       sighting
	waitsTill   int64
}

const never = math.MinInt64

func (j *judge) see(key []byte, s sighting) {
	if !bytes.Equal(key, j.key) {
		j.endKey()
		j.key = append(j.key[:0], key...)
	}
	j.expire(s.Time)
	own := &j.sides[s.side]
	other := &j.sides[Output-s.side]
	reach := s.Time + j.horizon
	other.waiting = false
	other.matchedTill = reach

	if s.side == Output {
		if s.Time < j.keptTill {
			j.duplicate.add(fault{key: j.key, sighting: s, first: j.kept})
			return
		}
		j.kept = s
		j.keptTill = reach
	}
	extends := j.refresh && s.side == Input
	switch {
	case s.Time < own.matchedTill:
		if extends {
			own.matchedTill = reach
		}
	case !own.waiting:
		own.waiting = true
		own.event = s
		own.waitsTill = reach
	case extends:
		own.waitsTill = reach
	}
}

// expire counts the events that nothing from now on can match.
func (j *judge) expire(now int64) {
	for side := range j.sides {
		if c := &j.sides[side]; c.waiting && c.waitsTill <= now {
			c.waiting = false
			j.unmatched[side].add(fault{key: j.key, sighting: c.event})
		}
	}
}

func (j *judge) endKey() {
	j.expire(math.MaxInt64)
	j.sides[Input].matchedTill = never
	j.sides[Output].matchedTill = never
	j.keptTill = never
}
