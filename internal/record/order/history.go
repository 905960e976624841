package order

import (
	"cmp"
	"slices"
)

// clockSlack is how far apart two times must be, in milliseconds, before they
// overrule or replace a position. Servers' clocks differ, and MySQL may stamp a
// change with the time at which its statement began to wait for a lock.
const clockSlack = 60_000

// compare ranks c against the order that is stored for its row.
//
// Where the evidence leaves a doubt, c does not lose. A connector that repeats
// a change repeats all the later ones too, so applying a copy is soon put right,
// whereas a change that is dropped never comes again.
func (c *Change) compare(last *Change) int {
	if !c.sharesLog(last) {
		return 0
	}
	if c.ByValue {
		return c.compareByValue(last)
	}
	return c.compareInLog(last)
}

// compareByValue ranks c by the user's field, but by the log if either change is a delete. The value in a delete
// is at best that of the update before it, and a row that is made again may count afresh.
func (c *Change) compareByValue(last *Change) int {
	if len(last.deleted) > 0 && c.Log.compare(&c.LogPoint, &last.deleted[0], last.deleted[1:]) < 0 {
		return -1
	}
	byValue := Compare(c.Value, last.Value)
	if !c.removes() && !last.removes() {
		if byValue != 0 || len(c.Parts) == 0 {
			return byValue
		}
		return c.compareInLog(last)
	}
	byLog := c.comparePoints(last)
	switch {
	case byLog != 0 || byValue != 0:
		return cmp.Or(byLog, byValue)
	case len(c.Parts) > 0 && c.tiesWith(last) && c.continues(last):
		return 1
	case last.Op == 'd' && c.Op == 'u', slices.Contains(last.seen, c.Digest) && !c.removes():
		return -1
	}
	return 0
}

func (c *Change) compareInLog(last *Change) int {
	if last.Op == formerOp {
		return c.compareWithFormer(last)
	}
	if c.Log == MySQL && c.opensTrack(last) && c.Before > AnyRow && c.continues(last) {
		return 1 // After a failover neither the positions nor the clocks need agree, but the rows do.
	}
	byPoint := c.comparePoints(last)
	if byPoint != 0 || !c.tiesWith(last) {
		return byPoint
	}
	// One position can hold several changes to a row, as in a compressed
	// transaction. They come in order, so one that is new is later.
	switch {
	case c.Digest == last.Digest:
		return 0
	case slices.Contains(last.seen, c.Digest) && !c.continues(last):
		return -1
	}
	return 1
}

// comparePoints ranks c against last by their points in the log. Across a failover, it gives c no benefit of the
// doubt if either change is a truncate. A truncate comes in a partition of its own, so its arrival says nothing of
// which was first.
func (c *Change) comparePoints(last *Change) int {
	areApart := !c.Snapshot && !last.Snapshot && c.Server != last.Server
	if areApart && (c.Op == 't' || last.Op == 't') && last.laterBy(&c.LogPoint, 0) {
		return -1
	}
	return c.Log.compare(&c.LogPoint, &last.LogPoint, last.earlier)
}

// opensTrack reports whether c is the row's first change from its server's log.
func (c *Change) opensTrack(last *Change) bool {
	isOnTrack := func(m LogPoint) bool { return m.sharesTrack(&c.LogPoint) }
	return !c.Snapshot && !isOnTrack(last.LogPoint) && !slices.ContainsFunc(last.earlier, isOnTrack)
}

// continues reports whether c begins with the row that last has left.
func (c *Change) continues(last *Change) bool {
	return c.Before == AnyRow || c.Before != UnknownRow && c.Before == last.After
}

func (m *LogPoint) sharesTrack(other *LogPoint) bool {
	if m.Snapshot || other.Snapshot {
		return m.Snapshot == other.Snapshot
	}
	return m.Server == other.Server && m.Domain == other.Domain
}

// beginsAfresh reports whether m is later than other, although it is behind it on their track.
func (m *LogPoint) beginsAfresh(other *LogPoint) bool {
	isBehind := m.Sequence < other.Sequence || m.Sequence == 0 && slices.Compare(m.Parts, other.Parts) < 0
	return m.sharesTrack(other) && len(m.Parts) > 0 && isBehind && m.laterBy(other, 0)
}

// laterBy reports whether both points have times, and m's is the later by more than slack.
func (m *LogPoint) laterBy(other *LogPoint, slack int64) bool {
	return m.Time != 0 && other.Time != 0 && m.Time > other.Time+slack
}

