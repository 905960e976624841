package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/nodup"
)

// A shortcut spares a worker that has all the shards the repartition topic: it
// hands each routed record to its shard within the transaction that read it.
//
// Invariant: it opens only once the shards have decided all that was routed
// before. Otherwise a later copy could overtake its original. The input is
// paused until then, or a busy worker would never catch up with itself.
type shortcut struct {
	open, paused bool
	// ends are the repartition topic's, if they are known and we have written nothing there since.
	ends []int64
}

// ownsAllShards asks the client, since a loss may go unreported to us.
func (s *session) ownsAllShards() bool {
	return len(s.group.Client().CommittedOffsets()[s.repartition.name]) == int(s.repartition.partitions)
}

// isAlone looks for news last: a gain is news before the client counts it, so our tasks are then up to date.
func (s *session) isAlone() bool { return s.ownsAllShards() && !s.hasNews() }

// awaitsShortcut reports whether the input must wait. Whatever a lone worker sent through the repartition topic would lose its order.
func (s *session) awaitsShortcut() bool { return s.routes() && !s.shortcut.open && s.ownsAllShards() }

// tendShortcut runs before each transaction, once the group's news is acted on.
func (s *session) tendShortcut(ctx context.Context) (err error) {
	if !s.routes() || s.draining {
		return nil
	}
	c, alone := &s.shortcut, s.isAlone()
	if !alone {
		c.close()
	} else if !c.open {
		if c.ends == nil {
			if c.ends, err = s.admin.ends(ctx, s.repartition); err != nil {
				return err
			}
		}
		c.open = true
		for number, end := range c.ends {
			shard := s.tasks[partition{s.repartition.name, int32(number)}]
			c.open = c.open && shard != nil && shard.last.offset >= end
		}
	}
	pause := alone && !c.open
	if pause && !c.paused {
		s.group.Client().PauseFetchTopics(s.input.name)
	} else if c.paused && !pause {
		s.group.Client().ResumeFetchTopics(s.input.name)
	}
	c.paused = pause
	return nil
}

func (c *shortcut) close() { c.open, c.ends = false, nil }

// forward sends a record of the repartition topic on its way.
func (t *transaction) forward(r *kgo.Record) {
	if !t.shortcut.open {
		t.shortcut.ends = nil
		t.producer.send(r, nil)
		return
	}
	w := t.handedTo(r.Partition)
	w.records = append(w.records, r)
}

// hand gives a shard an event as readRouted would make it from the routed record.
func (t *transaction) hand(shard int32, e *nodup.Event, r *kgo.Record, watermark int64) {
	w := t.handedTo(shard)
	at := w.sources.place(e.Time, progress{partition: e.Input, watermark: watermark})
	w.records, w.events = append(w.records, r), append(w.events, *e)
	at.apply(&w.events[len(w.events)-1], w.batch.Watermark.UnixMilli())
	w.batch.Events = w.events
	w.decoded = true
}

// handRow gives a shard the row of the event that it has just been handed.
func (t *transaction) handRow(e *nodup.Event, row Row) {
	w := t.handedTo(t.shardOf(e.Key))
	w.rows = append(w.rows, row)
}

func (t *transaction) handedTo(shard int32) *work {
	w := t.handed[shard]
	if w == nil {
		w = &work{task: t.tasks[partition{t.repartition.name, shard}], isHanded: true}
		t.expectSources(w)
		w.events = w.events[:0]
		w.batch.Watermark = time.UnixMilli(w.sources.watermark)
		t.handed[shard] = w
	}
	return w
}

// decideHanded has the shards take what came by the shortcut: a poll's events or records, or else beats. It then delivers.
func (t *transaction) decideHanded(ctx context.Context) error {
	all := slices.Collect(maps.Values(t.handed))
	clear(t.handed)
	if err := t.do(ctx, all); err != nil {
		return err
	}
	if err := t.deliver(); err != nil {
		return err
	}
	return t.release(all)
}

// addHanded adds to a commit the shards that have changed although nothing of theirs was polled.
func (t *transaction) addHanded(request *kmsg.TxnOffsetCommitRequest) error {
	at := slices.IndexFunc(request.Topics, func(r kmsg.TxnOffsetCommitRequestTopic) bool { return r.Topic == t.repartition.name })
	topic := kmsg.TxnOffsetCommitRequestTopic{Topic: t.repartition.name, TopicID: t.repartition.rawID}
	if at >= 0 {
		topic = request.Topics[at]
	}
	polled := topic.Partitions
	for _, task := range t.tasks {
		isPolled := func(p kmsg.TxnOffsetCommitRequestTopicPartition) bool { return p.Partition == task.number }
		if !task.isInput && task.moved() && !slices.ContainsFunc(polled, isPolled) {
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: task.number, Offset: task.next.offset, LeaderEpoch: -1})
		}
	}
	switch {
	case len(topic.Partitions) == len(polled):
	// Kafka checks the request's generation, but not that the member owns what it commits.
	case !t.ownsAllShards():
		return fmt.Errorf("a partition of %s was taken away", t.repartition.name)
	case at >= 0:
		request.Topics[at] = topic
	default:
		request.Topics = append(request.Topics, topic)
	}
	return nil
}
