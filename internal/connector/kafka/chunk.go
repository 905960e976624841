package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/connector/kafka/message"
)

// decode leaves the records unparsed if there is no decoder.
func decode(ctx context.Context, d *message.Decoder, records []*kgo.Record, events []nodup.Event) ([]nodup.Event, error) {
	if d == nil {
		events = events[:0]
		for _, r := range records {
			events = append(events, nodup.Event{Record: r.Value, Sighting: nodup.Sighting{Origin: originOf(r)}, Judged: true})
		}
		return events, nil
	}
	events, err := d.Decode(ctx, records, events[:0])
	if err != nil && !errors.Is(err, message.ErrRefused) {
		err = outage{err}
	}
	return events, err
}

func originOf(r *kgo.Record) nodup.Origin {
	return nodup.Origin{Input: int64(r.Partition), Line: r.Offset}
}

// A chunk announces a poll order, or holds the events of one of its steps, or is empty.
type chunk struct {
	source  *Source
	decoder *message.Decoder
	events  []nodup.Event
	order   pollOrder
	step    *step
	lagging []int64
	since   time.Time
	records []*kgo.Record // one for each event, if there is no decoder
}

// RecordOf returns the record of the ith event in a chunk from a [Source] that has no Reader.
func RecordOf(c nodup.Chunk, i int) *kgo.Record { return c.(*chunk).records[i] }

// Decode copies the events into b. Read has already decoded them, because decoding can fail when a schema registry
// does.
func (c *chunk) Decode(b *nodup.Batch) {
	b.Events = append(b.Events, c.events...)
	b.Lagging = c.lagging
	b.Since = c.since
	b.Barrier = c.source.Planned && len(c.order.Steps) > 0
	// A replay must expire what the first run did, so the clock moves only when a poll order is checkpointed.
	b.Backlog = c.source.Planned && !b.Barrier
	b.End = c.step != nil && c.step.Partition == theEnd
}

func (c *chunk) Consume(n int) {
	p := &c.source.consumed
	if len(c.order.Steps) > 0 {
		p.Order = c.order
	}
	if c.step == nil {
		return
	} else if c.step.Partition == theEnd {
		p.Order = pollOrder{}
		return
	}
	for int(c.step.Partition) >= len(p.Next) {
		p.Next = append(p.Next, 0)
		p.Arrival = append(p.Arrival, 0)
	}
	if n < len(c.events) {
		p.Next[c.step.Partition] = c.events[n].Line
		return
	}
	p.Next[c.step.Partition] = c.step.To
	p.Arrival[c.step.Partition] = c.step.Arrival
	p.Unsure = slices.DeleteFunc(p.Unsure, func(partition int32) bool { return partition == c.step.Partition })
	if c.step.Unsure {
		p.Unsure = append(p.Unsure, c.step.Partition)
	}
	p.Order.Steps = p.Order.Steps[1:]
	if len(p.Order.Steps) == 0 {
		p.Order = pollOrder{}
	}
}
