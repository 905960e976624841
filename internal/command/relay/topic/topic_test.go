package topic

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/nodup/internal/command/relay"
	"example.com/nodup/internal/connector/kafka/cluster"
	"example.com/nodup/internal/testing/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, address string, access cluster.Access) (*Producer, error) {
	p, err := New("kafka://"+address, access, time.Minute)
	check(t, err)
	t.Cleanup(p.Close)
	return p, p.Open(t.Context())
}

func TestOnlyTheRecordThatIsTooLargeIsRefused(t *testing.T) {
	t.Parallel()
	addr, name := testenv.Kafka(t), testenv.Name(t)
	p, err := open(t, addr+"/"+name, cluster.Access{})
	check(t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(name), kgo.MetadataMinAge(50*time.Millisecond))
	check(t, err)
	defer client.Close()
	defer func() { _, _ = kadm.NewClient(client).DeleteTopic(t.Context(), name) }()

	entries := make([]relay.Entry, 100)
	for i := range entries {
		entries[i] = relay.Entry{ID: fmt.Sprint("id", i), Key: "key", Payload: fmt.Append(nil, i)}
	}
	entries[99].Payload = []byte(strings.Repeat(rand.Text(), 100_000))
	entries[50], entries[99] = entries[99], entries[50]
	results, err := p.Send(t.Context(), entries)
	check(t, err)
	var want, got []string
	for i, r := range results {
		if i != 50 && r.Verdict == relay.Acknowledged {
			want = append(want, fmt.Sprintf("key %s idempotency-key=%s", entries[i].Payload, entries[i].ID))
		} else if i != 50 || r.Verdict != relay.Refused {
			t.Fatalf("entry %d: %+v", i, r)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for len(got) < len(want) && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			got = append(got, fmt.Sprintf("%s %s %s=%s", r.Key, r.Value, r.Headers[0].Key, r.Headers[0].Value))
		})
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestNoRecordOvertakesARefusedOneOfItsKey(t *testing.T) {
	t.Parallel()
	addr := testenv.Kafka(t)
	name := testenv.Topic(t, addr, 1)
	p, err := open(t, addr+"/"+name, cluster.Access{})
	check(t, err)
	entries := make([]relay.Entry, 60)
	for i := range entries {
		entries[i] = relay.Entry{ID: fmt.Sprint(i), Key: fmt.Sprint(i % 2), Payload: fmt.Append(nil, i), Ordered: true}
	}
	entries[0].Headers = map[string]string{"type": "paid", "from": "é"}
	entries[30].Payload = []byte(strings.Repeat(rand.Text(), 100_000))
	results, err := p.Send(t.Context(), entries)
	check(t, err)
	var want []string
	for i, r := range results {
		verdict := relay.Acknowledged
		switch {
		case i == 30:
			verdict = relay.Refused
		case i > 30 && i%2 == 0:
			verdict = relay.Skipped
		default:
			want = append(want, fmt.Sprint(i))
		}
		if r.Verdict != verdict {
			t.Errorf("entry %d: got %+v, want verdict %d", i, r, verdict)
		}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(name))
	check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	for len(got) < len(want) && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if headers := fmt.Sprintf("%s", r.Headers); len(got) == 0 && headers != "[{from é} {type paid} {idempotency-key 0}]" {
				t.Errorf("the first record's headers are %s", headers)
			}
			got = append(got, string(r.Value))
		})
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWrongPasswordFailsAtOnce(t *testing.T) {
	t.Parallel()
	secure := testenv.SecureKafka(t)
	_, err := open(t, secure.SASL+"/"+testenv.Name(t), cluster.Access{Mechanism: "PLAIN", User: secure.User, Password: "hunter2"})
	if err == nil || !strings.Contains(err.Error(), "--kafka-password") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestSilentBrokerIsAnOutage(t *testing.T) {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	check(t, err)
	defer broker.Close()
	p, err := open(t, broker.ListenAddrs()[0]+"/t", cluster.Access{})
	check(t, err)
	var silent atomic.Bool
	broker.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if produce := r.(*kmsg.ProduceRequest); produce.Acks != -1 {
			t.Errorf("acks = %d", produce.Acks)
		}
		broker.KeepControl()
		return nil, nil, silent.Load()
	})
	for _, want := range []relay.Verdict{relay.Acknowledged, relay.Unavailable, relay.Acknowledged} {
		silent.Store(want == relay.Unavailable)
		p.timeout = time.Minute
		if silent.Load() {
			p.timeout = 200 * time.Millisecond
		}
		if results, err := p.Send(t.Context(), []relay.Entry{{ID: "id"}}); err != nil || results[0].Verdict != want {
			t.Fatalf("got %+v, want verdict %d; %v", results, want, err)
		}
	}
}
