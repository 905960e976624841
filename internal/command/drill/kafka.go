package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/connector/kafka/cluster"
	"example.com/nodup/internal/support/delay"
)

const (
	partitions = 3
	// requestTime bounds a question to a server.
	requestTime = 30 * time.Second
	retryTime   = 100 * time.Millisecond
)

// A topic is an input or an output.
type topic struct {
	name    string
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
	serials *serialReader
	// failed is when it began to refuse events.
	failed time.Time
}

func (o *Options) kafkaOptions(end, name string) (cluster.Address, []kgo.Opt, error) {
	brokers, named, _ := strings.Cut(strings.TrimPrefix(end, "kafka://"), "/")
	if named != "" {
		return cluster.Address{}, nil, errors.New("a drill makes its own topics, so name only the brokers, as in kafka://broker:9092")
	}
	at, err := cluster.ParseAddress("kafka://" + brokers + "/" + name)
	if err != nil {
		return at, nil, err
	}
	options, err := o.Access.Options(at)
	return at, slices.Clip(append(options,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(250*time.Millisecond),
		kgo.MetadataMinAge(retryTime), kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(2*requestTime),
	)), err
}

func (t *trial) newTopic(ctx context.Context, end, role string) (_ *topic, address string, err error) {
	k := &topic{name: t.name + "-" + role, serials: newSerialReader()}
	var at cluster.Address
	if at, k.options, err = t.kafkaOptions(end, k.name); err != nil {
		return nil, "", err
	}
	if k.client, err = kgo.NewClient(k.options...); err != nil {
		return nil, "", err
	}
	k.admin = kadm.NewClient(k.client)
	t.removers = append(t.removers, func(context.Context) error { k.client.Close(); return nil })
	wait, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	if err := k.client.Ping(wait); err != nil {
		return nil, "", fmt.Errorf("reach %s: %w", end, cluster.Explain(err))
	}
	t.removers = append(t.removers, func(ctx context.Context) error { return k.removeAll(ctx, t.name) })
	// A signal does not cancel this request, which could otherwise take effect after the removal.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTime)
	defer cancel()
	if _, err := k.admin.CreateTopic(steady, partitions, -1, nil, k.name); err != nil {
		return nil, "", fmt.Errorf("create topic %s: %w", k.name, cluster.Explain(err))
	}
	if _, err := k.ends(ctx); err != nil {
		return nil, "", err
	}
	if role == "out" {
		k.client.AddConsumeTopics(k.name)
	}
	return k, at.String(), nil
}

// retry is for a cluster that takes a moment to agree on a change.
func retry(ctx context.Context, try func(context.Context) error) error {
	for {
		if err := try(ctx); err == nil || cluster.IsPermanent(err) || !delay.Sleep(ctx, retryTime) {
			return cluster.Explain(err)
		}
	}
}

// ends returns the end offsets of the partitions that hold any records.
func (k *topic) ends(ctx context.Context) (ends map[int32]int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	err = retry(ctx, func(ctx context.Context) error {
		listed, err := k.admin.ListEndOffsets(ctx, k.name)
		if err := cmp.Or(err, listed.Error()); err != nil || len(listed[k.name]) < partitions {
			return fmt.Errorf("list the offsets of %s: %w", k.name, cmp.Or[error](err, kerr.UnknownTopicOrPartition))
		}
		ends = map[int32]int64{}
		for partition, end := range listed[k.name] {
			if end.Offset > 0 {
				ends[partition] = end.Offset
			}
		}
		return nil
	})
	return ends, err
}

func (k *topic) write(ctx context.Context, events []event) error {
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		records[i] = &kgo.Record{Topic: k.name, Key: []byte(e.source), Value: e.line}
	}
	return cluster.Explain(k.client.ProduceSync(ctx, records...).FirstErr())
}

func (k *topic) poll(ctx context.Context, visit func(int64)) error {
	return k.show(k.client.PollFetches(ctx), visit)
}

