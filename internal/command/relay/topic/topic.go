// Package topic delivers outbox entries to a Kafka topic.
package topic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/command/relay"
	"example.com/nodup/internal/connector/kafka/cluster"
)

// idHeader carries an entry's delivery id.
const idHeader = "idempotency-key"

// defaultBatchBytes is under the limit that a broker comes with.
const defaultBatchBytes = 1_000_000

// A Producer is a [relay.Destination] that writes a record for each entry.
type Producer struct {
	address cluster.Address
	options []kgo.Opt
	timeout time.Duration
	client  *kgo.Client // nil after a failure
	// batchBytes is the size of the client's batches, and warm says that the client knows the topic's partitions.
	batchBytes int
	warm       bool
}

// New returns a producer. It does not connect yet.
func New(address string, access cluster.Access, timeout time.Duration) (*Producer, error) {
	at, err := cluster.ParseAddress(address)
	if err != nil {
		return nil, err
	}
	options, err := access.Options(at)
	return &Producer{address: at, timeout: timeout, options: slices.Clip(append(options,
		kgo.DefaultProduceTopic(at.Topic),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		// Otherwise a record that was in flight when the broker went away would outlast any timeout.
		kgo.AllowIdempotentProduceCancellation(),
		// All of a request's records for a partition then make one batch, if they fit.
		kgo.ManualFlushing(),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.UnknownTopicRetries(20), // A busy cluster takes seconds to show a new topic.
		kgo.DisableClientMetrics(),  // Closing would wait to send them.
	))}, err
}

// Open fails if the cluster does not let the relay in, and creates a topic that is missing.
func (p *Producer) Open(ctx context.Context) error {
	err := p.ask(ctx, func(ctx context.Context, admin *kadm.Client) error {
		topics, err := admin.ListTopics(ctx, p.address.Topic)
		if err == nil {
			err = topics.Error()
		}
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			if _, err = admin.CreateTopic(ctx, -1, -1, nil, p.address.Topic); errors.Is(err, kerr.TopicAlreadyExists) {
				return nil
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", p, cluster.Explain(err))
	}
	return nil
}

func (p *Producer) ask(ctx context.Context, question func(context.Context, *kadm.Client) error) error {
	admin, err := kadm.NewOptClient(p.options...)
	if err != nil {
		return err
	}
	defer admin.Close()
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return question(ctx, admin)
}

// connect limits batches to what the topic takes, if we may read that.
func (p *Producer) connect(ctx context.Context) error {
	return p.ask(ctx, func(ctx context.Context, admin *kadm.Client) error {
		described, err := admin.DescribeTopicConfigs(ctx, p.address.Topic)
		if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return err
		}
		p.batchBytes = defaultBatchBytes
		found, _ := described.On(p.address.Topic, nil)
		for _, config := range found.Configs {
			if size, err := strconv.ParseInt(config.MaybeValue(), 10, 32); err == nil && config.Key == "max.message.bytes" {
				p.batchBytes = int(min(max(size, 512), 64<<20))
			}
		}
		p.client, err = kgo.NewClient(append(p.options, kgo.ProducerBatchMaxBytes(int32(p.batchBytes)))...)
		return err
	})
}

// Limits keeps the records in order.
func (p *Producer) Limits() (batch, concurrency int) { return 1000, 1 }

func (p *Producer) String() string { return p.address.String() }

// Close ends the connections. A later Send makes new ones.
func (p *Producer) Close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
		p.warm = false
	}
}

