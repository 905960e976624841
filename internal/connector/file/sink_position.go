package file

import (
	"encoding/json"
	"hash/crc32"
	"io"
	"os"

	"example.com/nodup/vfs"
)

// A sinkPosition is what a checkpoint records of an output file.
type sinkPosition struct {
	Path string `json:"path"`
	// Length is how many bytes of the file the checkpoint accounts for, and Checksum covers the last of those
	// bytes.
	Length   int64  `json:"length"`
	Checksum uint32 `json:"checksum"`
	// Open says that the run had not ended, so the file may have more of our output after Length. The checkpoint
	// also accounts for the first Matched bytes of that, counted after decompression.
	Open    bool  `json:"open,omitempty"`
	Matched int64 `json:"matched,omitempty"`
}

// HoldsOutput reports whether the file at path is, by its content, the output that a sink's position describes,
// even if it was renamed, moved or copied. If nothing had been written at that position, content cannot tell. The
// answer for any file that is not empty is then the value of unproven.
func HoldsOutput(fs vfs.FS, path string, position json.RawMessage, unproven bool) bool {
	var m sinkPosition
	if json.Unmarshal(position, &m) != nil || m.Path == "" || IsStream(path) {
		return false
	}
	if m.Length > 0 {
		return m.heldBy(fs, path)
	}
	f, err := fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	size, _ := f.Size()
	return size > 0 && unproven
}

// heldBy reports whether a file begins with what m accounts for.
func (m sinkPosition) heldBy(fs vfs.FS, path string) bool {
	f, err := fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return m.Length+m.Matched == 0
	}
	defer func() { _ = f.Close() }()
	sum, err := endChecksum(f, m.Length)
	return err == nil && sum == m.Checksum
}

func endChecksum(f io.ReaderAt, length int64) (uint32, error) {
	end := make([]byte, min(length, 4<<10))
	if n, err := f.ReadAt(end, length-int64(len(end))); n < len(end) {
		return 0, err
	}
	return crc32.Checksum(end, castagnoli), nil
}
