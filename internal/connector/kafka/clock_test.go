package kafka

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
)

// stamped returns, in seconds, the earliest and latest arrival of records with these timestamps.
func stamped(a *arrival, wall int64, afterOutage bool, timestamps ...int64) (spans [][2]int64) {
	var records []*kgo.Record
	for _, timestamp := range timestamps {
		records = append(records, &kgo.Record{Timestamp: time.Unix(timestamp, 0)})
	}
	events := make([]nodup.Event, len(records))
	a.stamp(wall*1000, afterOutage, records, events)
	for _, e := range events {
		spans = append(spans, [2]int64{e.Time / 1000, (e.Time + e.Linger) / 1000})
	}
	return spans
}

func TestArrivalFollowsTheTimestampsThatItCanTrust(t *testing.T) {
	for name, c := range map[string]struct {
		afterOutage bool
		timestamps  []int64
		want        [][2]int64
	}{
		"true ones":         {false, []int64{110, 120, 130}, [][2]int64{{110, 110}, {120, 120}, {130, 130}}},
		"a fast clock":      {false, []int64{110, 500, 130}, [][2]int64{{110, 110}, {130, 500}, {130, 500}}},
		"one in the future": {false, []int64{110, 5000, 130}, [][2]int64{{110, 900}, {110, 900}, {130, 900}}},
		"old ones":          {false, []int64{5, 6}, [][2]int64{{100, 900}, {100, 900}}},
		"after an outage":   {true, []int64{890}, [][2]int64{{100, 900}}},
	} {
		if got := stamped(&arrival{now: 100_000}, 900, c.afterOutage, c.timestamps...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func watcherAt(p *probe) *watcher {
	w := &watcher{trouble: new(trouble)}
	w.latest.Store(p)
	w.answered.Store(p)
	return w
}

func TestTimeMovesOnlyAsFarAsWeHaveRead(t *testing.T) {
	a, back := arrival{now: 1000}, time.UnixMilli(1000).Add(time.Hour)
	a.lastRead = back
	w := watcherAt(&probe{at: back, ends: []int64{10}})
	if a.catchUp(watcherAt(nil), 0, 10, back) || a.catchUp(w, 0, 9, back) || a.catchUp(w, 1, 10, back) || a.now != 1000 {
		t.Errorf("before catching up, the clock is at %d", a.now)
	}
	later := back.Add(idleAfter)
	ahead := watcherAt(&probe{at: later, ends: []int64{20}})
	if idle := a.catchUp(ahead, 0, 10, later); idle || a.now != back.UnixMilli() {
		t.Errorf("at the end of an earlier probe, the clock is at %d, and idle is %t", a.now, idle)
	}
	if !a.catchUp(ahead, 0, 20, later) || a.catchUp(ahead, 0, 20, later.Add(idleAfter)) {
		t.Error("a quiet partition is idle by a recent probe, and only by that")
	}
}

func TestBrokersOutageOutlastsItsWatcher(t *testing.T) {
	var seen trouble
	at := time.Unix(1e9, 0)
	seen.ask(at)
	seen.answer(at.Add(time.Second))
	if seen.isRecent(at.Add(time.Second)) {
		t.Error("a slow answer counts as an outage")
	}
	seen.ask(at.Add(time.Minute))
	seen.ask(at.Add(2 * time.Minute))
	back := at.Add(2*time.Minute + time.Second)
	seen.answer(back)
	if !seen.isRecent(back.Add(settleTime/2)) || seen.isRecent(back.Add(settleTime)) {
		t.Error("an outage must be recent for just the time that producers get to settle")
	}
}

// Whatever the stalls, and however old the timestamps, each record came within the span that it is given.
func TestEveryRecordCameWithinItsSpan(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		age := []int64{0, 0, 30, 1e6}[random.IntN(4)]
		const start = 2_000_000
		var came []int64
		for at := int64(start); len(came) < 500; at += random.Int64N(3) {
			came = append(came, at)
		}
		a := arrival{now: start * 1000}
		for next, wall := 0, int64(start); next < len(came); {
			wall += []int64{0, 1, 1, 1, 20, 3000}[random.IntN(6)]
			end, _ := slices.BinarySearch(came, wall+1)
			now := time.Unix(wall, 0)
			a.catchUp(watcherAt(&probe{at: now, ends: []int64{int64(end)}}), 0, int64(next), now)
			polled := came[next:min(end, next+1+random.IntN(40))]
			var timestamps []int64
			for _, at := range polled {
				timestamps = append(timestamps, at-age)
			}
			for i, span := range stamped(&a, wall, false, timestamps...) {
				if polled[i] < span[0] || polled[i] > span[1] || age == 0 && span[0] != span[1] {
					t.Fatalf("seed %d: a record that came at %d, with a timestamp %d s old, got %v", seed, polled[i], age, span)
				}
			}
			next += len(polled)
		}
	}
}
