package nodup

import (
	"errors"
	"time"
)

var (
	// ErrCorrupt marks damage to stored state. A store never answers from damaged data.
	ErrCorrupt = errors.New("the state is damaged")
	// ErrNoState is returned for a directory that holds no store.
	ErrNoState = errors.New("no nodup state there")
	// ErrNoKey is why a store finds an event with an empty key Invalid.
	ErrNoKey = errors.New("the key is empty")
)

// A Horizon says how late a copy can come.
type Horizon struct {
	// TTL is how long a key is remembered, to the millisecond. Zero means for ever.
	TTL time.Duration
	// Refresh makes each duplicate start the TTL again.
	Refresh bool
	// EventTime measures the TTL between events' own times. The now that a store
	// is given is then the watermark, and the zero time if there is none yet.
	EventTime bool
	// Arrival, with EventTime, says that an event's time is when it came, which is known only
	// to lie between Time and Linger later. Keys then last until the latest time that is possible.
	Arrival bool
}

// Place returns the watermark that an event meets and the stamp that its key gets, in a store whose clock reads
// now milliseconds. The event is late if its Time is before watermark. Its key is forgotten when the watermark
// reaches stamp plus the TTL. In processing time, Place sets Time to the stamp.
func (h Horizon) Place(e *Event, now int64) (watermark, stamp int64) {
	if !h.EventTime {
		e.Time = now + e.Linger
		return now, e.Time
	}
	return now + e.Advance, max(e.Time+e.Linger, now+e.Advance)
}

// Rewinds reports whether the watermark goes back at any of the events.
func Rewinds(events []Event) bool {
	for i := range events {
		if events[i].Rewinds {
			return true
		}
	}
	return false
}

// A Store remembers keys. Its methods are called from one goroutine at a time.
type Store interface {
	// Decide gives each event its verdict and remembers the new keys, repeats
	// inside events included. A now earlier than the last counts as the last,
	// unless the batch [Rewinds]: the store's clock then goes back to it.
	Decide(now time.Time, events []Event) error
	State
}

// A Recaller is a [Store] that can look a key up without changing anything.
type Recaller interface {
	Recall(key []byte) (m Memory, found bool, err error)
}

// A Memory is what a store knows of a key.
type Memory struct {
	// First is where and when the kept event was seen, or nil if the store does not know.
	First *Sighting
	// Expires is when the key is forgotten, in the store's kind of time. It is zero for never.
	Expires time.Time
}

// A Processor applies a rule of its own, where a [Store] only picks events.
// Its methods are called from one goroutine at a time.
type Processor interface {
	// Process sets the verdicts in b.Events, for the counts, and fills b.Output,
	// which is all that sinks are given.
	Process(b *Batch) error
	State
}

// State is what a pipeline checkpoints.
type State interface {
	// Prepare begins a checkpoint of everything decided so far. The store may
	// go on deciding while another goroutine commits.
	Prepare() (Commit, error)
	// Position returns what the last checkpoint was committed with, or nil.
	Position() []byte
}

// A Commit makes a prepared checkpoint durable, atomically with position: the
// caller's note of how far it has come. After a crash the store reopens at its
// last commit. Call it once the events that it covers are delivered, or never,
// and before the store's next Prepare.
type Commit func(position []byte) error
