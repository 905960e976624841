package file

import (
	"errors"
	"io"

	"example.com/nodup/vfs"
)

// WriteWhole makes data the content of a file, compressed if its name says so, or writes it to a stream.
func WriteWhole(path string, data []byte, stdout io.Writer, locks *Locks) error {
	s := &Sink{Path: path, Stdout: stdout, Locks: locks, FS: vfs.OS{}}
	err := s.Open(nil)
	if err == nil {
		err = s.emit(data)
	}
	return errors.Join(err, s.Close())
}
