package resp

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/script"
)

// maxLeaseBatch is how many pipelined steps go to a remote ledger in one call.
const maxLeaseBatch = 128

// A step is a command of the lease protocol.
type step gate.Op

// A leaseStep is a step that waits for its reply.
type leaseStep struct {
	gate.Request
	asText bool // The reply is to be one string.
}

var stepUsage = [...]string{
	gate.Claim:    "NODUP.CLAIM key [NAMESPACE name] [OWNER name] [FINGERPRINT text] [EX seconds | PX milliseconds]",
	gate.Renew:    "NODUP.RENEW key token [NAMESPACE name] [EX seconds | PX milliseconds]",
	gate.Complete: "NODUP.COMPLETE key token [NAMESPACE name] [RESULT text] [EX seconds | PX milliseconds]",
	gate.Release:  "NODUP.RELEASE key token [NAMESPACE name]",
}

func (op step) run(s *session, _ *command, args [][]byte) {
	q := leaseStep{Request: gate.Request{Op: gate.Op(op), Key: gate.Key{ID: string(args[1])}, Lease: s.server.options.Lease, TTL: s.server.options.TTL}}
	err := readStep(&q, args[2:])
	if s.db != 0 {
		// Each database has its own namespaces. Otherwise, where two services are kept apart by database, one's work
		// would count as the other's.
		q.Key.Namespace = fmt.Sprintf("db%d/%s", s.db, q.Key.Namespace)
	}
	if err == nil {
		err = gate.Check(q.Request)
	}
	if err != nil {
		s.flushLeases()
		s.reply.fail("ERR " + err.Error())
		return
	}
	s.leases = append(s.leases, q)
	if s.local != nil || len(s.leases) >= maxLeaseBatch {
		s.flushLeases()
	}
}

func readStep(q *leaseStep, args [][]byte) error {
	claim := q.Op == gate.Claim
	if claim {
		q.Owner = rand.Text()
	} else if token, ok := parseInt(args[0]); ok {
		q.Token = token
		args = args[1:]
	} else {
		return errors.New("the token must be the integer that NODUP.CLAIM gave")
	}
	usage := func() error { return fmt.Errorf("syntax error: want %s [REPLY TEXT]", stepUsage[q.Op]) }
	if len(args)%2 != 0 {
		return usage()
	}
	for w := new(word); len(args) > 0; args = args[2:] {
		option := w.of(args[0])
		value := args[1]
		u, isTime := unitOf(option)
		switch {
		case string(option) == "namespace":
			q.Key.Namespace = string(value)
		case string(option) == "reply" && lower(value) == "text":
			q.asText = true
		case string(option) == "owner" && claim:
			q.Owner = string(value)
		case string(option) == "fingerprint" && claim:
			q.Fingerprint = bytes.Clone(value)
		case string(option) == "result" && q.Op == gate.Complete:
			q.Result = bytes.Clone(value)
		case isTime && !u.absolute && q.Op != gate.Release:
			n, ok := parseInt(value)
			if !ok || n < 1 || n > gate.MaxDuration.Milliseconds()/u.millis {
				return errors.New("EX and PX take a whole number, from 1 to that of 100 years")
			}
			q.Lease = time.Duration(n*u.millis) * time.Millisecond
			q.TTL = q.Lease
		default:
			return usage()
		}
	}
	return nil
}

// flushLeases applies the lease steps that were deferred, and writes their replies. It must be
// called before any other reply is written.
func (s *session) flushLeases() {
	if len(s.leases) == 0 {
		return
	}
	replies, err := s.applyLeases()
	if err != nil && s.ctx.Err() == nil {
		s.server.options.Log.Warn("the ledger failed: " + err.Error())
	}
	for i := range s.leases {
		if err != nil {
			s.countAnswer(s.leases[i].Op, 0)
			s.reply.fail("ERR the ledger failed, before or after it applied the command; send it again")
		} else {
			s.countAnswer(s.leases[i].Op, replies[i].Status)
			s.answerStep(&s.leases[i], &replies[i])
		}
	}
	clear(s.leases)
	s.leases = s.leases[:0]
}

func (s *session) applyLeases() ([]gate.Reply, error) {
	requests := make([]gate.Request, len(s.leases))
	for i := range s.leases {
		requests[i] = s.leases[i].Request
	}
	if s.local != nil {
		return s.local.Apply(requests), nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, gate.DefaultTimeout)
	defer cancel()
	return s.server.ledger.Apply(ctx, requests)
}

func (s *session) countAnswer(op gate.Op, status gate.Status) {
	if answered := s.server.options.Answered; answered != nil {
		answered(op, status)
	}
}

// answerStep replies with the outcome and a value. Every outcome has the same shape, so that a client can unpack the
// reply before it knows which it is.
func (s *session) answerStep(step *leaseStep, r *gate.Reply) {
	var value script.Reply
	switch {
	case r.Status == gate.Acquired:
		value = r.Token
	case r.Status == gate.Pending:
		value = r.RetryAfter.Milliseconds()
	case r.Status == gate.Completed && step.Op == gate.Claim:
		value = string(r.Result)
	}
	outcome := r.Status.String()
	if !step.asText && !s.lettuce {
		s.reply.value([]script.Reply{outcome, value})
		return
	}
	text := outcome
	if value != nil {
		value = fmt.Sprint(value)
		text = fmt.Sprint(outcome, " ", value)
	}
	if step.asText {
		s.reply.text(text)
		return
	}
	// Spring has Lettuce read the reply to an unknown command as one string. That fails on an integer, and keeps only
	// the last element of an array, so that element must hold the whole answer.
	s.reply.value([]script.Reply{outcome, value, text})
}
