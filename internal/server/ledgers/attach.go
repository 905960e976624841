package ledgers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/internal/support/delay"
	"example.com/nodup/redis"
	"example.com/nodup/vfs"
)

// A sharedLedger is a ledger in PostgreSQL or Redis.
type sharedLedger interface {
	Ledger
	Scan(ctx context.Context, visit func(gate.Key, gate.Record) error) error
	Edit(ctx context.Context, keys []gate.Key, edit func(i int, r *gate.Record, now time.Time) bool) error
	PlainKeys() plain.Store
}

// A Gate is an operator's access to a gate's keys, whether or not the gate runs. It is for one goroutine at a time.
//
// A directory is read without its lock. To change it, a Gate opens it or, if it is in use, asks the process that has it.
type Gate struct {
	options Options
	shared  sharedLedger // nil for a directory

	// ledger and edit change the keys. For a directory they are set when they are first needed.
	ledger Ledger
	edit   func(context.Context, Edit) ([]Outcome, error)
	view   *embedded.View // of a directory, until the next change
}

// Attach gives access to the keys that o names. If o names a directory, that must already hold a state.
func Attach(ctx context.Context, o Options) (*Gate, error) {
	if o.State != "" {
		if _, _, err := manifest.Peek(vfs.OS{}, o.State); err != nil {
			return nil, fmt.Errorf("read state %s: %w", o.State, err)
		}
	}
	return AttachOrCreate(ctx, o)
}

// AttachOrCreate is like [Attach], but accepts a missing directory, which the first change creates.
func AttachOrCreate(ctx context.Context, o Options) (*Gate, error) {
	g := &Gate{options: o}
	if o.State != "" {
		return g, nil
	}
	// An operator's command accepts any Redis. It is the running gate that refuses unsafe settings.
	o.AcceptEviction = redis.IsAddress(o.Store)
	o.AcceptNoPersistence = redis.IsAddress(o.Store)
	ledger, err := Open(ctx, o)
	if err != nil {
		return nil, err
	}
	g.shared = ledger.(sharedLedger)
	g.ledger = ledger
	g.edit = sharedEditor(g.shared).apply
	return g, nil
}

// startingTime is how long a gate that has locked its directory is given to open its socket.
const startingTime = 5 * time.Second

// prepareChange sets g.ledger and g.edit.
func (g *Gate) prepareChange(ctx context.Context) error {
	if err := g.closeView(); err != nil {
		return err
	}
	for end := time.Now().Add(startingTime); g.ledger == nil; {
		ledger, err := Open(ctx, g.options)
		if err == nil {
			g.ledger = ledger
			g.edit = localEditor(ledger.(*Local).Do).apply
			break
		}
		if !errors.Is(err, vfs.ErrLocked) {
			return err
		}
		client, dialErr := dialControl(g.options.State)
		if dialErr == nil {
			g.ledger = client
			g.edit = client.apply
			break
		}
		if time.Now().After(end) || !delay.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w, which takes no commands (%w); run this on its machine and as its user, or stop it first", err, dialErr)
		}
	}
	return nil
}

func (g *Gate) openView(ctx context.Context) (err error) {
	if g.view == nil {
		g.view, err = embedded.OpenView(ctx, nil, g.options.State)
	}
	return err
}

func (g *Gate) closeView() error {
	view := g.view
	if view == nil {
		return nil
	}
	g.view = nil
	return view.Close()
}

// Close closes the ledger and the view, if they are open.
func (g *Gate) Close() error {
	err := g.closeView()
	if g.ledger != nil {
		err = errors.Join(err, g.ledger.Close())
	}
	return err
}

// Apply implements [gate.Ledger].
func (g *Gate) Apply(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
	if err := g.prepareChange(ctx); err != nil {
		return nil, err
	}
	return g.ledger.Apply(ctx, requests)
}

// Scan visits every key that is held, completed or plain. In Redis it may visit some twice. visit must not call g.
func (g *Gate) Scan(ctx context.Context, visit func(Entry) error) error {
	visitLease := func(key gate.Key, r gate.Record) error {
		if isVacant(&r, time.Time{}) {
			return ctx.Err()
		}
		return errors.Join(visit(LeaseEntry(key, r)), ctx.Err())
	}
	visitPlain := func(key plain.Key, e plain.Entry) error {
		if key.DB >= plain.Databases {
			return ctx.Err() // The server keeps it for itself.
		}
		return errors.Join(visit(PlainEntry(key, e)), ctx.Err())
	}
	if g.shared != nil {
		if err := g.shared.Scan(ctx, visitLease); err != nil {
			return err
		}
		return g.shared.PlainKeys().Scan(ctx, visitPlain)
	}
	if err := g.openView(ctx); err != nil {
		return err
	}
	return g.view.Scan(visitLease, func(db uint8, name, value []byte, expires int64) error {
		return visitPlain(plain.Key{DB: db, Name: string(name)}, plain.Entry{Value: value, Expires: expires, Found: true})
	})
}

// Look returns what the gate knows of a key.
func (g *Gate) Look(ctx context.Context, name Name) (e Entry, found bool, err error) {
	edit := g.edit
	if g.shared == nil {
		if err := g.openView(ctx); err != nil {
			return e, false, err
		}
		edit = localEditor(func(_ context.Context, work func(*embedded.Tx)) error { return g.view.Use(work) }).apply
	}
	return singleOutcome(edit(ctx, Edit{Action: look, Entries: []Entry{{Name: name}}}))
}

// Forget makes a key new again, and returns what was known of it. Whoever holds its lease loses it.
func (g *Gate) Forget(ctx context.Context, name Name) (e Entry, found bool, err error) {
	if err := g.prepareChange(ctx); err != nil {
		return e, false, err
	}
	return singleOutcome(g.edit(ctx, Edit{Action: forget, Entries: []Entry{{Name: name}}}))
}

// singleOutcome unpacks the result of an edit of one key.
func singleOutcome(outcomes []Outcome, err error) (Entry, bool, error) {
	if err != nil {
		return Entry{}, false, err
	}
	return outcomes[0].Before, outcomes[0].Found, nil
}

// Add durably stores entries, whose names must differ. It leaves a key that the gate has already, and skips one that has expired.
func (g *Gate) Add(ctx context.Context, entries []Entry) ([]Outcome, error) {
	if err := g.prepareChange(ctx); err != nil {
		return nil, err
	}
	return g.edit(ctx, Edit{Action: add, Entries: entries})
}
