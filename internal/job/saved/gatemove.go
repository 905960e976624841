package saved

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9/logging"

	"example.com/nodup"
	"example.com/nodup/gate"
	"example.com/nodup/gate/embedded"
	"example.com/nodup/internal/server/ledgers"
	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/redis"
	"example.com/nodup/vfs"
)

type gateLine struct {
	GateKey
	exportEnd
}

// ExportGate writes all of a gate's keys.
func ExportGate(ctx context.Context, g *ledgers.Gate, out io.Writer) error {
	w := newExportWriter(out)
	if err := w.encoder.Encode(exportHeader{Version: exportVersion, Identity: embedded.Identity}); err != nil {
		return err
	}
	if err := g.Scan(ctx, func(e ledgers.Entry) error { return w.entry(NewGateKey(e)) }); err != nil {
		return err
	}
	return w.end()
}

// A GateImport adds keys to a gate, which may be running. A key that the gate has already
// stays as it is, so an import that has failed, or whose source has moved on, can be run again.
type GateImport struct {
	// Added, Present and Expired count the keys so far.
	Added, Present, Expired int64

	gate       *ledgers.Gate
	batch      map[ledgers.Name]ledgers.Entry
	batchBytes int
}

// NewGateImport prepares an import into the gate that o names. A missing directory is created by the first change.
func NewGateImport(ctx context.Context, o ledgers.Options) (*GateImport, error) {
	if o.State != "" && !IsGate(o.State) {
		_, _, err := manifest.Peek(vfs.OS{}, o.State)
		if err == nil {
			return nil, fmt.Errorf("%s is the state of a job, and these keys are for a gate; name the --state of nodup serve, or a new directory", o.State)
		}
		if !errors.Is(err, nodup.ErrNoState) {
			return nil, err
		}
	}
	g, err := ledgers.AttachOrCreate(ctx, o)
	if err != nil {
		return nil, err
	}
	return &GateImport{gate: g, batch: map[ledgers.Name]ledgers.Entry{}}, nil
}

// Close lets go of the gate.
func (i *GateImport) Close() error { return i.gate.Close() }

// FromExport reads an export for which IsGates is true.
func (i *GateImport) FromExport(ctx context.Context, export *Export) error {
	err := readEntries(ctx, export, func(line *gateLine) error {
		e, err := line.entry()
		if err != nil {
			return export.faultOfLine(err)
		}
		return i.add(ctx, e)
	})
	if err != nil {
		return err
	}
	return i.flush(ctx)
}

// FromRedis takes the strings of a live Redis whose names match pattern, and their expiries.
func (i *GateImport) FromRedis(ctx context.Context, url, password, pattern string) (redis.LeftOut, error) {
	logging.Disable() // The client would print to standard error what it also returns.
	left, err := redis.Copy(ctx, url, password, pattern, redis.Visitor{
		Lease: func(key gate.Key, r gate.Record) error { return i.add(ctx, ledgers.LeaseEntry(key, r)) },
		Plain: func(key plain.Key, e plain.Entry) error {
			if key.DB >= plain.Databases {
				return nil // It is a message between the servers of that store.
			}
			return i.add(ctx, ledgers.PlainEntry(key, e))
		},
	})
	if err != nil {
		return left, err
	}
	return left, i.flush(ctx)
}

// add queues an entry, and writes the batch once it is full. Batches are small, because a running gate's clients wait
// while each is written.
func (i *GateImport) add(ctx context.Context, e ledgers.Entry) error {
	const maxKeys, maxBytes = 2000, 4 << 20
	i.batch[e.Name] = e
	i.batchBytes += len(e.Key.ID) + len(e.Value) + len(e.Record.Result)
	if len(i.batch) < maxKeys && i.batchBytes < maxBytes {
		return nil
	}
	return i.flush(ctx)
}

func (i *GateImport) flush(ctx context.Context) error {
	outcomes, err := i.gate.Add(ctx, slices.Collect(maps.Values(i.batch)))
	if err != nil {
		return err
	}
	for _, o := range outcomes {
		switch {
		case o.Changed:
			i.Added++
		case o.Found:
			i.Present++
		default:
			i.Expired++
		}
	}
	clear(i.batch)
	i.batchBytes = 0
	return nil
}
