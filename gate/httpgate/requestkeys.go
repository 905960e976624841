package httpgate

import (
	"context"
	"strings"

	"example.com/nodup/gate"
)

// requestKeys are the two records of a request with an idempotency key.
//
// The request's record is named by the key, method, target and body, and not by the caller. So that request runs once, whoever
// sends it. The caller's record is named by the key and the caller, and has the request for its fingerprint. So
// a caller who changes the request is refused, while callers who choose one key for different requests never meet.
type requestKeys struct {
	claims
	callerID    string
	fingerprint []byte
	v1Peeks     []gate.Request
	holds       bool

	// firstFingerprint is set after a conflict, if the ledger shows it.
	firstFingerprint []byte
	// inheritsUnknown is set if an attempt in format version 1 left its outcome unknown.
	inheritsUnknown bool
}

// callerOwner begins the owner of a caller's record. The request's ID follows, so copies
// of one request share the record, and only the request's record decides which of them runs.
const callerOwner = "caller of "

// CompanionOf returns the ID of the request that a pending record belongs to, if the record is not a
// request's own. An operator who settles or releases a request must do the same to its companions.
func CompanionOf(record gate.Record) (id string, ok bool) {
	return strings.CutPrefix(record.Owner, callerOwner)
}

// Apply implements [gate.Ledger] for the request's key.
func (k *requestKeys) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	return k.apply(ctx, requests[0], k.claim)
}

func (k *requestKeys) claim(ctx context.Context, ofRequest gate.Request) (gate.Reply, error) {
	ofCaller := ofRequest
	ofCaller.Key.ID = k.callerID
	ofCaller.Owner = callerOwner + ofRequest.Key.ID
	ofCaller.Fingerprint = k.fingerprint
	replies, err := k.send(ctx, append([]gate.Request{ofCaller, ofRequest}, k.v1Peeks...))
	if err != nil {
		return gate.Reply{}, err
	}
	callerReply, reply, v1Replies := replies[0], replies[1], replies[2:]
	// The caller's record comes first in every step, so that whoever finds the request's record
	// settled finds both settled.
	k.keep(ofCaller.Key, callerReply, true)
	k.keep(ofRequest.Key, reply, false)

	if callerReply.Status == gate.Conflict {
		return callerReply, k.explainConflict(ctx, ofCaller)
	}
	if reply.Status == gate.Completed {
		return k.decline(ctx, reply)
	}
	if reply.Status != gate.Acquired {
		return reply, nil // The caller's record may be the holder's too, so it stays.
	}
	if v1Reply, found := v1Answer(v1Replies); found {
		return k.decline(ctx, v1Reply)
	}
	if k.holds && !ofRequest.Peek {
		err = k.inherit(ctx, v1Replies)
	}
	return reply, err
}

// explainConflict releases the request's record, and reads the fingerprint that the caller's has.
func (k *requestKeys) explainConflict(ctx context.Context, ofCaller gate.Request) error {
	ofCaller.Peek = true
	replies, err := k.send(ctx, append(k.steps(gate.Request{Op: gate.Release}), ofCaller))
	if err != nil {
		return err
	}
	if record := replies[len(replies)-1].Record; record != nil {
		k.firstFingerprint = record.Fingerprint
	}
	return nil
}

// inherit takes over from a claim in format version 1 whose lease has lapsed. The request's record is held in
// its place, where an operator can find it, and the old one is released so that their decision stands.
func (k *requestKeys) inherit(ctx context.Context, v1Replies []gate.Reply) error {
	var releases []gate.Request
	for i, reply := range v1Replies {
		if reply.Record != nil {
			k.inheritsUnknown = true
			releases = append(releases, gate.Request{Op: gate.Release, Key: k.v1Peeks[i].Key, Token: reply.Record.Token})
		}
	}
	_, err := k.send(ctx, releases)
	return err
}
