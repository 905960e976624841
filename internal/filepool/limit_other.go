//go:build !unix

package filepool

// openFileLimit stands in where the system sets no limit.
func openFileLimit() int { return 1 << 20 }
