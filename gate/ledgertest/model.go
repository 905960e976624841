package ledgertest

import (
	"time"

	"example.com/nodup/gate"
)

// A state is what clients may conclude about one key. It models the protocol as it is promised to them, and shares no
// code with [gate.Record], so that a mistake in Record is not repeated here.
type state struct {
	phase                       phase
	holder, fingerprint, result string
	// token is the highest that a client has seen. It is the holder's if known is set.
	token int64
	known bool
	// Clients cannot see the ledger's clock. They know that it has reached now, and that the lease
	// ends between soonest and latest.
	now, soonest, latest time.Duration
}

type phase int

const (
	unused phase = iota
	held
	released
	done
)

// slack allows for a ledger that counts whole milliseconds.
const slack = 2 * time.Millisecond

// take applies s, and reports whether it could be the next step to take effect. A step whose outcome is unknown is
// always taken to have an effect, since having none looks the same as coming last.
func (k *state) take(s *step) bool {
	k.now = max(k.now, s.sent)
	if k.now > s.answered {
		return false
	}
	if s.Op == gate.Claim {
		return k.claim(s)
	}
	want := gate.Lost
	current := k.known && s.Token == k.token
	switch {
	case !current:
	case s.Op == gate.Renew && k.phase == held:
		k.lease(s)
		return s.gave(gate.Acquired) && (s.unknown() || s.reply.Token == k.token)
	case s.Op == gate.Complete && k.phase == held:
		k.phase = done
		k.result = string(s.Result)
		want = gate.Completed
	case s.Op == gate.Complete && k.phase == done:
		want = gate.Completed
	case s.Op == gate.Release && k.phase != done:
		k.phase = released
		k.fingerprint = ""
		want = gate.Released
	}
	return s.gave(want)
}

func (k *state) claim(s *step) bool {
	if mine := string(s.Fingerprint); mine != "" && k.fingerprint != "" && mine != k.fingerprint {
		return s.gave(gate.Conflict)
	}
	if k.phase == done {
		return s.gave(gate.Completed) && (s.unknown() || string(s.reply.Result) == k.result)
	}
	if again := k.phase == held && k.holder == s.Owner; !again {
		if k.phase == held {
			if s.reply.Status == gate.Pending {
				return k.now <= k.latest
			}
			k.now = max(k.now, k.soonest)
		}
		k.phase = held
		k.holder = s.Owner
		k.fingerprint = string(s.Fingerprint)
		k.known = false
	}
	k.lease(s)
	if s.unknown() {
		return true
	}
	right := k.known && s.reply.Token == k.token || !k.known && s.reply.Token > k.token
	k.token = s.reply.Token
	k.known = true
	return right && s.gave(gate.Acquired) && k.now <= s.answered
}

func (k *state) lease(s *step) {
	k.soonest = s.sent + s.Lease - slack
	k.latest = s.answered + s.Lease + slack
}

func (s *step) unknown() bool { return s.answered == never }

func (s *step) gave(want gate.Status) bool { return s.unknown() || s.reply.Status == want }
