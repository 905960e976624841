//go:build unix

package manifest

import (
	"errors"

	"golang.org/x/sys/unix"

	"example.com/nodup/vfs"
)

const hasLocks = true

func lockShared(file vfs.File) (locked bool) { return flock(file, unix.LOCK_SH) == nil }

func isLocked(file vfs.File) bool {
	err := flock(file, unix.LOCK_EX|unix.LOCK_NB)
	return errors.Is(err, unix.EWOULDBLOCK)
}

func flock(file vfs.File, how int) error {
	system, ok := file.(interface{ Fd() uintptr })
	if !ok {
		return errors.ErrUnsupported
	}
	for {
		err := unix.Flock(int(system.Fd()), how)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
