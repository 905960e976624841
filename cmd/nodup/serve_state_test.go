//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/nodup/gate/httpgate"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/testing/testenv"
)

// stateSays runs a state command, whose output must have each of the lines of want.
func stateSays(t *testing.T, want string, args ...string) {
	t.Helper()
	output := outputOf(t, "nodup", append([]string{"state"}, args...)...)
	for part := range strings.SplitSeq(want, "\n") {
		if !strings.Contains(output, part) {
			t.Errorf("%q lacks %q:\n%s", args, part, output)
		}
	}
}

func TestStateCommandsOnARunningGate(t *testing.T) {
	for name, place := range map[string]func(testing.TB) string{"--state": testing.TB.TempDir, "--store": testenv.Postgres} {
		t.Run(name, func(t *testing.T) {
			at := place(t)
			s := startGate(t, name, at)
			ctx := t.Context()
			client := s.redis(redis.Options{})
			s.must(client.Set(ctx, "both", "paid", time.Hour).Err())
			s.must(s.redis(redis.Options{DB: 2}).Set(ctx, "\xff\x00", "\xfe", 0).Err())
			s.must(client.Do(ctx, "NODUP.CLAIM", "both", "OWNER", "worker-1", "EX", 3600).Err())
			claim, err := client.Do(ctx, "NODUP.CLAIM", "order-1", "NAMESPACE", "orders").Slice()
			s.must(err)
			s.must(client.Do(ctx, "NODUP.COMPLETE", "order-1", claim[1], "NAMESPACE", "orders", "RESULT", "receipt").Err())

			stateSays(t, "completed in namespace \"orders\"\n\"receipt\"\nexpires", "why", at, "order-1")
			stateSays(t, "is not remembered", "why", at, "order-1", "--namespace", "other")
			stateSays(t, "\"remembered\":true\n\"kind\":\"held\"\n\"owner\":\"worker-1\"\n\"value\":\"paid\"", "why", at, "both", "--json")
			export := filepath.Join(t.TempDir(), "export.jsonl")
			s.must(os.WriteFile(export, []byte(outputOf(t, "nodup", "state", "export", at)), 0o600))

			refusalOf(t, "none was forgotten", "state", "forget", at, "both")
			stateSays(t, "is now forgotten", "forget", at, "both", "--db", "0")
			stateSays(t, "is now forgotten", "forget", at, "order-1")
			if client.Exists(ctx, "both").Val() != 0 {
				t.Error("the server has a key that was forgotten")
			}
			stateSays(t, "imported 2 keys\n2 were there already", "import", at, export)
			s.end(syscall.SIGKILL)

			fresh := filepath.Join(t.TempDir(), "new")
			stateSays(t, "imported 4 keys", "import", fresh, export)
			for _, s := range []*gateServer{startGate(t, name, at), startGate(t, "--state", fresh)} {
				client := s.redis(redis.Options{})
				got := fmt.Sprintf("%q %q %v %v %v", client.Get(ctx, "both").Val(), s.redis(redis.Options{DB: 2}).Get(ctx, "\xff\x00").Val(),
					client.TTL(ctx, "both").Val().Round(time.Hour), client.Do(ctx, "NODUP.CLAIM", "order-1", "NAMESPACE", "orders").Val(),
					client.Do(ctx, "NODUP.CLAIM", "both").Val().([]any)[0])
				if want := `"paid" "\xfe" 1h0m0s [completed receipt] pending`; got != want {
					t.Errorf("%s, want %s", got, want)
				}
			}
		})
	}
}

func TestStateForgetsAProxysKey(t *testing.T) {
	state := t.TempDir()
	ledger, err := ledgers.Open(t.Context(), ledgers.Options{State: state})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ledger.Close() }()
	var options httpgate.IdempotencyOptions
	options.Gate.Namespace = "proxy"
	middleware, err := httpgate.Idempotency(ledger, options)
	if err != nil {
		t.Fatal(err)
	}
	var runs atomic.Int64
	handler := middleware.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, runs.Add(1)) }))
	send := func(caller, body, want string) {
		t.Helper()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/charges", strings.NewReader(body))
		request.Header.Set("Idempotency-Key", "order-1")
		request.Header.Set("Authorization", "Bearer "+caller)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		if got, _ := io.ReadAll(response.Body); string(got) != want {
			t.Errorf("%s sends %s: %s, want %s", caller, body, got, want)
		}
	}
	send("a", "first", "1")
	send("a", "first", "1")
	stateSays(t, "completed in namespace \"proxy\"", "why", state, "order-1")
	stateSays(t, "is now forgotten", "forget", state, "order-1")
	send("a", "first", "2")
	send("b", "second", "3")
	refusalOf(t, "none was forgotten", "state", "forget", state, "order-1")
	send("a", "first", "2")
	stateSays(t, "is now forgotten", "forget", state, "order-1", "--all")
	send("b", "second", "4")
}

func TestStateImportsALiveRedis(t *testing.T) {
	for name, address := range map[string]func(testing.TB) string{"server": testenv.Redis, "cluster": testenv.RedisCluster} {
		t.Run(name, func(t *testing.T) {
			const keys = 3000
			ctx := t.Context()
			from, prefix := address(t), testenv.Name(t)
			u, err := url.Parse(from)
			if err != nil {
				t.Fatal(err)
			}
			password, _ := u.User.Password()
			source := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: []string{u.Host}, Password: password, IsClusterMode: name == "cluster"})
			defer func() { _ = source.Close() }()
			defer source.Del(context.WithoutCancel(ctx), prefix+"forever")
			state := t.TempDir()
			s := startGate(t, "--state", state)
			client := s.redis(redis.Options{})
			s.must(client.Set(ctx, prefix+"0", "the gate's", 0).Err())
			pipe := source.Pipeline()
			for i := range keys {
				pipe.Set(ctx, fmt.Sprint(prefix, i), i, time.Duration(1+i%2)*time.Hour)
			}
			pipe.Set(ctx, prefix+"forever", "", 0)
			pipe.HSet(ctx, prefix+"hash", "a", 1)
			pipe.Expire(ctx, prefix+"hash", time.Hour)
			_, err = pipe.Exec(ctx)
			s.must(err)

			stateSays(t, "imported 3,000 keys\n1 were there already\nleft out 1 key of other types", "import", state, from, "--match", prefix+"*")
			for i := 1; i < keys; i += 7 {
				key := fmt.Sprint(prefix, i)
				value, _ := client.Get(ctx, key).Int()
				if left := client.TTL(ctx, key).Val().Round(time.Hour); value != i || left != time.Duration(1+i%2)*time.Hour {
					t.Fatalf("key %d has %d, for %v", i, value, left)
				}
			}
			if client.Get(ctx, prefix+"0").Val() != "the gate's" || client.TTL(ctx, prefix+"forever").Val() != -1 {
				t.Error("a key of the gate's was replaced, or one without an expiry has got one")
			}
			if name == "cluster" {
				refusalOf(t, "redis+cluster://", "state", "import", state, "redis://"+u.User.String()+"@"+u.Host)
			}
		})
	}
}
