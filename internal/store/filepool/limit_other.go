//go:build !unix

package filepool

// OpenFileLimit stands in where the system sets no limit.
func OpenFileLimit() int { return 1 << 20 }
