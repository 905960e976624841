package relay

import (
	"context"
	"time"

	"example.com/nodup/internal/connector/outbox"
)

const pruneInterval = 10 * time.Second

// maintain does the background work that is due, and reports whether there is more to do at once.
func (d *delivery) maintain(ctx context.Context) (more bool, err error) {
	if time.Now().After(d.sweepAt) {
		if err := d.sweep(ctx); err != nil {
			return false, err
		}
	}
	if time.Now().Before(d.pruneAt) {
		return false, nil
	}
	if err := d.inspect(ctx); err != nil {
		return false, err
	}
	return d.prune(ctx)
}

// sweep unparks the entries that need wait no longer. It reads all parked entries, so the longer it
// takes, the less often it runs.
func (d *delivery) sweep(ctx context.Context) error {
	return d.retry(ctx, "look for entries that need wait no longer", func(ctx context.Context) error {
		began := time.Now()
		n, err := d.table.sweep(ctx)
		d.sweepAt = time.Now().Add(min(max(d.poll, 20*time.Since(began)), time.Minute))
		if n > 0 {
			d.claimAt = time.Time{}
		}
		if n == stepRows {
			d.sweepAt = time.Time{}
		}
		return err
	})
}

// inspect notices an index that is built or dropped while the relay runs.
func (d *delivery) inspect(ctx context.Context) error {
	return d.retry(ctx, "look at the outbox", func(ctx context.Context) error {
		layout, err := outbox.Inspect(ctx, d.pool, d.table.name)
		d.table.hasKeyIndex = layout.HasKeyIndex
		return err
	})
}

func (d *delivery) prune(ctx context.Context) (more bool, err error) {
	if d.options.KeepSent >= 0 {
		err = d.retry(ctx, "prune sent entries", func(ctx context.Context) error {
			n, err := d.table.prune(ctx, d.options.KeepSent)
			d.count(&d.counts.Pruned, n)
			more = n == stepRows
			return err
		})
	}
	if !more {
		d.pruneAt = time.Now().Add(pruneInterval)
	}
	return more, err
}
