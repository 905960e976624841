package nodup_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
	"example.com/nodup/internal/testing/crashfs"
)

// listSource yields keys a few at a time. An empty one is invalid.
type listSource struct {
	keys           []string
	size           int
	backlog        int // how many of them are one
	read, consumed int
}

type listChunk struct {
	source   *listSource
	from, to int
}

func (s *listSource) Open(position json.RawMessage) error {
	s.read, _ = strconv.Atoi(string(position))
	s.consumed = s.read
	return nil
}

func (s *listSource) Read(ctx context.Context, _ nodup.Chunk) (nodup.Chunk, error) {
	if s.read == len(s.keys) {
		return nil, io.EOF
	}
	c := listChunk{s, s.read, min(s.read+s.size, len(s.keys))}
	s.read = c.to
	return c, ctx.Err()
}

func (s *listSource) Position() (json.RawMessage, error) { return json.Marshal(s.consumed) }

func (c listChunk) Decode(b *nodup.Batch) {
	b.Backlog = c.from < c.source.backlog
	for i := c.from; i < c.to; i++ {
		e := nodup.Event{Key: []byte(c.source.keys[i])}
		e.Line = int64(i)
		b.Events = append(b.Events, e)
	}
}

func (c listChunk) Consume(n int) { c.source.consumed = c.from + n }

// listSink notes the places of unique events.
type listSink struct {
	lines   []int64
	syncErr error // of every sync after a write
}

func (*listSink) Open(json.RawMessage) error { return nil }

func (s *listSink) Write(b *nodup.Batch) error {
	for _, e := range b.Events {
		if e.Verdict == nodup.Unique {
			s.lines = append(s.lines, e.Line)
		}
	}
	return nil
}

func (s *listSink) Prepare(nodup.Phase) (json.RawMessage, func() error, error) {
	var err error
	if len(s.lines) > 0 {
		err = s.syncErr
	}
	return json.RawMessage("0"), func() error { return err }, nil
}

func run(t *testing.T, fs *crashfs.FS, p *nodup.Pipeline, sink *listSink) error {
	t.Helper()
	store, err := exact.Open("state", exact.Options{FS: fs, Horizon: nodup.Horizon{TTL: time.Hour}, MemoryBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	p.Store = store
	p.Sinks = map[string]nodup.Sink{"out": sink}
	return errors.Join(p.Run(t.Context()), store.Close())
}

func TestOrderHoldsForAnyNumberOfWorkers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var keys []string
	var want []int64
	for i, seen := int64(0), map[string]bool{}; i < 20_000; i++ {
		k := strconv.Itoa(random.IntN(10_000))
		keys = append(keys, k)
		if !seen[k] {
			seen[k], want = true, append(want, i)
		}
	}
	for _, workers := range []int{1, 2, 7} {
		sink := new(listSink)
		p := &nodup.Pipeline{Source: &listSource{keys: keys, size: 37}, Workers: workers, Interval: time.Nanosecond}
		if err := run(t, crashfs.New(0), p, sink); err != nil || !slices.Equal(sink.lines, want) {
			t.Errorf("%d workers: %d events of %d, %v", workers, len(sink.lines), len(want), err)
		}
		if got := p.Counts(); got != (nodup.Counts{Read: 20_000, Unique: int64(len(want)), Duplicate: int64(20_000 - len(want))}) {
			t.Errorf("%d workers: %+v", workers, got)
		}
	}
}

func TestInvalidEventStopsAndResumes(t *testing.T) {
	fs, sink, keys := crashfs.New(0), new(listSink), []string{"a", "b", "a", "", "c", "d", "b", "e"}
	err := run(t, fs, &nodup.Pipeline{Source: &listSource{keys: keys, size: 2}}, sink)
	if invalid, ok := errors.AsType[*nodup.InvalidError](err); !ok || invalid.Line != 3 || !slices.Equal(sink.lines, []int64{0, 1}) {
		t.Fatalf("got %v, %v", sink.lines, err)
	}
	err = run(t, fs, &nodup.Pipeline{Source: &listSource{keys: keys, size: 2}, AllowInvalid: true}, sink)
	if err != nil || !slices.Equal(sink.lines, []int64{0, 1, 4, 5, 7}) {
		t.Fatalf("got %v, %v", sink.lines, err)
	}
}

func TestKeysAreNotRememberedUnlessTheSinkSyncs(t *testing.T) {
	fs, keys, fault := crashfs.New(0), []string{"a", "b", "c"}, errors.New("sync failed")
	p := &nodup.Pipeline{Source: &listSource{keys: keys, size: 1}, Interval: time.Nanosecond}
	if err := run(t, fs, p, &listSink{syncErr: fault}); !errors.Is(err, fault) {
		t.Fatalf("got %v", err)
	}
	sink := new(listSink)
	if err := run(t, fs, &nodup.Pipeline{Source: &listSource{keys: keys, size: 1}}, sink); err != nil || len(sink.lines) != 3 {
		t.Fatalf("got %v, %v", sink.lines, err)
	}
}

// Each run adds one event with the same key. The horizon is an hour.
func TestClock(t *testing.T) {
	type visit struct {
		minute          int
		backlog, unique bool
	}
	for name, visits := range map[string][]visit{
		"keys age between runs":                 {{0, false, true}, {59, false, false}, {60, false, true}},
		"an outage ages none until we catch up": {{0, false, true}, {500, true, false}, {500, false, true}},
		"a clock that is put right ages none":   {{500, false, true}, {0, false, false}, {501, false, false}, {560, false, true}},
		"time passes after the clock goes back": {{500, false, true}, {0, false, false}, {59, false, false}, {60, false, true}},
	} {
		fs := crashfs.New(0)
		for i, v := range visits {
			source, sink := &listSource{keys: slices.Repeat([]string{"a"}, i+1), size: 1}, new(listSink)
			if v.backlog {
				source.backlog = i + 1
			}
			now := func() time.Time { return time.Date(2026, 1, 1, 0, v.minute, 0, 0, time.UTC) }
			if err := run(t, fs, &nodup.Pipeline{Source: source, Now: now}, sink); err != nil || (len(sink.lines) == 1) != v.unique {
				t.Errorf("%s: %+v gave %v, %v", name, v, sink.lines, err)
			}
		}
	}
}
