package saved

import (
	"bytes"

	"example.com/nodup/exact"
	"example.com/nodup/internal/store/conflict"
)

// forgetValues forgets all the values that a key has come with. It reads the whole store, and reports whether there were any.
func forgetValues(store *exact.Store, key []byte) (found bool, err error) {
	var compounds [][]byte
	err = store.Export(func(item exact.Item) error {
		if item.Page == nil && conflict.IsCompound(item.Key) && bytes.Equal(conflict.Key(item.Key), key) {
			compounds = append(compounds, bytes.Clone(item.Key))
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, compound := range compounds {
		if err := store.Forget(compound); err != nil {
			return false, err
		}
	}
	return len(compounds) > 0, nil
}
