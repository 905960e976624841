package kafka

import (
	"bytes"
	"math"
	"slices"
	"testing"
)

func FuzzWrites(f *testing.F) {
	f.Add([]byte("key"), []byte{3, 'k', 'e'}, int64(math.MinInt64))
	f.Add([]byte{}, []byte{}, int64(math.MaxInt64))
	f.Fuzz(func(t *testing.T, key, value []byte, stamp int64) {
		_, _ = decodeWrites(nil, &cursor{rest: value})
		w := Write{key, value, stamp}
		record := appendWrite(appendWrite(nil, w), w)
		got, err := decodeWrites(nil, &cursor{rest: record})
		differs := func(g Write) bool {
			return !bytes.Equal(g.Key, key) || !bytes.Equal(g.Value, value) || g.Stamp != stamp
		}
		if err != nil || len(got) != 2 || slices.ContainsFunc(got, differs) {
			t.Errorf("got %v, %v", got, err)
		}
		if _, err := decodeWrites(nil, &cursor{rest: record[:len(record)-1]}); err == nil {
			t.Error("a record that is cut short was taken")
		}
	})
}
