package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/nodup/gate"
	"example.com/nodup/gate/httpgate"
	"example.com/nodup/internal/connector/file"
	"example.com/nodup/internal/record/format"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/support/delay"
	"example.com/nodup/redis"
)

// recordingGrace is the time that a request may need to be recorded, after the upstream's timeout.
const recordingGrace = 30 * time.Second

var webhookKeys = map[string]string{"stripe": httpgate.Stripe, "github": httpgate.GitHub, "standard": httpgate.StandardWebhooks}

type proxyOptions struct {
	httpgate.IdempotencyOptions
	forward httpgate.ForwardOptions
	ledger  ledgers.Options
	listen  listenOptions
	monitor monitorOptions

	addr, upstream, upstreamCA string
	webhook, quarantine        string
	keys, scope                []string
	quiet                      bool
	locks                      file.Locks
}

func proxyCommand() *cobra.Command {
	o := new(proxyOptions)
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Stop retries in front of an HTTP API or a webhook receiver",
		Long: `Forward each request once for its Idempotency-Key, and answer its retries with the
first response. A key whose outcome is unknown is held: see "nodup state held".

With --webhook or --key, forward each delivery until the upstream has answered it
with 2xx, and acknowledge its duplicates with an empty 200.`,
		Example: `  # Give an API idempotency keys
  nodup proxy --state ./state --http :8080 --upstream http://127.0.0.1:3000

  # Stripe's webhooks, with several proxies that share their keys
  nodup proxy --store redis://cache:6379 --http :8080 --upstream http://127.0.0.1:3000 --webhook stripe`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), slog.New(newConsole(cmd.ErrOrStderr(), o.quiet)))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	nameFlag(cmd, &o.upstream, "upstream", "URL", "the service to forward to")
	nameFlag(cmd, &o.addr, "http", "ADDR", "where clients connect, such as 127.0.0.1:8080 or :8080")
	ledgerFlags(cmd, &o.ledger)
	nameFlag(cmd, &o.Gate.Namespace, "namespace", "NAME", "proxies on one --store share keys only under the same name (default from the upstream's port and path, and for webhooks its host)")
	parsedFlag(cmd, &o.Gate.TTL, "ttl", "DURATION", parseSpan, "how long a key is remembered (default 7d; for webhooks 31d)")
	parsedFlag(cmd, &o.forward.Timeout, "timeout", "DURATION", parseSpan, "how long a client waits for the upstream (default 1m)")
	parsedFlag(cmd, &o.forward.LateTimeout, "late-timeout", "DURATION", parseWait, "how much longer to listen, so as to record a late response (default 1h; 0 with --on-unknown retry)")
	parsedFlag(cmd, &o.Gate.Wait, "wait", "DURATION", parseWait, "how long a retry waits for the first attempt before it gets 409 (default 10s)")
	parsedFlag(cmd, &o.Gate.Lease, "lease", "DURATION", parseSpan, "how long after a crash a request still counts as running (default 30s)")
	choiceFlag(cmd, &o.Gate.OnUnknown, "on-unknown", []string{"hold", "retry"}, "after an unknown outcome: hold the key for an operator, or let a retry run after --lease (default hold; for webhooks retry)")
	listFlag(cmd, &o.RetryStatuses, "retry-status", "STATUSES", parseStatus, "further statuses by which the upstream says that it did nothing, so that a retry runs")
	listFlag(cmd, &o.KeyHeaders, "key-header", "NAMES", parseHeaderName, "headers that hold the key, besides Idempotency-Key and X-Idempotency-Key")
	flags.BoolVar(&o.Required, "require-key", false, "refuse a request without a key, unless its method is safe")
	parsedFlag(cmd, &o.scope, "scope", "HEADERS", parseScope, "what names the caller: headers, cookie:NAME, or none for one caller (default all credentials)")
	choiceFlag(cmd, &o.webhook, "webhook", slices.Sorted(maps.Keys(webhookKeys)), "deduplicate this sender's webhooks")
	flags.StringArrayVarP(&o.keys, "key", "k", nil, "deduplicate webhooks by these `FIELDS`: @header.NAME, a form's fields, or paths in a JSON body or in each element of an array")
	choiceFlag(cmd, &o.Gate.OnStoreError, "on-store-error", []string{"block", "quarantine", "allow"}, "while the store is down: refuse, set aside, or forward unguarded (default block)")
	nameFlag(cmd, &o.quarantine, "quarantine", "FILE", "set requests aside here while the store is down, credentials included")
	parsedFlag(cmd, &o.MaxRequestBytes, "max-request", "SIZE", parseSize, "refuse a longer body that has a key, or is a webhook's (default 32MiB)")
	parsedFlag(cmd, &o.MaxResponseBytes, "max-response", "SIZE", parseSize, "deliver a longer response without storing it (default 1MiB, at most 2MiB)")
	flags.BoolVar(&o.forward.PreserveHost, "preserve-host", false, "send the client's Host header, not the upstream's")
	nameFlag(cmd, &o.upstreamCA, "upstream-ca", "FILE", "the PEM authorities of an https upstream (default the system's)")
	listenFlags(cmd, &o.listen)
	monitorFlag(cmd, &o.monitor, &o.listen)
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only warnings and errors")
	configFlag(flags)
	return cmd
}

