package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
)

// Lines is standard output as a destination, with a line of JSON for each entry.
type Lines struct{ Out io.Writer }

// Limits keeps the lines in order.
func (Lines) Limits() (batch, concurrency int) { return 1000, 1 }

func (Lines) String() string { return "standard output" }

// Send acknowledges entries once they are written, and synced if Out is a file.
func (l Lines) Send(ctx context.Context, entries []Entry) ([]Result, error) {
	var lines []byte
	for _, e := range entries {
		key, _ := json.Marshal(e.Key) // A string cannot fail.
		// In JSON a line break can only be white space.
		payload := bytes.ReplaceAll(bytes.ReplaceAll(e.Payload, []byte("\n"), nil), []byte("\r"), nil)
		lines = fmt.Appendf(lines, "{\"id\":%q,\"key\":%s,\"payload\":%s", e.ID, key, payload)
		if len(e.Headers) > 0 {
			headers, _ := json.Marshal(e.Headers) // Nor can these.
			lines = fmt.Appendf(lines, `,"headers":%s`, headers)
		}
		lines = append(lines, "}\n"...)
	}
	// A write to a pipe that nobody reads cannot be interrupted, so a relay that is stopping leaves it behind.
	written := make(chan error, 1)
	go func() { written <- l.write(lines) }()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-written:
		if err != nil {
			return nil, err
		}
		return slices.Repeat([]Result{{Verdict: Acknowledged}}, len(entries)), nil
	}
}

func (l Lines) write(lines []byte) error {
	if _, err := l.Out.Write(lines); err != nil {
		return err
	}
	if f, ok := l.Out.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return f.Sync()
		}
	}
	return nil
}
