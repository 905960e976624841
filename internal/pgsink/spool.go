package pgsink

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"example.com/nodup"
	"example.com/nodup/internal/manifest"
	"example.com/nodup/vfs"
)

// A spool is a file with the rows since the last checkpoint. Each checkpoint writes over the one before.
//
//	piece:  u32 size | u32 CRC-32C of the rows | row...
//	row:    byte 1 if it is a delete | uvarint len(key) | key | uvarint len(JSON) | JSON
type spool struct {
	file vfs.File
	size int64

	// The rows of the next piece, and their places by key.
	rows   [][]byte
	bytes  int
	places map[string]int
	sum    uint32
}

// An extent is the part of the spool that a checkpoint counts on.
type extent struct {
	Bytes int64 `json:"bytes"`
	// Checksum is that of the pieces' headers.
	Checksum uint32 `json:"checksum"`
}

const (
	spoolName        = "ROWS"
	pieceHeaderBytes = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *spool) open(fs vfs.FS, dir string) (err error) {
	if s.file, err = fs.OpenFile(filepath.Join(dir, spoolName), os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	s.places = map[string]int{}
	return fs.SyncDir(dir)
}

// add lets a row take the place of its key's last, if replace is set and that is still in memory.
func (s *spool) add(e *nodup.Event, replace bool) error {
	at, known := s.places[string(e.Key)]
	if !known {
		if at, s.rows = len(s.rows), append(s.rows, nil); replace {
			s.places[string(e.Key)] = at
		}
	}
	row := append(s.rows[at][:0], 0)
	if e.Change != nil && e.Change.Delete {
		row[0] = 1
	}
	for _, part := range [][]byte{e.Key, e.Record} {
		row = append(binary.AppendUvarint(row, uint64(len(part))), part...)
	}
	if s.rows[at], s.bytes = row, s.bytes+len(row)-len(s.rows[at]); s.bytes < gatherBytes {
		return nil
	}
	return s.writePiece()
}

func (s *spool) writePiece() error {
	piece := make([]byte, pieceHeaderBytes, pieceHeaderBytes+s.bytes)
	for _, row := range s.rows {
		piece = append(piece, row...)
	}
	binary.LittleEndian.PutUint32(piece, uint32(s.bytes))
	binary.LittleEndian.PutUint32(piece[4:], crc32.Checksum(piece[pieceHeaderBytes:], castagnoli))
	_, err := s.file.WriteAt(piece, s.size)
	clear(s.places)
	s.rows, s.bytes, s.size, s.sum = s.rows[:0], 0, s.size+int64(len(piece)), crc32.Update(s.sum, castagnoli, piece[:pieceHeaderBytes])
	return err
}

// end returns the extent of all that was added, and begins again.
func (s *spool) end() (e extent, err error) {
	if len(s.rows) > 0 {
		err = s.writePiece()
	}
	e, s.size, s.sum = extent{s.size, s.sum}, 0, 0
	if err == nil && e.Bytes > 0 {
		err = s.file.Truncate(e.Bytes)
	}
	return e, err
}

// each visits the pieces. Its error may come after the last, so a transaction must hold them all.
func (s *spool) each(e extent, visit func([]nodup.Event) error) error {
	damage := manifest.Damage(spoolName, "not the rows that the checkpoint names")
	r, sum := bufio.NewReader(io.NewSectionReader(s.file, 0, e.Bytes)), uint32(0)
	for left := e.Bytes; left > 0; {
		var header [pieceHeaderBytes]byte
		_, err := io.ReadFull(r, header[:])
		size := int64(binary.LittleEndian.Uint32(header[:]))
		if left -= pieceHeaderBytes + size; err != nil || left < 0 {
			return damage
		}
		piece := make([]byte, size)
		if _, err := io.ReadFull(r, piece); err != nil || crc32.Checksum(piece, castagnoli) != binary.LittleEndian.Uint32(header[4:]) {
			return damage
		}
		if err := visit(cutRows(piece)); err != nil {
			return err
		}
		sum = crc32.Update(sum, castagnoli, header[:])
	}
	if sum != e.Checksum {
		return damage
	}
	return nil
}

func cutRows(piece []byte) (events []nodup.Event) {
	next := func() []byte {
		size, n := binary.Uvarint(piece)
		part := piece[n:][:size]
		piece = piece[n+int(size):]
		return part
	}
	for len(piece) > 0 {
		change := &nodup.Change{Delete: piece[0] == 1}
		piece = piece[1:]
		events = append(events, nodup.Event{Key: next(), KeyMayBeBlank: true, Change: change})
		change.Row = next()
	}
	return events
}

func (s *spool) close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}
