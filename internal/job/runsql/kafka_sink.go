package runsql

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"example.com/nodup"
	"example.com/nodup/exact"
	"example.com/nodup/internal/connector/file"
	"example.com/nodup/internal/connector/kafka"
	"example.com/nodup/internal/sql/engine"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/state"
)

// position returns the checkpoint in a store, whatever has wrapped it.
func (q *query) position(store *exact.Store) []byte {
	if _, checkpoint := kafka.Published(store.Position()); checkpoint != nil && q.Sink.IsTopic() {
		return checkpoint
	}
	return store.Position()
}

func (q *query) topicOutput(c kafka.Cluster) []*kafka.Output {
	if partitioner, ok := q.Sink.Options["sink.partitioner"]; ok && partitioner != "default" {
		q.Env.Log.Warn("'sink.partitioner' has no effect in nodup: a key picks its partition, and rows without one stay in order")
	}
	q.Job.Out = c.Address.String()
	return []*kafka.Output{{
		Cluster: c, Verdicts: q.Job.Outputs()[0].Verdicts,
		KeepsTimes:  len(q.Sink.Metadata) > 0, // Only the timestamp can be written.
		Compactable: q.Sink.Mode == plan.Upsert,
	}}
}

// writeTopic has a publisher take over the store, and brings that up to the last commit. named says that the user chose the group.
func (q *query) writeTopic(ctx context.Context, lock *kafka.Lock, store *exact.Store, named bool, limits *kafka.Limits) (err error) {
	j := &q.Job
	p := &kafka.Publisher{
		Outputs: q.topicOutput(lock.Cluster), InputName: q.InputPath, Group: j.Group, Durable: j.State != "" || named || q.Source.IsTopic(),
		Store: store, Entries: entries{store, state.New(store)}, Limits: limits, Log: q.Env.Log,
		Lock: lock, Stateless: q.isStateless(), Horizon: nodup.Horizon{TTL: j.TTL},
		Bursts: slices.ContainsFunc(q.Stages, func(s plan.Stage) bool { return s.Waits() }),
	}
	q.publisher = p
	// The publisher closes the store from now on.
	q.Closers = slices.DeleteFunc(q.Closers, func(c io.Closer) bool { return c == store })
	q.Closers = append(q.Closers, p)
	q.options.Journal = func(w state.Write) { p.Journal(kafka.Write(w)) }
	p.Input, _ = q.Pipeline.Source.(*kafka.Source)
	p.Once = !q.canRepeat()
	switch {
	case q.canRepeat():
		j.Promise = "exactly once for read_committed readers, also after a crash, a lost disk or an outage (group " + j.Group + ")"
	case p.Durable:
		j.Promise = "rows and state are committed together (group " + j.Group + "); what was read from a pipe since the last commit must be sent again"
	}
	if err := p.Start(ctx); err != nil {
		return err
	}
	q.last, err = nodup.ParseCheckpoint(p.Position())
	if q.last != nil && q.last.CheckIdentity(q.Identity()) != nil {
		return errors.New("group " + j.Group + " was built with " + q.last.Identity + ", and this run has " + q.Identity() + "; use the same, or another --group and state directory")
	}
	return err
}

// canRepeat reports whether a query that writes to a topic can go on from its last commit.
func (q *query) canRepeat() bool {
	return q.publisher.Durable && !slices.ContainsFunc(q.Job.Inputs, file.IsStream)
}

// published is a processor whose checkpoints are Kafka's transactions.
type published struct {
	nodup.State
	process func(*nodup.Batch) error
}

func (p published) Process(b *nodup.Batch) error { return p.process(b) }

// outlastOutages runs a query again, if it has got going and can go on from a commit to its topic.
func (s *Session) outlastOutages(ctx context.Context, run func() error) error {
	s.committed = nil
	s.limits = kafka.Limits{}
	return kafka.Retry(ctx, s.Env.Log, func() (resumable bool, err error) {
		before := s.Counts
		resumed := s.Resumed
		again := s.committed != nil
		err = run()
		if again {
			s.Resumed = resumed
		}
		resumable = s.committed != nil && kafka.IsOutage(err)
		if resumable {
			s.Counts = before.Plus(*s.committed)
			s.committed = new(engine.Counts)
		}
		return resumable, err
	})
}

// entries is a query's state, as its changelog sees it.
type entries struct {
	store *exact.Store
	state *state.State
}

func (e entries) Apply(writes []kafka.Write) error {
	for _, w := range writes {
		e.state.Apply(state.Write(w))
	}
	return e.state.Flush()
}

func (e entries) Scan(visit func(kafka.Write) error) error {
	return e.store.Scan(func(key []byte, entry *exact.Entry) error {
		return visit(kafka.Write{Key: key, Value: entry.Value, Stamp: entry.Stamp})
	})
}

// Clear works in rounds, to bound memory: a store cannot be changed while it is scanned.
func (e entries) Clear() error {
	const roundBytes = 32 << 20
	for {
		var deletes []kafka.Write
		size := 0
		err := e.Scan(func(w kafka.Write) error {
			if size < roundBytes {
				deletes = append(deletes, kafka.Write{Key: bytes.Clone(w.Key), Stamp: kafka.Deleted})
				size += len(w.Key) + 64
			}
			return nil
		})
		if err != nil || deletes == nil {
			return err
		}
		for some := range slices.Chunk(deletes, 4096) {
			if err := e.Apply(some); err != nil {
				return err
			}
		}
	}
}
