package httpgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/vfs"
)

// A savedRequest is a quarantined request. Its texts are decoded as Latin-1, which keeps every byte
// and is what HTTP libraries expect.
type savedRequest struct {
	Version int         `json:"version"`
	Time    time.Time   `json:"time"`
	Method  string      `json:"method"`
	Target  string      `json:"target"`
	Headers [][2]string `json:"headers"`
	Body    []byte      `json:"body_base64"`
}

// describe returns the whole request as a line of JSON.
func (x *exchange) describe() ([]byte, error) {
	r := x.request
	s := savedRequest{1, time.Now().UTC(), r.Method, latin1(target(r)), [][2]string{{"Host", r.Host}}, append([]byte{}, x.body...)}
	for name, values := range r.Header {
		for _, value := range values {
			if name != "Content-Length" {
				s.Headers = append(s.Headers, [2]string{name, latin1(value)})
			}
		}
	}
	line, err := json.Marshal(s)
	return append(line, '\n'), err
}

func latin1(text string) string {
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// QuarantineFile returns a [gate.Options.Quarantine] that appends to path and syncs it. What the
// middleware gives it is the whole request as a line of JSON, credentials included, so only the
// file's owner may read it. The file is opened for each request, and may be moved away in between.
func QuarantineFile(path string) (func(context.Context, gate.Work, error) error, error) {
	var mu sync.Mutex
	return func(_ context.Context, work gate.Work, _ error) error {
		mu.Lock()
		defer mu.Unlock()
		return appendLine(path, work.Payload)
	}, appendLine(path, nil)
}

func appendLine(path string, line []byte) (err error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it cannot be synced", path)
	}
	if info.Mode().Perm()&0o077 != 0 {
		if err := f.Chmod(0o600); err != nil {
			return err
		}
	}
	// A crash may have left half a line, whose request was never answered. A newline keeps it apart from the next one.
	last := []byte{'\n'}
	if info.Size() == 0 {
		err = vfs.OS{}.SyncDir(filepath.Dir(path))
	} else {
		_, err = f.ReadAt(last, info.Size()-1)
		if last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	if err != nil {
		return err
	}
	if _, err := f.Write(line); err != nil {
		return err
	}
	return f.Sync()
}
