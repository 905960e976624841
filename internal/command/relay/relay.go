// Package relay delivers the entries of a PostgreSQL outbox, at least once.
//
// A relay claims entries under a lease, which it renews until it has recorded how
// their attempt ended. No transaction is open while an entry is sent, and the
// entries of a relay that dies come due again when its leases lapse. Entries with one
// key are delivered in order, whichever relays claim them.
package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/support/delay"
)

// Options say what a relay delivers, and for how long.
type Options struct {
	Database    *pgxpool.Config
	Outbox      string
	Lease       time.Duration // how long the entries of a killed relay wait
	KeepSent    time.Duration // negative is for ever
	MaxAttempts int           // after which an entry is dead, whoever is at fault; 0 is no limit
	RetryDead   bool
	UntilEnd    bool
	Unordered   bool // lets entries overtake earlier ones with their key
}

// Counts are what one relay has recorded in the outbox.
type Counts struct {
	Sent    int64 `json:"sent"`
	Failed  int64 `json:"failed_attempts"`
	Died    int64 `json:"died"`
	Revived int64 `json:"revived"`
	Pruned  int64 `json:"pruned"`
}

// A Backlog is what an outbox holds that was not delivered.
type Backlog struct {
	Pending int64 `json:"pending"`
	Dead    int64 `json:"dead"`
}

// A Relay runs once.
type Relay struct {
	options Options
	to      Destination
	log     *slog.Logger
	poll    time.Duration
	judge   *judge

	pool  *pgxpool.Pool
	table table

	mu     sync.Mutex
	counts Counts
}

// New returns a relay. It does not connect until Run is called.
func New(options Options, to Destination, log *slog.Logger) *Relay {
	return &Relay{
		options: options, to: to, log: log, poll: time.Second,
		judge: &judge{log: log, destination: to.String(), maxAttempts: options.MaxAttempts, firstWait: time.Second},
	}
}

// Counts may be called at any time.
func (r *Relay) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

func (r *Relay) count(counter *int64, n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*counter += n
}

// grace is how long a relay that is stopping waits for attempts, and then for the database.
const grace = 4 * time.Second

// Run delivers until ctx ends or, under UntilEnd, nothing is left that could be sent.
// The backlog is nil if the database could not tell it.
func (r *Relay) Run(ctx context.Context) (left *Backlog, err error) {
	r.pool, err = pgxpool.NewWithConfig(ctx, r.options.Database.Copy())
	if err != nil {
		return nil, err
	}
	defer pg.ClosePool(r.pool)
	r.table = table{db: r.pool, owner: rand.Text(), lease: r.options.Lease, unordered: r.options.Unordered}
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	if err := r.begin(ctx); err != nil {
		return nil, err
	}

	closing, cancel := delay.Outlast(ctx, 2*grace)
	defer cancel()
	if err = r.deliver(ctx, closing); err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	left = new(Backlog)
	if uncounted := r.retry(closing, "count the entries", func(ctx context.Context) (err error) {
		*left, _, err = r.table.backlog(ctx)
		return err
	}); uncounted != nil {
		return nil, uncounted
	}
	return left, err
}

// begin logs the guarantee. It revives the dead entries if that was asked for, and otherwise warns of them.
func (r *Relay) begin(ctx context.Context) error {
	var found Backlog
	var at time.Time
	err := r.retry(ctx, "count the entries", func(ctx context.Context) (err error) {
		found, at, err = r.table.backlog(ctx)
		return err
	})
	if err != nil {
		return err
	}
	order := "each key's entries in order"
	if r.options.Unordered {
		order = "in any order"
	}
	r.log.Info(fmt.Sprintf("at least once: from %s to %s, %s; an entry that is repeated keeps its id", r.table.name, r.to, order))
	if found.Dead > 0 && !r.options.RetryDead {
		r.log.Warn(fmt.Sprintf("dead entries in the outbox: %d; --retry-dead tries them again", found.Dead))
	}
	for more := r.options.RetryDead; more && err == nil; {
		err = r.retry(ctx, "revive dead entries", func(ctx context.Context) error {
			n, err := r.table.revive(ctx, at)
			r.count(&r.counts.Revived, n)
			more = n > 0
			return err
		})
	}
	return err
}
