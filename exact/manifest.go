package exact

import (
	"hash/crc32"
	"iter"
	"regexp"
	"slices"

	"example.com/nodup/internal/store/manifest"
)

var (
	format     = manifest.Format{Kind: "exact", Version: 2}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	dataName   = regexp.MustCompile(`^\d{3}-[0-9a-f]{16}(\.log|-[0-9a-f]{16}\.run)$`)
)

// The contents of a manifest name every file of the store, and how much of each counts.
type contents struct {
	Seed     uint64      `json:"seed"`
	Now      int64       `json:"now"`
	TTL      int64       `json:"ttl"`
	Floor    int64       `json:"floor"` // Floor is the expiry cutoff.
	Events   int64       `json:"events"`
	Shards   []shardInfo `json:"shards"`
	Position []byte      `json:"position"`
}

// shardInfo lists a shard's segments and runs, oldest first.
type shardInfo struct {
	Segments []segmentInfo `json:"segments"`
	Runs     []runInfo     `json:"runs"`
}

// version is the earliest format that can describe the store. Version 2 added segments that share a file.
func (m *contents) version() int {
	for _, info := range m.Shards {
		if slices.ContainsFunc(info.Segments, func(seg segmentInfo) bool { return seg.Offset > 0 }) {
			return 2
		}
	}
	return 1
}

// files yields the name and size of each file.
func (m *contents) files() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for id, info := range m.Shards {
			for i, seg := range info.Segments {
				endsFile := i+1 == len(info.Segments) || info.Segments[i+1].Offset == 0
				if endsFile && !yield(seg.name(id), seg.fileBytes()) {
					return
				}
			}
			for _, r := range info.Runs {
				if !yield(r.name(id), r.size()) {
					return
				}
			}
		}
	}
}
