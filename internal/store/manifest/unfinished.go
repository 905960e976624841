package manifest

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"example.com/nodup/vfs"
)

// unfinishedName is a file that a directory has while a state is copied into it.
// Without it, a copy that was cut off in its first file would pass for a new state, which remembers no keys.
const unfinishedName = "UNFINISHED"

// MarkUnfinished creates dir if need be, and makes [Lock] refuse it until [MarkFinished].
func MarkUnfinished(disk vfs.FS, dir string) error {
	if err := disk.MkdirAll(dir); err != nil {
		return err
	}
	return vfs.WriteFile(disk, filepath.Join(dir, unfinishedName), strings.NewReader(""))
}

// MarkFinished durably undoes [MarkUnfinished].
func MarkFinished(disk vfs.FS, dir string) error {
	if err := disk.Remove(filepath.Join(dir, unfinishedName)); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

func checkFinished(disk vfs.FS, dir string) error {
	names, err := disk.List(dir)
	if slices.Contains(names, unfinishedName) {
		return errors.New("a backup or restore into it has not finished, so it lacks keys; if that was cut off, remove the directory and use another backup, or restore again")
	}
	return err
}
