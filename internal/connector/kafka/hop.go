package kafka

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
)

// A record in the repartition topic is the input's, with one more header, last.
// A beat has only that header, and tells every shard of partitions that sent it nothing.
//
//	header:  1 | varint identity hash | varints: partition, offset, time, watermark-time | [varint linger]
//	beat:    2 | varint identity hash | (varints: partition, watermark, idle)...
const (
	hopHeader = "nodup-hop"
	hopEvent  = 1
	hopBeat   = 2
)

func appendHop(b []byte, identity int64, e *nodup.Event, watermark int64) []byte {
	b = append(b, hopEvent)
	for _, n := range [...]int64{identity, e.Input, e.Line, e.Time, watermark - e.Time} {
		b = binary.AppendVarint(b, n)
	}
	if e.Linger != 0 {
		b = binary.AppendVarint(b, e.Linger)
	}
	return b
}

func appendBeat(b []byte, identity int64, partition int32, watermark int64, idle bool) []byte {
	if len(b) == 0 {
		b = binary.AppendVarint(append(b, hopBeat), identity)
	}
	b = binary.AppendVarint(binary.AppendVarint(b, int64(partition)), watermark)
	if idle {
		return binary.AppendVarint(b, 1)
	}
	return binary.AppendVarint(b, 0)
}

// A hop is what a record's header says. A beat has only progress.
type hop struct {
	isEvent  bool
	identity int64
	nodup.Sighting
	linger   int64
	progress []progress
}

// progress is how far an input partition's time has come.
type progress struct {
	partition, watermark int64
	idle                 bool
}

// maxPartitions bounds what a header can make us allocate.
const maxPartitions = 1 << 20

// cutHop takes our header off r, and appends its progress to known.
func cutHop(r *kgo.Record, known []progress) (h hop, err error) {
	n := len(r.Headers)
	if n == 0 || r.Headers[n-1].Key != hopHeader {
		return h, errForeign
	}
	c := cursor{rest: r.Headers[n-1].Value}
	r.Headers = r.Headers[:n-1]
	if n == 1 {
		r.Headers = nil
	}
	kind := c.byte()
	h.identity = c.varint()
	h.progress = known
	if h.isEvent = kind == hopEvent; h.isEvent {
		h.Input, h.Line, h.Time = c.varint(), c.varint(), c.varint()
		h.progress = append(h.progress, progress{h.Input, h.Time + c.varint(), false})
		if len(c.rest) > 0 {
			h.linger = c.varint()
		}
	}
	for kind == hopBeat && len(c.rest) > 0 {
		h.progress = append(h.progress, progress{c.varint(), c.varint(), c.varint() == 1})
	}
	outside := func(p progress) bool { return p.partition < 0 || p.partition >= maxPartitions }
	if c.bad || kind != hopEvent && kind != hopBeat || slices.ContainsFunc(h.progress[len(known):], outside) {
		return h, errForeign
	}
	return h, nil
}
