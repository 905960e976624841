package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"example.com/nodup/internal/record/jsonscan"
)

var (
	errCutShort = errors.New("the input ends inside a JSON array or record; it may have been cut short")
	errTooLarge = errors.New("a record is larger than the limit")
)

// A documentReader reads a series of JSON values as JSON Lines. The elements of
// a top-level array are records, and so is any other top-level value.
type documentReader struct {
	in      *window
	decoder *json.Decoder
	scanner jsonscan.Scanner
	record  json.RawMessage

	out     bytes.Buffer
	outLine int
	err     error // due once out is drained
}

func newDocumentReader(ahead *lookahead, maxRecordBytes int) *documentReader {
	in := &window{lookahead: ahead, maxRecordBytes: maxRecordBytes, line: 1}
	return &documentReader{in: in, decoder: json.NewDecoder(in), outLine: 1}
}

// Read fills p with the records at hand, and waits for input only if there are none.
func (d *documentReader) Read(p []byte) (int, error) {
	for d.err == nil && (d.out.Len() == 0 || d.out.Len() < len(p) && d.recordAtHand()) {
		if err := d.step(); err != nil {
			d.err = d.explain(err)
		}
	}
	if d.out.Len() > 0 {
		return d.out.Read(p)
	}
	return 0, d.err
}

func (d *documentReader) recordAtHand() bool {
	rest := d.in.upcoming()
	end, err := d.scanner.Skip(rest)
	return err == nil && end < len(rest)
}

// step consumes one record, or one bracket of a top-level array.
func (d *documentReader) step() error {
	if !d.decoder.More() || !d.in.inArray && hasPrefix(bytes.TrimLeft(d.in.buf, spaces), "[") {
		token, err := d.decoder.Token()
		if err != nil {
			return err
		}
		d.in.inArray = token == json.Delim('[')
		d.in.advance(d.decoder.InputOffset())
		return nil
	}

	if err := d.decoder.Decode(&d.record); err != nil {
		return err
	}
	if len(d.record) > d.in.maxRecordBytes {
		return errTooLarge
	}
	d.in.advance(d.decoder.InputOffset())
	// Blank lines give each record the line number that it has in the input.
	for line := d.in.line - countLines(d.record); d.outLine < line; d.outLine++ {
		d.out.WriteByte('\n')
	}
	if !bytes.ContainsAny(d.record, "\r\n") {
		d.out.Write(d.record)
	} else if err := json.Compact(&d.out, d.record); err != nil {
		return err
	}
	d.outLine++
	return d.out.WriteByte('\n')
}

// explain adds the line to an error in the document, and passes others on.
func (d *documentReader) explain(err error) error {
	rest := d.in.upcoming()
	line := d.in.line + countLines(d.in.buf[:len(d.in.buf)-len(rest)])
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		// The decoder's offsets are unreliable once it has returned tokens.
		_, inRecord := d.scanner.Skip(rest)
		if syntax, ok := errors.AsType[*jsonscan.SyntaxError](inRecord); ok && syntax.Found != "" {
			return fmt.Errorf("line %d: invalid JSON: %s", line+countLines(rest[:syntax.Offset]), syntax.Cause())
		}
		return fmt.Errorf("line %d: invalid JSON: %w", line, err)
	}
	switch {
	case errors.Is(err, errTooLarge):
		return fmt.Errorf("line %d: %w of %d bytes", line, err, d.in.maxRecordBytes)
	case errors.Is(err, errCutShort):
		return fmt.Errorf("line %d: %w", line, err)
	}
	return err
}

// A window feeds a json.Decoder, and keeps in buf what the decoder has not yet
// consumed, in order to count its lines and to bound it.
type window struct {
	*lookahead
	maxRecordBytes int
	offset         int64 // of buf in the input
	line           int   // of buf's first byte
	fed            int   // how much of buf the decoder has read
	inArray        bool
}

func (w *window) Read(p []byte) (int, error) {
	for w.fed == len(w.buf) {
		// The slack is for the whitespace before a record.
		if len(w.buf) > w.maxRecordBytes+readBytes {
			return 0, errTooLarge
		}
		if w.fill() {
			continue
		}
		// Given EOF, the decoder would take the first digits of a number for all of it.
		if errors.Is(w.err, io.EOF) && (w.inArray || hasPrefix(w.upcoming(), "{")) {
			return 0, errCutShort
		}
		return 0, w.err
	}
	n := copy(p, w.buf[w.fed:])
	w.fed += n
	return n, nil
}

// advance drops what lies before offset.
func (w *window) advance(offset int64) {
	n := int(offset - w.offset)
	w.line += countLines(w.buf[:n])
	w.buf = w.buf[n:]
	w.fed = w.fed - n
	w.offset = offset
}

// upcoming returns the bytes at hand from the start of the next record.
func (w *window) upcoming() []byte {
	rest := bytes.TrimLeft(w.buf, spaces)
	if w.inArray {
		rest = bytes.TrimLeft(bytes.TrimPrefix(rest, []byte(",")), spaces)
	}
	return rest
}
