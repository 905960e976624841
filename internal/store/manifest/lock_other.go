//go:build !unix

package manifest

import "example.com/nodup/vfs"

// hasLocks is false where a manifest that is open could not be replaced.
const hasLocks = false

func lockShared(vfs.File) (locked bool) { return false }

func isLocked(vfs.File) bool { return false }
