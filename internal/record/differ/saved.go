package differ

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"

	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/vfs"
)

// FileName names the file in a state directory that carries some originals over to the next run.
// It holds hashes of their values, and no value. No verdict depends on it.
const FileName = "SAMPLE"

var format = manifest.Format{Kind: "sample", Version: 1}

// These bound the file, and the time that it takes to write.
const (
	maxSaved      = 2048
	maxSavedBytes = 256 << 10
)

type saved struct {
	Names     map[uint32]string
	Originals []original
}

// Save writes an even selection of the originals to dir.
func (s *Sampler) Save(fs vfs.FS, dir string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	content := saved{Names: s.digester.names}
	all := s.originals.list
	size := 0
	for _, i := range s.random.Perm(len(all)) {
		if len(content.Originals) == maxSaved || size >= maxSavedBytes {
			break
		}
		if digest, ok := s.digester.digestOf(&all[i]); ok {
			content.Originals = append(content.Originals, original{Key: all[i].Key, Sighting: all[i].Sighting, Digest: bytes.Clone(digest)})
			size += len(digest)
		}
	}
	data, err := format.Seal(content)
	if err != nil {
		return err
	}
	return vfs.WriteFile(fs, filepath.Join(dir, FileName), bytes.NewReader(data))
}

// Load gives a new sampler what was saved in dir. A file that is missing or damaged only makes the sample smaller.
func (s *Sampler) Load(fs vfs.FS, dir string) {
	data, err := vfs.ReadFile(fs, filepath.Join(dir, FileName))
	if err != nil {
		return
	}
	var content saved
	found, text, err := manifest.Unseal(FileName, data)
	if err != nil || found != format || json.Unmarshal(text, &content) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.digester.names, content.Names)
	for _, o := range content.Originals {
		if o.Digest != nil {
			s.originals.add(o, nil)
		}
	}
}
