package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/store/conflict"
)

// A router is what routing keeps from one event to the next.
type router struct {
	room   []byte // that headers are cut from
	last   *kgo.Record
	shards []int32 // that have been sent it
}

// route sends an event's record to its shard, unless an earlier event of that record has.
func (t *transaction) route(by *router, e *nodup.Event, r *kgo.Record, watermark int64) {
	key := e.Key
	if t.NewMapper == nil {
		key = conflict.Key(key) // A conflict must meet its original. A mapper's identities have no values.
	}
	if e.Judged {
		key = r.Key
	}
	t.routeTo(t.shardOf(key), by, e, r, watermark)
}

func (t *transaction) routeTo(shard int32, by *router, e *nodup.Event, r *kgo.Record, watermark int64) {
	if t.shortcut.open {
		t.reserveTurn(shard)
		t.hand(shard, e, r, watermark)
		return
	}
	if by.last != r {
		by.last = r
		by.shards = by.shards[:0]
	} else if slices.Contains(by.shards, shard) {
		return
	}
	by.shards = append(by.shards, shard)
	if cap(by.room) < 64 {
		by.room = make([]byte, 0, 16<<10)
	}
	header := appendHop(by.room, t.identity, e, watermark)
	t.forward(&kgo.Record{
		Topic: t.repartition.name, Partition: shard,
		Key: r.Key, Value: r.Value, Timestamp: r.Timestamp,
		Headers: append(r.Headers[:len(r.Headers):len(r.Headers)], kgo.RecordHeader{Key: hopHeader, Value: header}),
	})
	by.room = header[len(header):]
}

// beatIsDue is false where nothing depends on a watermark, and while the repartition topic is being emptied.
func (s *session) beatIsDue() bool {
	interval := time.Second
	if !s.Horizon.EventTime {
		interval = min(max(s.Horizon.TTL/20, interval), time.Minute)
	}
	return s.routes() && !s.shortcut.paused && (s.Horizon.EventTime || s.Horizon.TTL != 0) && time.Since(s.lastBeat) >= interval
}

// beat tells every shard how far our input partitions have come. It needs no
// offsets to fence it: all that it speaks for is before it in each shard's partition.
func (t *transaction) beat(ctx context.Context) error {
	t.lastBeat = time.Now()
	var header []byte
	for _, task := range t.tasks {
		if task.isInput {
			header = appendBeat(header, t.identity, task.number, task.progress(), task.idle && t.Horizon.EventTime)
		}
	}
	for shard := int32(0); header != nil && shard < t.repartition.partitions; shard++ {
		t.forward(&kgo.Record{Topic: t.repartition.name, Partition: shard, Headers: []kgo.RecordHeader{{Key: hopHeader, Value: header}}})
	}
	return t.decideHanded(ctx)
}
