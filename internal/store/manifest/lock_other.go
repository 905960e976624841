//go:build !unix

package manifest

import "example.com/nodup/vfs"

// hasLocks is false on these systems, because a manifest that a lease held open could not be replaced.
const hasLocks = false

func lockShared(vfs.File) (locked bool) { return false }

func isLocked(vfs.File) bool { return false }
