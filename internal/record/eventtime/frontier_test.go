package eventtime

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
)

const (
	second = 1000
	// start is a year before the machine's present.
	start, present = 1_767_268_800_000, start + 365*day
	year2099       = 4_070_908_800_000
)

var rules = Rules{Delay: 5 * second, TTL: hour, Present: present}

// A stream has a true time, which its frontier must never pass by more than a few steps.
type stream struct {
	*testing.T
	*Frontier
	random    *rand.Rand
	now, pace int64
	retreats  int
}

func newStream(t *testing.T, seed uint64, pace int64) *stream {
	return &stream{T: t, Frontier: NewFrontier(None), random: rand.New(rand.NewPCG(seed, 0)), now: start, pace: pace}
}

func (s *stream) see(t int64) {
	if s.See(t, &rules) {
		s.retreats++
	}
}

// run adds events with true times, a little out of order and at uneven intervals.
func (s *stream) run(events int) {
	for range events {
		s.now += int64(s.random.ExpFloat64() * float64(s.pace))
		s.see(s.now - s.random.Int64N(rules.Delay))
	}
}

// restart passes the frontier through its stored form.
func (s *stream) restart() {
	stored, err := json.Marshal(s.Frontier)
	s.Frontier = new(Frontier)
	if err != nil || json.Unmarshal(stored, s.Frontier) != nil {
		s.Fatalf("%s: %v", stored, err)
	}
}

func (s *stream) expectNear(why string) {
	s.Helper()
	if behind := s.now - s.Newest; behind < 0 || behind > 2*rules.Delay+100*s.pace {
		s.Fatalf("%s, at a pace of %d ms: the frontier is %d ms behind: %+v", why, s.pace, behind, *s.Frontier)
	}
}

var paces = []int64{2, 30, second, 20 * second, 600 * second}

func TestMinorityNeverMovesTimeOn(t *testing.T) {
	for seed := range uint64(400) {
		s := newStream(t, seed, paces[seed%5])
		before := 500 + s.random.IntN(5000)
		s.run(before)
		skew := []int64{hour + 2000*s.pace, 8*hour + 5000*s.pace, year2099 - start}[s.random.IntN(3)]
		wrong := []func(i int64) int64{
			func(int64) int64 { return skew },
			func(i int64) int64 { return skew + i*s.pace },
			func(int64) int64 { return skew + s.random.Int64N(skew) },
		}[s.random.IntN(3)]
		burst, isMixed := 1+s.random.Int64N(int64(before)*3/4), s.random.IntN(2) == 0
		for i := range burst {
			s.see(s.now + wrong(i))
			if isMixed {
				s.run(1 + s.random.IntN(3))
			}
			if i%100 == 0 {
				s.restart()
			}
			if s.Newest > s.now {
				t.Fatalf("seed %d: %d wrong times after %d right ones moved the frontier %d ms too far", seed, i+1, before, s.Newest-s.now)
			}
		}
		s.run(4 * before)
		s.expectNear("after the wrong times")
	}
}

func TestSmallStepsCannotCarryTimeAway(t *testing.T) {
	for _, pace := range []int64{2, 30, second} {
		s := newStream(t, 1, pace)
		s.run(5000)
		for i := range int64(3000) {
			s.see(s.now + i*rules.Delay)
		}
		if ahead := s.Newest - s.now; ahead > 10*rules.Delay {
			t.Errorf("at a pace of %d ms, the frontier is %d ms ahead", pace, ahead)
		}
	}
}

func TestRealGapsAreBelieved(t *testing.T) {
	for seed := range uint64(60) {
		s := newStream(t, seed, paces[seed%5])
		s.run(2000)
		s.now += []int64{10 * second, hour, 30 * day}[seed%3]
		s.run(10_000)
		s.expectNear("after a gap")
		s.pace *= 10
		s.run(60_000)
		s.expectNear("after slowing down")
		if s.retreats > 0 {
			t.Fatalf("seed %d: the frontier went back", seed)
		}
	}
}

func TestThinStreamGoesOnAfterItsFirstNight(t *testing.T) {
	s := newStream(t, 1, 300*second)
	s.run(20_000)
	for range 20 {
		s.now += 16 * hour
		s.run(100)
	}
	if behind := s.now - s.Newest; behind > 5*day {
		t.Errorf("the frontier is %d hours behind", behind/hour)
	}
}

func TestQuorumIsBoundedByTheHorizon(t *testing.T) {
	s := newStream(t, 1, second)
	s.run(5 * minQuorum)
	s.now += 30 * day
	s.run(minQuorum + 1000)
	s.expectNear("after a gap")
}

func TestFrontierComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		push   func(*stream)
		needed int
	}{
		"a stored time in the future": {func(s *stream) { s.Frontier = Resume(year2099) }, 1},
		"a majority in the future":    {func(s *stream) { s.run(100); s.burst(500, year2099) }, 1},
		"a majority hours ahead":      {func(s *stream) { s.run(100); s.burst(500, s.now+8*hour) }, 1500},
		"the very first events":       {func(s *stream) { s.burst(2, start+8*hour) }, 20},
	} {
		s := newStream(t, 1, 30)
		c.push(s)
		if s.Newest < s.now+hour {
			t.Fatalf("%s: the frontier was not pushed", name)
		}
		s.run(c.needed)
		s.expectNear(name)
		s.run(5000)
		s.expectNear(name + ", later")
	}
}

func (s *stream) burst(events int, t int64) {
	for range events {
		s.see(t)
	}
}

func TestOldEventsDoNotTakeTheFrontierBack(t *testing.T) {
	const events = 20_000
	for name, timeOf := range map[string]func(s *stream, i int64) int64{
		"replayed three times": func(_ *stream, i int64) int64 { return start + i%(events/4)*second },
		"newest first":         func(_ *stream, i int64) int64 { return start - i*second },
		"in no order":          func(s *stream, _ int64) int64 { return start + s.random.Int64N(30*day) },
	} {
		s := newStream(t, 1, second)
		for i := range int64(events) {
			if i == 100 {
				s.retreats = 0 // The first few may outvote each other by chance.
			}
			s.see(timeOf(s, i))
		}
		if s.retreats > 0 {
			t.Errorf("%s: the frontier went back %d times", name, s.retreats)
		}
	}
}
