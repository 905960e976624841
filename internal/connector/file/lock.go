package file

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/gofrs/flock"

	"example.com/nodup/vfs"
)

// Locks keep other jobs away from the files that one command writes, until they are released.
// The zero value holds none, and a nil Locks takes none.
//
// A file that exists is locked itself, so that all its names are covered. One that does not
// exist yet must not appear before it is written, so a hidden marker beside it is locked in its place.
// Each job takes its own lock before it looks for the other kind. Of two jobs, at least one therefore sees the other.
//
// Only a lock that another job holds is an error. Any other fault shows when the file is
// opened, or else means that the file system has no locks.
type Locks struct {
	mu      sync.Mutex
	files   map[string]*flock.Flock
	markers map[string]*flock.Flock
}

// Hold locks the files that these paths name now, and passes over streams and empty paths.
// A writer calls it again once it has created a file, and before it changes it.
func (l *Locks) Hold(paths ...string) error {
	for _, path := range paths {
		if path == "" || IsStream(path) {
			continue
		}
		if err := l.hold(path, (*flock.Flock).TryLock); err != nil {
			return err
		}
	}
	return nil
}

// Share is Hold for a file that other jobs may append to as well.
func (l *Locks) Share(path string) error { return l.hold(path, (*flock.Flock).TryRLock) }

// ShareStdout is Share for the file that the shell has sent standard output to, if it has.
func (l *Locks) ShareStdout(stdout io.Writer) error {
	f, ok := stdout.(*os.File)
	if !ok || runtime.GOOS == "windows" {
		return nil
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if l.Share(fmt.Sprint("/dev/fd/", f.Fd())) != nil {
		return heldByAnother("the file that standard output goes to")
	}
	return nil
}

// A tryLock is flock's method for an exclusive or a shared lock.
type tryLock func(*flock.Flock) (bool, error)

func (l *Locks) hold(name string, try tryLock) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.files == nil {
		l.files = map[string]*flock.Flock{}
		l.markers = map[string]*flock.Flock{}
	}
	if !l.take(realPath(name), try) {
		return heldByAnother(name)
	}
	return nil
}

func heldByAnother(name string) error {
	return fmt.Errorf("%s is %w, which is writing to it; stop that job, or name another output", name, vfs.ErrLocked)
}

// take reports false if another job holds path.
func (l *Locks) take(path string, try tryLock) bool {
	info, err := os.Stat(path)
	if err != nil || runtime.GOOS == "windows" { // On Windows, a lock on the file would bar our own writes.
		if !l.lockMarker(path, os.O_CREATE) {
			return false
		}
		info, err = os.Stat(path) // Another job may have created it meanwhile.
	}
	if err != nil || !info.Mode().IsRegular() || runtime.GOOS == "windows" {
		return true
	}
	if !l.lockFile(path, try) || !l.lockMarker(path, 0) {
		return false
	}
	l.removeMarker(path)
	return true
}

func (l *Locks) lockFile(path string, try tryLock) bool {
	for _, held := range l.files {
		if isOn(held, path) {
			return true
		}
	}
	if old := l.files[path]; old != nil {
		_ = old.Close() // Its file was rotated away or replaced.
		delete(l.files, path)
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	locked, err := try(lock)
	if locked {
		l.files[path] = lock
	}
	return locked || err != nil
}

// lockMarker locks the marker beside path, and reports false if another job holds it. It creates a missing marker
// only if flag has os.O_CREATE.
func (l *Locks) lockMarker(path string, flag int) bool {
	marker := filepath.Join(filepath.Dir(path), ".nodup-"+filepath.Base(path)+".lock")
	for l.markers[path] == nil {
		lock := flock.New(marker, flock.SetFlag(os.O_RDONLY|flag), flock.SetPermissions(0o644))
		locked, err := lock.TryLock()
		if !locked {
			return err != nil
		}
		if isOn(lock, marker) {
			l.markers[path] = lock
		} else {
			_ = lock.Close() // Its last holder has just removed it.
		}
	}
	return true
}

func (l *Locks) removeMarker(path string) {
	lock := l.markers[path]
	if lock == nil {
		return
	}
	// The name goes while the lock is held, so that nobody can lock a marker that is about to lose its name.
	removal := os.Remove(lock.Path())
	_ = lock.Close()
	if removal != nil {
		_ = os.Remove(lock.Path()) // Windows removes only a file that is closed.
	}
	delete(l.markers, path)
}

// Release lets go of every lock.
func (l *Locks) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path := range l.markers {
		l.removeMarker(path)
	}
	for _, lock := range l.files {
		_ = lock.Close() // The end of the process releases it too.
	}
	clear(l.files)
}

// isOn reports whether a lock is on the file that path names now.
func isOn(lock *flock.Flock, path string) bool {
	held, err := lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}

// realPath returns the absolute path with symbolic links resolved, whether or not the file exists yet.
func realPath(path string) string {
	const maxLinks = 40
	path, _ = filepath.Abs(path) // If this fails, so will opening it.
	for range maxLinks {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return path
}
