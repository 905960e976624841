package redis_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"example.com/nodup/gate"
	"example.com/nodup/gate/ledgertest"
	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/redis"
)

func TestMain(m *testing.M) {
	logging.Disable()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string, options redis.Options) *redis.Ledger {
	t.Helper()
	// The test servers of these kinds keep nothing on disk.
	options.AcceptNoPersistence = options.AcceptNoPersistence || strings.Contains(url, "+cluster") || strings.Contains(url, "+sentinel")
	ledger, err := redis.Open(t.Context(), url, options)
	must(t, err)
	t.Cleanup(func() { must(t, ledger.Close()) })
	return ledger
}

func newGate(t *testing.T, ledger gate.Ledger, options gate.Options) *gate.Gate {
	t.Helper()
	g, err := gate.New(ledger, options)
	must(t, err)
	return g
}

func nothing(context.Context, int64) ([]byte, error) { return nil, nil }

func wantOutcome(t *testing.T, g *gate.Gate, key string, want gate.Outcome) {
	t.Helper()
	if report, err := g.Do(t.Context(), key, nothing); report.Outcome != want || err != nil {
		t.Fatalf("%s: %v, want %v: %v", key, report.Outcome, want, err)
	}
}

func TestConformance(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{
		"Single": testenv.Redis, "TLS": testenv.RedisTLS, "Cluster": testenv.RedisCluster, "Sentinel": testenv.RedisSentinel,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ledgertest.Run(t, func(t *testing.T) gate.Ledger { return open(t, url(t), redis.Options{}) })
		})
	}
}

func TestValuesOnACallersClient(t *testing.T) {
	options, err := goredis.ParseURL(testenv.Redis(t) + "?protocol=2")
	must(t, err)
	client, ctx, id := goredis.NewClient(options), t.Context(), testenv.Name(t)
	defer func() { must(t, client.Close()) }()
	ledger, err := redis.New(ctx, client, redis.Options{})
	must(t, err)
	must(t, ledger.Close()) // It leaves the client open.

	g, key := newGate(t, ledger, gate.Options{Namespace: "n", Lease: time.Hour, TTL: time.Minute}), "nodup:1:n:"+id
	_, err = g.Do(ctx, id, func(context.Context, int64) ([]byte, error) {
		if ttl := client.PTTL(ctx, key).Val(); ttl > time.Hour+gate.Grace || ttl < time.Hour+gate.Grace-time.Minute {
			t.Errorf("a held key expires in %v", ttl)
		}
		return nil, nil
	})
	must(t, err)
	if encoding, ttl := client.ObjectEncoding(ctx, key).Val(), client.PTTL(ctx, key).Val(); encoding != "int" || ttl <= 0 || ttl > time.Minute {
		t.Errorf("a completed key is encoded as %q, and expires in %v", encoding, ttl)
	}
	must(t, client.Set(ctx, key, "someone else's", time.Minute).Err())
	if _, err := ledger.Apply(ctx, []gate.Request{{Op: gate.Claim, Key: gate.Key{Namespace: "n", ID: id}, Owner: "a", Lease: time.Second}}); err == nil {
		t.Error("a foreign value got an answer")
	}
}

func TestEvictionIsRefused(t *testing.T) {
	for name, own := range map[string]func(testing.TB) *testenv.Server{"Single": testenv.OwnRedis, "Cluster": testenv.OwnRedisCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, ctx := own(t).Addr, t.Context()
			ledger := open(t, url, redis.Options{})
			var server goredis.Cmdable = ledger.Client()
			if cluster, ok := server.(*goredis.ClusterClient); ok {
				var err error
				server, err = cluster.MasterForKey(ctx, "any")
				must(t, err)
			}
			must(t, server.ConfigSet(ctx, "maxmemory-policy", "volatile-lru").Err())
			if _, err := redis.Open(ctx, url, redis.Options{MayBeDown: true, AcceptNoPersistence: true}); !errors.Is(err, redis.ErrEvicts) || !strings.Contains(err.Error(), "volatile-lru") {
				t.Fatal(err)
			}
			wantOutcome(t, newGate(t, open(t, url, redis.Options{AcceptEviction: true}), gate.Options{}), "k", gate.Ran)
			ledger.Age()
			for range 2 {
				if _, err := ledger.Apply(ctx, nil); !errors.Is(err, redis.ErrEvicts) {
					t.Fatalf("after the policy changed: %v", err)
				}
			}
			must(t, server.ConfigSet(ctx, "maxmemory-policy", "noeviction").Err())
			wantOutcome(t, newGate(t, ledger, gate.Options{}), "k", gate.Replayed)
		})
	}
}

