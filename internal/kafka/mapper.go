package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"example.com/nodup"
)

// A Mapper appends the rows of a record, for a [Worker] that writes those in its place. An error makes the record invalid.
// It must find the same identities each time, because a record is mapped to be routed, when nothing else is wanted, and again in its shard.
type Mapper func(rows []Row, r *kgo.Record, identitiesOnly bool) ([]Row, error)

// A StopError from a [Mapper] ends the transaction with that fault, rather than make the record invalid.
type StopError struct{ Err error }

func (e *StopError) Error() string { return e.Err.Error() }

// A Row is an event, and what is written if that is unique. It owns its bytes.
type Row struct {
	// Identity is nil if the row needs no verdict.
	Identity   []byte
	Key, Value []byte
	// Time is the record's timestamp. Zero means the present.
	Time int64
	// Err stops the run, if the row is unique.
	Err error
	// A Hidden row is never written. Ignored and Keyless are for counting: it is invalid, or its identity is all NULL.
	Hidden, Ignored, Keyless bool
}

// RowCounts are what a [Worker] counts if it has mappers.
type RowCounts struct {
	// Filtered counts the hidden rows that needed no verdict, and Keyless the duplicates that were.
	Filtered, Keyless, Written int64
}

func (r *Row) record() *kgo.Record {
	record := &kgo.Record{Key: r.Key, Value: r.Value}
	if r.Time != 0 {
		record.Timestamp = time.UnixMilli(r.Time)
	}
	return record
}

func (l *layout) shardOf(identity []byte) int32 {
	return int32(xxh3.Hash(identity) % uint64(l.repartition.partitions))
}

// mapRecords makes an event of each row. Of a routed record, a shard takes the rows that are its own.
func (t *transaction) mapRecords(w *work) error {
	var rows []Row
	records := make([]*kgo.Record, 0, len(w.records))
	w.rows, w.events = make([]Row, 0, len(w.records)), w.events[:0]
	for _, r := range w.records {
		var err error
		e, before := nodup.Event{Record: r.Value, Sighting: nodup.Sighting{Origin: originOf(r)}}, len(records)
		if rows, err = w.mapper(rows[:0], r, !w.isShard && !t.Stateless); err != nil {
			if stop, ok := errors.AsType[*StopError](err); ok {
				return stop.Err
			}
			rows, e.Verdict, e.Err = append(rows[:0], Row{}), nodup.Invalid, err
		}
		for _, row := range rows {
			if w.isInput || err != nil || row.Identity != nil && t.shardOf(row.Identity) == w.number {
				e.Key, e.Judged = row.Identity, row.Identity == nil
				w.events, w.rows, records = append(w.events, e), append(w.rows, row), append(records, r)
			}
		}
		if !w.isInput && len(records) == before {
			return fmt.Errorf("%s, offset %d, had another key for the worker that routed it; run it to its end with that worker's script", t.InputName(e.Input), e.Line)
		}
	}
	w.records = records
	return nil
}

// sendRow delivers and counts an event that is decided.
func (t *transaction) sendRow(w *work, e *nodup.Event, row *Row) error {
	verdict := e.Verdict
	switch {
	case row.Ignored:
		verdict = nodup.Invalid
	case verdict == nodup.Duplicate:
		if row.Keyless {
			t.rows.Keyless++
		}
	case row.Err != nil:
		return fmt.Errorf("%s: offset %d: %w", t.InputName(e.Input), e.Line, row.Err)
	case !row.Hidden:
		t.rows.Written++
		t.Worker.outputs.send(t.producer, e, row.record(), w.lane(e))
	case e.Judged:
		t.rows.Filtered++
	}
	t.verdicts[verdict]++
	return nil
}
