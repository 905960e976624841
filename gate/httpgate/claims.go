package httpgate

import (
	"context"
	"fmt"

	"example.com/nodup/gate"
)

// claims are the keys that one request holds. They go through each step together, in one
// round trip, so that the gate can take them for one key; see [gate.Work.Ledger].
type claims struct {
	ledger gate.Ledger
	held   []claim
}

type claim struct {
	key   gate.Key
	token int64
	// auxiliary marks a key that keeps no result, and whose loss does not mean that the request's lease is lost.
	auxiliary bool
}

func (c *claims) send(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	replies, err := c.ledger.Apply(ctx, requests)
	if err == nil && len(replies) != len(requests) {
		return nil, fmt.Errorf("the ledger gave %d answers to %d requests", len(replies), len(requests))
	}
	return replies, err
}

// keep adds the key of a claim to those held, if the reply gave it a token.
func (c *claims) keep(key gate.Key, reply gate.Reply, auxiliary bool) {
	if reply.Status == gate.Acquired && reply.Token != 0 {
		c.held = append(c.held, claim{key, reply.Token, auxiliary})
	}
}

// steps repeats a Renew, Complete or Release for each key that is held.
func (c *claims) steps(step gate.Request) []gate.Request {
	requests := make([]gate.Request, len(c.held))
	for i, held := range c.held {
		requests[i] = step
		requests[i].Key = held.key
		requests[i].Token = held.token
		if held.auxiliary {
			requests[i].Result = nil
		}
	}
	return requests
}

// follow sends a Renew, Complete or Release for all the held keys. The answer is Lost if any key
// that is not auxiliary is lost.
func (c *claims) follow(ctx context.Context, step gate.Request) (reply gate.Reply, err error) {
	replies, err := c.send(ctx, c.steps(step))
	for i := range replies {
		if !c.held[i].auxiliary && reply.Status != gate.Lost {
			reply = replies[i]
		}
	}
	return reply, err
}

// decline releases what is held, since the request will not run, and passes on the reply that says why.
func (c *claims) decline(ctx context.Context, why gate.Reply) (gate.Reply, error) {
	_, err := c.send(ctx, c.steps(gate.Request{Op: gate.Release}))
	return why, err
}

// apply is the [gate.Ledger.Apply] of a set of keys, which a gate sends one request at a time.
func (c *claims) apply(ctx context.Context, request gate.Request, claim func(context.Context, gate.Request) (gate.Reply, error)) ([]gate.Reply, error) {
	step := c.follow
	if request.Op == gate.Claim {
		c.held = nil // A claim that is sent again finds its own leases.
		step = claim
	}
	reply, err := step(ctx, request)
	if err != nil {
		return nil, err
	}
	return []gate.Reply{reply}, nil
}
