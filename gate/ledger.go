package gate

import (
	"context"
	"strconv"
	"time"
)

// A Ledger records which keys are held and which are completed. It may be used from many goroutines.
type Ledger interface {
	// Apply answers requests, in order. Each is atomic on its own, and what an
	// answer reports is as durable as the ledger can make it. After an error any
	// of the requests may have taken effect, and all may be sent again.
	// It returns by ctx's deadline, and shares no bytes with its caller afterwards.
	Apply(ctx context.Context, requests []Request) ([]Reply, error)
}

// A Key names one piece of work. Equal IDs in different namespaces are different keys.
type Key struct {
	Namespace, ID string
}

// An Op is a step of the protocol.
type Op uint8

// The steps. All but Claim need the key's current token.
const (
	// Claim asks for a lease on the key.
	Claim Op = iota + 1
	// Renew starts the lease again.
	Renew
	// Complete records the work as done, with its result.
	Complete
	// Release gives the key up, so that the next claim acquires it.
	Release
)

// A Request is one step for one key.
type Request struct {
	Op  Op
	Key Key
	// Owner is unique to one attempt. A Claim that is sent again recognises its own lease by it.
	Owner string
	// Fingerprint stands for a Claim's payload. If both it and the recorded one are set, they must be equal.
	Fingerprint []byte
	// Token is what the Claim acquired.
	Token int64
	// Lease is how long a Claim or Renew holds the key, and TTL how long a Complete is remembered.
	Lease, TTL time.Duration
	// Result is what a Complete stores.
	Result []byte
	// Peek asks how a Claim would be answered, without changing anything. Acquired then comes
	// with no token. A ledger may ignore Peek and take the claim, so the caller must allow for that.
	Peek bool
}

// A Status is a ledger's answer.
type Status uint8

// The zero Status is no answer, so that nothing passes for done by mistake.
const (
	// Acquired answers a Claim or Renew: the caller holds the key.
	Acquired Status = iota + 1
	// Pending answers a Claim: someone else holds the key, and may yet fail.
	Pending
	// Completed answers a Claim or Complete: the work is done.
	Completed
	// Conflict answers a Claim: the key is held or completed with another fingerprint.
	Conflict
	// Released answers a Release.
	Released
	// Lost answers a Renew, Complete or Release whose token is not the current one.
	Lost
)

// A Reply answers a [Request].
type Reply struct {
	Status Status
	// Token comes with Acquired. It is above every earlier token of its key, and below 2^53.
	Token int64
	// RetryAfter comes with Pending. It is what is left of the holder's lease.
	RetryAfter time.Duration
	// Result comes with the Completed that answers a Claim.
	Result []byte
	// Record answers a Peek, if the key is held or completed. It is a copy without the
	// result, and for a completed key it may lack Until.
	Record *Record
}

func (o Op) String() string {
	return nameOf(o, "no step", "claim", "renew", "complete", "release")
}

func (s Status) String() string {
	return nameOf(s, "no answer", "acquired", "pending", "completed", "conflict", "released", "lost")
}

func nameOf[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}
