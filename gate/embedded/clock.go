package embedded

import "time"

// A clock never runs backwards. It counts microseconds since the Unix epoch, as tokens do.
type clock struct {
	micros int64
	// skew is how far the machine's clock has been set back. It is added to the machine's time so that this clock
	// keeps moving. If it stood still until the machine caught up, no lease would lapse meanwhile.
	skew int64
	// wall is the machine's time at the last tick.
	wall int64
}

// tick advances the clock, given that the machine's time is now.
func (c *clock) tick(now time.Time) {
	wall := now.UnixMicro()
	switch {
	case wall >= c.micros:
		c.skew = 0
	case wall < c.wall || c.wall == 0:
		c.skew = c.micros - wall
	}
	c.micros = max(c.micros, wall+c.skew)
	c.wall = wall
}

func (c *clock) millis() int64 { return c.micros / 1000 }
