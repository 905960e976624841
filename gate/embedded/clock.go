package embedded

import "time"

// A clock never runs backwards. It counts microseconds since the Unix epoch, as tokens do.
type clock struct {
	micros int64
	// skew is how far the machine's clock has been set back. Adding it lets time
	// go on passing, where waiting for the machine would let no lease lapse.
	skew int64
	wall int64 // at the last tick
}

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
