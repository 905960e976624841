package embedded

import (
	"os"

	"golang.org/x/sys/unix"

	"example.com/nodup/vfs"
)

// syncData syncs f with fdatasync, which saves the file system from also committing the modification time.
func syncData(f vfs.File) error {
	file, ok := f.(interface{ Fd() uintptr })
	if !ok {
		return f.Sync()
	}
	for {
		if err := unix.Fdatasync(int(file.Fd())); err != unix.EINTR {
			return os.NewSyscallError("sync the journal", err)
		}
	}
}
