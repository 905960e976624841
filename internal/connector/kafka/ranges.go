package kafka

import (
	"context"
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A span is the offsets from From up to To.
type span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// readSpans visits the committed records and the markers in a span of each partition, in order within each.
func (c Cluster) readSpans(ctx context.Context, topic string, spans map[int32]span, remedy string, visit func(partition int32, records []*kgo.Record) error) error {
	spans = maps.Clone(spans)
	maps.DeleteFunc(spans, func(_ int32, s span) bool { return s.From >= s.To })
	if len(spans) == 0 {
		return nil
	}
	at := map[int32]kgo.Offset{}
	for partition, s := range spans {
		at[partition] = kgo.NoResetOffset().At(s.From)
	}
	client, err := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: at}))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(spans) > 0 {
		// An open transaction can hold the records back until it times out.
		wait, cancel := context.WithTimeout(ctx, 6*transactionTimeout)
		fetches := client.PollFetches(wait)
		cancel()
		if err := errors.Join(ctx.Err(), fetchError(fetches, remedy)); err != nil {
			return err
		}
		if fetches.NumRecords() == 0 && errors.Is(wait.Err(), context.DeadlineExceeded) {
			return failed("read "+topic, errors.New("no records came for a minute; "+findHanging))
		}
		for _, p := range partitionsOf(fetches) {
			s, wanted := spans[p.Partition]
			if !wanted {
				continue
			}
			records := p.Records
			if records[len(records)-1].Offset+1 >= s.To {
				delete(spans, p.Partition)
				client.RemoveConsumePartitions(map[string][]int32{topic: {p.Partition}})
			}
			for len(records) > 0 && records[len(records)-1].Offset >= s.To {
				records = records[:len(records)-1]
			}
			if err := visit(p.Partition, records); err != nil {
				return err
			}
		}
	}
	return nil
}

// partitionsOf returns the partitions of a poll that have records.
func partitionsOf(fetches kgo.Fetches) (all []kgo.FetchTopicPartition) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) > 0 {
			all = append(all, p)
		}
	})
	return all
}

func isMarker(r *kgo.Record) bool { return r.Attrs.IsControl() }