func (k *topic) show(fetches kgo.Fetches, visit func(int64)) error {
	for r := range fetches.RecordsAll() {
		if !r.Attrs.IsControl() {
			visit(k.serials.read(r.Value))
		}
	}
	return cluster.Explain(fetches.Err())
}

func (k *topic) readAll(ctx context.Context, visit func(int64)) error {
	left, err := k.ends(ctx)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(append(k.options, kgo.ConsumeTopics(k.name))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(left) > 0 {
		wait, cancel := context.WithTimeout(ctx, 3*requestTime)
		fetches := client.PollFetches(wait)
		cancel()
		if err := k.show(fetches, visit); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s cannot be read to its end, most likely because the pipeline has left a transaction open", k.name)
		} else if err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= left[r.Partition] {
				delete(left, r.Partition)
			}
		}
	}
	return nil
}

const (
	sizeLimit = "max.message.bytes"
	// refusingSize is too small for an event, however it is compressed. It must
	// admit the 78 bytes of a transaction's marker, or transactions would hang.
	refusingSize = "128"
)

func (k *topic) fail(ctx context.Context) error {
	err := k.alter(ctx, kadm.AlterConfig{Op: kadm.SetConfig, Name: sizeLimit, Value: new(refusingSize)})
	k.failed = time.Now()
	return err
}

// struck reports true after a fixed time, since the broker's refusals cannot be seen from here.
func (k *topic) struck(context.Context) (bool, error) {
	return time.Since(k.failed) > 2*outageTime, nil
}

func (k *topic) mend(ctx context.Context) error {
	return k.alter(ctx, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: sizeLimit})
}

// alter returns once a broker shows the change.
func (k *topic) alter(ctx context.Context, change kadm.AlterConfig) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	altered, err := k.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{change}, k.name)
	if err == nil {
		_, err = altered.On(k.name, func(r *kadm.AlterConfigsResponse) error { return r.Err })
	}
	if err != nil {
		return fmt.Errorf("alter the configuration of %s: %w", k.name, cluster.Explain(err))
	}
	return retry(ctx, func(ctx context.Context) error {
		described, err := k.admin.DescribeTopicConfigs(ctx, k.name)
		if err != nil {
			return err
		}
		_, err = described.On(k.name, func(r *kadm.ResourceConfig) error {
			refuses := slices.ContainsFunc(r.Configs, func(c kadm.Config) bool { return c.Key == sizeLimit && c.MaybeValue() == refusingSize })
			if r.Err == nil && refuses != (change.Op == kadm.SetConfig) {
				return fmt.Errorf("the change to %s of %s has not taken effect", sizeLimit, k.name)
			}
			return r.Err
		})
		return err
	})
}

// removeAll deletes the topics and groups whose names begin with a trial's: its own, and the pipeline's.
func (k *topic) removeAll(ctx context.Context, prefix string) error {
	others := func(name string) bool { return !strings.HasPrefix(name, prefix) }
	k.client.PurgeTopicsFromClient(k.name)
	topics := retry(ctx, func(ctx context.Context) error {
		listed, err := k.admin.ListTopics(ctx)
		if err != nil {
			return err
		}
		// The list may be a moment old.
		names := append(slices.DeleteFunc(listed.Names(), func(name string) bool { return others(name) || name == k.name }), k.name)
		deleted, err := k.admin.DeleteTopics(ctx, names...)
		for _, d := range deleted {
			if !errors.Is(d.Err, kerr.UnknownTopicOrPartition) {
				err = cmp.Or(err, d.Err)
			}
		}
		return err
	})
	return errors.Join(topics, retry(ctx, func(ctx context.Context) error {
		listed, err := k.admin.ListGroups(ctx)
		names := slices.DeleteFunc(listed.Groups(), others)
		if err != nil || len(names) == 0 {
			return err
		}
		deleted, err := k.admin.DeleteGroups(ctx, names...)
		for _, d := range deleted {
			if !errors.Is(d.Err, kerr.GroupIDNotFound) {
				err = cmp.Or(err, d.Err)
			}
		}
		return err
	}))
}
