package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/nodup/internal/server/ledgers"
)

// ledgerFlags adds the flags that say where a gate's keys are. Call o.Check before ledgers.Open, to
// tell wrong usage from failure.
func ledgerFlags(cmd *cobra.Command, o *ledgers.Options) {
	stateFlag(cmd, &o.State, "keep the keys on disk, in this directory")
	parsedFlag(cmd, &o.MemoryBytes, "memory", "SIZE", parseSize, "memory budget of --state (default half of the machine or container)")
	// The URL is checked later, since the refusal of a flag's value would quote its password.
	nameFlag(cmd, &o.Store, "store", "URL", "keep the keys in Redis (redis://, rediss://, redis+cluster://, redis+sentinel://) or PostgreSQL (postgres://)")
	nameFlag(cmd, &o.Table, "store-table", "NAME", "the table of a postgres:// store; it is created if it is missing (default nodup_gate)")
	storeAccessFlags(cmd, &o.Password, &o.AcceptEviction)
	cmd.Flags().BoolVar(&o.AcceptNoPersistence, "accept-no-persistence", false, "use a Redis that forgets its keys when it restarts, though their work may then repeat")
}

func storeAccessFlags(cmd *cobra.Command, password *string, acceptEviction *bool) {
	nameFlag(cmd, password, "store-password", "TEXT", "the password, if the --store URL has none; better given as NODUP_STORE_PASSWORD")
	cmd.Flags().BoolVar(acceptEviction, "accept-eviction", false, "use a Redis that evicts keys when it is full, though their work may then repeat")
}

// untilFault returns a context that also ends if ledger stops for good, as a local one
// does after a fault of its disk. Closing the ledger then says why.
func untilFault(ctx context.Context, ledger ledgers.Ledger) (context.Context, context.CancelFunc) {
	ctx, stop := context.WithCancel(ctx)
	if local, ok := ledger.(*ledgers.Local); ok {
		go func() {
			defer stop()
			select {
			case <-local.Done():
			case <-ctx.Done():
			}
		}()
	}
	return ctx, stop
}
