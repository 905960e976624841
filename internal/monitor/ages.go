package monitor

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// ages is a histogram of milliseconds. Its lower bounds are round durations, and the last few are
// derived from the horizon.
type ages struct {
	bounds    []int64 // Each is an inclusive upper bound, and the last is unlimited.
	counts    []int64
	sumMillis float64
	// start[n] is the first bucket that can hold an age of n bits.
	start [64]uint8
}

func newAges(horizon time.Duration) (a ages) {
	const day = 24 * time.Hour
	for _, bound := range []time.Duration{
		10 * time.Millisecond, 100 * time.Millisecond, time.Second, 3 * time.Second, 10 * time.Second, 30 * time.Second,
		time.Minute, 3 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour,
		day, 3 * day, 7 * day, 30 * day,
	} {
		if horizon == 0 || bound < horizon/2 {
			a.bounds = append(a.bounds, bound.Milliseconds())
		}
	}
	if ttl := horizon.Milliseconds(); ttl != 0 {
		a.bounds = append(a.bounds, ttl/2, ttl, 2*ttl, 5*ttl, escapeHorizons*ttl)
	}
	a.bounds = append(a.bounds, math.MaxInt64)
	a.counts = make([]int64, len(a.bounds))
	for length := 1; length < len(a.start); length++ {
		i, _ := slices.BinarySearch(a.bounds, 1<<(length-1))
		a.start[length] = uint8(i)
	}
	return a
}

func (a *ages) add(age, count int64) {
	i := a.start[bits.Len64(uint64(age))]
	for age > a.bounds[i] {
		i++
	}
	a.counts[i] += count
	a.sumMillis += float64(age) * float64(count)
}

// above counts the ages that are greater than bound, which must be one of the buckets' bounds.
func (a ages) above(bound int64) (count int64) {
	for i, n := range a.counts {
		if a.bounds[i] > bound {
			count += n
		}
	}
	return count
}

func (a ages) clone() ages {
	a.counts = slices.Clone(a.counts)
	return a
}

// between is the distance of two times, in either order.
func between(a, b int64) int64 { return int64(min(uint64(max(a, b)-min(a, b)), math.MaxInt64)) }