func TestHiddenPolicyIsRefused(t *testing.T) {
	url, user := testenv.Redis(t), testenv.Name(t)
	admin := open(t, url, redis.Options{}).Client()
	must(t, admin.ACLSetUser(t.Context(), user, "on", ">pw", "~nodup:*", "+evalsha", "+eval", "+get", "+set", "+time").Err())
	defer admin.ACLDelUser(t.Context(), user)
	url = "redis://" + user + url[strings.Index(url, "@"):]
	if _, err := redis.Open(t.Context(), url, redis.Options{Password: "pw"}); !errors.Is(err, redis.ErrEvicts) {
		t.Fatal(err)
	}
	options := redis.Options{Password: "pw", AcceptEviction: true}
	if _, err := redis.Open(t.Context(), url, options); !errors.Is(err, redis.ErrNoPersistence) {
		t.Fatal(err)
	}
	options.AcceptNoPersistence = true
	wantOutcome(t, newGate(t, open(t, url, options), gate.Options{}), user, gate.Ran)
}

func TestNoPersistenceIsRefused(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for _, url := range []string{testenv.RedisCluster(t), testenv.RedisSentinel(t)} {
		if _, err := redis.Open(ctx, url, redis.Options{MayBeDown: true, AcceptEviction: true}); !errors.Is(err, redis.ErrNoPersistence) {
			t.Errorf("%s: %v", redis.Describe(url), err)
		}
	}

	var said strings.Builder
	ledger := open(t, testenv.OwnRedis(t).Addr, redis.Options{Log: slog.New(slog.NewTextHandler(&said, nil))})
	after := func(setting, value string) error {
		must(t, ledger.Client().ConfigSet(ctx, setting, value).Err())
		ledger.Age()
		_, err := ledger.Apply(ctx, nil)
		return err
	}
	must(t, after("save", "3600 1"))
	if said.Len() > 0 {
		t.Errorf("a server with an append-only file gave %s", &said)
	}
	must(t, after("appendonly", "no"))
	if !strings.Contains(said.String(), "only saves snapshots") {
		t.Errorf("a server with snapshots alone gave %q", &said)
	}
	if err := after("save", ""); !errors.Is(err, redis.ErrNoPersistence) {
		t.Errorf("a server that saves nothing gave %v", err)
	}
}

func TestOutages(t *testing.T) {
	t.Parallel()
	server := testenv.OwnRedis(t)
	ledger := open(t, server.Addr, redis.Options{})
	patient := newGate(t, ledger, gate.Options{Patience: time.Minute})
	for name, outage := range map[string]struct{ begin, end func() }{"stopped": {server.Stop, server.Start}, "stalled": {server.Stall, server.Resume}} {
		wantOutcome(t, patient, name, gate.Ran)
		outage.begin()
		for policy, want := range map[gate.Policy]gate.Outcome{gate.Block: gate.NotDone, gate.Quarantine: gate.Quarantined, gate.Allow: gate.Unguarded} {
			ran, kept := false, false
			g := newGate(t, ledger, gate.Options{OnStoreError: policy, Patience: 150 * time.Millisecond, Timeout: 50 * time.Millisecond,
				Quarantine: func(context.Context, gate.Work, error) error { kept = true; return nil }})
			report, err := g.Do(t.Context(), name+string(policy), func(context.Context, int64) ([]byte, error) { ran = true; return nil, nil })
			if report.Outcome != want || ran != (policy == gate.Allow) || kept != (policy == gate.Quarantine) ||
				errors.Is(err, gate.ErrUnavailable) != (policy == gate.Block) || g.Counts().StoreErrors == 0 {
				t.Errorf("%s, %s: %v, ran %v, kept %v, %+v: %v", name, policy, report.Outcome, ran, kept, g.Counts(), err)
			}
		}
		blocked := make(chan gate.Outcome)
		go func() {
			report, _ := patient.Do(t.Context(), name+" meanwhile", nothing)
			blocked <- report.Outcome
		}()
		outage.end()
		if outcome := <-blocked; outcome != gate.Ran {
			t.Errorf("%s: blocked work ended as %v", name, outcome)
		}
		wantOutcome(t, patient, name, gate.Replayed)
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	url, ctx := testenv.OwnRedisSentinel(t).Addr, t.Context()
	ledger := open(t, url, redis.Options{})
	g := newGate(t, ledger, gate.Options{Patience: time.Minute})
	wantOutcome(t, g, "before", gate.Ran)
	_, err := ledger.Client().Pipelined(ctx, func(p goredis.Pipeliner) error { // WAIT covers its own connection's writes.
		p.Set(ctx, "mark", 1, 0)
		return p.Do(ctx, "wait", 1, 0).Err()
	})
	must(t, err)

	options, err := goredis.ParseURL(strings.NewReplacer("+sentinel", "", "?master_name=nodup", "").Replace(url))
	must(t, err)
	sentinel := goredis.NewSentinelClient(options)
	defer func() { must(t, sentinel.Close()) }()
	until := func(done func() bool) {
		for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("no failover")
			}
		}
	}
	port := func() string { return ledger.Client().ConfigGet(ctx, "port").Val()["port"] }
	first := port()
	until(func() bool { return sentinel.Failover(ctx, "nodup").Err() == nil })
	until(func() bool { now := port(); return now != first && now != "" })
	wantOutcome(t, g, "before", gate.Replayed)
	wantOutcome(t, g, "after", gate.Ran)
}
