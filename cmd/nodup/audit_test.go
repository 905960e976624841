//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/command/audit"
	"example.com/nodup/internal/testing/testenv"
)

// reportOf runs a command with --json, and checks its exit status.
func reportOf[T any](t *testing.T, status int, command string, args ...string) (report T) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "nodup", append([]string{command, "--json"}, args...)...)
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output()
	if err := json.Unmarshal(stdout, &report); err != nil || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s %v: %s, want status %d\n%s%s", command, args, cmd.ProcessState, status, stdout, &stderr)
	}
	return report
}

// wantAudit takes the counts of missing, duplicate, unexpected and invalid events.
func wantAudit(t *testing.T, want [4]int64, args ...string) audit.Report {
	t.Helper()
	r := reportOf[audit.Report](t, int(min(1, want[0]+want[1]+want[2]+want[3])), "audit", args...)
	if got := [4]int64{r.Missing, r.Duplicate, r.Unexpected, r.Invalid}; got != want {
		t.Errorf("audit %v: %v, want %v\n%+v", args, got, want, r)
	}
	return r
}

func runToEnd(t *testing.T, args ...string) {
	t.Helper()
	if text, err := exec.CommandContext(t.Context(), "nodup", append([]string{"run"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("run %v: %v\n%s", args, err, text)
	}
}

func TestAuditOfTopics(t *testing.T) {
	t.Parallel()
	broker, began := testenv.Kafka(t), time.Now().Add(-3*time.Hour)
	in, out := testenv.Topic(t, broker, 2), testenv.Topic(t, broker, 2)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.TransactionalID(testenv.Name(t)))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	produce := func(topic string, end kgo.TransactionEndTry, after time.Duration, ids ...int) {
		t.Helper()
		var records []*kgo.Record
		for _, id := range ids {
			records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, id), Value: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: began.Add(after)})
		}
		for _, err := range []error{client.BeginTransaction(), client.ProduceSync(t.Context(), records...).FirstErr(), client.EndTransaction(t.Context(), end)} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	from, to, file := "kafka://"+broker+"/"+in, "kafka://"+broker+"/"+out, filepath.Join(t.TempDir(), "out.jsonl")
	produce(in, kgo.TryCommit, 0, 1, 2, 1, 3, 2)
	produce(out, kgo.TryAbort, 0, 1, 9)
	wantAudit(t, [4]int64{3, 0, 0, 0}, "--key", "id", from, to)

	runToEnd(t, "--key", "id", "--until-end", from, "--out", file)
	wantAudit(t, [4]int64{}, "--key", "id", from, file)
	runToEnd(t, "--key", "id", "--until-end", "--partitioned-by-key", "--group", out, from, "--out", to)
	wantAudit(t, [4]int64{}, from, to)

	produce(in, kgo.TryCommit, time.Hour, 1, 2)
	produce(out, kgo.TryCommit, time.Hour, 1, 4)
	wantAudit(t, [4]int64{0, 1, 1, 0}, "--key", "id", "--out-key", "@key", file, to)
	r := wantAudit(t, [4]int64{1, 0, 1, 0}, "--key", "id", "--ttl", "1h", from, to)
	if e := r.Examples.Missing[0]; e.Key != "2" || e.Time.UnixMilli() != began.Add(time.Hour).UnixMilli() {
		t.Errorf("missing is %+v", e)
	}
}

func TestAuditOfTables(t *testing.T) {
	t.Parallel()
	url, in := testenv.Postgres(t), filepath.Join(t.TempDir(), "in.csv")
	conn := testenv.Connect(t, url)
	change := func(sql string) {
		t.Helper()
		if _, err := conn.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	// There are more rows than one batch holds.
	text := []byte("Shop,Order ID,note\n")
	for n := range 5100 {
		text = fmt.Appendf(text, "%04d,A0EEBC99-9C0B-4EF8-BB6D-%012X,x\n", n%5000, n%5000)
	}
	if err := os.WriteFile(in, text, 0o600); err != nil {
		t.Fatal(err)
	}
	change("CREATE TABLE orders (store integer, order_id uuid, UNIQUE (store, order_id))")
	flags := []string{"--key", "Shop,Order ID", "--column", "store=Shop", "--table", "orders"}
	runToEnd(t, append(flags, in, "--out", url)...)
	wantAudit(t, [4]int64{}, append(flags, in, url)...)

	change(`CREATE TABLE copied AS SELECT * FROM orders WHERE store >= 3 UNION ALL SELECT * FROM orders WHERE store IN (7, 8);
		INSERT INTO copied VALUES (1, gen_random_uuid()), (1, NULL)`)
	wantAudit(t, [4]int64{3, 2, 1, 1}, append(flags, "--table", "copied", in, url)...)
	wantAudit(t, [4]int64{3, 2, 1, 1}, append(flags, "--out-table", "copied", url, url)...)
	wantAudit(t, [4]int64{0, 100, 0, 0}, append(flags, url, in)...)
}
