package file

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// retireAfter is how long a rotated file must be quiet before we let it go:
	// its writers carry on in it until they reopen the name.
	retireAfter = time.Minute
	// recentBytes is how many of the last bytes read are kept. If the file no longer has them, it was truncated.
	recentBytes = 16 << 10
)

// pollInterval returns how long a follower waits between polls, given the number of followed files.
func pollInterval(files int) time.Duration {
	return max(20*time.Millisecond, time.Duration(files)*100*time.Microsecond)
}

var errTruncated = errors.New("truncated")

// A follower reads a file that grows. At the end it waits, and so returns
// io.EOF only when the file was rotated and left alone.
type follower struct {
	ctx      context.Context
	handle   *handle
	interval time.Duration
	// isFinal is set if the file was compressed after its rotation, and so cannot grow.
	isFinal bool
	// onGone is called once if the file can no longer be reached.
	onGone func()
	// copies lists the files that this one may have been copied to before it was truncated.
	copies func() []sibling
	// copyPath is the copy that is being read instead of the truncated file.
	copyPath string

	offset  int64
	recent  []byte      // the last bytes before offset
	checked fileEnd     // the file's size and time when recent was last found in it
	awaited *sizeSample // a size that reading has not reached yet

	reached atomic.Pointer[sizeSample] // the last size that reading has reached
	rotated atomic.Bool                // whether the name has passed to another file
	isGone  atomic.Bool                // whether it can no longer be reached, so that another file may have its inode
	drained atomic.Bool                // whether the end was reached since the rotation
}

// A sizeSample is the size of a file, measured at a certain time or just after it.
type sizeSample struct {
	at   time.Time
	size int64
}

// follow returns a follower that goes on from offset, and takes over file.
func (s *Source) follow(file *os.File, info os.FileInfo, offset int64) *follower {
	f := &follower{ctx: s.ctx, interval: pollInterval(len(s.Paths)), offset: offset, recent: make([]byte, min(offset, recentBytes))}
	_, _ = file.ReadAt(f.recent, offset-int64(len(f.recent))) // If this fails, the file counts as truncated.
	f.copies = func() []sibling { return slices.DeleteFunc(siblings(file.Name()), s.isInput) }
	f.handle = newHandle(s.handles, file, info)
	return f
}

// readUpTo returns a time before which all that was written has been read, or zero.
func (f *follower) readUpTo() time.Time {
	// A decompressor reads ahead, so how far it has come says nothing of the text.
	if l := f.reached.Load(); l != nil && !f.isFinal {
		return l.at
	}
	return time.Time{}
}

func (f *follower) Read(p []byte) (int, error) {
	for quiet := time.Duration(0); ; quiet += f.interval {
		rotated := f.rotated.Load()
		n, isAtEnd, err := f.poll(p)
		if errors.Is(err, errTruncated) {
			return f.readCopy(p)
		}
		if n > 0 || err != nil {
			return n, err
		}
		if f.isFinal && isAtEnd {
			return 0, io.EOF
		}
		f.drained.Store(rotated && isAtEnd)
		if !rotated {
			quiet = 0
		} else if quiet >= retireAfter && isAtEnd {
			return 0, io.EOF
		}
		select {
		case <-f.ctx.Done():
			return 0, f.ctx.Err()
		case <-time.After(f.interval):
		}
	}
}

// poll reads what the file has, without waiting.
func (f *follower) poll(p []byte) (n int, isAtEnd bool, err error) {
	now := sizeSample{at: time.Now(), size: f.offset}
	info, err := f.handle.stat()
	if errors.Is(err, errGone) {
		if !f.isGone.Swap(true) {
			f.onGone()
		}
		f.reached.Store(&now)
		return 0, true, nil
	} else if err != nil {
		return 0, false, err
	}
	now.size = info.Size()
	if now.size <= f.offset && *fileEndOf(info) == f.checked {
		f.reached.Store(&now)
		f.awaited = nil
		return 0, true, nil
	}
	// A sample is kept until reading has reached its size, so that time moves on even if we never catch up with
	// the file's end.
	if f.awaited != nil && f.offset >= f.awaited.size {
		f.reached.Store(f.awaited)
		f.awaited = nil
	}
	if f.awaited == nil {
		f.awaited = &now
	}
	err = f.handle.use(func(file *os.File) (err error) {
		n, err = f.readChecked(file, p)
		if err == nil {
			f.checked = *fileEndOf(info)
		}
		return err
	})
	return n, false, err
}

// readCopy reads the rest of a truncated file from the copy that a rotation made of it. Then it returns errTruncated.
func (f *follower) readCopy(p []byte) (int, error) {
	f.awaited = nil // That sample measured the content after the truncation.
	f.handle.pool.brief <- struct{}{}
	defer func() { <-f.handle.pool.brief }()
	if n := f.readFrom(f.copyPath, p); n > 0 {
		return n, nil
	}
	for _, c := range slices.Backward(f.copies()) {
		// An older log may begin with the same bytes, so files that were last written before our last check are
		// skipped.
		if c.info.ModTime().UnixNano() < f.checked.Modified || os.SameFile(c.info, f.handle.info) {
			continue
		}
		if n := f.readFrom(c.path, p); n > 0 {
			f.copyPath = c.path
			return n, nil
		}
	}
	return 0, errTruncated
}

// readFrom reads from the copy at path. It returns 0 unless that file has the recent bytes just before our offset.
func (f *follower) readFrom(path string, p []byte) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	n, _ := f.readChecked(file, p)
	return n
}

var checkBuffers = sync.Pool{New: func() any { return new([recentBytes]byte) }}

// readChecked reads at the follower's offset, and returns errTruncated if the recent bytes are no longer before
// it. So it also detects a file that was truncated and has grown past the offset again.
func (f *follower) readChecked(file *os.File, p []byte) (int, error) {
	n, err := file.ReadAt(p, f.offset)
	if err != nil && err != io.EOF {
		return 0, err
	}
	// The check comes after the read, so that what was read cannot be from other content.
	buffer := checkBuffers.Get().(*[recentBytes]byte)
	defer checkBuffers.Put(buffer)
	found, _ := file.ReadAt(buffer[:len(f.recent)], f.offset-int64(len(f.recent)))
	if !bytes.Equal(buffer[:found], f.recent) {
		return 0, errTruncated
	}
	f.offset += int64(n)
	f.recent = append(f.recent, p[max(0, n-recentBytes):n]...)
	f.recent = slices.Delete(f.recent, 0, max(0, len(f.recent)-recentBytes))
	return n, nil
}
