//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"
)

func TestBankExampleUnderRandomKills(t *testing.T) {
	t.Parallel()
	const kills, accounts = 8, 20
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, database, dir := testenv.Kafka(t), testenv.Postgres(t), t.TempDir()
	conn, topic := testenv.Connect(t, database), testenv.Topic(t, broker, 3)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	at, err := url.Parse(database)
	must(err)
	password, _ := at.User.Password()
	script, err := os.ReadFile("../../examples/bank/job.sql")
	must(err)
	must(os.WriteFile(filepath.Join(dir, "job.sql"), []byte(strings.NewReplacer("localhost:9092", broker, "'transactions'", "'"+topic+"'",
		"localhost:5432/bank", fmt.Sprintf("%s%s?%s&user=%s&password=%s", at.Host, at.Path, at.RawQuery, at.User.Username(), password)).Replace(string(script))), 0o600))
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))
	must(err)
	defer client.Close()

	random := rand.New(rand.NewPCG(7, 0))
	produce := func(values ...[]byte) {
		var records []*kgo.Record
		for _, value := range values {
			records = append(records, &kgo.Record{Key: fmt.Append(nil, random.Int()), Value: value})
		}
		must(client.ProduceSync(ctx, records...).FirstErr())
	}
	totals := func() map[string]int64 {
		cents := map[string]int64{}
		var account string
		var total int64
		rows, _ := conn.Query(ctx, "SELECT account_id, (total * 100)::bigint FROM account_totals")
		_, err := pgx.ForEachRow(rows, []any{&account, &total}, func() error { cents[account] = total; return nil })
		must(err)
		return cents
	}
	job := &supervised{args: []string{"sql", "--state", filepath.Join(dir, "state"), "--memory", "128MiB", filepath.Join(dir, "job.sql")}}
	want := map[string]int64{"alpha": 7505, "beta": 20}
	finish := func() {
		t.Helper()
		if output, err := exec.CommandContext(ctx, "nodup", append([]string{"sql", "--until-end"}, job.args[1:]...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s%s", err, &job.stderr, output)
		}
		if got := totals(); !maps.Equal(got, want) || strings.Contains(job.stderr.String(), "DATA RACE") {
			t.Fatalf("got the cents %v, want %v\n%s", got, want, &job.stderr)
		}
	}
	sample, err := os.ReadFile("../../examples/bank/transactions.jsonl")
	must(err)
	produce(bytes.Split(bytes.TrimSpace(sample), []byte("\n"))...)
	finish()

	// Times are out of order, now and then by more than the watermark allows. Retries are of any age, on any partition.
	var sent [][]byte
	feed := func() {
		var values [][]byte
		for range 50 {
			account, cents := fmt.Sprint("account-", random.IntN(accounts)), 1+random.Int64N(1e12)
			when := time.Date(2026, 3, 10, 10, 0, 0, 0, time.UTC).Add(time.Duration(len(sent)*50-random.IntN(6000)) * time.Millisecond)
			want[account] += cents
			sent = append(sent, fmt.Appendf(nil, `{"txn_id":"n%d","account_id":%q,"amount":%d.%02d,"event_time":%q}`,
				len(sent), account, cents/100, cents%100, when.Format("2006-01-02 15:04:05.000")))
			values = append(values, sent[len(sent)-1], sent[random.IntN(len(sent))])
		}
		produce(values...)
	}
	for range kills {
		job.keepUp(ctx, t)
		for last, changes := totals(), 1+random.IntN(2); changes > 0; time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond) {
			feed()
			now := totals()
			for account, total := range now {
				if total < last[account] || total > want[account] {
					t.Fatalf("%s went from %d to %d, with %d sent", account, last[account], total, want[account])
				}
			}
			if !maps.Equal(now, last) {
				last, changes = now, changes-1
			}
		}
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond) // into any part of the time between checkpoints
		job.kill()
	}
	finish()
	t.Logf("%d transactions, each sent twice on average", len(sent))
}
