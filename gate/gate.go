package gate

import (
	"cmp"
	"context"
	"fmt"
)

// A Gate runs each piece of work once. It may be used from many goroutines.
type Gate struct {
	ledger     Ledger
	options    Options
	tally      tally
	background *background
}

// Work describes one piece of work in full.
type Work struct {
	// Key names it. An empty Namespace means that of the [Options].
	Key Key
	// Fingerprint, if set, stands for the payload, as its hash does. The same key with another is a conflict.
	Fingerprint []byte
	// Payload is only passed on to [Options.Quarantine].
	Payload []byte
	// Label tells an operator what the work is, should its key be held. It is stored as it is, up to 512 bytes.
	Label string
	// Ledger, if set, takes this work's steps in place of the gate's. With it, several keys can act as one.
	Ledger Ledger
}

// A Func does the work, and returns what repeats are to be answered with.
//
// Its context is cancelled, with the cause [ErrLost], once the lease cannot be
// relied on. The token rises with each holder of the key, so that a system written
// to can refuse one that has been overtaken. It is zero when the work runs unguarded.
type Func func(ctx context.Context, token int64) (result []byte, err error)

// New returns a gate that keeps its keys in ledger.
func New(ledger Ledger, options Options) (*Gate, error) {
	if err := options.complete(); err != nil {
		return nil, fmt.Errorf("gate options: %w", err)
	}
	return &Gate{ledger: ledger, options: options, background: newBackground()}, nil
}

// Do runs fn unless the work called key is done, or is being done. A nil error
// means that the work is done or quarantined, so that its source may be acknowledged.
//
// The key is claimed first, and its lease is renewed while fn runs. If fn succeeds the
// key is completed, even if ctx has ended meanwhile. If fn fails the key is released, so
// that a retry runs at once. But a panic, a timeout, a cancellation or [ErrUnknown] does not show that
// the work was not done, so [Options.OnUnknown] applies, as after a crash. The error or panic is passed on.
func (g *Gate) Do(ctx context.Context, key string, fn Func) (Report, error) {
	return g.DoWork(ctx, Work{Key: Key{ID: key}}, fn)
}

// DoWork is [Gate.Do] for work with a namespace, a fingerprint or a payload.
func (g *Gate) DoWork(ctx context.Context, work Work, fn Func) (Report, error) {
	work.Key.Namespace = cmp.Or(work.Key.Namespace, g.options.Namespace)
	if work.Ledger == nil {
		work.Ledger = g.ledger
	}
	c := call{Gate: g, work: work, count: &g.tally.Failed}
	defer func() { g.tally.add(c.count) }()
	return c.do(ctx, fn)
}

// Shutdown waits for what goes on after its call has ended: [Late] work, and under [HoldUnknown]
// the steps that the ledger has yet to take. Once ctx ends it cancels them, which leaves
// their outcome unknown. Call it before the ledger is closed.
func (g *Gate) Shutdown(ctx context.Context) { g.background.shutdown(ctx) }
