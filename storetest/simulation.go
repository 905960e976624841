package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/testing/crashfs"
)

// An arrival is an event, with the clock or watermark and the horizon that it meets.
type arrival struct {
	horizon           nodup.Horizon
	key               []byte
	now, time, linger int64
}

// A mode is a horizon, whose TTL may change between runs.
type mode struct {
	nodup.Horizon
	changing bool
}

func modes() map[string]mode {
	const ttl = 400 * time.Millisecond
	return map[string]mode{
		"for ever":             {},
		"TTL":                  {Horizon: nodup.Horizon{TTL: ttl}},
		"refresh":              {Horizon: nodup.Horizon{TTL: ttl, Refresh: true}},
		"changing TTL":         {nodup.Horizon{TTL: ttl}, true},
		"changing, refresh":    {nodup.Horizon{TTL: ttl, Refresh: true}, true},
		"event time":           {Horizon: nodup.Horizon{TTL: ttl, EventTime: true}},
		"event time, for ever": {Horizon: nodup.Horizon{EventTime: true}},
		"event time, refresh":  {Horizon: nodup.Horizon{TTL: ttl, EventTime: true, Refresh: true}},
		"event time, changing": {nodup.Horizon{TTL: ttl, EventTime: true}, true},
	}
}

func (m mode) stream(seed uint64, length int) []arrival {
	random := rand.New(rand.NewPCG(seed, 0))
	stream := make([]arrival, length)
	horizon := m.Horizon
	now := int64(-2000)
	for i := range stream {
		if m.changing && random.IntN(300) == 0 {
			horizon.TTL = time.Duration(1+random.IntN(1<<(4+random.IntN(8)))) * time.Millisecond
		}
		if random.IntN(8) == 0 {
			now += random.Int64N(1 << random.IntN(8))
		}
		// Keys run from hot to rare, and times from punctual to many horizons out.
		id := random.Int64N(1 << random.IntN(10))
		a := arrival{horizon: horizon, key: Key(id%3, id/3*(1+id%2<<31)-40), now: now}
		spread := int64(1) << random.IntN(13)
		a.time = now + random.Int64N(2*spread) - spread
		if random.IntN(10) == 0 {
			a.linger = random.Int64N(1000)
			if !horizon.EventTime {
				a.linger += 2 * horizon.TTL.Milliseconds()
			}
		}
		stream[i] = a
	}
	return stream
}

// A simulation feeds a stream to a store, as a pipeline does: in batches of any
// size, with checkpoints, and after a failure again from the store's position.
type simulation struct {
	fixture
	stream    []arrival
	random    *rand.Rand
	check     func(i int, got nodup.Verdict)
	committed int // the last position that was acknowledged
}

func newSimulation(t *testing.T, c Config, stream []arrival, seed uint64, check func(int, nodup.Verdict)) *simulation {
	return &simulation{fixture: fixture{c, t, crashfs.New(seed)}, stream: stream, random: rand.New(rand.NewPCG(seed, 1)), check: check}
}

// run carries on to the end or the first error.
func (s *simulation) run() error {
	for s.committed < len(s.stream) {
		horizon := s.stream[s.committed].horizon
		store, err := s.Open(dir, Options{Horizon: horizon, FS: s.fs})
		if err != nil {
			return err
		}
		if err := errors.Join(s.feed(store, horizon), store.Close()); err != nil {
			return err
		}
	}
	return nil
}

// feed decides batches until the stream ends or the horizon changes, or stops sooner at random.
func (s *simulation) feed(store Store, horizon nodup.Horizon) error {
	at, _ := strconv.Atoi(string(store.Position()))
	if at < s.committed {
		s.t.Fatalf("reopened at event %d, after %d was committed", at, s.committed)
	}
	s.committed = at
	commit := func() error { return nil }
	for last := false; !last; {
		var err error
		if at, err = s.batch(store, horizon, at); err != nil {
			return err
		}
		// A commit comes a batch after its Prepare.
		if err := commit(); err != nil {
			return err
		}
		commit = func() error { return nil }
		last = at == len(s.stream) || s.stream[at].horizon != horizon || s.random.IntN(100) == 0
		if last || s.random.IntN(16) == 0 {
			if commit, err = s.prepare(store, at); err != nil {
				return err
			}
		}
	}
	return commit()
}

