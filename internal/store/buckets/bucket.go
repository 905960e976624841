package buckets

// perHorizon is how many buckets make up a TTL. Each costs a lookup for every
// event, and with fewer a key would linger longer.
const perHorizon = 8

// A moment holds an event's time and stamp, and the expiry cutoff when it came.
type moment struct{ cutoff, time, stamp int64 }

// An address says which events a bucket takes. Time decides which events a key
// can match, and stamp when it expires. They differ for late events, so each has a slot.
type address struct {
	width           int64 // A slot is this many milliseconds wide. Zero makes all time one slot.
	slot, stampSlot int64
}

// A bucket treats its keys as if each had been seen at every time from first to
// last, and had the latest stamp.
type bucket struct {
	address
	first, last, stamp int64
	keys               int64
	set                Set

	// due orders the expiry queue. It may lag behind stamp, and is brought up to date when the cutoff reaches it.
	due int64
}

// slotOf divides, rounding down.
func slotOf(time, width int64) int64 {
	if width == 0 {
		return 0
	}
	slot := time / width
	if time%width < 0 {
		slot--
	}
	return slot
}

func (a address) late() bool { return a.stampSlot != a.slot }

// adjoins reports whether two buckets are likely to fill alike.
func (a address) adjoins(b address) bool {
	return a.width == b.width && a.late() == b.late() &&
		max(a.slot-b.slot, b.slot-a.slot) == 1 && max(a.stampSlot-b.stampSlot, b.stampSlot-a.stampSlot) <= 1
}

func (b *bucket) covers(at moment) bool {
	return b.first <= at.time && at.time <= b.last && at.stamp <= b.stamp
}

func (b *bucket) cover(at moment) {
	b.first = min(b.first, at.time)
	b.last = max(b.last, at.time)
	b.stamp = max(b.stamp, at.stamp)
}

// within reports whether time is less than ttl away from the bucket's range of times.
func (b *bucket) within(ttl, time int64) bool {
	// As unsigned numbers, the distances cannot overflow.
	switch {
	case ttl == 0:
		return true
	case time < b.first:
		return uint64(b.first-time) < uint64(ttl)
	case time > b.last:
		return uint64(time-b.last) < uint64(ttl)
	}
	return true
}

// overlaps reports whether an event may have come less than ttl from one of the bucket's, if each came between its time and its stamp.
func (b *bucket) overlaps(ttl int64, at moment) bool {
	return at.time-b.stamp < ttl && b.first-at.stamp < ttl
}

func (b *bucket) memoryBytes() int64 {
	const overhead = 160 // the bucket, and its places in the timeline
	return overhead + b.set.MemoryBytes()
}

// A queue is a heap of buckets, with the first due on top.
type queue []*bucket

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].due < q[j].due }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(b any)        { *q = append(*q, b.(*bucket)) }

func (q *queue) Pop() any {
	end := len(*q) - 1
	b := (*q)[end]
	(*q)[end] = nil
	*q = (*q)[:end]
	return b
}
