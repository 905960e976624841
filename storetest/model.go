package storetest

import (
	"math"
	"slices"

	"example.com/nodup"
)

// A model remembers every event in a list. Where the contract allows either
// verdict, it goes on from the one that the store gave.
type model struct {
	linger  float64
	ttl     int64
	cutoff  int64
	records map[string][]record
}

// A record is an event that the model remembers. A store must find its copies to be duplicates while stamp is
// above the expiry cutoff. It may also do so for copies that are up to slack further away, until lastStamp is
// slack below the cutoff.
type record struct {
	time, stamp      int64
	slack, lastStamp int64
}

func newModel(linger float64) *model {
	return &model{linger: linger, cutoff: math.MinInt64, records: map[string][]record{}}
}

func (m *model) near(r record, time, slack int64) bool {
	return m.ttl == 0 || max(r.time-time, time-r.time) < m.ttl+slack
}

// judge returns got if that is allowed, and otherwise the right verdict.
func (m *model) judge(a arrival, got nodup.Verdict) nodup.Verdict {
	for _, ttl := range []int64{m.ttl, a.horizon.TTL.Milliseconds()} {
		m.ttl = ttl
		if ttl != 0 {
			m.cutoff = max(m.cutoff, a.now-ttl)
		}
	}
	fresh := record{time: a.now, stamp: a.now, slack: int64(m.linger * float64(m.ttl))}
	if a.horizon.EventTime {
		fresh.time = a.time
		fresh.stamp = max(a.time+a.linger, a.now)
	} else if a.linger != 0 {
		// Keys that have waited may share a stamp with any that waited for about as long.
		fresh.stamp += a.linger
		if m.linger != 0 {
			fresh.slack += 2 * (a.linger + m.ttl)
		}
	}
	fresh.lastStamp = fresh.stamp

	records := slices.DeleteFunc(m.records[string(a.key)], func(r record) bool { return r.lastStamp+r.slack <= m.cutoff })
	var must, may, backwards bool
	for _, r := range records {
		must = must || r.stamp > m.cutoff && (!a.horizon.EventTime || m.near(r, fresh.time, 0))
		if !a.horizon.EventTime || m.near(r, fresh.time, r.slack) {
			may = true
			backwards = backwards || r.time >= fresh.time
		}
	}
	want := nodup.Unique
	if must || may && got == nodup.Duplicate {
		want = nodup.Duplicate
	} else if fresh.time < a.now {
		want = nodup.Late
	}

	if want == nodup.Duplicate && a.horizon.Refresh && a.horizon.EventTime {
		// A store may keep a key's refreshed events as one, and need not refresh backwards.
		for i := range records {
			fresh.lastStamp = max(fresh.lastStamp, records[i].lastStamp)
			records[i].lastStamp = max(records[i].lastStamp, fresh.stamp)
		}
		if backwards {
			fresh.stamp = math.MinInt64
		}
	}
	if want != nodup.Duplicate || a.horizon.Refresh {
		records = append(records, fresh)
	}
	m.records[string(a.key)] = records
	return want
}