func (s *simulation) prepare(store Store, at int) (func() error, error) {
	commit, err := store.Prepare()
	return func() error {
		err := commit([]byte(strconv.Itoa(at)))
		if err == nil {
			s.committed = at
		}
		return err
	}, err
}

// batch decides some events from start, and returns where it stopped.
func (s *simulation) batch(store Store, horizon nodup.Horizon, start int) (int, error) {
	var events []nodup.Event
	for _, a := range s.stream[start:min(start+1+s.random.IntN(30), len(s.stream))] {
		advance := a.now - s.stream[start].now
		if a.horizon != horizon || advance != 0 && !horizon.EventTime {
			break
		}
		events = append(events, nodup.Event{Key: a.key, Sighting: nodup.Sighting{Time: a.time}, Advance: advance, Linger: a.linger})
	}
	if len(events) == 0 {
		return start, nil
	}
	if err := store.Decide(time.UnixMilli(s.stream[start].now), events); err != nil {
		return start, err
	}
	for i, e := range events {
		s.check(start+i, e.Verdict)
	}
	return start + len(events), nil
}

// reference returns the verdicts of an undisturbed run, which the model must allow.
func reference(t *testing.T, c Config, stream []arrival) (verdicts []nodup.Verdict, operations int) {
	var wrong tally
	m := newModel(c.Linger)
	s := newSimulation(t, c, stream, 0, func(i int, got nodup.Verdict) {
		wrong.add(got, m.judge(stream[i], got))
		verdicts = append(verdicts, got)
	})
	must(t, s.run())
	wrong.check(t, "against the model")
	return verdicts, s.fs.Operations()
}

// survive runs with a fault at the nth disk operation, and then restarts the machine, after a power loss if asked.
func (s *simulation) survive(n int, fault crashfs.Fault, losePower bool) {
	s.fs.Fail(n, fault)
	if err := s.run(); err != nil && !errors.Is(err, crashfs.ErrInjected) {
		s.t.Fatalf("fault at operation %d: %v", n, err)
	}
	s.fs.Restart()
	if losePower {
		s.fs.LosePower()
	}
}

// Even inside the linger, a verdict must not depend on batches, checkpoints or
// crashes: recovery replays input, and expects the output that it had.
func testAgreesWithModel(t *testing.T, c Config) {
	for name, m := range modes() {
		for seed := range uint64(3) {
			t.Run(fmt.Sprintf("%s, seed %d", name, seed), func(t *testing.T) {
				stream := m.stream(seed, 4000)
				verdicts, _ := reference(t, c, stream)
				var wrong tally
				s := newSimulation(t, c, stream, seed+1, func(i int, got nodup.Verdict) { wrong.add(got, verdicts[i]) })
				for s.committed < len(stream) {
					s.survive(1+s.random.IntN(300), crashfs.Halt, true)
				}
				wrong.check(t, "against an undisturbed run")
			})
		}
	}
}

func testFaultAtEveryOperation(t *testing.T, c Config) {
	stream := modes()["changing, refresh"].stream(1, 1000)
	verdicts, operations := reference(t, c, stream)
	for name, fault := range map[string]crashfs.Fault{"halt": crashfs.Halt, "glitch": crashfs.Glitch} {
		t.Run(name, func(t *testing.T) {
			for n := 1; n <= operations; n++ {
				var wrong tally
				s := newSimulation(t, c, stream, 0, func(i int, got nodup.Verdict) { wrong.add(got, verdicts[i]) })
				s.fs = crashfs.New(uint64(n))
				s.survive(n, fault, n%3 != 0)
				s.survive(1+n%20, fault, true) // Recovery fails too.
				must(t, errors.Join(s.run(), c.Verify(s.fs, dir)))
				wrong.check(t, fmt.Sprintf("after a fault at operation %d", n))
			}
		})
	}
}

// A first checkpoint makes new files, whose names may reach the disk in any order.
func testFirstCheckpoint(t *testing.T, c Config) {
	stream := mode{}.stream(1, 10)
	verdicts, operations := reference(t, c, stream)
	for trial := range 16 * operations {
		var wrong tally
		s := newSimulation(t, c, stream, uint64(trial), func(i int, got nodup.Verdict) { wrong.add(got, verdicts[i]) })
		s.survive(1+trial%operations, crashfs.Halt, true)
		must(t, errors.Join(s.run(), c.Verify(s.fs, dir)))
		wrong.check(t, fmt.Sprintf("trial %d", trial))
	}
}
