package redis

import (
	"context"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/nodup/gate"
)

// Scan visits the record of every key that exists throughout the scan. It may visit a key twice.
func (l *Ledger) Scan(ctx context.Context, visit func(gate.Key, gate.Record) error) error {
	_, err := scan(ctx, l.client, "nodup:[0-9]*", Visitor{Lease: visit}.visit)
	return err
}

// Edit shows edit the record of each of keys, which must differ, and stores those that it reports as changed.
// Calls for different keys may be concurrent. If another writer comes between, edit is called again for that key.
func (l *Ledger) Edit(ctx context.Context, keys []gate.Key, edit func(i int, r *gate.Record, now time.Time) (changed bool)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, key := range keys {
		group.Go(func() error {
			return l.editOne(ctx, key, func(r *gate.Record, now time.Time) bool { return edit(i, r, now) })
		})
	}
	return group.Wait()
}

func (l *Ledger) editOne(ctx context.Context, key gate.Key, edit func(*gate.Record, time.Time) bool) error {
	for {
		found, now, err := l.read(ctx, keyOf(&gate.Request{Key: key}))
		if err != nil {
			return err
		}
		before := found[0]
		r, err := decodeRecord(before)
		if err != nil || !edit(&r, time.UnixMilli(now)) {
			return err
		}
		swapped, err := l.swap(ctx, []swap{{name: before.name, before: &before, after: encodeRecord(&r)}})
		if err != nil || swapped {
			return err
		}
	}
}

// parseLeaseName undoes keyOf.
func parseLeaseName(name string) (key gate.Key, ok bool) {
	rest, ours := strings.CutPrefix(name, "nodup:")
	number, rest, _ := strings.Cut(rest, ":")
	size, err := strconv.Atoi(number)
	if !ours || err != nil || size < 0 || size >= len(rest) || rest[size] != ':' {
		return key, false
	}
	return gate.Key{Namespace: rest[:size], ID: rest[size+1:]}, true
}

// These belong to the layout of a value, which is drawn in step.lua.
const (
	recordVersion                   = 1
	phaseHeld, phaseDone, phaseFree = 1, 2, 3
	tokenBytes, endBytes, sizeBytes = 7, 6, 2
)

func encodeRecord(r *gate.Record) *stored {
	phase := byte(phaseFree)
	if r.Done {
		phase = phaseDone
	} else if r.Owner != "" {
		phase = phaseHeld
	}
	value := []byte{recordVersion, phase}
	value = appendNumber(value, r.Token, tokenBytes)
	value = appendNumber(value, r.Until, endBytes)
	for _, text := range [][]byte{[]byte(r.Owner), r.Fingerprint} {
		value = appendNumber(value, int64(len(text)), sizeBytes)
		value = append(value, text...)
	}
	return &stored{value: string(value) + string(r.Result), expires: r.Expires()}
}

func appendNumber(data []byte, n int64, size int) []byte {
	return append(data, binary.BigEndian.AppendUint64(nil, uint64(n))[8-size:]...)
}

func decodeRecord(s stored) (r gate.Record, err error) {
	if s.value == "" {
		return r, nil
	}
	if token, err := strconv.ParseInt(s.value, 10, 64); err == nil {
		return gate.Record{Token: token, Done: true, Until: s.expires}, nil
	}
	f := fields{rest: []byte(s.value)}
	version := f.number(1)
	r.Done = f.number(1) == phaseDone
	r.Token = f.number(tokenBytes)
	r.Until = f.number(endBytes)
	r.Owner = string(f.take(f.number(sizeBytes)))
	r.Fingerprint = f.take(f.number(sizeBytes))
	r.Result = f.rest
	if r.Done {
		r.Until = s.expires
	}
	if version != recordVersion || f.short {
		return r, errForeignValue
	}
	return r, nil
}

// fields takes a value apart, from its start.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) take(size int64) []byte {
	if size > int64(len(f.rest)) {
		f.short = true
		return nil
	}
	field := f.rest[:size]
	f.rest = f.rest[size:]
	return field
}

func (f *fields) number(size int64) (n int64) {
	for _, b := range f.take(size) {
		n = n<<8 | int64(b)
	}
	return n
}
