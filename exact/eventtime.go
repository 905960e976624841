package exact

import (
	"encoding/binary"
	"slices"

	"example.com/nodup"
)

// In event time, one key may have several kept events that are all still
// remembered: any that are a TTL or more apart. Each has a mark.
//
// Most keys have one mark, which is simply their entry. Any other key has its
// marks in pages of time, so that an event costs the same however many there are:
//
//	entry:  the highest stamp; value: uvarint page width
//	page:   key: the key | u64 the store's seed | varint page number; value: mark...
//	mark:   varints: from | to-from | stamp-from | kept time-from | input | line
type mark struct {
	// The kept event's time, and the latest that has refreshed it within this page.
	from, to int64
	stamp    int64
	kept     nodup.Sighting
}

const (
	pageTTLs = 32
	// maxPages bounds a search after the TTL has grown a thousandfold. A mark that it misses costs a repeat.
	maxPages = 64
)

// marks is a shard's scratch space for one page.
type marks struct {
	list       []mark
	key, value []byte
}

// A judgement is one event being decided.
type judgement struct {
	*nodup.Event
	sh         *shard
	ttl        int64
	stamp      int64
	arrival    bool  // whether times are those of [nodup.Horizon.Arrival]
	forgetting int64 // marks stamped at or before it are forgotten
	width      int64 // of the key's pages, if it has any
}

func (s *Store) decideInEventTime(sh *shard, hash uint64, e *nodup.Event) error {
	var at location
	found, err := sh.lookUp(hash, e.Key, &at)
	if err != nil {
		return err
	}
	watermark, stamp := s.horizon.Place(e, s.now)
	e.Verdict = nodup.Unique
	if e.Time < watermark {
		e.Verdict = nodup.Late
	}
	if !found || s.ttl != 0 && sh.entry.Stamp <= watermark-s.ttl {
		sh.entry = Entry{Stamp: stamp, Sighting: e.Sighting}
		return sh.put(hash, e.Key, &sh.entry, &at)
	}
	if s.ttl == 0 {
		e.Verdict = nodup.Duplicate
		e.First = sh.entry.Sighting
		return nil
	}
	j := judgement{Event: e, sh: sh, ttl: s.ttl, stamp: stamp, arrival: s.horizon.Arrival, forgetting: max(watermark-s.ttl, sh.floor)}
	return j.decideKnownKey(s.horizon.Refresh)
}

// newMark spans all the times that an event may have had.
func (j *judgement) newMark(seen nodup.Sighting, stamp int64) mark {
	if j.arrival {
		return mark{seen.Time, stamp, stamp, seen}
	}
	return mark{seen.Time, seen.Time, stamp, seen}
}

func (j *judgement) decideKnownKey(refresh bool) (err error) {
	entry := j.sh.entry
	width, _ := binary.Uvarint(entry.Value)
	only, m := j.newMark(entry.Sighting, entry.Stamp), j.newMark(j.Sighting, j.stamp)
	cover, covered := only, j.covers(only)
	if j.width = int64(width); j.width != 0 {
		if cover, covered, err = j.findCover(); err != nil {
			return err
		}
	}
	if covered {
		j.Verdict = nodup.Duplicate
		j.First = cover.kept
		m.kept = cover.kept
		if !refresh || m.to <= cover.to {
			return nil
		}
	}
	if j.width == 0 {
		j.width = pageTTLs * j.ttl
		if err := j.addMark(only, nil); err != nil {
			return err
		}
	}
	extend := &cover
	if !covered {
		extend = nil
	}
	if err := j.addMark(m, extend); err != nil {
		return err
	}
	j.sh.marks.value = binary.AppendUvarint(j.sh.marks.value[:0], uint64(j.width))
	entry.Stamp = max(entry.Stamp, j.stamp)
	entry.Value = j.sh.marks.value
	return j.sh.set(j.Key, entry)
}

func (j *judgement) covers(m mark) bool {
	own := j.newMark(j.Sighting, j.stamp)
	return m.from-j.ttl < own.to && own.from < m.to+j.ttl
}

func (j *judgement) pageOf(time int64) int64 {
	if time < 0 {
		return (time+1)/j.width - 1
	}
	return time / j.width
}

// findCover returns the latest mark that makes the event a duplicate.
func (j *judgement) findCover() (cover mark, covered bool, err error) {
	own := j.pageOf(j.Time)
	first, last := max(j.pageOf(j.Time-j.ttl+1), own-maxPages/2), min(j.pageOf(j.Time+j.ttl-1), own+maxPages/2)
	for page := first; page <= last; page++ {
		if err := j.readPage(page); err != nil {
			return cover, false, err
		}
		for _, m := range j.sh.marks.list {
			if j.covers(m) && (!covered || m.to > cover.to) {
				cover, covered = m, true
			}
		}
	}
	return cover, covered, nil
}

func (sh *shard) appendPageKey(key, owner []byte, page int64) []byte {
	return binary.AppendVarint(binary.LittleEndian.AppendUint64(append(key, owner...), sh.seed), page)
}

// readPage leaves the page's key and its remembered marks in the shard's scratch space.
func (j *judgement) readPage(page int64) error {
	s := &j.sh.marks
	s.key = j.sh.appendPageKey(s.key[:0], j.Key, page)
	_, err := j.sh.get(s.key)
	s.list = s.list[:0]
	for rest := j.sh.entry.Value; len(rest) > 0 && err == nil; {
		var f [6]int64
		for i := range f {
			f[i], rest = cutVarint(rest)
		}
		m := mark{f[0], f[0] + f[1], f[0] + f[2], nodup.Sighting{Time: f[0] + f[3], Origin: nodup.Origin{Input: f[4], Line: f[5]}}}
		if m.stamp > j.forgetting {
			s.list = append(s.list, m)
		}
	}
	return err
}

// addMark adds m to each page that it spans, or stretches extend to it where that is in the same page.
// Of a mark that spans very many, the middle ones are left out.
func (j *judgement) addMark(m mark, extend *mark) error {
	first, last := j.pageOf(m.from), j.pageOf(m.to)
	for page := first; page <= last; page++ {
		if page == first+maxPages/2 {
			page = max(page, last-maxPages/2)
		}
		if err := j.addToPage(page, m, extend); err != nil {
			return err
		}
	}
	return nil
}

func (j *judgement) addToPage(number int64, m mark, extend *mark) error {
	if err := j.readPage(number); err != nil {
		return err
	}
	s := &j.sh.marks
	if i := slices.IndexFunc(s.list, func(other mark) bool { return extend != nil && other == *extend }); i >= 0 {
		s.list[i].to = m.to
		s.list[i].stamp = max(m.stamp, extend.stamp)
	} else {
		s.list = append(s.list, m)
	}
	page := Entry{Stamp: m.stamp, Sighting: j.Sighting, Value: s.value[:0]}
	for _, m := range s.list {
		page.Stamp = max(page.Stamp, m.stamp)
		for _, f := range [...]int64{m.from, m.to - m.from, m.stamp - m.from, m.kept.Time - m.from, m.kept.Input, m.kept.Line} {
			page.Value = binary.AppendVarint(page.Value, f)
		}
	}
	s.value = page.Value
	return j.sh.set(s.key, page)
}
