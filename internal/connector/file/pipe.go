package file

import (
	"cmp"
	"io"
	"sync"
	"time"

	"example.com/nodup/internal/record/lag"
)

// A pipeClock reads a pipe, and estimates since when the text that is still unread has been waiting.
type pipeClock struct {
	pipe io.Reader

	mu sync.Mutex
	// drained is when the pipe was last emptied, or found empty. We may have been
	// frozen just before we noted that, so only drainedBefore can be relied on.
	drained, drainedBefore time.Time
	// absent is how long the pipe went unread before the last read, if that was long and lag has not yet counted
	// it.
	absent time.Duration
	quiet  time.Time // when the pipe was first found empty, since the last read
	lag    lag.Estimate
}

const (
	// fullPipeBytes is the least that a pipe holds when its writer has to wait.
	fullPipeBytes = 32 << 10
	// A full pipe is taken to have kept its writer waiting if minAway passed between two reads, or minFreeze
	// within one.
	minAway, minFreeze = 20 * time.Millisecond, 250 * time.Millisecond
	// minQuiet is how long a pipe must stay empty to show that its writer has nothing left.
	minQuiet = 250 * time.Millisecond
)

func newPipeClock(began time.Time) *pipeClock {
	return &pipeClock{drained: began, drainedBefore: began}
}

func (c *pipeClock) Read(p []byte) (int, error) {
	began := time.Now()
	n, err := c.pipe.Read(p)
	now := time.Now()
	wasFull := n >= min(len(p), fullPipeBytes)

	c.mu.Lock()
	defer c.mu.Unlock()
	if wasFull {
		c.lag.Stalled(c.absent)
	}
	c.absent = 0
	elapsed := now.Sub(c.drained)
	switch {
	case began.Sub(c.drained) < minAway && elapsed < minFreeze:
		c.lag.Ran(elapsed)
	case wasFull:
		c.lag.Stalled(elapsed)
	default:
		c.absent = elapsed
		c.lag.Ran(min(elapsed, minFreeze))
	}
	c.drainedBefore = c.drained
	c.drained = now
	c.quiet = time.Time{}
	return n, err
}

// wasEmpty notes that the pipe has had nothing for us from that time until now.
func (c *pipeClock) wasEmpty(from time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quiet = cmp.Or(c.quiet, from)
	if from.Sub(c.quiet) >= minQuiet {
		c.lag.Quiet()
	}
	if from.After(c.drained) {
		c.lag.Ran(min(from.Sub(c.drained), minFreeze))
		c.drained = from
	}
	c.drainedBefore = from
	c.absent = 0
}

// readUpTo returns a time before which all that was ready to be written has been read.
func (c *pipeClock) readUpTo() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.drainedBefore.Add(-c.lag.Delay() - c.absent)
}
