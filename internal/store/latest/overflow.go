package latest

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"example.com/nodup"
)

const (
	// smallRowBytes is the size up to which a row is about as cheap to hold as its event.
	smallRowBytes = 512
	// spareBytes is how much more than its own size a batch may hold in rows from the store.
	spareBytes = 256 << 10
)

// An overflow bounds the rows that one batch takes from the store: those that it
// replaces, and those that complete its own. Past the bound they go to a temporary file.
//
// The store cannot tell when the batch has been written. So the file is unlinked, and is left for the garbage
// collector to close. That happens soon, because the large rows that pass through keep the collector running.
type overflow struct {
	mu   sync.Mutex
	room int64
	file *os.File
	size int64
	err  error
}

// begin prepares for the next batch. The previous batch keeps its file, if it has one.
func (o *overflow) begin(events []nodup.Event) {
	o.room = spareBytes
	o.file = nil
	o.size = 0
	for i := range events {
		e := &events[i]
		o.room += int64(len(e.Record))
		if e.Change != nil && cap(e.Change.Replaced) > smallRowBytes {
			// A change that is reused would otherwise keep the memory of the largest row that it ever had.
			e.Change.Replaced = nil
		}
	}
}

// moveOut takes a row out of memory if the batch has no room for it, and returns where it then is. Calls may overlap.
func (o *overflow) moveOut(row *[]byte) *io.SectionReader {
	if len(*row) <= smallRowBytes {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	size := int64(len(*row))
	if size <= o.room {
		o.room -= size
		return nil
	}
	if o.err == nil {
		o.err = o.write(*row)
	}
	*row = nil
	o.size += size
	return io.NewSectionReader(o.file, o.size-size, size)
}

func (o *overflow) write(row []byte) (err error) {
	if o.file == nil {
		if o.file, err = os.CreateTemp("", "nodup-"); err != nil {
			return err
		}
		if os.Remove(o.file.Name()) != nil { // Windows removes only a file that is closed.
			runtime.AddCleanup(o.file, func(name string) { _ = os.Remove(name) }, o.file.Name())
		}
	}
	_, err = o.file.Write(row)
	return err
}

// failure returns an error if any row could not be set aside. The batch must then not be written.
func (o *overflow) failure() error {
	if o.err != nil {
		return fmt.Errorf("set large rows aside in a temporary file: %w; free some space there, or name another directory in TMPDIR", o.err)
	}
	return nil
}
