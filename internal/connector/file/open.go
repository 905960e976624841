package file

import (
	"errors"
	"io"
	"os"
)

// OpenDecompressed opens a file, which is compressed if its name says so.
func OpenDecompressed(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	c, _ := codecFor(path)
	text, err := c.decompress(f)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{text, f}, nil
}
