package kafka

import (
	"encoding/binary"
	"reflect"
	"testing"

	"example.com/nodup"
	"example.com/nodup/internal/record/eventtime"
)

func encodeEvents(now int64, events []nodup.Event) []byte {
	value := binary.AppendVarint([]byte{eventsRecord}, now)
	for i := range events {
		value = appendEvent(value, now, &events[i])
	}
	return value
}

func sampleEvents() []nodup.Event {
	return []nodup.Event{
		{Key: []byte("a"), Sighting: nodup.Sighting{Origin: nodup.Origin{Input: 3, Line: 1 << 40}, Time: eventtime.None}, Advance: 5, Linger: 6},
		{Key: []byte("b"), Change: &nodup.Change{Order: []byte{0}, Row: []byte("{}")}},
		{Key: []byte("c"), Change: &nodup.Change{Order: []byte{}, Row: []byte{}, Delete: true}},
	}
}

func TestEventsRoundTrip(t *testing.T) {
	want := sampleEvents()
	for i := range want {
		want[i].KeyMayBeBlank = true // A key that was logged has been accepted.
	}
	if now, got, err := decodeEvents(nil, encodeEvents(1000, want)); err != nil || now != 1000 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d, %+v, %v", now, got, err)
	}
	value := encodeEvents(1000, want[1:2])
	for n := range len(value) {
		if _, _, err := decodeEvents(nil, value[:n]); err == nil && n != len(encodeEvents(1000, nil)) {
			t.Errorf("a record that was cut to %d bytes was read", n)
		}
	}
}

func FuzzDecodeEvents(f *testing.F) {
	f.Add(encodeEvents(1000, sampleEvents()))
	f.Add([]byte("\x01\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")) // a key of 2^64-1 bytes
	f.Add([]byte("\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"))     // a varint that overflows
	f.Add([]byte("\x02{}"))
	f.Fuzz(func(t *testing.T, value []byte) {
		now, events, err := decodeEvents(nil, value)
		if err != nil {
			return
		}
		if then, again, err := decodeEvents(nil, encodeEvents(now, events)); err != nil || then != now || !reflect.DeepEqual(again, events) {
			t.Errorf("%+v came back as %+v, %v", events, again, err)
		}
	})
}

func TestChangelogStateKeepsEveryLiveKey(t *testing.T) {
	const ttl = 1600
	var l changelogState
	var stamps []int64 // by offset
	for now := int64(0); now < 10*ttl; now += 7 {
		stamps = append(stamps, now+now%5*30) // out of order
		l.extend(int64(len(stamps)), stamps[len(stamps)-1], ttl)
		l.expire(now, ttl)
		for offset, stamp := range stamps[:l.First] {
			if now-stamp < ttl {
				t.Fatalf("at %d, offset %d with stamp %d is before First", now, offset, stamp)
			}
		}
	}
	if kept := l.End - l.First; kept > 2*ttl/7 {
		t.Errorf("%d records are kept", kept)
	}
}

func TestChangelogStateIsBounded(t *testing.T) {
	for ttl, want := range map[int64]int{0: 1, 16: maxStretches} {
		var l changelogState
		for n := range int64(1000) {
			l.extend(n+1, n*100, ttl)
		}
		l.expire(1<<40, 0)
		if len(l.Stretches) != want || l.First != 0 || l.End != 1000 {
			t.Errorf("with TTL %d: %d stretches, from %d to %d", ttl, len(l.Stretches), l.First, l.End)
		}
	}
}
