//go:build unix

package main

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"

	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/postgres"
)

func TestRelayScripts(t *testing.T) {
	t.Parallel()
	db, broker := testenv.Postgres(t), testenv.Kafka(t)
	conn, topic := testenv.Connect(t, db), testenv.Topic(t, broker, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Header.Get("Authorization") != "Bearer hunter2" || string(body) == `"bad"` {
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnprocessableEntity)
		}
	}))
	t.Cleanup(server.Close)
	u, err := url.Parse(db)
	if err != nil {
		t.Fatal(err)
	}
	password, _ := u.User.Password()
	u.User = url.User(u.User.Username())
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/relay.txtar"},
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "DB="+u.String(), "PASSWORD="+password, "HOOK="+server.Listener.Addr().String(), "TOPIC=kafka://"+broker+"/"+topic)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"sql": func(ts *testscript.TestScript, _ bool, args []string) {
				_, err := conn.Exec(t.Context(), args[0])
				ts.Check(err)
			},
		},
	})
}

func TestRelayKilledDeliversEveryEntryUnderOneID(t *testing.T) {
	t.Parallel()
	const entries, kills = 1000, 5
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	db := testenv.Postgres(t)
	conn := testenv.Connect(t, db)
	if _, err := postgres.OpenOutbox(ctx, conn, "outbox"); err != nil {
		t.Fatal(err)
	}
	rows, _ := conn.Query(ctx, `INSERT INTO outbox (key, payload) SELECT n, to_json(n) FROM generate_series(1, $1) AS n
		RETURNING delivery_id || ' ' || key`, entries)
	want, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatal(err)
	}

	var mu sync.Mutex
	var untilHang int // Requests after so many are never answered.
	var hanging chan struct{}
	delivered := map[string]int{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		mu.Lock()
		untilHang--
		hang, hanging := untilHang < 0, hanging
		if !hang {
			delivered[r.Header.Get("Idempotency-Key")+" "+string(body)]++
		}
		mu.Unlock()
		if hang {
			select {
			case hanging <- struct{}{}:
			default:
			}
			<-r.Context().Done()
		}
	}))
	defer server.Close()

	args := []string{"relay", db, "--outbox", "outbox", "--to", server.URL, "--lease", "1s"}
	for kill := range kills {
		mu.Lock()
		untilHang, hanging = 150, make(chan struct{}, 1)
		mu.Unlock()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, "nodup", args...)
		cmd.Stderr = &stderr
		if cmd.Start() != nil {
			t.Fatal("cannot start")
		}
		select {
		case <-hanging:
		case <-ctx.Done():
		}
		// The last is stopped while a request hangs.
		if kill < kills-1 {
			_, _ = cmd.Process.Kill(), cmd.Wait()
		} else if _ = cmd.Process.Signal(syscall.SIGTERM); cmd.Wait() != nil || !strings.Contains(stderr.String(), "the outbox holds") {
			t.Errorf("after SIGTERM: %v\n%s", cmd.ProcessState, &stderr)
		}
	}
	mu.Lock()
	untilHang = math.MaxInt
	mu.Unlock()
	if output, err := exec.CommandContext(ctx, "nodup", append(args, "--until-end")...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	server.Close()
	missing, repeated := 0, 0
	for _, entry := range want {
		if delivered[entry] == 0 {
			missing++
		}
		repeated += max(delivered[entry]-1, 0)
		delete(delivered, entry)
	}
	t.Logf("%d repeated under the same id", repeated)
	if missing != 0 || len(delivered) != 0 {
		t.Errorf("%d missing, %d under another id", missing, len(delivered))
	}
}
