package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/connector/kafka/message"
	"example.com/nodup/internal/store/cdc"
)

// A task is a partition that the worker owns: of the input, or a shard, or both at once.
type task struct {
	partition
	isInput, isShard bool
	// last is committed, and next is where the open transaction has come to.
	last, next position
	end        int64 // of the partition, at the last fetch
	sent       bool  // whether next is in that transaction's offsets
	decoder    *message.Decoder
	mapper     Mapper // in its place
	events     []nodup.Event
	waiting    []*kgo.Record // polled, and not yet taken by a transaction

	// Of an input partition.
	began     time.Time // when we were given it
	arrival   arrival
	watermark *nodup.Watermark
	idle      bool

	// Of a shard, which is nil until it is restored.
	shard   *shard
	ledger  ledger // as it will be
	sources sources
	saver   saver
	// opened is the store under all that wraps it. tracker is nil until the shard has decided a change stream's events.
	opened  Store
	tracker *cdc.Tracker
}

type position struct {
	offset int64
	note   note
}

// rewind takes all but the store back to the last commit.
func (t *task) rewind() {
	t.next = t.last
	t.sent = false
	t.tracker = nil
	t.arrival = arrival{now: t.last.note.Arrival, unsure: t.last.note.Unsure, lastRead: t.arrival.lastRead, lastOdd: t.arrival.lastOdd}
	if t.arrival.now == 0 {
		t.arrival.now = t.began.UnixMilli()
		t.arrival.isNew = true
	}
	t.watermark = t.last.note.Watermark.Clone()
	t.sources = sources{watermark: noTime, stream: t.last.note.Stream.Clone()}
	if t.last.note.Now != 0 {
		t.sources.watermark = t.last.note.Now
	}
}

// progress is how far an input partition's time has come.
func (t *task) progress() int64 {
	if t.watermark != nil {
		return t.watermark.Time
	}
	return t.arrival.now
}

// prepare makes the note for the open transaction, which is flushed.
func (t *task) prepare(s *session) {
	n := s.newNote()
	n.Identity = t.next.note.Identity
	if t.isInput {
		n.Arrival = t.arrival.now
		n.Unsure = t.arrival.unsure
		n.Watermark = t.watermark.Clone()
		if n.Watermark != nil {
			clear(n.Watermark.Inputs) // The partition is its only input, so this would say the same twice.
		}
	}
	if t.shard != nil {
		t.ledger = t.shard.next(t.sources.watermark)
		n.First = t.ledger.First
		n.End = t.ledger.End
		n.Now = t.sources.watermark
		n.TTL = s.Horizon.TTL
		n.Last = t.ledger.Last
		n.Stream = t.sources.stream.Clone()
		n.Changes = t.last.note.Changes
		if t.tracker != nil {
			n.Changes = t.tracker.Memo()
		}
		if !t.shard.rewound {
			n.Floor = t.last.note.Floor
		}
		if floor := n.Now - n.TTL.Milliseconds(); n.TTL != 0 && floor > 0 {
			n.Floor = max(n.Floor, floor)
		}
	}
	t.next.note = n
}

func (t *task) commit() {
	if t.sent {
		t.last = t.next
		t.sent = false
		if t.shard != nil {
			t.shard.committed(t.ledger)
		}
	}
}

// moved reports whether the open transaction has changed the task.
func (t *task) moved() bool { return t.next.offset != t.last.offset || t.shard != nil && t.shard.dirty }

// rollBack follows the client, which goes back to the committed offsets.
func (t *task) rollBack() error {
	t.waiting = nil
	if t.moved() {
		t.rewind()
	}
	t.sent = false
	if t.shard == nil || !t.shard.dirty {
		return nil
	}
	return t.closeShard()
}

func (t *task) closeShard() error {
	if t.shard == nil {
		return nil
	}
	err := errors.Join(t.saver.stop(), t.shard.store.Close())
	t.shard = nil
	return err
}

// reassign acts on the group's news, and leaves every shard that we own restored.
func (s *session) reassign(ctx context.Context) (changed bool, err error) {
	for _, c := range s.takeNews() {
		s.shortcut.close()
		// A loss may go unreported, so a partition that we seem to have already is begun afresh too.
		if old := s.tasks[c.partition]; old != nil {
			if old.moved() {
				return true, failed("commit", errors.New("the group moved partitions during a transaction"))
			}
			delete(s.tasks, c.partition)
			if err := old.closeShard(); err != nil {
				return true, err
			}
		}
		changed = true
		if !c.gained {
			continue
		}
		if err := s.checkNote(s.layout, c.note); err != nil {
			return true, err
		}
		t := &task{
			partition: c.partition, isInput: c.topic == s.input.name, isShard: c.topic == s.shardTopic().name && !s.Stateless,
			last: position{max(c.offset, 0), c.note}, began: time.Now(),
		}
		if s.NewMapper != nil {
			t.mapper = s.NewMapper()
		} else {
			t.decoder = s.Reader.NewDecoder()
		}
		if t.isShard && c.number >= s.changelog.partitions {
			return true, s.checkPartitions(s.layout, topic{name: c.topic, partitions: c.number + 1})
		}
		if t.isInput && s.Horizon.EventTime && c.note.Watermark == nil {
			t.last.note.Watermark = nodup.NewWatermark()
		}
		t.rewind()
		s.tasks[c.partition] = t
	}
	var closed []*task
	for _, t := range s.tasks {
		if t.isShard && t.shard == nil {
			closed = append(closed, t)
		}
	}
	if len(closed) == 0 {
		return changed, nil
	}
	return changed, s.restore(ctx, closed)
}
