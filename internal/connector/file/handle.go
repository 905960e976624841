package file

import (
	"errors"
	"os"
	"slices"
	"time"
)

// handles shares out the open files that followers may have. There can be more followers than the process may open files.
type handles struct {
	// kept has a token for each file that stays open, and brief for each that is open for one read.
	kept, brief chan struct{}
}

func newHandles(limit int) handles {
	return handles{kept: make(chan struct{}, limit), brief: make(chan struct{}, max(limit/16, 1))}
}

// A handle reaches one file, under whatever name it has by now. It keeps the file open
// if it can, since only then can the file be read after it was deleted. It is for one goroutine.
type handle struct {
	pool     handles
	path     string
	info     os.FileInfo
	file     *os.File // nil while it is closed
	lastRead time.Time
}

// closeAfter is how long a file must be quiet before it is closed so that another can be kept open.
const closeAfter = 10 * time.Second

// errGone means that a file was deleted, or moved out of its directory, while it was closed.
var errGone = errors.New("the file is gone")

// newHandle returns a handle that owns f, and closes f at once if no more files can be kept open.
func newHandle(pool handles, f *os.File, info os.FileInfo) *handle {
	h := &handle{pool: pool, path: f.Name(), info: info, lastRead: time.Now()}
	h.keepOrClose(f)
	return h
}

func (h *handle) keepOrClose(f *os.File) {
	select {
	case h.pool.kept <- struct{}{}:
		h.file = f
	default:
		_ = f.Close() // It was only read.
	}
}

func (h *handle) close() {
	if h.file != nil {
		_ = h.file.Close() // It was only read.
		h.file = nil
		<-h.pool.kept
	}
}

// stat describes the file as it is now.
func (h *handle) stat() (os.FileInfo, error) {
	if len(h.pool.kept) == cap(h.pool.kept) && time.Since(h.lastRead) > closeAfter {
		h.close()
	}
	if h.file != nil {
		return h.file.Stat()
	}
	info, err := os.Stat(h.path)
	if err == nil && os.SameFile(info, h.info) {
		return info, nil
	}
	if h.path == "" {
		return nil, errGone
	}
	h.pool.brief <- struct{}{}
	candidates := siblings(h.path)
	<-h.pool.brief
	i := slices.IndexFunc(candidates, func(c sibling) bool { return os.SameFile(c.info, h.info) })
	if i < 0 {
		h.path = ""
		return nil, errGone
	}
	h.path = candidates[i].path
	return candidates[i].info, nil
}

// use calls read with the open file. If the file has just been renamed, it does nothing, and the next call of stat
// finds the new name.
func (h *handle) use(read func(*os.File) error) error {
	h.lastRead = time.Now()
	if h.file != nil {
		return read(h.file)
	}
	h.pool.brief <- struct{}{}
	defer func() { <-h.pool.brief }()
	f, err := os.Open(h.path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil || !os.SameFile(info, h.info) {
		return errors.Join(err, f.Close())
	}
	defer h.keepOrClose(f)
	return read(f)
}
