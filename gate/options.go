package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// A Policy says what becomes of work while the ledger is slow or down. None drops it.
type Policy string

// The policies. Each applies once the ledger has had [Options.Patience] to answer.
const (
	// Block fails with [ErrUnavailable], and the work does not run.
	Block Policy = "block"
	// Quarantine hands the work to [Options.Quarantine] instead of running it.
	Quarantine Policy = "quarantine"
	// Allow runs the work unguarded, so that it may be done twice.
	Allow Policy = "allow"
)

// Options configure a [Gate]. The zero value is safe.
type Options struct {
	// Namespace is that of every key that names none.
	Namespace string
	// Lease is how long a key stays claimed after its worker has died, and TTL how long a completed key is remembered.
	// They default to [DefaultLease] and [DefaultTTL].
	Lease, TTL time.Duration
	// Wait is how long a call waits for another holder of its key before it fails with [ErrPending].
	Wait time.Duration
	// OnUnknown defaults to [RetryUnknown].
	OnUnknown UnknownPolicy
	// OnStoreError defaults to [Block].
	OnStoreError Policy
	// Quarantine keeps work for later, under the policy of that name. It must have
	// made the work durable when it returns nil. The cause is the ledger's error.
	Quarantine func(ctx context.Context, work Work, cause error) error
	// Patience is how long a step is tried for: by default 30 s under Block, and otherwise 2 s.
	Patience time.Duration
	// Timeout ends one attempt at a step. It defaults to [DefaultTimeout].
	Timeout time.Duration
	// Log, if set, is told of each key that is left held, and of each late result.
	Log *slog.Logger
}

// complete fills in the defaults, and checks the options.
func (o *Options) complete() error {
	o.Lease = cmp.Or(o.Lease, DefaultLease)
	o.TTL = cmp.Or(o.TTL, DefaultTTL)
	o.OnStoreError = cmp.Or(o.OnStoreError, Block)
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	switch o.OnStoreError {
	case Block:
		o.Patience = cmp.Or(o.Patience, 30*time.Second)
	case Quarantine, Allow:
		o.Patience = cmp.Or(o.Patience, 2*time.Second)
	default:
		return fmt.Errorf("no policy is named %q; want block, quarantine or allow", o.OnStoreError)
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.OnUnknown = cmp.Or(o.OnUnknown, RetryUnknown)
	if o.OnUnknown != RetryUnknown && o.OnUnknown != HoldUnknown {
		return fmt.Errorf("no policy for unknown outcomes is named %q; want hold or retry", o.OnUnknown)
	}
	if o.OnStoreError == Quarantine && o.Quarantine == nil {
		return errors.New("the quarantine policy needs a Quarantine function")
	}
	if o.Patience < 0 || o.Timeout < 0 {
		return errors.New("the patience or the timeout is negative")
	}
	key := Key{o.Namespace, "any"}
	return Check(Request{Op: Renew, Key: key, Token: 1, Lease: o.Lease}, Request{Op: Complete, Key: key, Token: 1, TTL: o.TTL})
}
