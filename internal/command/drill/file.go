package drill

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/nodup/internal/support/delay"
)

type fileInput struct {
	file *os.File
	text []byte
}

func (t *trial) newFileInput() (input, string, error) {
	f, err := os.Create(filepath.Join(t.dir, "in.jsonl"))
	if err != nil {
		return nil, "", err
	}
	t.removers = append(t.removers, func(context.Context) error { return f.Close() })
	return &fileInput{file: f}, f.Name(), nil
}

func (f *fileInput) write(_ context.Context, events []event) error {
	f.text = f.text[:0]
	for _, e := range events {
		f.text = append(append(f.text, e.line...), '\n')
	}
	_, err := f.file.Write(f.text)
	return err
}

// A fileOutput fails by a limit on the size of files, which the pipeline has from its start.
type fileOutput struct {
	path    string
	limit   int64
	offset  int64 // after the last whole line that was polled
	buffer  *bufio.Reader
	serials *serialReader
}

func (t *trial) newFileOutput() (output, string) {
	if t.scenario == FailingSink {
		t.fileLimit = t.Events * eventBytes * 3 / 10 / 512 * 512
	}
	path := filepath.Join(t.dir, "out.jsonl")
	return &fileOutput{path: path, limit: t.fileLimit, buffer: bufio.NewReaderSize(nil, 256<<10), serials: newSerialReader()}, path
}

func (f *fileOutput) poll(ctx context.Context, visit func(int64)) error {
	before := f.offset
	_, err := f.read(visit)
	if f.offset == before {
		delay.Sleep(ctx, pollTime) // The caller checks ctx.
	}
	return err
}

func (f *fileOutput) readAll(_ context.Context, visit func(int64)) error {
	f.offset = 0
	rest, err := f.read(visit)
	if len(rest) > 0 {
		visit(f.serials.read(rest))
	}
	return err
}

// read shows the whole lines from the offset on, or from the start if the file has shrunk, and returns what follows them.
func (f *fileOutput) read(visit func(int64)) (rest []byte, err error) {
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // It was only read.
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() < f.offset {
		f.offset = 0
	}
	f.buffer.Reset(io.NewSectionReader(file, f.offset, info.Size()-f.offset))
	for {
		line, err := f.buffer.ReadSlice('\n')
		if err == io.EOF {
			return line, nil
		} else if err != nil && err != bufio.ErrBufferFull { // So long a line is no event.
			return nil, err
		}
		f.offset += int64(len(line))
		if len(bytes.TrimSpace(line)) > 0 {
			visit(f.serials.read(line))
		}
	}
}

func (*fileOutput) fail(context.Context) error { return nil }
func (*fileOutput) mend(context.Context) error { return nil }

func (f *fileOutput) struck(context.Context) (bool, error) {
	info, err := os.Stat(f.path)
	return err == nil && info.Size() >= f.limit, nil
}
