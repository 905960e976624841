package testenv_test

import (
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"
)

func connect(t *testing.T, addr string) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestOwnKafkaKeepsItsAddressAndData(t *testing.T) {
	broker := testenv.OwnKafka(t)
	topic := testenv.Topic(t, broker.Addr, 1)
	client := connect(t, broker.Addr)
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr(); err != nil {
		t.Fatal(err)
	}

	broker.Stop()
	if client.Ping(t.Context()) == nil {
		t.Error("a stopped broker answered")
	}
	broker.Start()

	ends, err := kadm.NewClient(connect(t, broker.Addr)).ListEndOffsets(t.Context(), topic)
	if end, _ := ends.Lookup(topic, 0); err != nil || end.Offset != 1 {
		t.Errorf("after a restart the topic ends at %+v, %v; want 1", end, err)
	}
}

func TestS3WantsCredentials(t *testing.T) {
	bucket := testenv.S3(t)
	response, err := http.Head(bucket.Endpoint + "/" + bucket.Name)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("an anonymous request got %s", response.Status)
	}
}
