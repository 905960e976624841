package eventtime

import "slices"

// A leap is a vote on whether time has really moved far beyond the frontier.
// Events beyond the frontier vote for it, and all others against.
type leap struct {
	// Votes is the number of votes for the leap, less those against. At zero there is no leap.
	Votes int64 `json:"votes"`
	// Quorum is the value of Votes at which the leap is accepted.
	Quorum int64 `json:"quorum"`
	// Recent has the times of the last few votes for it. The earliest of those is how far the votes have come.
	Recent []int64 `json:"recent"`
	// Gap is about the longest distance in time that the votes have moved at once. From is where that move ended,
	// and Since counts the votes from there.
	Gap   int64 `json:"gap"`
	From  int64 `json:"from"`
	Since int64 `json:"since"`
	// Midway is how far the votes had come when they last doubled, up to half the quorum.
	Midway int64 `json:"midway"`
}

const (
	recentVotes = 8
	// minQuorum is for a stream with few events in a horizon. Keeping this many keys longer costs little.
	minQuorum = 1 << 16
)

// IsZero keeps a leap that is over out of the JSON.
func (l leap) IsZero() bool { return l.Votes == 0 }

func (f *Frontier) voteForLeap(t int64) {
	l := &f.Leap
	before := f.Newest
	if l.Votes == 0 {
		*l = leap{Quorum: f.quorum(), Recent: l.Recent[:0]}
	} else {
		before = slices.Min(l.Recent)
	}
	if len(l.Recent) == recentVotes {
		l.Recent = slices.Delete(l.Recent, 0, 1)
	}
	l.Votes++
	l.Recent = append(l.Recent, t)

	reached := slices.Min(l.Recent)
	if reached-before > 2*l.Gap {
		l.noteGap(before, reached)
	} else if reached < l.From {
		l.noteGap(f.Newest, reached)
	}
	l.Since++
	if l.Votes == 1 || l.Votes <= l.Quorum/2+1 && isPowerOfTwo(l.Votes-1) {
		l.Midway = reached
	}
}

func (l *leap) noteGap(start, end int64) {
	l.Gap = end - start
	l.From = end
	l.Since = 0
}

func isPowerOfTwo(n int64) bool { return n&(n-1) == 0 }

func (l *leap) voteAgainst() {
	if l.Votes > 0 {
		l.Votes--
	}
}

// voteAgain starts a new vote, with only the recent events that are still ahead of the frontier.
func (f *Frontier) voteAgain() {
	var recent [recentVotes]int64
	n := copy(recent[:], f.Leap.Recent)
	f.Leap.Votes = 0
	for _, t := range recent[:n] {
		if t > f.Newest {
			f.voteForLeap(t)
		}
	}
}

// quorum is how many events a leap must match to be no minority: at least as many as it could make us forget.
func (f *Frontier) quorum() int64 {
	before := f.Seen - 1
	return min(before, max(minQuorum, before-f.Horizons[0].Seen))
}

// tryLeap moves the frontier as far as the vote allows.
func (f *Frontier) tryLeap(r *Rules) {
	for f.Leap.Votes > 0 {
		target, ok := f.leapTarget(r)
		if !ok {
			return
		}
		if f.Newest == None {
			ahead := f.Leap
			f.restartAt(target, f.Seen, r)
			f.Leap = ahead
		} else if target > f.Newest {
			f.leapTo(target, r)
		}
		f.voteAgain()
	}
}

// leapTarget aims at the earliest of the recent votes, so that a wrong time among right ones is never the target.
func (f *Frontier) leapTarget(r *Rules) (target int64, ok bool) {
	l := &f.Leap
	target = slices.Min(l.Recent)
	switch {
	case target <= f.Newest || f.isStep(target, r):
		return target, true
	case l.Votes < 2:
		return 0, false
	case f.Newest == None || f.isPause(target, r) || f.hasGoneOnForDays(target):
		return target, true
	case r.Eager:
		return target, target-f.Newest <= hour || l.Votes >= recentVotes
	case l.Votes < l.Quorum || target-f.Newest > day && l.Votes < recentVotes:
		return 0, false
	case target-l.Midway > r.Delay+8*max(l.Midway-l.From, 0):
		// The latest votes may be a burst of wrong times on top of a real leap. They need a vote of their own.
		return l.Midway, true
	}
	return target, true
}

// isPause reports whether the stream has only paused: since then it has gone on at its usual pace, for several times as long.
func (f *Frontier) isPause(target int64, r *Rules) bool {
	pause := float64(f.Leap.Gap-r.Delay) - f.creditPerEvent()
	since := float64(target - f.Leap.From)
	return float64(target-f.Newest) <= f.Credit && since >= 4*pause
}

// hasGoneOnForDays is isPause for a thin stream, which would take months to reach a quorum.
// Its pace may be any, as long as that is alike in both halves of the vote.
func (f *Frontier) hasGoneOnForDays(target int64) bool {
	const minVotes = 256
	l := &f.Leap
	if l.Votes < minVotes || !isPowerOfTwo(l.Votes) {
		return false
	}
	first, second := l.Midway-l.From, target-l.Midway
	shorter := min(first, second)
	return shorter >= max(day, 2*l.Gap) && max(first, second) <= 3*shorter
}

func (f *Frontier) leapTo(target int64, r *Rules) {
	if l := &f.Leap; l.Gap > minRetreat && l.From <= target {
		f.Period = period{After: l.From - l.Gap, From: l.From}
	}
	var ahead int64
	for _, t := range f.Leap.Recent {
		if t > target {
			ahead++
		}
	}
	passed := max(f.Leap.Since-ahead, 1)
	f.Period.Support += passed
	f.Unpaced += passed
	isByVote := float64(target-f.Newest) > f.Credit
	f.moveTo(target, r)
	if isByVote {
		f.Credit = float64(r.Delay)
	}
}
