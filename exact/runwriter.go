package exact

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// A runWriter writes a run's filter and pages side by side. Only the fences take memory that grows with the run.
// Its buffered writers remember their first error, which finish returns.
type runWriter struct {
	run           *run
	filter, pages *bufio.Writer
	window        [pageBytes / 8]uint64 // the filter's words from block windowAt on
	windowAt      uint64
	page          [pageBytes]byte
	filled        int // bytes of page
	fences        []byte
}

const windowBlocks = pageBytes / filterBlockBytes

// writeRun creates the run that info describes from at most info.Entries
// entries, which fill adds in order, and loads it.
func (sh *shard) writeRun(info runInfo, folds uint, fill func(*runWriter) error) (*run, error) {
	f, err := sh.dir.create(info.name(sh.id))
	if err != nil {
		return nil, err
	}
	// The filter is a whole number of windows, which also keeps each page of the run within one page of the disk.
	info.FilterBlocks = (info.Entries/keysPerBlock/windowBlocks + 1) * windowBlocks
	bufferBytes := int(min(info.size(), runReadBytes))
	info.Entries = 0
	info.Checksum = 0
	w := &runWriter{
		run:    &run{runInfo: info, file: f, folds: folds},
		filter: bufio.NewWriterSize(io.NewOffsetWriter(f, 0), bufferBytes),
		pages:  bufio.NewWriterSize(io.NewOffsetWriter(f, info.pageOffset(0)), bufferBytes),
	}
	err = fill(w)
	if err == nil {
		err = w.finish()
	}
	if err == nil {
		err = w.run.load(folds)
	}
	if err != nil {
		f.release()
		return nil, err
	}
	return w.run, nil
}

func (w *runWriter) add(hash uint64, address int64) {
	block := filterBlock(hash, uint64(w.run.FilterBlocks))
	for block >= w.windowAt+windowBlocks {
		w.flushWindow()
	}
	a, b, c, d := pattern(hash)
	words := (*[4]uint64)(w.window[block%windowBlocks*4:])
	words[0] |= a
	words[1] |= b
	words[2] |= c
	words[3] |= d

	entry := w.page[w.filled:][:entryBytes]
	binary.LittleEndian.PutUint64(entry, hash>>ordinalBits)
	binary.LittleEndian.PutUint32(entry[6:], uint32((address-w.run.From)/blockAlign))
	w.filled += entryBytes
	if w.filled == pageEntries*entryBytes {
		w.flushPage()
	}
}

func (w *runWriter) flushWindow() {
	data := w.filter.AvailableBuffer()
	for _, word := range &w.window {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	w.run.Checksum = crc32.Update(w.run.Checksum, castagnoli, data)
	_, _ = w.filter.Write(data)
	clear(w.window[:])
	w.windowAt += windowBlocks
}

func (w *runWriter) flushPage() {
	clear(w.page[w.filled:])
	binary.LittleEndian.PutUint32(w.page[pageBytes-4:], pageChecksum(w.run.pages(), w.page[:]))
	_, _ = w.pages.Write(w.page[:])
	w.fences = binary.LittleEndian.AppendUint64(w.fences, page(w.page[:]).hash(0))
	w.run.Entries += int64(w.filled / entryBytes)
	w.filled = 0
}

func (w *runWriter) finish() error {
	for w.windowAt < uint64(w.run.FilterBlocks) {
		w.flushWindow()
	}
	if w.filled > 0 {
		w.flushPage()
	}
	w.run.Checksum = crc32.Update(w.run.Checksum, castagnoli, w.fences)
	_, _ = w.pages.Write(w.fences)
	return errors.Join(w.filter.Flush(), w.pages.Flush())
}
