package storetest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"example.com/nodup"
)

// A step is one event of a script's only key. Times are milliseconds from the epoch.
type step struct {
	now, time, advance, linger int64
	rewinds                    bool
	want                       nodup.Verdict
}

// A session is the steps between an Open and a clean Close.
type session struct {
	horizon nodup.Horizon
	steps   []step
}

func scripts() map[string][]session {
	const (
		unique, duplicate, late = nodup.Unique, nodup.Duplicate, nodup.Late
		hour                    = 3_600_000
	)
	var (
		forever     = nodup.Horizon{}
		ten         = nodup.Horizon{TTL: 10 * time.Second}
		day         = nodup.Horizon{TTL: 24 * time.Hour}
		refresh     = nodup.Horizon{TTL: 10 * time.Second, Refresh: true}
		event       = nodup.Horizon{TTL: 10 * time.Second, EventTime: true}
		both        = nodup.Horizon{TTL: 10 * time.Second, EventTime: true, Refresh: true}
		arrival     = nodup.Horizon{TTL: 10 * time.Second, EventTime: true, Arrival: true}
		noWatermark = time.Time{}.UnixMilli() - epoch.UnixMilli()
		at          = func(now int64, want nodup.Verdict) step { return step{now: now, want: want} }
		stamped     = func(now, time int64, want nodup.Verdict) step { return step{now: now, time: time, want: want} }
		run         = func(h nodup.Horizon, steps ...step) session { return session{h, steps} }
		before70s   = -epoch.UnixMilli() - 1
	)
	return map[string][]session{
		"for ever":        {run(forever, at(0, unique), at(1e6*hour, duplicate))},
		"0, 6 and 12 s":   {run(ten, at(0, unique), at(6000, duplicate), at(12000, unique))},
		"refreshed":       {run(refresh, at(0, unique), at(6000, duplicate), at(12000, duplicate), at(24000, unique))},
		"refreshed soon":  {run(refresh, at(0, unique), at(100, duplicate), at(10099, duplicate))},
		"across midnight": {run(ten, at(-1, unique), at(0, duplicate), at(9998, duplicate))},
		"clock set back":  {run(ten, at(0, unique), at(hour, unique), at(0, duplicate), at(hour+9999, duplicate))},
		"one millisecond": {run(nodup.Horizon{TTL: time.Millisecond}, at(0, unique), at(0, duplicate), at(1, unique))},
		"waited":          {run(ten, step{linger: hour, want: unique}), run(ten, at(hour/2, duplicate), at(hour+9999, duplicate), at(hour+12000, unique))},

		"arrival within a span": {run(arrival, step{linger: hour, want: unique}, stamped(0, hour/2, duplicate), stamped(0, hour+9999, duplicate), stamped(0, hour+12000, unique))},
		"arrival's span covers": {run(arrival, stamped(0, hour, unique), step{linger: 2 * hour, want: duplicate}, stamped(0, 0, unique), stamped(0, hour/2, unique))},
		"arrival in many spans": {run(arrival, stamped(0, 0, unique), step{time: 20000, linger: hour, want: unique}, stamped(0, hour/2, duplicate))},
		"event rewound by a copy": {
			run(event, stamped(1e5*hour, 1e5*hour, unique), step{time: 1e5 * hour, rewinds: true, want: duplicate}),
			run(event, stamped(0, 0, unique), stamped(0, 0, duplicate)),
		},
		"event rewound": {
			run(event, stamped(1e5*hour, 1e5*hour, unique), step{rewinds: true, want: unique}),
			run(event, stamped(0, 0, duplicate), stamped(0, hour, unique), stamped(2*hour, hour, late)),
		},

		"shorter at once":        {run(day, at(0, unique)), run(ten, at(9999, duplicate), at(12000, unique))},
		"shorter than for ever":  {run(forever, at(0, unique)), run(ten, at(12000, unique))},
		"longer extends":         {run(ten, at(0, unique)), run(day, at(5000, duplicate), at(hour, duplicate))},
		"longer revives nothing": {run(ten, at(0, unique)), run(day, at(12000, unique))},
		"for ever revives none":  {run(ten, at(0, unique)), run(forever, at(12000, unique), at(1e6*hour, duplicate))},

		"event 0, 6 and 12 s":  {run(event, stamped(noWatermark, 0, unique), stamped(0, 6000, duplicate), stamped(0, 12000, unique))},
		"event refreshed":      {run(both, stamped(0, 0, unique), stamped(0, 6000, duplicate), stamped(0, 12000, duplicate))},
		"event only forwards":  {run(both, stamped(0, 12000, unique), stamped(0, 6000, duplicate), stamped(0, 0, unique))},
		"event before":         {run(event, stamped(-hour, 0, unique), stamped(-hour, -9999, duplicate), stamped(-hour, -12000, unique))},
		"event kept twice":     {run(event, stamped(0, 0, unique), stamped(0, hour, unique), stamped(0, 1, duplicate), stamped(0, hour+1, duplicate))},
		"event late":           {run(event, stamped(hour, 0, late), stamped(hour+9999, 0, duplicate), stamped(hour+12000, 0, late))},
		"event late copy":      {run(event, stamped(0, 0, unique), stamped(9999, 0, duplicate), stamped(12000, 0, late))},
		"event advance":        {run(event, stamped(0, 0, unique), step{advance: 9999, want: duplicate}, step{advance: 12000, want: late})},
		"event linger":         {run(event, step{linger: hour, want: unique}, stamped(hour+9999, 0, duplicate), stamped(hour+12000, 0, late))},
		"event before 1970":    {run(event, stamped(noWatermark, before70s, unique), stamped(noWatermark, before70s+9999, duplicate), stamped(noWatermark, before70s-12000, unique))},
		"event time, for ever": {run(nodup.Horizon{EventTime: true}, stamped(hour, 0, late), stamped(9*hour, 9*hour, duplicate))},
	}
}

