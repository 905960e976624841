package storetest

import (
	"bytes"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"example.com/nodup"
	"example.com/nodup/internal/testing/crashfs"
	"example.com/nodup/vfs"
)

func testLock(t *testing.T, c Config) {
	f := newFixture(t, c)
	if err := c.Verify(f.fs, dir); !errors.Is(err, nodup.ErrNoState) {
		t.Errorf("Verify of an empty directory gave %v", err)
	}
	s := f.open(Options{})
	if _, err := c.Open(dir, Options{FS: f.fs}); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("a second Open gave %v", err)
	}
	must(t, errors.Join(c.Verify(f.fs, dir), s.Close()))
	if s.Decide(epoch, Events(0, 1)) == nil {
		t.Error("a closed store gave a verdict")
	}
	f.open(Options{})
}

func testTemporary(t *testing.T, c Config) {
	f := newFixture(t, c)
	for range 2 {
		s, err := c.Open("", Options{FS: f.fs})
		must(t, err)
		f.expect(s, 0, 100, 100)
		f.expect(s, 0, 200, 100)
		must(t, errors.Join(checkpoint(s, "end"), s.Close()))
	}
}

// files returns the content of the state directory.
func (f fixture) files() map[string][]byte {
	names, err := f.fs.List(dir)
	must(f.t, err)
	files := map[string][]byte{}
	for _, name := range names {
		files[name], err = vfs.ReadFile(f.fs, filepath.Join(dir, name))
		must(f.t, err)
	}
	return files
}

func testScratch(t *testing.T, c Config) {
	f := newFixture(t, c)
	empty := f.open(Options{Scratch: true})
	f.expect(empty, 0, 100, 100)
	must(t, errors.Join(checkpoint(empty, "scratch"), empty.Close()))
	if len(f.files()) != 0 {
		t.Fatal("a scratch store made a state")
	}

	owner := f.open(Options{})
	f.expect(owner, 0, 100, 100)
	must(t, checkpoint(owner, "100"))
	f.expect(owner, 100, 200, 100)
	before := f.files()
	s := f.open(Options{Scratch: true})
	f.expectPosition(s, "100")
	f.expect(s, 0, 1000, 900)
	must(t, errors.Join(checkpoint(s, "scratch"), s.Close()))
	if !maps.EqualFunc(before, f.files(), bytes.Equal) {
		t.Fatal("a scratch store changed the state")
	}
}

func (f fixture) expectPosition(s Store, want string) {
	f.t.Helper()
	if got := string(s.Position()); got != want {
		f.t.Fatalf("the position is %q, want %q", got, want)
	}
}

func testPosition(t *testing.T, c Config) {
	f := newFixture(t, c)
	s := f.open(Options{})
	if s.Position() != nil {
		t.Fatalf("a new store has the position %q", s.Position())
	}
	f.expect(s, 0, 10, 10)
	_, err := s.Prepare() // A commit may be left uncalled.
	must(t, err)
	commit, err := s.Prepare()
	must(t, err)
	position := []byte("one\xff")
	must(t, commit(position))
	clear(position)
	f.expectPosition(s, "one\xff")

	// Neither a Close nor a Prepare keeps anything, be it much or little.
	for _, end := range []int64{11, 3000, 3000} {
		f.expect(s, 0, end, int(end-10))
		if end > 11 {
			_, err = s.Prepare()
		}
		must(t, errors.Join(err, s.Close()))
		s = f.open(Options{})
		f.expectPosition(s, "one\xff")
	}
}

func testCommitOverlapsDecide(t *testing.T, c Config) {
	const rounds, size = 12, 300
	f := newFixture(t, c)
	s := f.open(Options{})
	for round := range int64(rounds) {
		commit, err := s.Prepare()
		must(t, err)
		done := make(chan error, 2)
		go func() { done <- commit(strconv.AppendInt(nil, round, 10)) }()
		go func() { done <- c.Verify(f.fs, dir) }()
		f.expect(s, round*size, (round+1)*size, size)
		must(t, errors.Join(<-done, <-done))
	}
	must(t, s.Close())
	f.fs.LosePower()
	s = f.open(Options{})
	f.expectPosition(s, strconv.Itoa(rounds-1))
	f.expect(s, 0, (rounds-1)*size, 0)
	f.expect(s, (rounds-1)*size, rounds*size, size)
}

// A store that reads lazily may give answers that the damage does not touch, but never a wrong one.
func testDamage(t *testing.T, c Config) {
	const keys = 600
	f := newFixture(t, c)
	s := f.open(Options{})
	f.expect(s, 0, keys-10, keys-10)
	must(t, checkpoint(s, "most"))
	f.expect(s, 0, keys, 10)
	must(t, checkpoint(s, "all"))
	f.expect(s, keys, keys+1, 1) // An uncommitted key keeps Close from compacting.
	must(t, s.Close())
	must(t, f.open(Options{}).Close()) // Reopening discards what was not committed.
	sound := f.files()

	for name, data := range sound {
		if len(data) == 0 {
			continue
		}
		damages := map[string][]byte{"removed": nil, "cut short": data[:len(data)-1]}
		const span = 8 // more than a store's padding, which it need not check
		for _, at := range []int{0, len(data) / 3, len(data) / 2, max(len(data)-span, 0)} {
			flipped := slices.Clone(data)
			for i := at; i < min(at+span, len(data)); i++ {
				flipped[i] ^= 4
			}
			damages["flipped at "+strconv.Itoa(at)] = flipped
		}
		for how, damaged := range damages {
			files := maps.Clone(sound)
			files[name] = damaged
			if damaged == nil {
				delete(files, name)
			}
			t.Run(name+" "+how, func(t *testing.T) { expectDamage(t, c, files, keys) })
		}
	}
}

func expectDamage(t *testing.T, c Config, files map[string][]byte, keys int64) {
	fs := crashfs.New(0)
	for name, data := range files {
		must(t, vfs.WriteFile(fs, filepath.Join(dir, name), bytes.NewReader(data)))
	}
	if err := c.Verify(fs, dir); !errors.Is(err, nodup.ErrCorrupt) {
		t.Errorf("Verify gave %v", err)
	}
	events := Events(0, 2*keys)
	s, err := c.Open(dir, Options{FS: fs})
	if err == nil {
		defer func() { _ = s.Close() }()
		err = s.Decide(epoch, events)
	}
	if errors.Is(err, nodup.ErrCorrupt) {
		return
	}
	must(t, err)
	var wrong tally
	for i := range keys {
		wrong.add(events[i].Verdict, nodup.Duplicate)
		wrong.add(events[keys+i].Verdict, nodup.Unique)
	}
	wrong.check(t, "from a damaged state")
}
