package file

import (
	"encoding/json"
	"hash/crc32"
	"io"
	"os"

	"example.com/nodup/vfs"
)

// A mark is a sink's position.
type mark struct {
	Path string `json:"path"`
	// Length is how much of the file is accounted for, and Checksum covers the end of that.
	Length   int64  `json:"length"`
	Checksum uint32 `json:"checksum"`
	// Open says that the file may go on with output of ours, of which Matched
	// bytes, once decompressed, are accounted for too.
	Open    bool  `json:"open,omitempty"`
	Matched int64 `json:"matched,omitempty"`
}

// HoldsOutput reports whether path is, by its content, the output that a sink's
// position is in: renamed, moved or copied. If nothing had been written by then,
// content cannot tell, and any file with something in it gets the answer unproven.
func HoldsOutput(fs vfs.FS, path string, position json.RawMessage, unproven bool) bool {
	var m mark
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
func (m mark) heldBy(fs vfs.FS, path string) bool {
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
