// Package crashfs is a file system in memory that fails on request. Given one
// seed and one order of calls, it always does the same.
package crashfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/nodup/vfs"
)

// ErrInjected is the error of every operation that was made to fail.
var ErrInjected = errors.New("injected fault")

// A Fault is a way to fail.
type Fault int

const (
	// Halt fails an operation and all that follow, as when the process dies.
	Halt Fault = iota
	// Glitch fails one operation, as on a full disk. A sync that fails forgets
	// what it had to write, so the next one succeeds falsely, as on Linux.
	Glitch
)

// An FS implements [vfs.FS]. Every directory exists.
type FS struct {
	mu      sync.Mutex
	random  *rand.Rand
	names   map[string]*inode
	durable map[string]*inode
	changes []change // the edits that are in names, but not yet in durable
	locks   map[string]bool

	operations int
	failAt     int
	fault      Fault
}

// A change is one atomic edit of a directory. A rename has both names.
type change struct {
	remove, add string
	node        *inode
}

func (c change) apply(names map[string]*inode) {
	delete(names, c.remove)
	if c.add != "" {
		names[c.add] = c.node
	}
}

// New returns an empty file system.
func New(seed uint64) *FS {
	return &FS{
		random:  rand.New(rand.NewPCG(seed, 0)),
		names:   map[string]*inode{},
		durable: map[string]*inode{},
		locks:   map[string]bool{},
	}
}

// Operations counts the calls so far that could change the disk.
func (s *FS) Operations() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.operations
}

// Fail makes the nth call from now that could change the disk fail, counting from 1. A write that fails may write only
// a part of its bytes.
func (s *FS) Fail(n int, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failAt = s.operations + n
	s.fault = fault
}

// Restart ends a fault, as a new process on the same machine would find things.
func (s *FS) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failAt = 0
	clear(s.locks)
}

// LosePower restarts, keeping what was synced and a random part of the rest.
func (s *FS) LosePower() {
	s.Restart()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.changes {
		if s.random.IntN(2) == 0 {
			c.apply(s.durable)
		}
	}
	s.changes = nil
	s.names = maps.Clone(s.durable)
	for _, name := range slices.Sorted(maps.Keys(s.names)) {
		s.names[name].losePower(s.random)
	}
}

// step counts an operation and reports whether it must fail.
func (s *FS) step() error {
	s.operations++
	if s.operations == s.failAt || s.halted() {
		return ErrInjected
	}
	return nil
}

func (s *FS) halted() bool {
	return s.fault == Halt && s.failAt != 0 && s.operations > s.failAt
}

func (s *FS) edit(c change) {
	c.apply(s.names)
	s.changes = append(s.changes, c)
}

// OpenFile implements [vfs.FS].
func (s *FS) OpenFile(name string, flag int) (vfs.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		if err := s.step(); err != nil {
			return nil, err
		}
	}
	node := s.names[name]
	switch {
	case node == nil && flag&os.O_CREATE == 0:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case node == nil:
		node = &inode{dirty: map[int]bool{}}
		s.edit(change{add: name, node: node})
	case flag&os.O_EXCL != 0:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrExist}
	case flag&os.O_TRUNC != 0:
		node.cache = nil
	}
	return &file{fs: s, node: node, flag: flag}, nil
}

// Rename implements [vfs.FS].
func (s *FS) Rename(from, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.step(); err != nil {
		return err
	}
	if s.names[from] == nil {
		return &fs.PathError{Op: "change", Path: from, Err: fs.ErrNotExist}
	}
	s.edit(change{remove: from, add: to, node: s.names[from]})
	return nil
}

// Remove implements [vfs.FS].
func (s *FS) Remove(name string) error { return s.Rename(name, "") }

// MkdirAll implements [vfs.FS].
func (s *FS) MkdirAll(string) error { return nil }

// List implements [vfs.FS].
func (s *FS) List(dir string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	for name := range s.names {
		if filepath.Dir(name) == dir {
			names = append(names, filepath.Base(name))
		}
	}
	slices.Sort(names)
	return names, nil
}

// SyncDir implements [vfs.FS].
func (s *FS) SyncDir(dir string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.step(); err != nil {
		return err
	}
	s.changes = slices.DeleteFunc(s.changes, func(c change) bool {
		inside := filepath.Dir(max(c.add, c.remove)) == dir
		if inside {
			c.apply(s.durable)
		}
		return inside
	})
	return nil
}

// Lock implements [vfs.FS].
func (s *FS) Lock(name string) (io.Closer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks[name] {
		return nil, vfs.ErrLocked
	}
	s.locks[name] = true
	return lock{s, name}, nil
}

type lock struct {
	fs   *FS
	name string
}

func (l lock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locks, l.name)
	return nil
}
