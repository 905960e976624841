package plan

import (
	"slices"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day

	// margin is how many times the latest copy's delay a horizon should be.
	margin = 2
	// leastTTL is the shortest horizon that is advised. It outlasts a restart, which a sample seldom includes.
	leastTTL = time.Hour
	// blindTTL is the least that is advised when the sample does not show where the copies end.
	blindTTL = day
)

// ladder lists the horizons that are tried and advised.
func ladder() []time.Duration {
	return []time.Duration{
		100 * time.Millisecond, time.Second, 10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute,
		time.Hour, 6 * time.Hour, day, 3 * day, 7 * day, 30 * day, 90 * day, year, 10 * year, 100 * year,
	}
}

// HorizonAdvice is about --ttl. A copy here is any record that repeats a key.
type HorizonAdvice struct {
	// Clock is given, detected, rate or none. TimeField goes with the first two.
	Clock     string `json:"clock"`
	TimeField string `json:"time_field,omitempty"`
	// Unread names a field that holds times, but cannot serve as a clock without help.
	Unread string `json:"unread_time_field,omitempty"`
	// Unordered says that the records are far from being in the order of TimeField.
	Unordered bool `json:"unordered,omitempty"`
	Refresh   bool `json:"refresh"`

	Copies int `json:"copies"`
	// Median and Latest are delays since the original or, with Refresh, since the copy before.
	Median Seconds `json:"median_seconds"`
	Latest Seconds `json:"latest_seconds"`
	// Farthest is the longest such distance in records.
	Farthest int    `json:"farthest_records"`
	Steps    []Step `json:"steps,omitempty"`

	Recommended Seconds `json:"recommended_seconds"`
	// Blind says that the sample does not show where the copies end, so that Recommended is a guess.
	Blind bool `json:"blind"`
}

// A Step is one horizon.
type Step struct {
	TTL Seconds `json:"ttl_seconds"`
	// Copies counts those whose delay is under TTL, but not under that of the step before.
	Copies int `json:"copies"`
	// Escaped is for a job that meets the records live. InEventTime is for one with --time.
	Escaped     int  `json:"escaped"`
	InEventTime *int `json:"escaped_in_event_time,omitempty"`
}

func (t *stream) adviseHorizon(q Question) (*HorizonAdvice, error) {
	h := &HorizonAdvice{Clock: "none", Refresh: q.Job.Refresh, Copies: t.key.groups.repeats(), Blind: true, Recommended: Seconds(blindTTL)}
	var delays []int64
	for _, rows := range t.key.groups {
		for i, row := range rows[1:] {
			from := rows[0]
			if h.Refresh {
				from = rows[i]
			}
			h.Farthest = max(h.Farthest, int(row-from))
			if t.clock != nil {
				delays = append(delays, t.clock.between(from, row))
			}
		}
	}
	switch c := t.clock; {
	case c == nil || c.field == "":
		if i := slices.IndexFunc(t.fields, func(f *field) bool { return f.IsTime && f.varies() }); i >= 0 {
			h.Unread = t.fields[i].name
		}
		if c != nil {
			h.Clock = "rate"
		}
	case q.Job.Time != "":
		h.Clock = "given"
		h.TimeField = c.field
		h.Unordered = c.disorder > maxDisorder
	default:
		h.Clock = "detected"
		h.TimeField = c.field
	}
	if len(delays) == 0 {
		return h, nil
	}
	slices.Sort(delays)
	latest := delays[len(delays)-1]
	h.Median = millis(delays[(len(delays)-1)/2])
	h.Latest = millis(latest)
	h.Blind = margin*latest >= t.clock.running[t.clock.order[t.rows-1]]-t.clock.running[t.clock.order[0]]
	for _, ttl := range ladder() {
		h.Recommended = Seconds(ttl)
		if ttl.Milliseconds() >= margin*latest && ttl >= leastTTL && (!h.Blind || ttl >= blindTTL) {
			break
		}
	}
	var err error
	h.Steps, err = t.steps(q, delays)
	return h, err
}

// steps tries the horizons from the first that covers a copy to the first that covers all, and the one that was given.
func (t *stream) steps(q Question, delays []int64) (steps []Step, err error) {
	var horizons []time.Duration
	for _, ttl := range ladder() {
		if ttl.Milliseconds() > delays[0] {
			horizons = append(horizons, ttl)
		} else {
			horizons = append(horizons[:0], ttl)
		}
		if ttl.Milliseconds() > delays[len(delays)-1] {
			break
		}
	}
	if q.Job.TTL != 0 {
		horizons = append(horizons, q.Job.TTL)
		slices.Sort(horizons)
	}
	covered := 0
	for _, ttl := range slices.Compact(horizons) {
		j := q.Job
		j.TTL = ttl
		under, _ := slices.BinarySearch(delays, ttl.Milliseconds())
		step := Step{TTL: Seconds(ttl), Copies: under - covered, Escaped: t.escapesLive(j)}
		covered = under
		if t.clock.field != "" {
			escaped, err := t.escapesInEventTime(j)
			if err != nil {
				return nil, err
			}
			step.InEventTime = &escaped
		}
		steps = append(steps, step)
	}
	return steps, nil
}