func testScripts(t *testing.T, c Config) {
	for name, sessions := range scripts() {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c)
			for _, session := range sessions {
				s := f.open(Options{Horizon: session.horizon})
				for _, step := range session.steps {
					events := []nodup.Event{{Key: Key(7), Advance: step.advance, Linger: step.linger, Rewinds: step.rewinds}}
					events[0].Time = epoch.UnixMilli() + step.time
					must(t, s.Decide(time.UnixMilli(epoch.UnixMilli()+step.now), events))
					if got := events[0].Verdict; got != step.want {
						t.Fatalf("%+v: got %v, want %v", step, got, step.want)
					}
				}
				must(t, errors.Join(checkpoint(s, ""), s.Close()))
			}
		})
	}
}

// Events that need no verdict keep theirs, and are not remembered.
func testUnjudgedEvents(t *testing.T, c Config) {
	s := newFixture(t, c).open(Options{})
	events := []nodup.Event{
		{Key: Key(1), Verdict: nodup.Invalid}, {Key: Key(2), Judged: true}, {}, {},
		{Key: Key(1)}, {Key: Key(2), Verdict: nodup.Duplicate}, {Key: Key(1), Judged: true},
		{Key: Key(1)}, {Key: Key(1, 23)}, {Key: Key(12, 3)}, {Key: Key(1, 23)},
	}
	empty := nodup.AppendKeyPart(nil, nil)
	events = append(events, nodup.Event{Key: empty}, nodup.Event{Key: empty}, nodup.Event{Key: slices.Concat(empty, empty)})
	must(t, s.Decide(epoch, events))
	for i, want := range []nodup.Verdict{
		nodup.Invalid, nodup.Unique, nodup.Invalid, nodup.Invalid,
		nodup.Unique, nodup.Unique, nodup.Unique,
		nodup.Duplicate, nodup.Unique, nodup.Unique, nodup.Duplicate,
		nodup.Invalid, nodup.Invalid, nodup.Invalid,
	} {
		if got := events[i].Verdict; got != want {
			t.Errorf("event %d is %v, want %v", i, got, want)
		}
	}
	if !errors.Is(events[2].Err, nodup.ErrNoKey) {
		t.Errorf("an empty key gave the reason %v", events[2].Err)
	}
	if got := events[4].Time; got != epoch.UnixMilli() {
		t.Errorf("an event's processing time is %d, want %d", got, epoch.UnixMilli())
	}
}

// The events run backwards through 6,000 horizons, and each key returns after a few. All must pass the first time,
// and none the second.
func testNewestFirst(t *testing.T, c Config) {
	f := newFixture(t, c)
	for _, again := range []bool{false, true} {
		s := f.open(Options{Horizon: nodup.Horizon{TTL: time.Second, EventTime: true}})
		events := make([]nodup.Event, 20_000)
		for i := range events {
			events[i].Key = Key(int64(i % 10))
			events[i].Time = epoch.UnixMilli() - 300*int64(i+1)
		}
		must(t, s.Decide(epoch, events))
		var wrong tally
		want := nodup.Late
		if again {
			want = nodup.Duplicate
		}
		for _, e := range events {
			wrong.add(e.Verdict, want)
		}
		wrong.check(t, "newest first")
		must(t, errors.Join(checkpoint(s, ""), s.Close()))
	}
}
