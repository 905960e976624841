// Package keyed runs a rule of your own over events, with a value and timers
// for each key. Both are checkpointed with the rest of a [nodup.Pipeline].
//
// Values live on disk. Pending timers also live in memory, and are read when a Process opens.
package keyed

import (
	"cmp"
	"errors"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
)

// A Handler is a rule. Its calls never overlap. An error stops the run, which
// then resumes at its last checkpoint.
type Handler interface {
	// OnEvent is given each valid event, in order. It may set the Verdict, which is only counted.
	OnEvent(k *Key, e *nodup.Event) error
	// OnTimer is called once a timer's time has come: timers of one domain in
	// order of time, and before any event that comes after.
	OnTimer(k *Key, t Timer) error
}

// A Process is a [nodup.Processor] that calls a Handler.
type Process struct {
	store   *exact.Store
	handler Handler
	timers  timers
	key     Key
}

var _ nodup.Processor = (*Process)(nil)

// The first byte of a key in the store says what it is.
const (
	valueTag = iota // The user's key follows it.
	timerTag        // A slot number follows it.
	slotsTag        // It is a whole key, whose entry holds the number of slots.
)

// Open opens the process's state in dir, as [exact.Open] does. Its values
// are kept until they are cleared, so o.Horizon does not apply.
func Open(dir string, handler Handler, o exact.Options) (*Process, error) {
	store, err := exact.Open(dir, o)
	if err != nil {
		return nil, err
	}
	p := &Process{store: store, handler: handler}
	p.key.process = p
	if err := p.timers.load(store); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return p, nil
}

// Prepare implements [nodup.State].
func (p *Process) Prepare() (nodup.Commit, error) { return p.store.Prepare() }

// Position implements [nodup.State].
func (p *Process) Position() []byte { return p.store.Position() }

// Close releases the store. Whatever has changed since the last checkpoint is forgotten.
func (p *Process) Close() error { return p.store.Close() }

// Process implements [nodup.Processor]. When the input ends, so does event
// time: its pending timers fire. Those in processing time wait for a later run.
func (p *Process) Process(b *nodup.Batch) error {
	p.key.batch = b
	p.key.watermark = b.Watermark.UnixMilli()
	if err := p.fire(ProcessingTime, cmp.Or(b.CaughtUp, b.Now).UnixMilli()); err != nil {
		return err
	}
	for i := range b.Events {
		e := &b.Events[i]
		if !e.NeedsVerdict() {
			b.Output = append(b.Output, *e)
			continue
		}
		p.key.watermark = b.Watermark.UnixMilli() + e.Advance
		if err := p.fire(EventTime, p.key.watermark); err != nil {
			return err
		}
		if err := p.call(e.Key, func() error { return p.handler.OnEvent(&p.key, e) }); err != nil {
			return err
		}
	}
	until := p.key.watermark
	if b.End {
		// Time goes only as far as the last pending timer, or a timer that repeats would never stop.
		until = p.timers.latest(EventTime)
	}
	if err := p.fire(EventTime, until); err != nil {
		return err
	}
	return p.store.Update(nil, nil) // An empty update lets the store reclaim space.
}

// fire calls the timers that are due.
func (p *Process) fire(domain Domain, now int64) error {
	for {
		t, due := p.timers.due(domain, now)
		if !due {
			return nil
		}
		if err := p.timers.remove(p.store, t); err != nil {
			return err
		}
		if domain == EventTime {
			// The watermark is behind a due timer only at the end of the input.
			p.key.watermark = max(p.key.watermark, t.at)
		}
		timer := Timer{domain, time.UnixMilli(t.at).UTC()}
		if err := p.call([]byte(t.key), func() error { return p.handler.OnTimer(&p.key, timer) }); err != nil {
			return err
		}
	}
}

// call loads a key's value, runs handle, and stores the value if handle has changed it.
func (p *Process) call(key []byte, handle func() error) error {
	k := &p.key
	k.tagged = append(append(k.tagged[:0], valueTag), key...)
	entry, found, err := p.store.Get(k.tagged)
	if err != nil {
		return err
	}
	k.value = append(k.value[:0], entry.Value...)
	k.present = found
	k.changed = false
	k.err = nil
	if err := handle(); err != nil || k.err != nil || !k.changed {
		return errors.Join(err, k.err)
	}
	if !k.present {
		return p.store.Put(k.tagged, exact.Entry{Stamp: exact.Deleted})
	}
	return p.store.Put(k.tagged, exact.Entry{Stamp: exact.Forever, Value: k.value})
}

// A Key is a handler's view of one key. It and its slices are valid during one call.
type Key struct {
	process          *Process
	batch            *nodup.Batch
	watermark        int64
	tagged, value    []byte
	present, changed bool
	err              error
}

// Bytes returns the key itself.
func (k *Key) Bytes() []byte { return k.tagged[1:] }

// Value returns the key's value, if it has one.
func (k *Key) Value() (value []byte, ok bool) { return k.value, k.present }

// SetValue stores a copy of value.
func (k *Key) SetValue(value []byte) {
	k.value = append(k.value[:0], value...)
	k.present = true
	k.changed = true
}

// Clear removes the value. Timers stay.
func (k *Key) Clear() {
	k.value = k.value[:0]
	k.present = false
	k.changed = true
}

// Now is the present in a domain. In event time that is the watermark, or the zero time if there is none.
func (k *Key) Now(domain Domain) time.Time {
	if domain == EventTime {
		return time.UnixMilli(k.watermark).UTC()
	}
	return k.batch.Now
}

// SetTimer asks for a call of OnTimer. It does nothing if the key has that timer already.
func (k *Key) SetTimer(t Timer) {
	k.err = errors.Join(k.err, k.process.timers.add(k.process.store, k.timerID(t)))
}

// CancelTimer removes a pending timer. It does nothing if the key has no such timer.
func (k *Key) CancelTimer(t Timer) {
	k.err = errors.Join(k.err, k.process.timers.remove(k.process.store, k.timerID(t)))
}

func (k *Key) timerID(t Timer) timerID { return timerID{t.Domain, t.At.UnixMilli(), string(k.Bytes())} }

// Emit sends a copy of record to the sinks, as a Unique event.
func (k *Key) Emit(record []byte) { k.batch.Emit(record) }
