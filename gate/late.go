package gate

import (
	"context"
	"time"
)

// Late returns an [ErrUnknown] for a [Func] whose caller can wait no longer, though the work goes
// on. The gate calls rest once, in the background, and treats what it returns as the work's result.
// Its context ends when the gate will not wait for it; see [Gate.Shutdown].
//
// Under [HoldUnknown] the lease is renewed meanwhile. Under [RetryUnknown] a retry may overtake rest after one lease.
func Late(rest Func) error { return lateWork{rest} }

type lateWork struct{ rest Func }

func (lateWork) Error() string { return "the work goes on, so " + ErrUnknown.Error() }
func (lateWork) Unwrap() error { return ErrUnknown }

// abandon lets the work free what it holds.
func (l lateWork) abandon() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = l.rest(ctx, 0) // There is no claim under which to record a result.
}

func (c *call) continueLate(ctx context.Context, late lateWork) {
	if !c.holds() {
		c.leaveUnknown(ctx)
	}
	// The copy's count is never added, since the call has been counted.
	rest := *c
	if c.background.start(lateWorks, func(ctx context.Context) { rest.finishLate(ctx, late.rest) }) {
		return
	}
	late.abandon()
	if c.holds() {
		c.leaveUnknown(ctx)
	}
}

func (c *call) finishLate(ctx context.Context, rest Func) {
	var result []byte
	var err error
	if c.holds() {
		result, err = c.run(ctx, rest, time.Now().Add(-c.options.Lease))
	} else {
		result, err = rest(ctx, c.token)
		if err != nil && !leavesOutcomeUnknown(err) {
			c.fail(context.WithoutCancel(ctx), err)
		}
	}
	if err != nil {
		return
	}
	report, _ := c.complete(context.WithoutCancel(ctx), result)
	if report.Outcome != Ran {
		c.options.Log.Warn("cannot record the late result of " + c.name() + ": " + report.Cause.Error())
		return
	}
	c.tally.add(&c.tally.Late)
	c.options.Log.Info("recorded the late result of " + c.name())
}
