package ledgers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/httpgate"
)

// HeldWork is work that was claimed under [gate.HoldUnknown], and is neither completed nor released.
type HeldWork struct {
	gate.Hold
	// Key is the first of its keys. A webhook's delivery may have several.
	Key gate.Key

	own, companions []Entry
}

// Is reports whether name is the ID of one of w's keys, or the key that a proxy's client sent.
func (w *HeldWork) Is(name string) bool {
	return slices.ContainsFunc(w.own, func(e Entry) bool { return e.Key.ID == name || httpgate.HasKey(e.Key.ID, name) })
}

// Held lists the work that is held, oldest first. It includes work whose holder still counts as running.
func (g *Gate) Held(ctx context.Context) ([]*HeldWork, error) {
	byOwner := map[string]*HeldWork{}
	companions := map[gate.Key][]Entry{}
	err := g.Scan(ctx, func(e Entry) error {
		if id, ok := httpgate.CompanionOf(e.Record); ok {
			request := gate.Key{Namespace: e.Key.Namespace, ID: id}
			companions[request] = append(companions[request], e)
			return nil
		}
		hold, ok := e.Record.Hold(time.Now())
		if !ok {
			return nil
		}
		work := byOwner[e.Record.Owner]
		if work == nil {
			work = &HeldWork{Hold: hold, Key: e.Key}
			byOwner[e.Record.Owner] = work
		}
		work.Key.ID = min(work.Key.ID, e.Key.ID)
		work.own = append(work.own, e)
		return nil
	})
	for _, work := range byOwner {
		work.companions = companions[work.Key]
	}
	return slices.SortedFunc(maps.Values(byOwner), func(a, b *HeldWork) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Key.ID, b.Key.ID))
	}), err
}

var errNoLongerHeld = errors.New("it is no longer held; it has just been completed or released")

// Decide ends a hold by [gate.Complete], for work that was done, or by [gate.Release], for work that was not.
func (g *Gate) Decide(ctx context.Context, work *HeldWork, op gate.Op) error {
	// The listing went by this machine's clock, but only the ledger's can tell whether the holder has gone.
	replies, err := g.Apply(ctx, []gate.Request{{Op: gate.Claim, Peek: true, Key: work.Key, Owner: "operator", Lease: time.Millisecond}})
	if err != nil {
		return err
	}
	if replies[0].Status != gate.Pending {
		return errNoLongerHeld
	}
	if left := replies[0].RetryAfter - work.TTL; left > 0 {
		return fmt.Errorf("it may still be running; if its holder has died, try again in %v", left.Truncate(time.Second)+time.Second)
	}
	var requests []gate.Request
	for _, e := range slices.Concat(work.companions, work.own) {
		requests = append(requests, gate.Request{Op: op, Key: e.Key, Token: e.Record.Token, TTL: work.TTL})
	}
	replies, err = g.Apply(ctx, requests)
	if err == nil && replies[len(replies)-1].Status == gate.Lost {
		return errNoLongerHeld
	}
	return err
}