// Send acknowledges the entries that all in-sync replicas have.
func (p *Producer) Send(ctx context.Context, entries []relay.Entry) ([]relay.Result, error) {
	results := slices.Repeat([]relay.Result{{Verdict: relay.Skipped}}, len(entries))
	failedKeys := map[string]bool{}
	// alone counts the next entries that were in a refused request. A broker refuses
	// whole batches, so only a record that is refused by itself is at fault.
	alone := 0
	for from := 0; from < len(entries); {
		n := 1
		if alone > 0 {
			alone--
		} else {
			n = p.requestLength(entries[from:])
		}
		var request []int
		for i := from; i < from+n; i++ {
			if results[i].Verdict != relay.Acknowledged && !failedKeys[entries[i].Key] {
				request = append(request, i)
			}
		}
		worst := p.produce(ctx, entries, request, results)
		if worst == relay.Acknowledged {
			from += n
			continue
		}
		// A client holds on to a topic's id and limit, which may have changed.
		p.Close()
		switch {
		case worst == relay.Unavailable:
			return skipUnproven(results, request), nil
		case len(request) > 1:
			skipUnproven(results, request)
			alone = n
		default:
			if e := &entries[request[0]]; e.Ordered {
				failedKeys[e.Key] = true
			}
			from += n
		}
	}
	return results, nil
}

// skipUnproven takes back the refusals of records that shared a request.
func skipUnproven(results []relay.Result, request []int) []relay.Result {
	for _, i := range request {
		if results[i].Verdict == relay.Refused {
			results[i] = relay.Result{Verdict: relay.Skipped}
		}
	}
	return results
}

// requestLength returns how many of entries go together. Two with one key do so only
// if they are sure to share a batch, which the broker takes or refuses as a whole.
func (p *Producer) requestLength(entries []relay.Entry) int {
	const batchOverhead, recordOverhead, headerOverhead = 128, 64, 10
	size := batchOverhead + len(p.address.Topic)
	keys := map[string]bool{}
	repeats := false
	for n, e := range entries {
		size += e.Size() + recordOverhead + headerOverhead*len(e.Headers)
		repeats = repeats || e.Ordered && keys[e.Key]
		if repeats && (size > p.batchBytes || !p.warm) {
			return n
		}
		keys[e.Key] = true
	}
	return len(entries)
}

// produce sends the entries whose indexes are in request, and sets their results. It returns the gravest verdict.
func (p *Producer) produce(ctx context.Context, entries []relay.Entry, request []int, results []relay.Result) relay.Verdict {
	if len(request) == 0 {
		return relay.Acknowledged
	}
	if p.client == nil {
		if err := p.connect(ctx); err != nil {
			for _, i := range request {
				results[i] = resultOf(err)
			}
			return relay.Unavailable
		}
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	// The client looks at a record's context only between requests.
	defer context.AfterFunc(ctx, p.client.Close)()
	var answers sync.WaitGroup
	answers.Add(len(request))
	for _, i := range request {
		p.client.Produce(ctx, recordOf(&entries[i]), func(_ *kgo.Record, err error) {
			results[i] = resultOf(err)
			answers.Done()
		})
	}
	_ = p.client.Flush(ctx) // Each record gets its own error.
	answers.Wait()
	worst := relay.Acknowledged
	for _, i := range request {
		if verdict := results[i].Verdict; verdict != relay.Acknowledged && worst != relay.Unavailable {
			worst = verdict
		}
	}
	p.warm = worst == relay.Acknowledged
	return worst
}

// recordOf puts the id last, where Kafka's clients look first if an entry has a header of that name too.
func recordOf(e *relay.Entry) *kgo.Record {
	record := &kgo.Record{Key: []byte(e.Key), Value: e.Payload}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(e.Headers[name])})
	}
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: idHeader, Value: []byte(e.ID)})
	return record
}

func resultOf(err error) relay.Result {
	switch {
	case err == nil:
		return relay.Result{Verdict: relay.Acknowledged}
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return relay.Result{Verdict: relay.Refused, Reason: "the record is too large; raise the topic's max.message.bytes"}
	case errors.Is(err, kerr.InvalidRecord):
		return relay.Result{Verdict: relay.Refused, Reason: err.Error()}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, kgo.ErrClientClosed):
		return relay.Result{Verdict: relay.Unavailable, Reason: "no acknowledgement within --timeout"}
	}
	return relay.Result{Verdict: relay.Unavailable, Reason: cluster.Explain(err).Error()}
}
