package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// ErrEvicts marks a server that may drop keys before their time. See [Options.AcceptEviction].
var ErrEvicts = errors.New("the server may evict keys, and their work would be done again")

// ErrNoPersistence marks a server that forgets its keys when it restarts. See [Options.AcceptNoPersistence].
var ErrNoPersistence = errors.New("the server may forget all keys when it restarts, and their work would be done again")

var errClusterNode = errors.New("the server is part of a cluster; begin the URL with redis+cluster:// or rediss+cluster://")

// recheckInterval is how often the servers' settings are checked again, since they can change, as can the primary.
const recheckInterval = 10 * time.Second

// A guard refuses servers whose settings could make them forget keys.
type guard struct {
	client  goredis.UniversalClient
	options Options
	passed  atomic.Pointer[time.Time] // It holds when the servers last passed. It is nil before that, and after a refusal.
	warning sync.Once
}

// check inspects the servers, unless they have passed within recheckInterval or another caller is rechecking them.
func (g *guard) check(ctx context.Context) error {
	now := time.Now()
	passed := g.passed.Load()
	if passed != nil && (now.Sub(*passed) < recheckInterval || !g.passed.CompareAndSwap(passed, &now)) {
		return nil
	}
	var err error
	if cluster, ok := g.client.(*goredis.ClusterClient); ok {
		err = g.inspectAll(ctx, cluster)
	} else {
		err = g.inspect(ctx, g.client, false)
	}
	switch {
	case err == nil:
		g.passed.Store(&now)
	case isRefusal(err):
		g.passed.Store(nil)
	case passed != nil:
		return nil // One primary that is down must not stop the others' keys.
	}
	return err
}

// inspectAll inspects every primary of a cluster. If one is refused and another does not answer, it
// returns the refusal.
func (g *guard) inspectAll(ctx context.Context, cluster *goredis.ClusterClient) error {
	var refusal atomic.Pointer[error]
	err := cluster.ForEachMaster(ctx, func(ctx context.Context, primary *goredis.Client) error {
		err := g.inspect(ctx, primary, true)
		if err != nil {
			err = fmt.Errorf("primary %s: %w", primary.Options().Addr, err)
		}
		if isRefusal(err) {
			refusal.Store(&err)
		}
		return err
	})
	if refused := refusal.Load(); refused != nil {
		return *refused
	}
	return err
}

var (
	policyLine  = regexp.MustCompile(`(?m)^maxmemory_policy:(\S+)`)
	clusterLine = regexp.MustCompile(`(?m)^cluster_enabled:1`)
	appendLine  = regexp.MustCompile(`(?m)^aof_enabled:1`)
)

// inspect checks one server's settings. It uses INFO, as hosted servers often forbid CONFIG.
func (g *guard) inspect(ctx context.Context, server goredis.Cmdable, inCluster bool) error {
	info, err := server.Info(ctx).Result()
	if err != nil && !isForbidden(err) {
		return err
	}
	policy := policyLine.FindStringSubmatch(info)
	switch {
	case !inCluster && clusterLine.MatchString(info):
		return errClusterNode
	case g.options.AcceptEviction:
	case policy == nil:
		return fmt.Errorf("%w: INFO does not show its maxmemory-policy; allow that command", ErrEvicts)
	case policy[1] != "noeviction":
		return fmt.Errorf("%w: its maxmemory-policy is %s; set it to noeviction", ErrEvicts, policy[1])
	}
	if g.options.AcceptNoPersistence || appendLine.MatchString(info) {
		return nil
	}
	return g.inspectSnapshots(ctx, server)
}

// inspectSnapshots is for a server without an append-only file. Only CONFIG shows whether it saves snapshots.
func (g *guard) inspectSnapshots(ctx context.Context, server goredis.Cmdable) error {
	settings, err := server.ConfigGet(ctx, "save").Result()
	if isForbidden(err) {
		return fmt.Errorf("%w: INFO shows no append-only file, and CONFIG GET save is refused; set appendonly yes", ErrNoPersistence)
	}
	if err != nil {
		return err
	}
	if settings["save"] == "" {
		return fmt.Errorf("%w: it has neither an append-only file nor snapshots; set appendonly yes", ErrNoPersistence)
	}
	if g.options.Log != nil {
		g.warning.Do(func() {
			g.options.Log.Warn("Redis only saves snapshots, so a crash forgets the keys since the last one; set appendonly yes")
		})
	}
	return nil
}

// isForbidden reports whether the user may not send a command, or a hosted server has removed it.
func isForbidden(err error) bool {
	return goredis.HasErrorPrefix(err, "NOPERM") || goredis.HasErrorPrefix(err, "unknown ") || goredis.HasErrorPrefix(err, "Unsupported")
}

// isRefusal reports whether err comes of how the server or the URL is set up, so that waiting will not mend it.
func isRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, ErrEvicts) || errors.Is(err, ErrNoPersistence) || errors.Is(err, errClusterNode) ||
		goredis.IsAuthError(err) || goredis.HasErrorPrefix(err, "DB index") || goredis.HasErrorPrefix(err, "This instance has cluster support disabled")
}
