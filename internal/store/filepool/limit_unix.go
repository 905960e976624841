//go:build unix

package filepool

import "syscall"

// OpenFileLimit is the soft limit, which Go has raised to the hard one at the start.
func OpenFileLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 256
	}
	return int(min(limit.Cur, 1<<20))
}
