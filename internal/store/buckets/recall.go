package buckets

import (
	"time"

	"example.com/nodup"
)

// Recall implements [nodup.Recaller].
func (s *Store) Recall(key []byte) (m nodup.Memory, found bool, err error) {
	if err := s.failure.Err(); err != nil {
		return m, false, err
	}
	member, err := s.kind.Member(nil, key)
	if err != nil {
		return m, false, err
	}
	for _, b := range s.timeline.live {
		if has, _ := b.set.Has(member); has {
			found = true
			if s.timeline.ttl != 0 && time.UnixMilli(b.stamp+s.timeline.ttl).After(m.Expires) {
				m.Expires = time.UnixMilli(b.stamp + s.timeline.ttl)
			}
		}
	}
	return m, found, nil
}
