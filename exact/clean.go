package exact

import (
	"example.com/nodup/internal/store/manifest"
)

// A cleaner reclaims the space of a log that is mostly garbage, where expiry will not do so soon. The garbage is
// replaced records, or expired ones among others that live on. The cleaner copies the oldest segment's live
// records to the head, a few with every batch, so that the segment can be deleted.
type cleaner struct {
	next    int64 // everything before this address has been copied
	buffer  []byte
	records []record
	probes  []probe
	at      location
}

const (
	// cleanPace is how many bytes are cleaned for each one written, so that cleaning keeps ahead.
	cleanPace      = 3
	cleanStepBytes = 32 << 10
)

// Reclaim does a step of the work that gives space back, and reports whether more is due. Every write does some of
// that work too, so only an idle store needs this.
func (s *Store) Reclaim() (more bool, err error) {
	if err := s.Update(nil, nil); err != nil {
		return false, err
	}
	for _, sh := range s.shards {
		more = more || sh.oldestIsIndexed() && sh.wasteful()
	}
	return more, nil
}

// wasteful estimates whether more than half of the sealed log is garbage.
func (sh *shard) wasteful() bool {
	// The oldest file may begin with segments that are gone.
	garbage := float64(sh.segments[0].Offset)
	size := garbage
	for _, seg := range sh.segments[:len(sh.segments)-1] {
		size += float64(seg.Size)
		if seg.Median <= sh.cutoff {
			garbage += float64(seg.Size)
		} else {
			garbage += float64(seg.Size) * float64(seg.DeadBytes) / float64(seg.Bytes)
		}
	}
	// A young segment is still dying fast, so a little more garbage saves much copying.
	return garbage > size/2+min(size, float64(sh.segmentBytes))/4
}

// clean does an amount of cleaning in proportion to the bytes that were added to the log.
func (sh *shard) clean(added int64) error {
	c := &sh.cleaner
	for budget := cleanPace * added; budget >= 0 && sh.oldestIsIndexed() && sh.wasteful(); budget -= int64(len(c.buffer)) {
		seg := sh.segments[0]
		c.next = max(c.next, seg.Start)
		if err := sh.visitLive(seg, &c.next, sh.moveToHead); err != nil {
			return err
		}
		sh.dropOldest()
	}
	return nil
}

func (sh *shard) moveToHead(r *record, hash uint64, at *location) error {
	return sh.put(hash, r.key, &r.Entry, at)
}

// visitLive reads about cleanStepBytes of seg, starting at *next, and moves *next past them. It visits the records
// that are unexpired and the newest for their key. visit may put one record.
func (sh *shard) visitLive(seg *segment, next *int64, visit func(r *record, hash uint64, at *location) error) (err error) {
	c := &sh.cleaner
	if seg == sh.previous.segment {
		// The blocks are copied, because a put may seal the head and reuse this memtable.
		c.buffer = append(c.buffer[:0], sh.previous.blocksAt(*next, cleanStepBytes)...)
	} else if c.buffer, err = seg.readBlocks(c.buffer, *next, cleanStepBytes, false); err != nil {
		return err
	}
	c.records = seg.appendRecords(c.records[:0], c.buffer, *next)
	c.probes = c.probes[:0]
	*next += int64(len(c.buffer))
	for i := range c.records {
		if r := &c.records[i]; r.Stamp > sh.cutoff {
			c.probes = append(c.probes, probe{hash: sh.hash(r.key), index: i})
		}
	}
	for i, p := range c.probes {
		if err := sh.ensureRoom(len(c.probes) - i); err != nil {
			return err
		}
		if i+lookahead < len(c.probes) {
			prefetch(sh.probed, c.probes[i+lookahead].hash)
		}
		r := &c.records[p.index]
		c.at = location{segment: seg, address: r.address, size: r.size}
		if seg == sh.head.segment || !seg.isNewest(r.address, r.size) {
			c.at = location{}
			if err := sh.find(p.hash, r.key, &c.at); err != nil {
				return err
			}
			if c.at.segment == nil {
				return manifest.Damage(seg.file.name, "no index has the record at byte %d", seg.inFile(r.address))
			}
		}
		if c.at.address == r.address {
			if err := visit(r, p.hash, &c.at); err != nil {
				return err
			}
		}
	}
	return nil
}
