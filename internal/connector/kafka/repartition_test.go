package kafka

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/record/eventtime"
)

func (h repartitionHeader) encode() (header []byte) {
	if h.isEvent {
		return appendEventHeader(nil, h.identity, &nodup.Event{Sighting: h.Sighting, Linger: h.linger}, h.progress[0].watermark)
	}
	for _, p := range h.progress {
		header = appendHeartbeat(header, h.identity, int32(p.partition), p.watermark, p.idle)
	}
	return header
}

func withHeader(header []byte, theirs ...kgo.RecordHeader) *kgo.Record {
	return &kgo.Record{Headers: append(theirs, kgo.RecordHeader{Key: repartitionHeaderKey, Value: header})}
}

func sampleHeaders() []repartitionHeader {
	return []repartitionHeader{
		{isEvent: true, identity: 9, Sighting: nodup.Sighting{Origin: nodup.Origin{Input: 2, Line: 3}, Time: 4}, progress: []progress{{2, eventtime.None, false}}},
		{isEvent: true, identity: 9, linger: 70, progress: []progress{{0, 0, false}}},
		{identity: 9, progress: []progress{{0, 5, true}, {7, 6, false}}},
	}
}

func TestRepartitionHeaderRoundTrip(t *testing.T) {
	theirs := kgo.RecordHeader{Key: repartitionHeaderKey, Value: []byte("theirs")}
	for _, want := range sampleHeaders() {
		r := withHeader(want.encode(), theirs)
		if got, err := cutRepartitionHeader(r, nil); err != nil || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(r.Headers, []kgo.RecordHeader{theirs}) {
			t.Errorf("got %+v, %v, leaving %q; want %+v", got, err, r.Headers, want)
		}
	}
	for _, r := range []*kgo.Record{{}, withHeader(nil), withHeader(theirs.Value), withHeader(appendHeartbeat(nil, 9, -1, 0, false)), withHeader(appendHeartbeat(nil, 9, maxPartitions, 0, false))} {
		if _, err := cutRepartitionHeader(r, nil); err == nil {
			t.Errorf("%q was taken for ours", r.Headers)
		}
	}
}

func FuzzCutRepartitionHeader(f *testing.F) {
	for _, h := range sampleHeaders() {
		f.Add(h.encode())
	}
	f.Add([]byte("\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, header []byte) {
		h, err := cutRepartitionHeader(withHeader(header), nil)
		if err != nil || len(h.progress) == 0 {
			return
		}
		if again, err := cutRepartitionHeader(withHeader(h.encode()), nil); err != nil || !reflect.DeepEqual(again, h) {
			t.Errorf("%+v came back as %+v, %v", h, again, err)
		}
	})
}

func TestSourcesFollowTheSlowest(t *testing.T) {
	s := sources{watermark: eventtime.None}
	s.expect(2)
	for _, step := range []struct {
		why   string
		heard progress
		want  int64
	}{
		{"one is not yet heard from", progress{0, 50, false}, eventtime.None},
		{"both are", progress{1, 10, false}, 10},
		{"the faster moves", progress{0, 60, false}, 10},
		{"the slower goes idle", progress{1, 10, true}, 60},
		{"it wakes, behind", progress{1, 20, false}, 60},
		{"and holds the other back", progress{0, 90, false}, 60},
		{"until it catches up", progress{1, 70, false}, 70},
		{"a partition is added", progress{2, 0, false}, 70},
		{"which holds them back too", progress{1, 80, false}, 70},
	} {
		s.hear(step.heard)
		if s.watermark != step.want {
			t.Fatalf("%s: the watermark is %d, want %d", step.why, s.watermark, step.want)
		}
	}
}
