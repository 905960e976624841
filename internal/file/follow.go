package file

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

const (
	pollInterval = 20 * time.Millisecond
	// retireAfter is how long a rotated file must be quiet before we let it go:
	// its writers carry on in it until they reopen the name.
	retireAfter = time.Minute
	// recentBytes is how much of what was read must still be there, or the file was truncated.
	recentBytes = 16 << 10
)

var errTruncated = errors.New("truncated")

// A follower reads a file that grows. At the end it waits, and so returns
// io.EOF only when the file was rotated and left alone.
type follower struct {
	ctx           context.Context
	file          *os.File
	offset        int64
	recent, check []byte // the last bytes before offset, and room to read them again
	awaited       *look  // whose end has not been read

	rotated atomic.Bool          // whether the name has passed to another file
	reached atomic.Pointer[look] // the last look whose end has been read
	drained atomic.Bool          // whether it was reached since the rotation
}

// A look is how long a file was at some time, or later.
type look struct {
	at   time.Time
	size int64
}

// look takes a new one once the last one's end has been read, so that time moves on even if we never reach the file's end.
func (f *follower) look() error {
	if f.awaited != nil && f.offset < f.awaited.size {
		return nil
	}
	if f.awaited != nil {
		f.reached.Store(f.awaited)
	}
	at := time.Now()
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	f.awaited = &look{at: at, size: info.Size()}
	return nil
}

// readUpTo returns a time before which all that was written has been read, or zero.
func (f *follower) readUpTo() time.Time {
	if l := f.reached.Load(); l != nil {
		return l.at
	}
	return time.Time{}
}

func (f *follower) Read(p []byte) (int, error) {
	for quiet := time.Duration(0); ; quiet += pollInterval {
		rotated := f.rotated.Load()
		if err := f.look(); err != nil {
			return 0, err
		}
		n, err := f.file.ReadAt(p, f.offset)
		if err != nil && err != io.EOF {
			return 0, err
		}
		// Checked after the read, so that what was read cannot be from other content.
		if f.truncated() {
			return 0, errTruncated
		}
		if n > 0 {
			f.offset += int64(n)
			f.recent = append(f.recent, p[max(0, n-recentBytes):n]...)
			f.recent = slices.Delete(f.recent, 0, max(0, len(f.recent)-recentBytes))
			return n, nil
		}
		f.reached.Store(f.awaited)
		f.awaited = nil
		if f.drained.Store(rotated); !rotated {
			quiet = 0
		} else if quiet >= retireAfter {
			return 0, io.EOF
		}
		select {
		case <-f.ctx.Done():
			return 0, f.ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// truncated also sees a file that was truncated and has grown past our offset again.
func (f *follower) truncated() bool {
	f.check = slices.Grow(f.check[:0], len(f.recent))[:len(f.recent)]
	n, _ := f.file.ReadAt(f.check, f.offset-int64(len(f.recent)))
	return !bytes.Equal(f.check[:n], f.recent)
}

func newFollower(ctx context.Context, file *os.File, offset int64) *follower {
	f := &follower{ctx: ctx, file: file, offset: offset, recent: make([]byte, min(offset, recentBytes))}
	_, _ = file.ReadAt(f.recent, offset-int64(len(f.recent))) // If this fails, the file counts as truncated.
	return f
}
