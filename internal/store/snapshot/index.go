package snapshot

import (
	"encoding/json"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/nodup/internal/store/manifest"
)

var (
	indexFormat = manifest.Format{Kind: "snapshot", Version: 1}
	indexName   = regexp.MustCompile(`^(\d{19})-[0-9a-f]{16}$`)
	objectName  = regexp.MustCompile(`^[0-9a-f]{64}-[0-9a-f]{16}$`)
)

// An index says how to put a checkpoint together again.
type index struct {
	Offset   int64  `json:"offset"`
	Manifest []byte `json:"manifest"`
	Files    []file `json:"files"`
}

type file struct {
	Name   string  `json:"name"`
	Pieces []piece `json:"pieces"`
}

type piece struct {
	Object string `json:"object"`
	Bytes  int64  `json:"bytes"`
}

func (p piece) digest() string {
	digest, _, _ := strings.Cut(p.Object, "-")
	return digest
}

func (x *index) pieces() iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for _, f := range x.Files {
			for _, p := range f.Pieces {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// decodeIndex parses and checks an index. It does not report one of another version as damaged, because a prune
// would then remove its objects.
func decodeIndex(name string, offset int64, data []byte) (index, error) {
	format, text, err := manifest.Unseal(name, data)
	switch {
	case err != nil:
		return index{}, err
	case format.Kind != indexFormat.Kind:
		return index{}, manifest.Damage(name, "it is not the index of a snapshot")
	case format.Version != indexFormat.Version:
		return index{}, fmt.Errorf("%s has format version %d, and this nodup reads version %d: use a newer nodup",
			name, format.Version, indexFormat.Version)
	}
	var x index
	if err := json.Unmarshal(text, &x); err != nil {
		return index{}, manifest.Damage(name, "%v", err)
	}
	if x.Offset != offset {
		return index{}, manifest.Damage(name, "it was made at offset %d", x.Offset)
	}
	// Names become paths, so none may lead out of its directory.
	seen := map[string]bool{manifest.Name: true, ".": true}
	for _, f := range x.Files {
		if seen[f.Name] || !filepath.IsLocal(f.Name) || filepath.Base(f.Name) != f.Name {
			return index{}, manifest.Damage(name, "it lists a file named %q", f.Name)
		}
		seen[f.Name] = true
	}
	for p := range x.pieces() {
		if !objectName.MatchString(p.Object) || p.Bytes <= 0 {
			return index{}, manifest.Damage(name, "it lists an object %q of %d bytes", p.Object, p.Bytes)
		}
	}
	return x, nil
}
