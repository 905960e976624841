package file

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"example.com/nodup/vfs"
)

// A tail is what an output holds past its last checkpoint. Most often it is
// ours, and the resumed run is about to produce it again. But it may have come
// from a pipe, or from someone else, and then nothing could bring it back.
//
// So recovery never cuts a tail off. It compares the tail with the lines that
// are produced, and leaves out those that are there already.
type tail struct {
	sinkPosition
	text        *bufio.Reader // the text from Matched up to whole
	whole, size int64         // the bytes from whole up to size are a torn write
	kept        int           // how many lines matched nothing
}

const sectorBytes = 512

func (s *Sink) openTail(last sinkPosition, size int64) (err error) {
	t := &tail{sinkPosition: last, size: size}
	rest := io.NewSectionReader(s.file, last.Length, size-last.Length)
	if err := s.rewrite(rest, last.Length); err != nil {
		return err
	}
	if s.codec != nil {
		t.whole = last.Length + s.codec.wholeFrames(rest)
	} else if t.whole, err = wholeLines(s.file, last.Length, size); err != nil {
		return err
	}
	text, err := s.codec.decompress(io.NewSectionReader(rest, 0, t.whole-last.Length))
	if err != nil {
		return err
	}
	t.text = bufio.NewReaderSize(text, 1<<20)
	if _, err := io.CopyN(io.Discard, t.text, last.Matched); err != nil {
		return fmt.Errorf("%s %w: %w", s.Path, ErrOutputChanged, err)
	}
	s.tail.Store(t)
	return nil
}

// rewrite makes the tail durable. A failed sync can leave pages that read well
// but will never reach the disk, unless they are written again.
func (s *Sink) rewrite(rest *io.SectionReader, at int64) error {
	f, err := s.FS.OpenFile(s.Path, os.O_WRONLY)
	if err != nil {
		return err
	}
	if _, err = io.CopyBuffer(io.NewOffsetWriter(f, at), rest, make([]byte, 1<<20)); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// wholeLines returns the offset at which the last whole line ends, before any hole. A hole is left by a power
// loss: a sector that never reached the disk reads as zeros, from the end of some earlier write to the end of the
// sector.
func wholeLines(f io.ReaderAt, from, size int64) (whole int64, err error) {
	r := bufio.NewReaderSize(io.NewSectionReader(f, from, size-from), 1<<20)
	buffer := make([]byte, sectorBytes)
	for whole = from; from < size; {
		sector := buffer[:min(sectorBytes-from%sectorBytes, size-from)]
		if _, err := io.ReadFull(r, sector); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(sector, '\n'); i >= 0 {
			whole = from + int64(i) + 1
		}
		if before := bytes.TrimRight(sector, "\x00"); len(before) < len(sector) && (len(before) == 0 || before[len(before)-1] == '\n') {
			break
		}
		from += int64(len(sector))
	}
	return whole, nil
}

// replay returns line if it must be written, and an empty slice if the tail has it already.
func (s *Sink) replay(line []byte) ([]byte, error) {
	if len(line) == 0 {
		return line, nil
	}
	t := s.tail.Load()
	stable := line[:s.Lines.Stable(line)]
	found, err := t.skipPast(stable, s.codec == nil)
	if err != nil {
		return nil, err
	}
	if !found {
		return line, s.closeTail(stable)
	}
	if _, err := t.text.Peek(1); err == io.EOF && t.whole == t.size {
		return line[:0], s.closeTail(nil)
	}
	return line[:0], nil
}

// skipPast moves past the next line that begins with stable, or to the end.
func (t *tail) skipPast(stable []byte, plain bool) (found bool, err error) {
	if len(stable) > t.text.Size() {
		t.text = bufio.NewReaderSize(t.text, 2*len(stable))
	}
	for !found {
		next, err := t.text.Peek(len(stable))
		if err != nil && err != io.EOF {
			return false, err
		}
		if found = bytes.Equal(next, stable); found {
			n, _ := t.text.Discard(len(stable) - 1)
			t.Matched += int64(n)
		} else if len(next) == 0 || plain && bytes.HasPrefix(stable, next) {
			t.whole -= int64(len(next)) // A record of several lines may be torn between two.
			return false, nil
		} else {
			t.kept++
		}
		if err := t.skipLine(); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (t *tail) skipLine() error {
	for {
		part, err := t.text.ReadSlice('\n')
		t.Matched += int64(len(part))
		if err == io.EOF {
			return nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// closeTail ends recovery, and removes a torn end so that whole lines can
// follow. next is the stable part of the line that will be written next, if any.
func (s *Sink) closeTail(next []byte) error {
	t := s.tail.Load()
	for _, err := t.text.Peek(1); next == nil && err == nil; _, err = t.text.Peek(1) {
		t.kept++
		if err := t.skipLine(); err != nil {
			return err
		}
	}
	if t.kept > 0 {
		s.Log.Warn(fmt.Sprintf("%s has lines from after the last checkpoint that this run did not begin with (%d); they are kept, and their events may repeat", s.Path, t.kept))
	}
	if t.whole < t.size {
		if err := s.setAside(io.NewSectionReader(s.file, t.whole, t.size-t.whole), next); err != nil {
			return err
		}
		if err := errors.Join(s.file.Truncate(t.whole), s.file.Sync()); err != nil {
			return err
		}
	}
	s.empty = t.whole == 0
	s.tail.Store(nil)
	return nil
}

// setAside saves a torn end in the state directory, unless it is the beginning of the next line.
func (s *Sink) setAside(torn *io.SectionReader, next []byte) error {
	start := make([]byte, min(torn.Size(), int64(len(next))+sectorBytes))
	if _, err := torn.ReadAt(start, 0); err != nil {
		return err
	}
	n := min(len(start), len(next))
	if n > 0 && bytes.Equal(start[:n], next[:n]) && torn.Size() == int64(len(start)) && !bytes.Contains(start[n:], []byte("\n")) {
		return nil
	}
	_, at, _ := torn.Outer()
	path := filepath.Join(s.StateDir, fmt.Sprintf("torn-%d-%08x", at, crc32.Checksum(start, castagnoli)))
	if err := vfs.WriteFile(s.FS, path, torn); err != nil {
		return err
	}
	s.Log.Warn(fmt.Sprintf("moved %d bytes of an unfinished write from the end of %s to %s", torn.Size(), s.Path, path))
	return nil
}
