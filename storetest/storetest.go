// Package storetest is the conformance suite for a [nodup.Store] that keeps its
// state in a directory. It needs no disk, and uses only integer keys.
package storetest

import (
	"strconv"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/vfs"
)

// A Store is the store under test.
type Store interface {
	nodup.Store
	Close() error
}

// Options are those that every store takes.
type Options struct {
	Horizon nodup.Horizon
	Scratch bool
	FS      vfs.FS
}

// Config describes a kind of store.
type Config struct {
	// Open opens the store in dir, or a temporary one if dir is empty.
	Open func(dir string, o Options) (Store, error)
	// Verify checks the state in dir, which may be in use.
	Verify func(fs vfs.FS, dir string) error
	// Linger is how long past its horizon a key may be remembered, as a
	// fraction of the TTL. It must be below a fifth.
	Linger float64
}

// Run runs the whole suite.
func Run(t *testing.T, c Config) {
	for name, test := range map[string]func(*testing.T, Config){
		"Scripts":               testScripts,
		"UnjudgedEvents":        testUnjudgedEvents,
		"NewestFirst":           testNewestFirst,
		"Lock":                  testLock,
		"Temporary":             testTemporary,
		"Scratch":               testScratch,
		"Position":              testPosition,
		"CommitOverlapsDecide":  testCommitOverlapsDecide,
		"Damage":                testDamage,
		"AgreesWithModel":       testAgreesWithModel,
		"FaultAtEveryOperation": testFaultAtEveryOperation,
		"FirstCheckpoint":       testFirstCheckpoint,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// Key returns a key with each number as a part.
func Key(parts ...int64) (key []byte) {
	for _, part := range parts {
		key = nodup.AppendKeyPart(key, strconv.AppendInt(nil, part, 10))
	}
	return key
}

// Events returns one event for each id from first up to end, all in one scope.
func Events(first, end int64) []nodup.Event {
	events := make([]nodup.Event, end-first)
	for i := range events {
		events[i].Key = Key(first + int64(i))
	}
	return events
}

// Passed decides events, and counts those that are passed on.
func Passed(tb testing.TB, s nodup.Store, now time.Time, events []nodup.Event) (passed int) {
	tb.Helper()
	must(tb, s.Decide(now, events))
	for i := range events {
		if v := events[i].Verdict; v == nodup.Unique || v == nodup.Late {
			passed++
		}
	}
	return passed
}

const dir = "state"

// epoch is a midnight, so times around it straddle a boundary of any usual bucket.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A fixture is one state directory.
type fixture struct {
	Config
	t  *testing.T
	fs *crashfs.FS
}

func newFixture(t *testing.T, c Config) fixture { return fixture{c, t, crashfs.New(0)} }

func (f fixture) open(o Options) Store {
	f.t.Helper()
	o.FS = f.fs
	s, err := f.Open(dir, o)
	must(f.t, err)
	f.t.Cleanup(func() { _ = s.Close() })
	return s
}

// expect checks how many of the ids from first up to end are new.
func (f fixture) expect(s Store, first, end int64, want int) {
	f.t.Helper()
	if got := Passed(f.t, s, epoch, Events(first, end)); got != want {
		f.t.Fatalf("ids %d to %d: %d missing, %d duplicate", first, end, max(want-got, 0), max(got-want, 0))
	}
}

func checkpoint(s Store, position string) error {
	commit, err := s.Prepare()
	if err != nil {
		return err
	}
	return commit([]byte(position))
}

// A tally counts wrong verdicts. Losing an event is far worse than repeating one.
type tally struct{ missing, duplicate, mislabelled int }

func (y *tally) add(got, want nodup.Verdict) {
	switch {
	case got == want:
	case got == nodup.Duplicate || got == nodup.Invalid:
		y.missing++
	case want == nodup.Duplicate:
		y.duplicate++
	default:
		y.mislabelled++
	}
}

func (y tally) check(t *testing.T, what string) {
	t.Helper()
	if y != (tally{}) {
		t.Fatalf("%s: %d missing, %d duplicate, %d wrongly late or not", what, y.missing, y.duplicate, y.mislabelled)
	}
}
