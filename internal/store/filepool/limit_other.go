//go:build !unix

package filepool

// OpenFileLimit returns a large number, since these systems set no limit.
func OpenFileLimit() int { return 1 << 20 }
