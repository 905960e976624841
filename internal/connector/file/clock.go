package file

import (
	"cmp"
	"time"
)

// A sourceClock has what a source has said of when its events came.
//
// A file's events were all there when the run began. A followed file's came
// after we last saw its end. A pipe's came when we read them, unless we held its writer up.
type sourceClock struct {
	began time.Time // when the run did
	since time.Time // the last that a chunk has had
	saved time.Time // the last that a barrier has had
}

// unreadSince returns a time before which nothing came that is still to be read.
func (s *Source) unreadSince() time.Time {
	inputs := s.inputs
	if !s.Follow {
		inputs = inputs[:1] // The others have their own times, which the pipeline's clock never goes back to.
	}
	var earliest time.Time
	for _, in := range inputs {
		if in.pipe != nil {
			in.since = cmp.Or(in.pump.since(), in.since)
		}
		if since := cmp.Or(in.since, s.clock.began); earliest.IsZero() || since.Before(earliest) {
			earliest = since
		}
	}
	if s.Follow && s.watched.Before(earliest) {
		return s.watched // A file may have taken a followed one's name since.
	}
	return earliest
}

// moveClock gives c its time. next is the input to be read, if any is ready. If the time must be checkpointed first, c becomes a barrier.
func (s *Source) moveClock(c *chunk, next *input) {
	if c.backlog {
		return
	}
	since := s.unreadSince()
	if s.ClockStep == 0 || next != nil && next.pipe != nil {
		s.clock.since, c.since = since, since
		return
	}
	if c.barrier || since.Sub(s.clock.since).Abs() >= s.ClockStep {
		s.clock.since = since
	}
	c.since = s.clock.since
	if next != nil && !s.clock.saved.Equal(c.since) {
		s.clock.saved = c.since
		c.barrier = true
	}
}
