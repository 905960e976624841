package audit

import (
	"bytes"
	"math"
)

// A judge is shown each key's events in the order of time. It holds only a few of them, however many there are.
//
// Going forward in time, it counts the fewest events that would mend the output.
// So the copies of a missing event count once, and those of an unexpected one as duplicates.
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

// A claim waits for an event of the other side. All times are the first that is too late.
type claim struct {
	// matchedTill is how far the other side's last event reaches.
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
	own, other, reach := &j.sides[s.side], &j.sides[Output-s.side], s.Time+j.horizon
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
	switch extends := j.refresh && s.side == Input; {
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
	j.sides[Input].matchedTill, j.sides[Output].matchedTill, j.keptTill = never, never, never
}