// compare ranks next against a row's current point, given the row's last points on other tracks.
func (l Log) compare(next, current *LogPoint, earlier []LogPoint) int {
	if next.sharesTrack(current) {
		for i := range earlier {
			if current.beginsAfresh(&earlier[i]) && next.Time != 0 && next.Time <= earlier[i].Time {
				return -1
			}
		}
		return l.compareOnTrack(next, current)
	}
	for i := range earlier {
		passed := next.sharesTrack(&earlier[i]) && l.compareOnTrack(next, &earlier[i]) <= 0
		// Reads that have neither a position nor a time cannot be told apart.
		if passed && (len(next.Parts) > 0 || next.Time != 0) {
			return -1
		}
	}
	switch {
	case len(next.Parts) == 0 || len(current.Parts) == 0:
		return compareTimes(next, current)
	case next.Snapshot:
		return l.compareSnapshot(next, current)
	case current.Snapshot:
		return l.compareWithSnapshot(next, current)
	}
	return l.compareServers(next, current)
}

func (l Log) compareOnTrack(next, last *LogPoint) int {
	if len(next.Parts) == 0 || len(last.Parts) == 0 {
		if next.Time == 0 || last.Time == 0 {
			return 0
		}
		return cmp.Compare(next.Time, last.Time)
	}
	if next.Sequence == 0 {
		return l.comparePositions(next, last)
	}
	switch {
	case next.Sequence < last.Sequence && next.laterBy(last, clockSlack):
		return 1 // The server's GTIDs have been reset.
	case next.Sequence != last.Sequence:
		return cmp.Compare(next.Sequence, last.Sequence)
	case next.Parts[0] != last.Parts[0]:
		return 0 // This is the same transaction, from the binlog of another server.
	}
	return l.comparePositions(next, last)
}

// comparePositions ranks two positions in the log. A lower position wins if its time is clearly later: the log
// must then have begun afresh, since a copy of an earlier change cannot have a later time.
func (l Log) comparePositions(next, last *LogPoint) int {
	byParts := slices.Compare(next.Parts, last.Parts)
	slack := int64(clockSlack)
	if l == MySQL && next.Parts[0] != last.Parts[0] {
		slack = 0
	}
	if byParts <= 0 && next.laterBy(last, slack) {
		return 1
	}
	return byParts
}

// compareTimes ranks a snapshot and a change by their times, for when one of them has no position.
func compareTimes(next, current *LogPoint) int {
	slack := int64(clockSlack)
	if next.Snapshot {
		slack = 0 // The row that it would replace is the log's, which is never behind for long.
	}
	switch {
	case current.laterBy(next, slack):
		return -1
	case next.laterBy(current, 0):
		return 1
	}
	return 0
}

// compareSnapshot ranks a snapshot's read against a change from the log.
func (l Log) compareSnapshot(snapshot, change *LogPoint) int {
	if l == PostgreSQL && change.LastCommit > snapshot.Parts[0] && !snapshot.laterBy(change, clockSlack) {
		return -1
	}
	byPosition := l.comparePositions(snapshot, change)
	if byPosition > 0 && change.laterBy(snapshot, 0) {
		return -1 // It was committed after the snapshot was taken.
	}
	return byPosition
}

// compareWithSnapshot ranks a change from the log against a snapshot's read.
func (l Log) compareWithSnapshot(change, snapshot *LogPoint) int {
	if l == MySQL && change.laterBy(snapshot, 0) {
		return 1 // A snapshot does not name its server, so its position may be in another binlog.
	}
	if l != PostgreSQL {
		return l.comparePositions(change, snapshot)
	}
	// An LSN is where a change was written. The snapshot lacks every transaction that
	// was still open, however early its changes are, so only the commit's time can tell.
	lsn := snapshot.Parts[0]
	slack := int64(clockSlack)
	if change.LastCommit != 0 {
		slack = 0
	}
	if change.Parts[0] < lsn && change.LastCommit < lsn && snapshot.laterBy(change, slack) {
		return -1
	}
	return 1
}

// compareServers ranks two changes from MySQL's binlog that are on different tracks, as after a failover.
func (l Log) compareServers(next, current *LogPoint) int {
	switch {
	case next.Server == current.Server && (next.Sequence == 0 || current.Sequence == 0):
		return l.comparePositions(next, current)
	case next.Domain == current.Domain && next.Sequence > current.Sequence:
		return 1
	case next.Domain == current.Domain && next.Sequence < current.Sequence && current.laterBy(next, 0):
		return -1
	case current.laterBy(next, clockSlack):
		return -1
	}
	return 1
}
