package filepool_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"example.com/nodup/internal/store/filepool"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/internal/testing/testenv"
)

const create = os.O_RDWR | os.O_CREATE | os.O_EXCL

func TestManyFilesShareFewHandles(t *testing.T) {
	fs, pool := crashfs.New(0), filepool.New(3)
	var users sync.WaitGroup
	for number := range 20 {
		f, err := pool.Open(fs, fmt.Sprint(number), create)
		testenv.Check(t, err)
		users.Go(func() {
			got := make([]byte, 1)
			for offset := range int64(200) {
				_, writing := f.WriteAt([]byte{byte(number)}, offset)
				_, reading := f.ReadAt(got, offset/2)
				if writing != nil || reading != nil || int(got[0]) != number {
					t.Errorf("file %d holds %d: %v, %v", number, got[0], writing, reading)
					return
				}
			}
			if err := errors.Join(f.Sync(), f.Close()); err != nil {
				t.Error(err)
			}
			if _, err := f.ReadAt(got, 0); !errors.Is(err, os.ErrClosed) {
				t.Errorf("a read after Close gave %v", err)
			}
		})
	}
	users.Wait()
}

func TestFailedSyncOfASuspendedFileIsReported(t *testing.T) {
	fs, pool := crashfs.New(0), filepool.New(1)
	written, err := pool.Open(fs, "written", create)
	testenv.Check(t, err)
	_, err = written.WriteAt([]byte("data"), 0)
	testenv.Check(t, err)
	fs.Fail(1, crashfs.Glitch)
	_, err = pool.Open(fs, "other", create)
	testenv.Check(t, err)
	if err := written.Sync(); !errors.Is(err, crashfs.ErrInjected) {
		t.Errorf("got %v, want the fault of the sync that came before its handle was closed", err)
	}
}
