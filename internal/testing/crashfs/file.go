package crashfs

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"

	"example.com/nodup/vfs"
)

const sectorBytes = 512

// An inode is a file's content as programs see it, and as the disk has it.
type inode struct {
	cache, disk []byte
	dirty       map[int]bool // sectors
}

func resize(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	return append(b, make([]byte, size-len(b))...)
}

func (n *inode) write(p []byte, at int) {
	n.cache = resize(n.cache, max(len(n.cache), at+len(p)))
	copy(n.cache[at:], p)
	for sector := at / sectorBytes; sector*sectorBytes < at+len(p); sector++ {
		n.dirty[sector] = true
	}
}

// writeBack resizes the disk's copy of the file, and writes to it each dirty sector for which pick returns true.
func (n *inode) writeBack(size int, pick func() bool) {
	n.disk = resize(n.disk, size)
	for _, sector := range slices.Sorted(maps.Keys(n.dirty)) {
		from := sector * sectorBytes
		to := min((sector+1)*sectorBytes, size, len(n.cache))
		if from < to && pick() {
			copy(n.disk[from:to], n.cache[from:to])
		}
	}
	clear(n.dirty)
}

func (n *inode) losePower(random *rand.Rand) {
	size := len(n.disk)
	if grown := len(n.cache) - size; grown > 0 {
		size += random.IntN(grown + 1)
	} else if random.IntN(2) == 0 {
		size = len(n.cache)
	}
	kept := random.IntN(5) // in quarters, so that all and none are common
	n.writeBack(size, func() bool { return random.IntN(4) < kept })
	n.cache = bytes.Clone(n.disk)
}

type file struct {
	fs     *FS
	node   *inode
	flag   int
	offset int
	closed bool
}

// do runs an operation under the file system's lock.
func (f *file) do(operation func() error) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	return operation()
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do(func() error {
		n, err = bytes.NewReader(f.node.cache).ReadAt(p, at)
		return err
	})
	return n, err
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.do(func() error {
		n, err = f.write(p, int(at))
		return err
	})
	return n, err
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.do(func() error {
		if f.flag&os.O_APPEND != 0 {
			f.offset = len(f.node.cache)
		}
		n, err = f.write(p, f.offset)
		f.offset += n
		return err
	})
	return n, err
}

func (f *file) write(p []byte, at int) (int, error) {
	if f.flag&(os.O_WRONLY|os.O_RDWR) == 0 {
		return 0, fs.ErrPermission
	}
	err := f.fs.step()
	if f.fs.halted() {
		return 0, err
	}
	if err != nil {
		p = p[:f.fs.random.IntN(len(p)+1)]
	}
	f.node.write(p, at)
	return len(p), err
}

func (f *file) Size() (size int64, err error) {
	err = f.do(func() error {
		size = int64(len(f.node.cache))
		return nil
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.do(func() error {
		err := f.fs.step()
		if err == nil {
			f.node.cache = resize(f.node.cache, int(size))
		}
		return err
	})
}

func (f *file) Sync() error {
	return f.do(func() error {
		err := f.fs.step()
		if err == nil {
			f.node.writeBack(len(f.node.cache), func() bool { return true })
		} else if f.fs.fault == Glitch {
			clear(f.node.dirty)
		}
		return err
	})
}

func (*file) Evict(_, _ int64) {}

func (*file) NoReadAhead() {}

func (*file) Link() vfs.Link { return vfs.Named }

func (f *file) Close() error {
	return f.do(func() error {
		f.closed = true
		return nil
	})
}
