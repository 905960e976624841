package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"example.com/nodup/gate/httpgate"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/server/resp"
	"example.com/nodup/redis"
)

// serveGrace is how long the requests that are under way at a signal have to finish.
const serveGrace = 10 * time.Second

type serveOptions struct {
	listenOptions
	ledger     ledgers.Options
	http, resp string
	lease, ttl time.Duration
	quiet      bool
	monitor    monitorOptions
}

func serveCommand() *cobra.Command {
	o := new(serveOptions)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the idempotency gate over HTTP and the Redis protocol",
		Long: `Let services do each piece of work once: claim a key, work under a lease, complete it.

Both addresses serve the same leases. The Redis protocol also has plain keys, counters
and Lua scripts, so that a client which sends SET NX EX, or takes a lock, works unchanged.
Any option can also be a variable, such as NODUP_TOKEN, or a line of the --config file.`,
		Example: `  # On this machine
  nodup serve --state ./gate --http 127.0.0.1:8080 --resp 127.0.0.1:6380

  # For other machines
  nodup serve --state ./gate --resp :6380 --token-file tokens --tls-cert cert.pem --tls-key key.pem

  # One of several servers that share a ledger
  nodup serve --store postgres://db/app --http :8080 --token-file tokens`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	nameFlag(cmd, &o.http, "http", "ADDR", "serve the JSON API here, such as 127.0.0.1:8080")
	nameFlag(cmd, &o.resp, "resp", "ADDR", "serve the Redis protocol here, such as 127.0.0.1:6380")
	ledgerFlags(cmd, &o.ledger)
	parsedFlag(cmd, &o.lease, "lease", "DURATION", parseSpan, "how long a claim that names no lease holds its key (default 30s)")
	parsedFlag(cmd, &o.ttl, "ttl", "DURATION", parseSpan, "horizon: how long a completed key is remembered, unless the request says (default 7d)")
	tokenFlags(cmd, &o.listenOptions)
	listenFlags(cmd, &o.listenOptions)
	flags.Lookup("idle-timeout").Usage = "close a connection that is idle for this long; 0 is never (default 5m for HTTP, and never for the Redis protocol)"
	monitorFlag(cmd, &o.monitor, &o.listenOptions)
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only warnings and errors")
	configFlag(flags)
	return cmd
}

// bind listens on the addresses that were given. The Redis protocol's listener is not wrapped, since its server writes
// to the sockets directly, and has its own reply for a connection over the limit.
func (o *serveOptions) bind() (http, resp net.Listener, err error) {
	if o.http+o.resp == "" {
		return nil, nil, errors.New("name an address to serve with --http, --resp or both, as in --http 127.0.0.1:8080")
	}
	if o.http != "" {
		if http, err = o.listen("http", o.http); err != nil {
			return nil, nil, err
		}
	}
	if o.resp != "" {
		resp, err = listenTCP("resp", o.resp)
	}
	return http, resp, err
}

func (o *serveOptions) run(cmd *cobra.Command) error {
	log := slog.New(newConsole(cmd.ErrOrStderr(), o.quiet))
	if err := o.ledger.Check(); err != nil {
		return err
	}
	config, err := o.tlsConfig()
	if err != nil {
		return err
	}
	httpListener, respListener, err := o.bind()
	var listeners []net.Listener
	for _, l := range []net.Listener{httpListener, respListener} {
		if l != nil {
			defer func() { _ = l.Close() }()
			listeners = append(listeners, l)
		}
	}
	if err != nil {
		return err
	}
	tokens, err := o.tokens(listeners...)
	if err != nil {
		return err
	}
	stopMonitor, err := o.monitor.start(cmd.Context(), "serve", log)
	if err != nil {
		return err
	}
	defer stopMonitor()
	o.ledger.Log = log
	o.ledger.Requests = o.monitor.requests
	ledger, err := ledgers.Open(cmd.Context(), o.ledger)
	if err != nil {
		return failed(explainDamage(err, o.ledger.State))
	}
	log.Info(o.guarantee())
	counted, answered, unwatch := o.watch(cmd.Context(), ledger)

	ctx, stop := untilFault(cmd.Context(), ledger)
	defer stop()
	servers, ctx := errgroup.WithContext(ctx)
	if o.ledger.State != "" {
		// The heap is mostly a few large buffers, so collecting often is cheap, while letting it
		// double would waste memory.
		debug.SetGCPercent(50)
	}
	if respListener != nil {
		server := resp.NewServer(ledger, resp.Options{
			Tokens: tokens, TLS: config, MaxConnections: o.maxConnections, IdleTimeout: o.respIdleTimeout(cmd), Lease: o.lease, TTL: o.ttl, Log: log,
			Answered: answered,
		})
		o.announce(log, "redis", respListener)
		servers.Go(func() error { return server.Serve(ctx, respListener, serveGrace) })
	}
	if httpListener != nil {
		api := httpgate.NewAPI(counted, httpgate.APIOptions{Tokens: tokens, Lease: o.lease, TTL: o.ttl, Log: log})
		servers.Go(func() error { return o.serveHTTP(ctx, httpListener, api, serveGrace, log) })
	}
	err = servers.Wait()
	unwatch()
	return failed(explainDamage(errors.Join(err, ledger.Close()), o.ledger.State))
}

// respIdleTimeout returns zero, for no timeout, unless --idle-timeout was given. Redis has the same default, and its
// clients keep idle connections and fail when they find one closed.
func (o *serveOptions) respIdleTimeout(cmd *cobra.Command) time.Duration {
	if cmd.Flags().Changed("idle-timeout") {
		return o.idleTimeout
	}
	return 0
}

func (o *serveOptions) guarantee() string {
	text := fmt.Sprintf("keys are in %s. One holder at a time: pending is never reported as done, and work repeats only after a lease lapses", o.ledger)
	if redis.IsAddress(o.ledger.Store) {
		text += ", or Redis loses writes"
	}
	if o.resp != "" {
		text += ". Plain SET NX is at most once"
	}
	return text
}
