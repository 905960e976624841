package ledgers

import (
	"bytes"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/testing/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ownDatabase keeps a scan from the keys of other tests, of which there may be many.
func ownDatabase(address string) string {
	u := must(url.Parse(address))
	u.Path = "/9"
	return u.String()
}

func TestAnOperatorReachesEveryLedger(t *testing.T) {
	for name, place := range map[string]func(*testing.T) Options{
		"running": func(t *testing.T) Options { return Options{State: t.TempDir()} },
		"long path": func(t *testing.T) Options {
			return Options{State: filepath.Join(t.TempDir(), strings.Repeat("d", 150))}
		},
		"postgres": func(t *testing.T) Options { return Options{Store: testenv.Postgres(t)} },
		"redis":    func(t *testing.T) Options { return Options{Store: ownDatabase(testenv.Redis(t))} },
		"cluster":  func(t *testing.T) Options { return Options{Store: testenv.RedisCluster(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			o := place(t)
			if o.State != "" {
				running := must(Open(t.Context(), o))
				defer func() { _ = running.Close() }()
			}
			g := must(Attach(t.Context(), o))
			defer func() { _ = g.Close() }()
			testOperator(t, g, testenv.Name(t))
		})
	}
}

func testOperator(t *testing.T, g *Gate, prefix string) {
	ctx := t.Context()
	key := func(id string) gate.Key { return gate.Key{Namespace: "a:b", ID: prefix + id} }
	step := func(q gate.Request) gate.Reply {
		q.Lease = time.Hour
		q.TTL = 2 * time.Hour
		return must(g.Apply(ctx, []gate.Request{q}))[0]
	}
	claim := func(id, owner string) gate.Reply {
		return step(gate.Request{Op: gate.Claim, Key: key(id), Owner: owner, Fingerprint: []byte("print")})
	}
	scan := func() (entries []Entry) {
		err := g.Scan(ctx, func(e Entry) error {
			if strings.HasPrefix(e.Key.ID, prefix) {
				entries = append(entries, e)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key.ID, b.Key.ID) })
		return slices.CompactFunc(entries, func(a, b Entry) bool { return a.Name == b.Name })
	}

	held := claim("1 held", "me")
	step(gate.Request{Op: gate.Complete, Key: key("2 done\xff"), Token: claim("2 done\xff", "me").Token, Result: []byte("receipt")})
	step(gate.Request{Op: gate.Release, Key: key("released"), Token: claim("released", "me").Token})
	soon := time.Now().Add(time.Hour).UnixMilli()
	outcomes := must(g.Add(ctx, []Entry{
		PlainEntry(plain.Key{DB: 3, Name: prefix + "3 plain:0f"}, plain.Entry{Value: []byte("v"), Expires: soon}),
		PlainEntry(plain.Key{Name: prefix + "4 empty"}, plain.Entry{Expires: plain.Forever}),
		PlainEntry(plain.Key{Name: prefix + "expired"}, plain.Entry{Expires: 1}),
		LeaseEntry(key("1 held"), gate.Record{Token: 1, Done: true, Until: soon}),
	}))
	if got := fmt.Sprint(outcomes[0].Changed, outcomes[1].Changed, outcomes[2].Changed, outcomes[3].Changed); got != "true true false false" {
		t.Errorf("added: %s", got)
	}

	entries := scan()
	if len(entries) != 4 || entries[0].Record.Owner != "me" || entries[0].Record.Token != held.Token ||
		string(entries[1].Record.Result) != "receipt" || entries[1].Record.Until < soon ||
		entries[2].DB != 3 || entries[2].Expires != soon || entries[3].Expires != plain.Forever {
		t.Fatalf("scanned %+v", entries)
	}
	for _, e := range entries {
		seen, found, err := g.Look(ctx, e.Name)
		if err != nil || !found || seen.Record.Token != e.Record.Token || !bytes.Equal(seen.Value, e.Value) || seen.Expires != e.Expires {
			t.Errorf("looked at %+v: %+v, %v", e, seen, err)
		}
		if _, found, err := g.Forget(ctx, e.Name); err != nil || !found {
			t.Errorf("forgot %+v: %v, %v", e, found, err)
		}
	}
	if left := scan(); len(left) > 0 {
		t.Errorf("not forgotten: %+v", left)
	}
	if r := step(gate.Request{Op: gate.Complete, Key: key("1 held"), Token: held.Token}); r.Status != gate.Lost {
		t.Errorf("the holder of a forgotten key: %v", r.Status)
	}

	// What is added again must be to the protocol what it was.
	must(g.Add(ctx, entries))
	if r := claim("1 held", "other"); r.Status != gate.Pending {
		t.Errorf("held: %v", r.Status)
	}
	if r := claim("2 done\xff", "other"); r.Status != gate.Completed || string(r.Result) != "receipt" {
		t.Errorf("done: %+v", r)
	}
	if r := step(gate.Request{Op: gate.Claim, Key: key("2 done\xff"), Owner: "other", Fingerprint: []byte("another")}); r.Status != gate.Conflict {
		t.Errorf("done, with another fingerprint: %v", r.Status)
	}
	for _, e := range entries {
		if _, found, err := g.Forget(ctx, e.Name); err != nil || !found {
			t.Errorf("%+v was not added again: %v", e, err)
		}
	}
}
