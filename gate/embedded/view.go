package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
	"example.com/nodup/gate"
	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

// A View is a private copy of a ledger, with all that was acknowledged before it was opened.
// It is for one goroutine at a time, and nothing that is done to it reaches the directory.
type View struct{ tx Tx }

// OpenView reads the ledger in dir, which may be in use. A nil fs is the operating system's.
func OpenView(ctx context.Context, fs vfs.FS, dir string) (*View, error) {
	for ctx.Err() == nil {
		v, err := tryView(orOS(fs), dir)
		if err != nil {
			return nil, fmt.Errorf("read state %s: %w", dir, err)
		}
		if v != nil {
			return v, nil
		}
	}
	return nil, ctx.Err()
}

// tryView returns a nil view if a checkpoint was written while it read, since the journal may then
// have been overwritten.
func tryView(fs vfs.FS, dir string) (*View, error) {
	_, position, err := manifest.Peek(fs, dir)
	if err != nil {
		return nil, err
	}
	last, err := parsePosition(position)
	if err != nil {
		return nil, err
	}
	groups, journalErr := readGroups(fs, dir, last)
	store, err := exact.Open(dir, exact.Options{MemoryBytes: 256 << 20, BufferBytes: bufferBytes, Scratch: true, FS: fs})
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(store.Position(), position) {
		return nil, store.Close()
	}
	v := &View{tx: Tx{store: store, group: newGroup(), clock: clock{micros: last.Micros}}}
	err = journalErr
	for i := 0; i < len(groups) && err == nil; i++ {
		err = v.tx.redo(groups[i])
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	v.tx.clock.tick(time.Now())
	return v, nil
}

// readGroups returns the journal's groups that follow a checkpoint.
func readGroups(fs vfs.FS, dir string, last ledgerCheckpoint) (groups [][]byte, err error) {
	if last.settled {
		return nil, nil
	}
	j := &journal{fs: fs, dir: dir, journalStart: last.Journal}
	err = j.replay(func(group []byte) error {
		groups = append(groups, bytes.Clone(group))
		return nil
	})
	return groups, err
}

// CopyJournal returns, by name, the files that a copy of the ledger in dir needs beside the checkpoint that has
// position. The ledger may be in use, so the result and the error count only if that checkpoint is still the last.
func CopyJournal(fs vfs.FS, dir string, position []byte) (map[string][]byte, error) {
	last, err := parsePosition(position)
	if err != nil || last.settled {
		return nil, err
	}
	groups, err := readGroups(orOS(fs), dir, last)
	if err != nil {
		return nil, err
	}
	var data []byte
	for _, group := range groups {
		data = append(data, group...)
		data = append(data, make([]byte, padded(int64(len(group)))-int64(len(group)))...)
	}
	// All the groups go in the file that is read first. Each file must be longer than its groups.
	end := make([]byte, sectorBytes)
	return map[string][]byte{
		journalNames[last.Journal.File]:   append(data, end...),
		journalNames[last.Journal.File^1]: end,
	}, nil
}

// Use calls work with the view's keys.
func (v *View) Use(work func(*Tx)) error {
	work(&v.tx)
	return v.tx.err
}

// Scan visits every key that has not expired, with its times by the machine's clock. What it shows is valid during the call.
func (v *View) Scan(lease func(gate.Key, gate.Record) error, plain func(space uint8, key, value []byte, expires int64) error) error {
	tx := &v.tx
	return tx.store.Scan(func(stored []byte, e *exact.Entry) error {
		if e.Stamp <= tx.Now() {
			return nil
		}
		key, ok := decodeKey(stored)
		if !ok {
			return fmt.Errorf("%w: a key cannot be read", nodup.ErrCorrupt)
		}
		if key.tag == plainTag {
			expires := e.Stamp
			if expires != Forever {
				expires -= 1 + tx.Skew()
			}
			return plain(key.space, key.name, e.Value, expires)
		}
		var r gate.Record
		if !decodeRecord(&r, e.Value) {
			return errRecord
		}
		r.Until -= tx.Skew()
		return lease(gate.Key{Namespace: string(key.namespace), ID: string(key.name)}, r)
	})
}

// Close lets go of the directory's files.
func (v *View) Close() error { return v.tx.store.Close() }
