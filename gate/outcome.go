package gate

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// Errors of [Gate.Do], for [errors.Is].
var (
	// ErrPending means that someone else holds the key. They may yet fail, so try again later.
	ErrPending = errors.New("the work is in progress elsewhere")
	// ErrHeld means that an earlier attempt's outcome is unknown, and that its key waits for
	// an operator; see [HoldUnknown]. As the work may not be done, it is an [ErrPending] too.
	ErrHeld = fmt.Errorf("%w, or was, and its key is held since its outcome is unknown", ErrPending)
	// ErrConflict means that the key was used with another fingerprint.
	ErrConflict = errors.New("the key was used for another payload")
	// ErrLost means that the lease lapsed while the work ran, so that someone else may run it too.
	ErrLost = errors.New("the lease was lost")
	// ErrUnavailable means that the ledger gave no answer in time. A ledger that has
	// stopped for good wraps it in its errors, so that it is not waited for.
	ErrUnavailable = errors.New("the ledger is unavailable")
)

// An Outcome is what became of a piece of work.
type Outcome uint8

// The outcomes. Whenever [Gate.Do] returns no error, the outcome is not NotDone.
const (
	// NotDone comes with an error: the work did not run, or it failed.
	NotDone Outcome = iota
	// Ran means that the work was done now, and is recorded.
	Ran
	// Replayed means that it was done before.
	Replayed
	// Quarantined means that it was handed to [Options.Quarantine], and did not run.
	Quarantined
	// Unguarded means that it was done without a claim, under [Allow].
	Unguarded
	// Unrecorded means that it was done under a claim that could not be completed, so that it may
	// be done again, unless its key is held. It comes with [ErrLost], or with [ErrUnavailable] under [Block].
	Unrecorded
)

func (o Outcome) String() string {
	return nameOf(o, "not done", "ran", "replayed", "quarantined", "unguarded", "unrecorded")
}

// A Report is what [Gate.Do] found. It is valid even when Do returns an error.
type Report struct {
	Outcome Outcome
	// Result is what the work returned, now or when it was first done.
	Result []byte
	// RetryAfter comes with [ErrPending]. It is what is left of the holder's lease.
	RetryAfter time.Duration
	// Cause is why the work was Quarantined, Unguarded or Unrecorded, which may come without an error.
	Cause error
}

// Counts say how the calls of [Gate.Do] ended. Each call is counted in exactly one of the fields from Ran to Failed.
type Counts struct {
	// These count calls by their [Outcome]. Unrecorded leaves out the calls that are counted as Lost.
	Ran, Replayed, Quarantined, Unguarded, Unrecorded int64
	// These count calls by their error.
	Pending, Conflict, Lost, Unavailable int64
	// Failed is the rest: the work's own errors and panics, invalid keys, and cancelled calls.
	Failed int64
	// StoreErrors is the number of attempts at the ledger that failed.
	StoreErrors int64
	// Held is the number of keys that were left held under [HoldUnknown].
	Held int64
	// Late is the number of results that were recorded after their call had ended; see [Late].
	Late int64
}

type tally struct {
	mu sync.Mutex
	Counts
}

func (t *tally) add(count *int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*count++
}

// Counts returns the counts so far.
func (g *Gate) Counts() Counts {
	g.tally.mu.Lock()
	defer g.tally.mu.Unlock()
	return g.tally.Counts
}