// key returns where a webhook's id is. It is empty unless the requests are webhooks.
func (o *proxyOptions) key() string { return cmp.Or(webhookKeys[o.webhook], strings.Join(o.keys, ",")) }

func (o *proxyOptions) check() error {
	if o.quarantine != "" {
		o.Gate.OnStoreError = cmp.Or(o.Gate.OnStoreError, gate.Quarantine)
	}
	switch {
	case o.upstream == "" || o.addr == "":
		return errors.New("name the service with --upstream URL, and where its clients connect with --http ADDR")
	case o.webhook != "" && len(o.keys) > 0:
		return errors.New("--webhook stands for a --key; give only one")
	case slices.Contains(o.keys, ""):
		return errors.New("--key is empty; leave it out to go by the Idempotency-Key header")
	case o.key() != "" && (o.Required || o.KeyHeaders != nil || o.MaxResponseBytes != 0):
		return errors.New("--require-key, --key-header and --max-response do not apply to webhooks")
	case (o.Gate.OnStoreError == gate.Quarantine) != (o.quarantine != ""):
		return errors.New("--on-store-error quarantine and --quarantine FILE go together")
	case o.MaxResponseBytes > gate.MaxResultBytes:
		return errors.New("--max-response is at most 2MiB")
	}
	if o.key() != "" {
		if err := httpgate.CheckWebhookKey(o.key()); err != nil {
			return err
		}
	}
	return o.ledger.Check()
}

// complete fills in the defaults, and returns the upstream's URL. Its errors do not quote the URL,
// which may hold a password.
func (o *proxyOptions) complete(log *slog.Logger) (*url.URL, error) {
	upstream, err := url.Parse(o.upstream)
	if err != nil || upstream.Scheme != "http" && upstream.Scheme != "https" || upstream.Hostname() == "" || upstream.User != nil || upstream.RawQuery != "" {
		return nil, errors.New("--upstream must be a URL such as http://127.0.0.1:3000, without a password or a query")
	}
	if o.upstreamCA != "" {
		o.forward.TLS = new(tls.Config)
		if o.forward.TLS.RootCAs, err = readAuthorities("upstream-ca", o.upstreamCA); err != nil {
			return nil, err
		}
	}
	o.chooseNamespace(upstream)
	if slices.Equal(o.scope, []string{"none"}) {
		o.Scope = func(*http.Request) string { return "everyone" }
	} else if o.scope != nil {
		o.Scope = httpgate.ScopeBy(o.scope...)
		o.ScopeMayChange = httpgate.NamesCredential(o.scope...)
	}
	if o.Gate.OnUnknown == gate.RetryUnknown && o.key() == "" {
		o.forward.LateTimeout = cmp.Or(o.forward.LateTimeout, -1)
	}
	if o.key() == "" {
		o.Gate.OnUnknown = cmp.Or(o.Gate.OnUnknown, gate.HoldUnknown)
	}
	o.forward.Timeout = cmp.Or(o.forward.Timeout, httpgate.DefaultTimeout)
	o.ledger.MayBeDown = o.Gate.OnStoreError == gate.Allow || o.Gate.OnStoreError == gate.Quarantine
	o.Log = log
	o.forward.Log = log
	o.ledger.Log = log
	return upstream, nil
}

// chooseNamespace picks a default namespace that differs between the services that share a store, and is the same for
// all proxies of one service.
func (o *proxyOptions) chooseNamespace(upstream *url.URL) {
	if o.ledger.Store == "" {
		o.Gate.Namespace = cmp.Or(o.Gate.Namespace, "proxy")
		return
	}
	// In format version 1 the default was the URL as it was spelt.
	o.FormerNamespaces = []string{strings.TrimSuffix(upstream.String(), "/")}
	if o.Gate.Namespace != "" {
		o.FormerNamespaces = append(o.FormerNamespaces, o.Gate.Namespace)
		return
	}
	// A host has many names and addresses, so it is left out, and is checked only before a replay. With webhooks
	// it is usual for two services to get one event, and the second must run it, so there the host keeps them apart.
	o.UpstreamHost = upstream.Host
	host := ""
	if o.key() != "" {
		host = httpgate.HostName(upstream.Host) + ":"
	}
	port := strings.TrimLeft(upstream.Port(), "0")
	if port == "" || port == "443" {
		port = "80" // One service may answer on both.
	}
	o.Gate.Namespace = "proxy:" + host + port + strings.TrimSuffix(path.Clean("/"+upstream.Path), "/")
}

