package job

import (
	"io"
	"slices"

	"example.com/nodup/internal/connector/file"
)

// LockOutputs keeps other jobs from the job's files, and from the others that the caller will write.
// It changes none of them, so a job that is refused one has done no harm to the rest.
func (j *Job) LockOutputs(locks *file.Locks, stdout io.Writer, others ...string) error {
	paths := others
	if !j.DryRun {
		paths = append(j.destinations(), others...)
	}
	if err := locks.Hold(slices.DeleteFunc(slices.Clone(paths), IsAddress)...); err != nil {
		return err
	}
	if slices.Contains(paths, file.Standard) {
		return locks.ShareStdout(stdout)
	}
	return nil
}
