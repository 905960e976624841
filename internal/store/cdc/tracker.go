// Package cdc applies the rules of a change stream that go by a record's
// neighbours, around any store: it keeps servers apart, gives a tombstone the
// verdict of its delete, and tells a change that recurs from one that is redelivered.
package cdc

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/zeebo/xxh3"

	"example.com/nodup"
	"example.com/nodup/internal/store/conflict"
)

// Options say what kind of job a [Tracker] works for.
type Options struct {
	// KeepFirst is for a job that drops redelivered changes, rather than keeping rows.
	KeepFirst bool
	// Shared says that other jobs use the same keys, so that no server can be the first.
	Shared bool
}

// A Tracker follows one stream, or one shard of it. Call Before and After around each decision of the store.
type Tracker struct {
	Options
	memo   Memo
	recent recent
}

// A Memo is what a tracker must remember across runs. Its JSON is about 2 KB at most, so that it fits beside a Kafka offset.
type Memo struct {
	// Server is the digest of the first server's name. The keys of its changes leave the name out.
	Server uint64 `json:"server,omitempty"`
	// Current says that the store has never had a change under its [nodup.Capture.FormerKey].
	Current bool `json:"current,omitempty"`
	// Deletes are those that were not passed on, and whose tombstones are still to come.
	Deletes numbers `json:"deletes,omitempty"`
	// Steps are the newest steps of [recent].
	Steps numbers `json:"steps,omitempty"`
}

// numbers are written as base64, which is half the size of a JSON array.
type numbers []uint64

func (n numbers) MarshalJSON() ([]byte, error) {
	data, err := binary.Append(nil, binary.BigEndian, []uint64(n))
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

func (n *numbers) UnmarshalJSON(text []byte) error {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil {
		return err
	}
	*n = make(numbers, len(data)/8)
	_, err := binary.Decode(data, binary.BigEndian, []uint64(*n))
	return err
}

// NewTracker resumes at memo, which may be nil. isEmpty says that the store has never had a key.
func NewTracker(o Options, memo *Memo, isEmpty bool) *Tracker {
	t := &Tracker{Options: o, memo: Memo{Current: isEmpty}}
	if memo != nil {
		t.memo = *memo
		t.memo.Deletes = slices.Clone(memo.Deletes)
		t.recent.restore(memo.Steps)
	}
	return t
}

// Memo returns a copy of what t must remember.
func (t *Tracker) Memo() *Memo {
	memo := t.memo
	memo.Deletes = slices.Clone(memo.Deletes)
	memo.Steps = t.recent.save()
	return &memo
}

func captureOf(e *nodup.Event) *nodup.Capture {
	if e.Change == nil || e.Verdict == nodup.Invalid {
		return nil
	}
	return e.Change.Capture
}

// Before gives events the keys that the store knows them by. store may be nil if it cannot be asked.
func (t *Tracker) Before(events []nodup.Event, store nodup.Recaller) error {
	for i := range events {
		e := &events[i]
		c := captureOf(e)
		if c == nil || e.Judged {
			continue
		}
		if !t.isFirstServer(c.Server) {
			plain := conflict.Key(e.Key)
			values := e.Key[:len(e.Key)-len(plain)]
			e.Key = slices.Concat(values, nodup.AppendKeyStructure(nil, append([]byte("@"), c.Server...)), plain)
			continue
		}
		if c.FormerKey == nil || t.memo.Current || store == nil {
			continue
		}
		_, found, err := store.Recall(c.FormerKey)
		if err != nil {
			return err
		}
		if found {
			e.Key = c.FormerKey
		}
	}
	return nil
}

// isFirstServer reports whether name is the first server that the stream has shown, or is empty. It remembers the
// first name that it is given.
func (t *Tracker) isFirstServer(name []byte) bool {
	if len(name) == 0 {
		return true
	}
	if t.Shared {
		return false
	}
	digest := xxh3.Hash(name)
	if t.memo.Server == 0 {
		t.memo.Server = digest
	}
	return t.memo.Server == digest
}

// TableOf returns the beginning of a change's key that names its table, and its server unless that is the first.
func TableOf(key []byte) []byte {
	parts := 3
	// No other key begins with a structure, since the name of a database is text.
	if nodup.BeginsWithStructure(key) {
		parts++
	}
	var room [128]byte
	rest := key
	for range parts {
		_, rest, _ = nodup.CutKeyPart(room[:0], rest)
	}
	return key[:len(key)-len(rest)]
}

// After corrects the verdicts that the store has given.
func (t *Tracker) After(events []nodup.Event) {
	if !t.KeepFirst {
		return
	}
	for i := range events {
		e := &events[i]
		if c := captureOf(e); c != nil {
			t.recent.observe(e)
			t.pairTombstone(e, c.Op)
		}
		e.Change = nil // What is passed on is the record.
	}
}
