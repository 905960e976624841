package exact_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"example.com/nodup/exact"
	"example.com/nodup/internal/testing/crashfs"
)

func TestReplayReadsTheLogInOrder(t *testing.T) {
	const keys = 100_000
	fs := crashfs.New(0)
	s := open(t, "state", exact.Options{FS: fs, MemoryBytes: 2 << 20, Shards: 2})
	unique(t, s, 0, 0, keys)
	check(t, s.Settle())
	before := fs.Operations()
	if n := unique(t, s, 0, 0, keys); n != 0 {
		t.Errorf("%d duplicates passed", n)
	}
	if reads := fs.Operations() - before; reads > keys/50 {
		t.Errorf("%d keys took %d reads", keys, reads)
	}
}

// Stretches of keys are written and asked for in order, so that the read-ahead cursor passes replaced and deleted records.
func TestReplayFindsOnlyTheNewest(t *testing.T) {
	const keys = 3000
	for seed, hashBits := range []int{6, 48, 48} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		s := open(t, "state", exact.Tiny(exact.Options{FS: crashfs.New(0), Shards: 1}, hashBits, true))
		model := make([][]byte, keys)
		for round := range 150 {
			from := random.IntN(keys - 300)
			check(t, s.Update(numbered(from, from+300), func(i int, e *exact.Entry, found bool) bool {
				want := &model[from+i]
				if found != (*want != nil) || !bytes.Equal(e.Value, *want) {
					t.Fatalf("seed %d, round %d: key %d has %v, want %v", seed, round, from+i, e.Value, *want)
				}
				switch change := random.IntN(400); {
				case !found || change == 0:
					*want = bytes.Repeat([]byte{byte(round)}, 1+random.IntN(20)/19*500)
					e.Stamp, e.Value = exact.Forever, *want
				case change == 1:
					*want, *e = nil, exact.Entry{Stamp: exact.Deleted}
				default:
					return false
				}
				return true
			}))
		}
	}
}