func (o *proxyOptions) run(ctx context.Context, log *slog.Logger) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	upstream, err := o.complete(log)
	if err != nil {
		return err
	}
	listener, err := o.listen.listen("http", o.addr)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // This is needed only if it is never served.
	stopMonitor, err := o.monitor.start(ctx, "proxy", log)
	if err != nil {
		return err
	}
	defer stopMonitor()
	o.ledger.Requests = o.monitor.requests
	ledger, err := ledgers.Open(ctx, o.ledger)
	if err != nil {
		return failed(explainDamage(err, o.ledger.State))
	}
	defer func() { err = failed(explainDamage(errors.Join(err, ledger.Close()), o.ledger.State)) }()
	if !o.ledger.MayBeDown {
		// Only a restart mends the ledger, and until then every request would wait and be refused.
		var stop context.CancelFunc
		ctx, stop = untilFault(ctx, ledger)
		defer stop()
	}
	defer o.locks.Release()
	m, err := o.middleware(ledger)
	if err != nil {
		return err
	}
	defer o.watch(ctx, ledger, m, upstream)()
	log.Info(fmt.Sprintf("forwarding to %s %s, with keys in %s under the namespace %s; %s", upstream, o.mode(), o.ledger, o.Gate.Namespace, o.guarantee()))
	if key := strings.ToLower(o.key()); strings.Contains(key, "idempotency-key") || key == "@key" {
		log.Warn("--key turns on webhook mode, in which a retry gets an empty 200 whatever its body; for an API, name the header with --key-header")
	}
	grace := o.forward.Timeout + recordingGrace
	closing, cancel := delay.Outlast(ctx, grace)
	defer cancel()
	err = o.listen.serveHTTP(ctx, listener, m.Wrap(httpgate.Forward(upstream, o.forward)), grace, log)
	if err != nil {
		cancel()
	}
	m.Shutdown(closing)
	log.Info(summarizeProxy(m))
	return err
}

func summarizeProxy(m *httpgate.Middleware) string {
	c := m.Counts()
	text := fmt.Sprintf("requests with a key: %d done, %d replayed, %d pending, %d in conflict, %d failed, %d refused for the store, %d quarantined, %d unguarded, %d unrecorded",
		c.Ran, c.Replayed, c.Pending, c.Conflict, c.Failed, c.Unavailable, c.Quarantined, c.Unguarded, c.Unrecorded+c.Lost)
	text += fmt.Sprintf("; %d recorded late, %d left held", c.Late, c.Held)
	refusals := m.Refusals()
	for _, code := range slices.Sorted(maps.Keys(refusals)) {
		if refusals[code] > 0 {
			text += fmt.Sprintf("; %d answered with %s", refusals[code], code)
		}
	}
	return text
}

func (o *proxyOptions) mode() string {
	if o.key() != "" {
		return "in webhook mode, by the id " + o.key()
	}
	return "in API mode, by the header " + strings.Join(append(slices.Clip(o.KeyHeaders), "Idempotency-Key", "X-Idempotency-Key"), " or ")
}

func (o *proxyOptions) guarantee() string {
	text := "a request that is done runs again only if its outcome was unknown, and after its lease"
	if o.Gate.OnUnknown == gate.HoldUnknown {
		text = "a request whose outcome is unknown is held, and runs again only if an operator releases it"
	}
	if redis.IsAddress(o.ledger.Store) {
		text += "; or if Redis loses writes"
	}
	if o.Gate.OnStoreError == gate.Allow {
		text += "; or if the store is down"
	}
	return text
}

// openQuarantine opens the --quarantine file under a shared lock, so that other proxies can append
// to it too, but no job can replace it.
func (o *proxyOptions) openQuarantine() (func(context.Context, gate.Work, error) error, error) {
	if err := format.CheckOutputName(o.quarantine, format.Options{Name: format.JSONL}); err != nil {
		return nil, err
	}
	if err := o.locks.Share(o.quarantine); err != nil {
		return nil, err
	}
	quarantine, err := httpgate.QuarantineFile(o.quarantine)
	if err != nil {
		return nil, err
	}
	return quarantine, o.locks.Share(o.quarantine) // It may have been created just now.
}

func (o *proxyOptions) middleware(ledger gate.Ledger) (m *httpgate.Middleware, err error) {
	if o.quarantine != "" {
		if o.Gate.Quarantine, err = o.openQuarantine(); err != nil {
			return nil, fmt.Errorf("--quarantine: %w", err)
		}
	}
	if o.key() != "" {
		return httpgate.Webhook(ledger, httpgate.WebhookOptions{Options: o.Options, Key: o.key(), Scope: o.Scope})
	}
	return httpgate.Idempotency(ledger, o.IdempotencyOptions)
}
