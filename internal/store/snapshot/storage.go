package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"time"
)

// A storage holds objects under slash-separated names. Reads and lists must
// show every write and removal that has finished.
type storage interface {
	fmt.Stringer
	// put stores content durably, whole or not at all. It fails unless content has the digest.
	put(ctx context.Context, name string, content *io.SectionReader, digest string) error
	// get returns read's error, or [io/fs.ErrNotExist].
	get(ctx context.Context, name string, read func(io.Reader) error) error
	// list returns the objects directly in dir, which need not exist.
	list(ctx context.Context, dir string) ([]entry, error)
	// remove succeeds if the object is gone already.
	remove(ctx context.Context, name string) error
}

type entry struct {
	name     string // in full
	bytes    int64
	modified time.Time // by the storage's clock
}

func putBytes(ctx context.Context, s storage, name string, data []byte) error {
	sum := sha256.Sum256(data)
	return s.put(ctx, name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), hex.EncodeToString(sum[:]))
}

// copyDigest is [io.Copy], and returns the SHA-256 in hexadecimal too.
func copyDigest(w io.Writer, r io.Reader) (n int64, digest string, err error) {
	sum := sha256.New()
	n, err = io.Copy(io.MultiWriter(w, sum), r)
	return n, hex.EncodeToString(sum.Sum(nil)), err
}

const (
	// transfers is how many requests of one kind a repository makes at once.
	transfers = 4
	// requestTimeout keeps a stalled connection from holding its place for ever.
	requestTimeout = 5 * time.Minute
)

// A semaphore lets as many calls run at once as it has capacity.
type semaphore chan struct{}

func (g semaphore) do(ctx context.Context, call func(context.Context) error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return call(ctx)
}

// limited bounds the requests of all series together. Each kind of request has its own semaphore, so that a shard
// waiting to be restored does not queue behind uploads.
type limited struct {
	storage
	puts, gets, lists, removes semaphore
}

func limit(s storage) limited {
	return limited{s, make(semaphore, transfers), make(semaphore, transfers), make(semaphore, transfers), make(semaphore, transfers)}
}

func (l limited) put(ctx context.Context, name string, content *io.SectionReader, digest string) error {
	return l.puts.do(ctx, func(ctx context.Context) error { return l.storage.put(ctx, name, content, digest) })
}

func (l limited) get(ctx context.Context, name string, read func(io.Reader) error) error {
	return l.gets.do(ctx, func(ctx context.Context) error { return l.storage.get(ctx, name, read) })
}

func (l limited) list(ctx context.Context, dir string) (entries []entry, err error) {
	err = l.lists.do(ctx, func(ctx context.Context) error {
		entries, err = l.storage.list(ctx, dir)
		return err
	})
	return entries, err
}

func (l limited) remove(ctx context.Context, name string) error {
	return l.removes.do(ctx, func(ctx context.Context) error { return l.storage.remove(ctx, name) })
}
