package gate

import (
	"bytes"
	"time"
)

// Grace is how long a key's holder is remembered after its lease has lapsed. Until
// then it can still renew or complete, provided that nobody has claimed the key since.
const Grace = time.Hour

// A Record is what a ledger holds for a key. The zero Record is that of a key it does not know.
// Its Apply method defines the protocol: a ledger that cannot call it must give the same answers.
type Record struct {
	// Token is the latest that was given out.
	Token int64
	// Owner is empty once the key is released or completed.
	Owner       string
	Fingerprint []byte
	Done        bool
	Result      []byte
	// Until ends the lease or, if Done is set, the horizon. It is in milliseconds since the Unix epoch.
	Until int64
}

// Expires is when a ledger forgets r, in the unit of Until.
func (r *Record) Expires() int64 {
	if r.Done {
		return r.Until
	}
	return r.Until + Grace.Milliseconds()
}

// Apply answers a valid request at the ledger's time now, and reports whether r has changed.
func (r *Record) Apply(now time.Time, q *Request) (reply Reply, changed bool) {
	ms := now.UnixMilli()
	if ms >= r.Expires() {
		*r = Record{Token: r.Token}
	}
	held := r.Owner != ""
	switch {
	case q.Op == Claim && q.Peek:
		return r.peek(now, q), false
	case q.Op == Claim:
		return r.claim(now, q)
	case q.Token != r.Token:
	case q.Op == Complete && r.Done:
		return Reply{Status: Completed}, false // It was sent again.
	case q.Op == Release && !held && r.Until != 0 && !r.Done:
		return Reply{Status: Released}, false // It was sent again.
	case !held:
	case q.Op == Renew:
		r.Until = ms + q.Lease.Milliseconds()
		return Reply{Status: Acquired, Token: r.Token}, true
	case q.Op == Complete:
		r.Owner = ""
		r.Done = true
		r.Result = q.Result
		r.Until = ms + q.TTL.Milliseconds()
		return Reply{Status: Completed}, true
	case q.Op == Release:
		*r = Record{Token: r.Token, Until: ms}
		return Reply{Status: Released}, true
	}
	return Reply{Status: Lost}, false
}

func (r *Record) peek(now time.Time, q *Request) Reply {
	trial := *r
	reply, _ := trial.claim(now, q)
	reply.Token = 0
	if r.Done || r.Owner != "" {
		reply.Record = &Record{Token: r.Token, Owner: r.Owner, Fingerprint: bytes.Clone(r.Fingerprint), Done: r.Done, Until: r.Until}
	}
	return reply
}

func (r *Record) claim(now time.Time, q *Request) (reply Reply, changed bool) {
	ms := now.UnixMilli()
	switch {
	case len(q.Fingerprint) > 0 && len(r.Fingerprint) > 0 && !bytes.Equal(q.Fingerprint, r.Fingerprint):
		// This is a conflict even after the lease has lapsed, since the first payload's work may have been done.
		return Reply{Status: Conflict}, false
	case r.Done:
		return Reply{Status: Completed, Result: r.Result}, false
	case r.Owner == q.Owner:
	case r.Owner != "" && ms < r.Until:
		return Reply{Status: Pending, RetryAfter: time.Duration(r.Until-ms) * time.Millisecond}, false
	default:
		// The clock keeps tokens rising after their key has been forgotten.
		*r = Record{Token: max(r.Token+1, now.UnixMicro()), Owner: q.Owner, Fingerprint: q.Fingerprint}
	}
	r.Until = ms + q.Lease.Milliseconds()
	return Reply{Status: Acquired, Token: r.Token}, true
}
