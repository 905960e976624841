package nodup

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

// feed gives events with distinct keys, at times in seconds, and returns the watermark.
func feed(w *Watermark, input int64, lagging []int64, seconds ...int64) int64 {
	b := Batch{Lagging: lagging}
	for i, s := range seconds {
		b.Events = append(b.Events, Event{Key: []byte(strconv.Itoa(i)), Sighting: Sighting{s * 1000, Origin{Input: input}}})
	}
	w.Advance(&b, Timing{MaxDelay: 5 * time.Second})
	return max(w.Time/1000, -99)
}

func TestWatermark(t *testing.T) {
	const day, none = 86400, -99
	for name, c := range map[string]struct {
		seconds []int64
		want    int64
	}{
		"newest time less the delay":         {[]int64{100, 101, 104, 109, 102}, 104},
		"one event is not enough":            {[]int64{100}, none},
		"a wild first event":                 {[]int64{1e9, 100, 101}, 96},
		"a wild event":                       {[]int64{100, 101, 1e9, 102}, 97},
		"a wild last event":                  {[]int64{100, 101, 160}, 96},
		"wild events apart":                  {[]int64{100, 101, 900, 102, 901, 103}, 98},
		"a wild event among sparse ones":     {[]int64{100, 200, 1e9, 300, 400}, 395},
		"a few leaps in a row":               {[]int64{100, 101, 1e9, 1e9 + 1, 1e9 + 2, 102}, 97},
		"a gap":                              {[]int64{100, 101, 900, 901}, 896},
		"sparse events trail by one":         {[]int64{100, 200, 300, 400}, 295},
		"a gap of days":                      {slices.Concat([]int64{100, 101}, slices.Repeat([]int64{3 * day}, 8)), 3*day - 5},
		"newest first":                       {[]int64{400, 398, 396, 100}, 395},
		"a wild event in the past is no use": {[]int64{100, 101, -1e9, 102}, 97},
	} {
		if got := feed(NewWatermark(), 0, nil, c.seconds...); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestSlowestInputRules(t *testing.T) {
	w := NewWatermark()
	for i, step := range []struct {
		input            int64
		lagging, seconds []int64
		want             int64
	}{
		{0, []int64{Unread}, []int64{500, 501}, -99},
		{1, []int64{0, 2}, []int64{200, 201}, -99},
		{2, []int64{0, 1}, []int64{300, 301}, 196},
		{0, []int64{2}, []int64{502}, 296}, // 1 has gone quiet
		{1, []int64{0, 2}, []int64{202}, 296},
		{2, []int64{0, 1}, []int64{400, 401}, 296},
		{0, nil, []int64{503}, 498},
	} {
		if got := feed(w, step.input, step.lagging, step.seconds...); got != step.want {
			t.Fatalf("step %d: got %d, want %d", i, got, step.want)
		}
		w = w.Clone()
	}
}
