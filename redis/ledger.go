// Package redis keeps a gate's keys in Redis: one server, Sentinel or Cluster.
//
// Redis replicates asynchronously, so a failover can forget the latest claims and
// completions. Their work may then repeat; none is lost.
package redis

import (
	"context"
	_ "embed" // for the script
	"fmt"
	"log/slog"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"example.com/nodup/gate"
)

//go:embed step.lua
var script string

// maxPipeline limits the commands in one round trip, and with them the server's work and the size of the buffers.
const maxPipeline = 1024

// Options configure a [Ledger].
type Options struct {
	// AcceptEviction allows servers that evict keys when they are full. Evicted work may be done again.
	AcceptEviction bool
	// AcceptNoPersistence allows servers that keep neither an append-only file nor snapshots. After a restart, all work may be done again.
	AcceptNoPersistence bool
	// Log, if set, is told of a server that keeps only snapshots.
	Log *slog.Logger
	// Password is for a URL that has none.
	Password string
	// MayBeDown lets the ledger open though Redis does not answer. It is checked when it does.
	MayBeDown bool
	// Hook, if set, is added to the client that [Open] makes.
	Hook goredis.Hook
}

// A Ledger is a [gate.Ledger] in Redis. Leases and TTLs follow the server's clock.
type Ledger struct {
	client goredis.UniversalClient
	owned  bool
	sha    string
	guard  guard
}

// Open connects to the servers that a URL names:
//
//	redis://[user:password@]host[:port][/database]
//	redis+cluster://[user:password@]host:port[?addr=host:port...]
//	redis+sentinel://[user:password@]host:port[/database]?master_name=NAME[&addr=host:port...]
//
// Each has a form with TLS that begins rediss, and takes files in the parameters tls_ca,
// tls_cert and tls_key. Other parameters are go-redis's. Errors hold no password.
func Open(ctx context.Context, url string, options Options) (*Ledger, error) {
	connect, err := parse(url, options.Password)
	if err != nil {
		return nil, err
	}
	client := connect()
	if options.Hook != nil {
		client.AddHook(options.Hook)
	}
	l, err := New(ctx, client, options)
	if err != nil {
		_ = client.Close() // Nothing was written.
		return nil, fmt.Errorf("%s: %w", Describe(url), err)
	}
	l.owned = true
	return l, nil
}

// New uses a client of the caller's. Set its ContextTimeoutEnabled, or a
// stalled server holds each attempt up for the client's own timeouts.
func New(ctx context.Context, client goredis.UniversalClient, options Options) (*Ledger, error) {
	l := &Ledger{client: client, sha: goredis.NewScript(script).Hash(), guard: guard{client: client, options: options}}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := l.guard.check(ctx); err != nil && (!options.MayBeDown || isRefusal(err)) {
		return nil, err
	}
	return l, nil
}

const openTimeout = 5 * time.Second

// Close closes the client, if [Open] made it.
func (l *Ledger) Close() error {
	if !l.owned {
		return nil
	}
	return l.client.Close()
}

// Apply implements [gate.Ledger].
func (l *Ledger) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if err := gate.Check(requests...); err != nil {
		return nil, err
	}
	if err := l.guard.check(ctx); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	replies := make([]gate.Reply, 0, len(requests))
	for len(replies) < len(requests) {
		commands, err := l.send(ctx, distinctPrefix(requests[len(replies):]))
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		}
		for _, command := range commands {
			reply, err := decode(command)
			if err != nil {
				return nil, fmt.Errorf("redis: %w", err)
			}
			replies = append(replies, reply)
		}
	}
	return replies, nil
}

// distinctPrefix returns the leading requests that can share a pipeline. No key appears twice among them, since
// commands that are redirected or sent again can change their order.
func distinctPrefix(requests []gate.Request) []gate.Request {
	requests = requests[:min(len(requests), maxPipeline)]
	seen := make(map[gate.Key]struct{}, len(requests))
	for i := range requests {
		seen[requests[i].Key] = struct{}{}
		if len(seen) == i {
			return requests[:i]
		}
	}
	return requests
}

func (l *Ledger) send(ctx context.Context, requests []gate.Request) ([]*goredis.Cmd, error) {
	commands := make([]*goredis.Cmd, len(requests))
	pipe := l.client.Pipeline()
	for i := range requests {
		commands[i] = pipe.EvalSha(ctx, l.sha, keyOf(&requests[i]), argumentsOf(&requests[i])...)
	}
	_, err := pipe.Exec(ctx)
	if !goredis.HasErrorPrefix(err, "NOSCRIPT") {
		return commands, err
	}
	// A server forgets its scripts when it restarts. EVAL loads the script on whichever server has the key.
	for i, command := range commands {
		if goredis.HasErrorPrefix(command.Err(), "NOSCRIPT") {
			commands[i] = pipe.Eval(ctx, script, keyOf(&requests[i]), argumentsOf(&requests[i])...)
		}
	}
	_, err = pipe.Exec(ctx)
	return commands, err
}

// keyOf returns the Redis key of a request. It includes the namespace's length, so that the boundary between namespace
// and ID is never in doubt.
func keyOf(q *gate.Request) []string {
	return []string{"nodup:" + strconv.Itoa(len(q.Key.Namespace)) + ":" + q.Key.Namespace + ":" + q.Key.ID}
}

func argumentsOf(q *gate.Request) []any {
	switch q.Op {
	case gate.Claim:
		return []any{int(q.Op), q.Lease.Milliseconds(), q.Owner, q.Fingerprint, q.Peek}
	case gate.Complete:
		return []any{int(q.Op), q.TTL.Milliseconds(), q.Token, q.Result}
	}
	return []any{int(q.Op), q.Lease.Milliseconds(), q.Token}
}

func decode(command *goredis.Cmd) (reply gate.Reply, err error) {
	values, err := command.Slice()
	if err != nil {
		return reply, err
	}
	var fields [4]any
	copy(fields[:], values)
	status, _ := fields[0].(int64)
	number, _ := fields[1].(int64)
	reply.Status = gate.Status(status)
	switch reply.Status {
	case gate.Acquired:
		reply.Token = number
	case gate.Pending:
		reply.RetryAfter = time.Duration(number) * time.Millisecond
	case gate.Completed:
		if result, _ := fields[2].(string); result != "" {
			reply.Result = []byte(result)
		}
	}
	if record, ok := fields[3].([]any); ok && len(record) == 4 {
		reply.Record = decodePeeked(record)
	}
	return reply, nil
}

func decodePeeked(fields []any) *gate.Record {
	token, _ := fields[0].(int64)
	until, _ := fields[1].(int64)
	owner, _ := fields[2].(string)
	fingerprint, _ := fields[3].(string)
	return &gate.Record{Token: token, Until: until, Owner: owner, Fingerprint: []byte(fingerprint), Done: owner == ""}
}
