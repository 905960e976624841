package relay

import (
	"context"
	"time"
)

// An Entry is a message of the outbox.
type Entry struct {
	ID      string // the delivery id, which is the same at every attempt
	Key     string
	Payload []byte // JSON
	Headers map[string]string
	// Ordered says that the entry must not overtake an earlier one with its key.
	Ordered bool
}

// Size counts the bytes of all that is sent of e. It is never 0.
func (e *Entry) Size() int {
	size := len(e.ID) + len(e.Key) + len(e.Payload)
	for name, value := range e.Headers {
		size += len(name) + len(value)
	}
	return size
}

// A Destination takes entries.
type Destination interface {
	// Send returns a result for each entry. An error ends the relay.
	// It delivers no ordered entry after an earlier one with its key has failed.
	Send(ctx context.Context, entries []Entry) ([]Result, error)
	// Limits returns how many entries one Send takes, and how many may run at once.
	Limits() (batch, concurrency int)
	// String holds no secret.
	String() string
}

// A Result is how one attempt ended.
type Result struct {
	Verdict    Verdict
	Reason     string        // of a failure; it is logged and stored, so it holds no secret
	RetryAfter time.Duration // the least wait that the destination asked for
}

// A Verdict says whose fault a failure is.
type Verdict int

const (
	// Failed may be the entry's fault or the destination's. The entry is tried again.
	Failed Verdict = iota
	// Unavailable means that no entry would get through now.
	Unavailable
	// Refused means that this entry will never be taken as it is.
	Refused
	// Hopeless means that no attempt under this entry's id can succeed, however sound the destination is.
	Hopeless
	// Skipped means that the entry was not sent, because an earlier one has failed.
	Skipped
	// Acknowledged means that the destination has the entry.
	Acknowledged
)
