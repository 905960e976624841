// Package eventtime works out how far a stream's time has come, from the times
// of its events, of which any minority may be wrong.
package eventtime

import (
	"math"
	"slices"
	"time"
)

// None is the zero [time.Time] in milliseconds. It stands for no time at all.
const None = -62135596800000

const (
	hour = int64(time.Hour / time.Millisecond)
	day  = 24 * hour
)

// Rules say how a stream is judged. All times are in milliseconds.
type Rules struct {
	// Delay is how far events may be out of order.
	Delay int64
	// TTL is the horizon, or zero if there is none.
	TTL int64
	// Present is the machine's time.
	Present int64
	// Eager accepts a leap after only a few events. It suits times that fire timers, or that we assigned
	// ourselves.
	Eager bool
}

// A Frontier is the newest time of a stream that can be believed.
//
// Believing a wrong time would forget keys early, while doubting a right one
// only keeps them longer. So time moves at once only by small steps, at about
// the stream's usual pace. Any other move is a leap, which waits for a vote.
// If a wrong time is believed nonetheless, a second vote takes the frontier back.
type Frontier struct {
	Newest int64 `json:"newest"`
	// Seen counts the events.
	Seen int64 `json:"seen,omitempty"`

	// Pace is the usual milliseconds for an event that is on time. It was measured
	// over the Paced events before the time PacedTo, and Unpaced have come since.
	Pace    float64 `json:"pace,omitempty"`
	PacedTo int64   `json:"paced_to,omitempty"`
	Paced   int64   `json:"paced,omitempty"`
	Unpaced int64   `json:"unpaced,omitempty"`
	// Credit is how far time may move without a leap. Events earn it, and moves spend it.
	Credit float64 `json:"credit,omitempty"`
	// Horizons are the starts of the last two intervals of a TTL each, the older first.
	Horizons [2]milestone `json:"horizons,omitzero"`

	Leap   leap   `json:"leap,omitzero"`
	Period period `json:"stretch,omitzero"`
}

// A milestone records where the frontier stood after a number of events.
type milestone struct {
	Time int64 `json:"time"`
	Seen int64 `json:"seen"`
}

// NewFrontier returns one that stands at newest, which may be [None].
func NewFrontier(newest int64) *Frontier {
	start := milestone{Time: newest}
	return &Frontier{
		Newest:   newest,
		PacedTo:  newest,
		Horizons: [2]milestone{start, start},
		Period:   period{After: None, From: newest},
	}
}

// Resume returns a frontier for a state that has only its newest time, and no record of how it got there.
func Resume(newest int64) *Frontier {
	f := NewFrontier(newest)
	if newest != None {
		const assumedEvents = 1024
		f.Seen = assumedEvents
		f.Period.Support = math.MaxInt64 / 2
	}
	return f
}

// Clone returns a copy, or nil for nil.
func (f *Frontier) Clone() *Frontier {
	if f == nil {
		return nil
	}
	c := *f
	c.Leap.Recent = slices.Clone(f.Leap.Recent)
	return &c
}

// See takes an event's time into account, and reports whether the frontier has gone back.
func (f *Frontier) See(t int64, r *Rules) (retreated bool) {
	f.Seen++
	f.Credit = min(f.Credit+f.creditPerEvent(), f.creditLimit(r))
	if t > f.Newest && !f.isStep(t, r) {
		f.voteForLeap(t)
		f.tryLeap(r)
		return false
	}
	f.Leap.voteAgainst()
	if t < f.Newest-r.Delay {
		return f.seeLate(t, r)
	}
	f.Period.support()
	f.Unpaced++
	if t > f.Newest {
		f.moveTo(t, r)
	}
	return false
}

// creditPerEvent returns the credit that an event earns. It lets the stream slow down to half its pace.
func (f *Frontier) creditPerEvent() float64 { return 2 * f.Pace }

// creditLimit returns the most credit that can be saved. It grows with the votes for a leap, so that those events
// can pay for it.
func (f *Frontier) creditLimit(r *Rules) float64 {
	return float64(r.Delay) + f.creditPerEvent()*float64(f.Leap.Votes+1)
}

// isStep reports whether one event may move the frontier to t. The watermark then stays behind all that came before.
func (f *Frontier) isStep(t int64, r *Rules) bool {
	distance := t - f.Newest
	return f.Newest != None && distance <= r.Delay && (f.Pace == 0 || float64(distance) <= f.Credit)
}

func (f *Frontier) moveTo(t int64, r *Rules) {
	f.Credit = max(0, f.Credit-float64(t-f.Newest))
	f.Newest = t
	if t-f.Horizons[1].Time >= r.TTL {
		f.Horizons = [2]milestone{f.Horizons[1], {Time: t, Seen: f.Seen}}
	}

	// Times may be whole seconds, so a short measurement would mislead, except while there is no better one.
	const minEvents = 64
	elapsed := t - f.PacedTo
	isLong := f.Unpaced >= minEvents && elapsed >= 4*max(r.Delay, 1000)
	if isLong || f.Unpaced >= 2*f.Paced {
		f.Pace = float64(elapsed) / float64(f.Unpaced)
		f.PacedTo = t
		f.Paced = f.Unpaced
		f.Unpaced = 0
	}
}

// restartAt puts the frontier at t, as the start of a stream that has had so many events.
func (f *Frontier) restartAt(t, events int64, r *Rules) {
	*f = *NewFrontier(t)
	f.Seen = events
	f.Credit = float64(r.Delay)
	f.Period.Support = events
}

// IsLeaping reports whether most of the latest events lie beyond the frontier.
func (f *Frontier) IsLeaping() bool { return f.Leap.Votes > 0 }

// Doubts reports whether t is over a day beyond any time that the stream has borne out.
func (f *Frontier) Doubts(t int64, r *Rules) bool {
	if f.Newest == None || t-f.Newest <= day {
		return false
	}
	if f.Leap.Votes < recentVotes || t > r.Present+day && f.Newest <= r.Present+day {
		return true
	}
	return t-slices.Min(f.Leap.Recent) > day
}
