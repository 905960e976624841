//go:build !unix

package vfs

// Link always returns Named, since on these systems an open file cannot lose its name.
func (osFile) Link() Link { return Named }
