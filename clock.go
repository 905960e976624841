package nodup

import (
	"time"

	"example.com/nodup/internal/record/lag"
)

// Clock is processing time, in milliseconds. It never runs backwards.
//
// An event may have waited for us, so the time at which it came is known only to
// lie between [Clock.CaughtUp] and Now. Keys are stamped with the later, and expire
// by the earlier. Then no outage or stall can make a horizon shorter.
type Clock struct {
	Now int64 `json:"now"`
	// Skew is how far the machine's clock has been set back. It is added to the machine's time, so that time goes
	// on passing. Waiting for that clock to catch up would keep keys too long.
	Skew int64 `json:"skew,omitempty"`
	// Behind is how long the events that are not yet decided may have waited.
	Behind int64 `json:"behind,omitempty"`
}

// CaughtUp is a time before which every event that came has been decided.
func (c *Clock) CaughtUp() int64 { return c.Now - c.Behind }

// tick moves Now to the machine's time, and leaves CaughtUp where it is.
func (c *Clock) tick(wall int64) {
	c.Skew = max(c.Skew, c.Now-wall)
	if wall >= c.Now {
		c.Skew = 0 // The machine's clock has been put right.
	}
	if c.Now != 0 {
		c.Behind += wall + c.Skew - c.Now
	}
	c.Now = wall + c.Skew
}

// catchUp records that no undecided event has waited for longer than waited.
func (c *Clock) catchUp(waited time.Duration) {
	c.Behind = min(c.Behind, max(waited.Milliseconds(), 0))
}

// A readTimer estimates when events came, for a source that does not say. It assumes that they came when they were
// read, unless the pipeline has held the source up.
type readTimer struct {
	lastRead time.Time
	estimate lag.Estimate
}

// minStall is the shortest pause between reads that counts as holding the source up.
const minStall = time.Second

// begin is called before each read.
func (t *readTimer) begin() {
	if t.lastRead.IsZero() {
		return
	}
	if away := time.Since(t.lastRead); away >= minStall {
		t.estimate.Stalled(away)
		t.lastRead = time.Now()
	}
}

// end is called after each read. It returns the earliest time at which the events just read may have come.
func (t *readTimer) end() time.Time {
	now := time.Now()
	if !t.lastRead.IsZero() {
		t.estimate.Ran(now.Sub(t.lastRead))
	}
	t.lastRead = now
	return now.Add(-t.estimate.Delay())
}
