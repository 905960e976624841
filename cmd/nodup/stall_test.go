//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
)

const stallTTL = 2 * time.Second

// A sending is one event, and the span of time in which it came, as far as nothing held it up.
type sending struct {
	id       int
	from, to time.Time
}

// An undisturbed run passes no two events of a key that came within the horizon, and passes the first of each.
// This test holds a run to both while it is frozen, killed, or held up by its reader or its broker.
func TestNoOutageOrStallLetsACopyPass(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	for seed, route := range stallRoutes {
		// The runs mostly wait, so they all go at once.
		all.Go(func() {
			t.Run(route.name, func(t *testing.T) {
				r := newStallRig(t, route, uint64(seed))
				r.disturb(r.feed)
				r.judge(r.awaitExpiry())
			})
		})
	}
}

// feed sends events until stop is closed. Each key comes again and again, within the horizon and beyond it.
func (r *stallRig) feed(stop <-chan struct{}) {
	random := rand.New(rand.NewPCG(r.seed, 1))
	for keys := 1; ; {
		select {
		case <-stop:
			return
		case <-time.After(time.Duration(random.IntN(20)) * time.Millisecond):
		}
		if random.IntN(2) == 0 {
			r.send(keys)
			keys++
		} else {
			r.send(max(0, keys-1-random.IntN(200)))
		}
	}
}

// disturb puts each of the route's faults, in any order and for any length, into the feeding.
func (r *stallRig) disturb(feed func(stop <-chan struct{})) {
	r.start()
	r.send(0)
	r.await("the first event", func() bool { return len(r.output()) > 0 })

	stop := make(chan struct{})
	var feeder sync.WaitGroup
	feeder.Go(func() { feed(stop) })
	defer feeder.Wait()
	defer close(stop)
	random := rand.New(rand.NewPCG(r.seed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for _, i := range random.Perm(len(r.faults)) {
		time.Sleep(stallTTL/2 + upTo(stallTTL))
		r.faults[i](r, stallTTL*5/4+upTo(stallTTL))
	}
	time.Sleep(stallTTL / 2)
}

// awaitExpiry shows that keys still expire, and returns the output once every key is in it.
func (r *stallRig) awaitExpiry() (passed []int) {
	const lastKey = 1 << 30
	keys := map[int]bool{}
	for _, s := range r.sendings() {
		keys[s.id] = true
	}
	r.await("every key, and one of them twice", func() bool {
		r.send(lastKey)
		passed = passed[:0]
		sent, times := r.sendings(), map[int]int{}
		for _, line := range r.output() {
			var e struct{ N int }
			if _, row, isChange := strings.Cut(line, `"row":`); isChange {
				line = strings.TrimSuffix(row, "}")
			}
			r.check(json.Unmarshal([]byte(line), &e))
			passed = append(passed, e.N)
			times[sent[e.N].id]++
		}
		if missing := len(keys) + 1 - len(times); missing > 0 {
			r.status = fmt.Sprintf("%d keys missing", missing)
			return false
		}
		return times[lastKey] > 1
	})
	return passed
}

func (r *stallRig) judge(passed []int) {
	sent, kept, copies := r.sendings(), map[int][]sending{}, 0
	for _, n := range passed {
		s := sent[n]
		for _, other := range kept[s.id] {
			// A sending whose end is not known yet is one of the last, and proves nothing.
			if !s.to.IsZero() && !other.to.IsZero() && max(s.to.Sub(other.from), other.to.Sub(s.from)) < stallTTL-r.slack {
				copies++
			}
		}
		kept[s.id] = append(kept[s.id], s)
	}
	if copies > 0 {
		r.Errorf("of %d events, %d passed, and %d of those came within the horizon of another", len(sent), len(passed), copies)
	}
}
