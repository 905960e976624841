package file

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"time"

	"example.com/nodup/internal/record/format"
)

// A place is how far a file has been consumed, and what tells that file from another.
type place struct {
	// ID is zero until a history has the place.
	ID    int64 `json:"id"`
	Input int64 `json:"input"`
	progress
	// Head is the checksum of the first HeadBytes of the file as it is on disk.
	Head      uint32 `json:"head"`
	HeadBytes int64  `json:"head_bytes"`
	Inode     uint64 `json:"inode,omitempty"`
	// Stamp changes with any write to the file. While it holds, the checksum need not be checked.
	Stamp     string `json:"stamp,omitempty"`
	Following bool   `json:"following,omitempty"`
	// Turn marks the followed file whose lines come next.
	Turn bool `json:"turn,omitempty"`
	// End describes the file when its end was reached, and is nil until then.
	End *fileEnd `json:"end,omitempty"`
}

func (p place) equals(q place) bool {
	if p.End != nil && q.End != nil && *p.End == *q.End {
		q.End = p.End
	}
	return p == q
}

// progress counts in a file's text, which is what is left after decompressing and transcoding.
type progress struct {
	Offset   int64  `json:"offset"`
	Lines    int64  `json:"lines"`
	Checksum uint32 `json:"checksum"`
}

func (p progress) plus(text []byte) progress {
	return progress{
		Offset:   p.Offset + int64(len(text)),
		Lines:    p.Lines + int64(bytes.Count(text, []byte("\n"))),
		Checksum: crc32.Update(p.Checksum, castagnoli, text),
	}
}

type fileEnd struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

func endOf(info os.FileInfo) *fileEnd { return &fileEnd{info.Size(), info.ModTime().UnixNano()} }

const headBytes = 4 << 10

func headChecksum(f io.ReaderAt, size int64) (uint32, int64, error) {
	sum := crc32.New(castagnoli)
	n, err := io.Copy(sum, io.NewSectionReader(f, 0, size))
	return sum.Sum32(), n, err
}

// identify notes what a file is like now.
func (p *place) identify(f *os.File, o format.Options) (err error) {
	p.Inode, p.Stamp = stamp(f, o)
	p.Head, p.HeadBytes, err = headChecksum(f, headBytes)
	return err
}

func stamp(f *os.File, o format.Options) (inode uint64, stamp string) {
	inode, size, changed := status(f)
	// Timestamps are coarse: a file that has just changed can change again unseen.
	if changed.IsZero() || time.Since(changed) < 2*time.Second {
		return inode, ""
	}
	return inode, fmt.Sprintf("%s %d %d %d", o.Name, inode, size, changed.UnixNano())
}

// A kinship is what a file is to the one that a place is in.
type kinship int

const (
	other     kinship = iota
	continued         // the same, at most appended to
	rewritten         // another with the very same bytes, which may be new events
	lineGrown         // the same, but what was taken for its last line has grown since
)

func (p *place) kinship(f *os.File, c *codec, o format.Options) (kinship, error) {
	if _, now := stamp(f, o); now != "" && now == p.Stamp {
		return continued, nil
	}
	info, err := f.Stat()
	if err != nil {
		return other, err
	}
	kin, err := p.compare(f, info.Size(), c, o)
	if now := endOf(info); kin == continued && p.End != nil && p.End.Size == now.Size && p.End.Modified != now.Modified {
		return rewritten, err
	}
	return kin, err
}

// compare goes by the content alone.
func (p *place) compare(f *os.File, size int64, c *codec, o format.Options) (kinship, error) {
	if p.Offset == 0 {
		if sum, n, err := headChecksum(f, p.HeadBytes); err != nil || n != p.HeadBytes || sum != p.Head {
			return other, err
		}
		return continued, nil
	}
	text, _, _, err := openText(io.NewSectionReader(f, 0, size), c, o)
	if err != nil {
		return other, err
	}
	var seen progress
	buffer, last := make([]byte, chunkBytes), byte('\n')
	for seen.Offset < p.Offset {
		piece := buffer[:min(chunkBytes, p.Offset-seen.Offset)]
		if _, err := io.ReadFull(text, piece); err != nil {
			// It is shorter, or damaged. Reading it from its start will report any fault.
			return other, nil
		}
		seen, last = seen.plus(piece), piece[len(piece)-1]
	}
	if seen != p.progress {
		return other, nil
	}
	if n, _ := io.ReadFull(text, buffer[:1]); n == 1 && last != '\n' && buffer[0] != '\n' && buffer[0] != '\r' {
		return lineGrown, nil
	}
	return continued, nil
}

func openText(raw io.Reader, c *codec, o format.Options) (text io.Reader, skipped int, verbatim bool, err error) {
	if raw, err = c.decompress(raw); err != nil {
		return nil, 0, false, err
	}
	text, skipped, verbatim, err = format.Text(raw, o)
	return text, skipped, verbatim && c == nil, err
}

// A start is what the beginning of a file shows.
type start struct {
	layout   *format.Layout // nil if the file has nothing in it
	skipped  int
	verbatim bool
}

func readStart(raw io.Reader, c *codec, o format.Options) (s start, err error) {
	in := input{options: o}
	if in.text, s.skipped, s.verbatim, err = openText(raw, c, o); err != nil {
		return s, err
	}
	for in.layout == nil && err == nil {
		_, err = in.fill(nil)
	}
	if s.layout = in.layout; s.layout != nil || errors.Is(err, io.EOF) {
		return s, nil
	}
	return s, err
}
