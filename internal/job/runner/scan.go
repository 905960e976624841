package runner

import (
	"context"
	"encoding/json"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/connector/file"
)

// Scan shows visit the job's input, decoded and in order, and decides nothing:
// an event is Unique or Invalid. name is that of an origin's input.
func (r *Runner) Scan(ctx context.Context, visit func(b *nodup.Batch, name func(input int64) string) error) error {
	a := &Assembly{Runner: r, Pipeline: &nodup.Pipeline{Store: noStore{}, AllowInvalid: true, Workers: r.Job.Workers()}}
	err := a.addSource()
	if files, ok := a.Pipeline.Source.(*file.Source); ok {
		files.Format.RepeatNames = true // No row is written, so none hides a column.
	}
	if err == nil {
		a.Pipeline.Sinks = map[string]nodup.Sink{"visitor": visitor(func(b *nodup.Batch) error { return visit(b, a.InputName) })}
		r.CountBy(a.Pipeline.Counts)
		err = a.Pipeline.Run(ctx)
	}
	return a.Close(err)
}

type noStore struct{}

func (noStore) Decide(time.Time, []nodup.Event) error { return nil }
func (noStore) Position() []byte                      { return nil }
func (noStore) Prepare() (nodup.Commit, error)        { return func([]byte) error { return nil }, nil }

// A visitor is a sink that keeps nothing.
type visitor func(b *nodup.Batch) error

func (visitor) Open(json.RawMessage) error   { return nil }
func (v visitor) Write(b *nodup.Batch) error { return v(b) }

func (visitor) Prepare(nodup.Phase) (json.RawMessage, func() error, error) {
	return json.RawMessage("{}"), func() error { return nil }, nil
}
