package conflict_test

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/nodup"
	"example.com/nodup/bitmap"
	"example.com/nodup/bloom"
	"example.com/nodup/exact"
	"example.com/nodup/internal/store/conflict"
)

const ttl = 80 // milliseconds

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A step is an event, which comes so many milliseconds after the start.
type step struct{ key, value, at int }

func drawSteps(t *rapid.T) (steps []step) {
	at := 0
	for range rapid.IntRange(1, 60).Draw(t, "events") {
		at += rapid.IntRange(0, 30).Draw(t, "gap")
		steps = append(steps, step{rapid.IntRange(0, 1).Draw(t, "key"), rapid.IntRange(0, 2).Draw(t, "value"), at})
	}
	return steps
}

func eventsOf(steps []step) (events []nodup.Event) {
	for i, s := range steps {
		key := conflict.AppendValues(nil, nodup.AppendKeyPart(nil, []byte(strconv.Itoa(s.value))))
		e := nodup.Event{Key: nodup.AppendKeyPart(key, []byte(strconv.Itoa(s.key))), Advance: int64(s.at)}
		e.Sighting = nodup.Sighting{Time: start.UnixMilli() + int64(s.at), Origin: nodup.Origin{Line: int64(i + 1)}}
		events = append(events, e)
	}
	return events
}

type closingStore interface {
	nodup.Store
	io.Closer
}

func open(t *rapid.T, kind string, refresh bool) *conflict.Store {
	horizon := nodup.Horizon{TTL: ttl * time.Millisecond, Refresh: refresh, EventTime: true}
	var inner closingStore
	var err error
	switch kind {
	case "exact":
		inner, err = exact.Open("", exact.Options{Horizon: horizon, Shards: 1, MemoryBytes: 8 << 20})
	case "bitmap":
		inner, err = bitmap.Open("", bitmap.Options{Horizon: horizon})
	default:
		inner, err = bloom.Open("", bloom.Options{Horizon: horizon, Capacity: 1000, FalseDropRate: 1e-12})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = inner.Close() })
	return &conflict.Store{Store: inner, Refresh: refresh, OneByOne: kind != "exact"}
}

// decide gives a store the events in batches of a size, and returns their verdicts.
func decide(t *rapid.T, s *conflict.Store, events []nodup.Event, size int) (verdicts []nodup.Verdict) {
	for batch := range slices.Chunk(events, size) {
		if err := s.Decide(start, batch); err != nil {
			t.Fatal(err)
		}
	}
	for _, e := range events {
		verdicts = append(verdicts, e.Verdict)
	}
	return verdicts
}

func TestVerdictsFollowTheRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps, refresh := drawSteps(t), rapid.Bool().Draw(t, "refresh")
		events := eventsOf(steps)
		decide(t, open(t, "exact", refresh), events, rapid.IntRange(1, 60).Draw(t, "batch"))
		copyUntil, conflictUntil, original := map[[2]int]int{}, map[int]int{}, map[int]int64{}
		for i, s := range steps {
			pair, want := [2]int{s.key, s.value}, nodup.Unique
			if s.at < copyUntil[pair] {
				want = nodup.Duplicate
			} else if s.at < conflictUntil[s.key] {
				want = nodup.Conflict
			}
			if want != nodup.Duplicate || refresh {
				copyUntil[pair] = s.at + ttl
			}
			if want == nodup.Unique || refresh {
				conflictUntil[s.key] = s.at + ttl
			}
			if want == nodup.Unique {
				original[s.key] = events[i].Line
			}
			if e := events[i]; e.Verdict != want || want == nodup.Conflict && e.First.Line != original[s.key] {
				t.Fatalf("event %d of %v is %v of line %d, want %v of line %d", i, steps, e.Verdict, e.First.Line, want, original[s.key])
			}
		}
	})
}

func TestBatchesChangeNoVerdict(t *testing.T) {
	for _, kind := range []string{"bitmap", "bloom"} {
		rapid.Check(t, func(t *rapid.T) {
			steps, refresh := drawSteps(t), rapid.Bool().Draw(t, "refresh")
			alone := decide(t, open(t, kind, refresh), eventsOf(steps), 1)
			if together := decide(t, open(t, kind, refresh), eventsOf(steps), len(steps)); !slices.Equal(alone, together) {
				t.Fatalf("%s: one by one %v, together %v", kind, alone, together)
			}
		})
	}
}

// A changelog has the events that were kept, less those that have expired.
func TestATrimmedLogRebuildsTheStore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := drawSteps(t)
		cut := rapid.IntRange(0, len(steps)-1).Draw(t, "cut")
		decided := eventsOf(steps)
		want := decide(t, open(t, "exact", false), decided, 7)
		log := slices.DeleteFunc(decided[:cut], func(e nodup.Event) bool {
			return e.Verdict == nodup.Duplicate || int(e.Advance) <= steps[cut].at-ttl
		})
		rebuilt := open(t, "exact", false)
		decide(t, rebuilt, log, 7)
		if got := decide(t, rebuilt, eventsOf(steps)[cut:], 7); !slices.Equal(got, want[cut:]) {
			t.Fatalf("got %v, want %v", got, want[cut:])
		}
	})
}

func TestLayoutOfACompoundKey(t *testing.T) {
	key := nodup.AppendKeyPart(nil, []byte("k"))
	if got := string(append(conflict.AppendValues(nil, []byte("\x08v")), key...)); got != "\x0d=\x15\x08v\x08k" {
		t.Errorf("stored keys would no longer be found: %q", got)
	}
	for _, values := range []string{"", strings.Repeat("v", 1000)} {
		compound := append(conflict.AppendValues(nil, []byte(values)), key...)
		if !slices.Equal(conflict.Key(compound), key) || string(conflict.AppendValuesOf(nil, compound)) != values {
			t.Errorf("%q was not taken apart", compound)
		}
	}
	if plain := nodup.AppendKeyPart(nil, []byte("=")); conflict.IsCompound(plain) {
		t.Error("a plain key was taken for a compound one")
	}
}
