package runsql

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/connector/kafka"
	"example.com/nodup/internal/job/runner"
	"example.com/nodup/internal/sql/engine"
)

// runWorker runs a query that can be split, as one of its group.
func (s *Session) runWorker(ctx context.Context, q *query) error {
	w, err := q.worker(&s.Topics)
	if err != nil {
		return err
	}
	w.NewMapper = q.topicGuard(w.Input).guardMappers(ctx, w.NewMapper)
	if sampler := q.options.Sampler; sampler != nil {
		split := engine.Splitter(q.Query)
		runner.ObserveShards(w, func(events []nodup.Event) error {
			sampler.Observe(split, events)
			return nil
		})
	}
	q.Env.Log.Info(strings.TrimSpace(q.ExplainWorkers()))
	if s.Watch != nil {
		defer s.Watch(q.Runner)()
	}
	err = q.Work(ctx, w, q.Identity(), true)
	rows := w.RowCounts()
	s.Counts = s.Counts.Plus(engine.Counts{Counts: w.Counts(), Filtered: rows.Filtered, Keyless: rows.Keyless, Written: rows.Written})
	s.Resumed = s.Resumed || w.Resumed
	return err
}

func (q *query) worker(t *Topics) (*kafka.Worker, error) {
	j := &q.Job
	in, inErr := tableCluster(j, &q.Source.Endpoint)
	out, outErr := tableCluster(j, &q.Sink.Endpoint)
	from, until, err := scanRange(&q.Source)
	if err := errors.Join(inErr, outErr, err); err != nil {
		return nil, err
	}
	j.Inputs = []string{in.Address.String()}
	j.UntilEnd = t.UntilEnd || until != nil
	j.Snapshot = t.Snapshot
	j.SnapshotInterval = t.SnapshotInterval
	w, err := q.NewWorker()
	if err != nil {
		return nil, err
	}
	w.Input = in
	w.From = from
	w.NewMapper = q.newMapper
	w.Outputs = q.topicOutput(out)
	w.Identity = q.Identity()
	w.Shards = t.Shards
	w.Stateless = q.isStateless()
	w.PartitionedByKey = t.PartitionedByKey && !w.Stateless
	return w, nil
}

func (q *query) newMapper() kafka.Mapper {
	m := engine.NewMapper(q.Query)
	return func(rows []kafka.Row, r *kgo.Record, identitiesOnly bool) ([]kafka.Row, error) {
		describe(r, m.Message())
		err := m.Map(identitiesOnly, func(row engine.Row) { rows = append(rows, kafka.Row(row)) })
		return rows, err
	}
}
