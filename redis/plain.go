package redis

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"example.com/nodup/internal/server/plain"
)

// A plain key is stored as
//
//	name:   nodup:plain:DB:NAME
//	value:  u8 version | i64 expiry, big-endian | the value
//
// The prefix has no braces, so a hash tag in the name still counts.
const (
	plainPrefix      = "nodup:plain:"
	plainVersion     = 1
	plainHeaderBytes = 9
)

var errForeignValue = errors.New("a key holds a value that this version of nodup did not write")

// PlainKeys returns the keys that "nodup serve" keeps beside the leases.
func (l *Ledger) PlainKeys() plain.Store { return plainStore{l} }

type plainStore struct{ ledger *Ledger }

func plainName(key plain.Key) string { return plainPrefix + strconv.Itoa(int(key.DB)) + ":" + key.Name }

func parsePlainName(name string) (key plain.Key, ok bool) {
	rest, ours := strings.CutPrefix(name, plainPrefix)
	number, rest, _ := strings.Cut(rest, ":")
	db, err := strconv.ParseUint(number, 10, 8)
	return plain.Key{DB: uint8(db), Name: rest}, ours && err == nil
}

func encodePlain(e *plain.Entry) *stored {
	if e == nil {
		return nil
	}
	if !e.Found {
		return &stored{}
	}
	header := binary.BigEndian.AppendUint64([]byte{plainVersion}, uint64(e.Expires))
	return &stored{value: string(header) + string(e.Value), expires: e.Expires}
}

func decodePlain(value string) (plain.Entry, error) {
	if value == "" {
		return plain.Entry{}, nil
	}
	if len(value) < plainHeaderBytes || value[0] != plainVersion {
		return plain.Entry{}, errForeignValue
	}
	data := []byte(value)
	return plain.Entry{Value: data[plainHeaderBytes:], Expires: int64(binary.BigEndian.Uint64(data[1:])), Found: true}, nil
}

func (s plainStore) Partition(key plain.Key) string {
	if _, clustered := s.ledger.client.(*goredis.ClusterClient); clustered {
		return hashTag(plainName(key))
	}
	return ""
}

func (s plainStore) Read(ctx context.Context, keys []plain.Key) ([]plain.Entry, int64, error) {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = plainName(key)
	}
	found, now, err := s.ledger.read(ctx, names)
	if err != nil {
		return nil, 0, err
	}
	entries := make([]plain.Entry, len(found))
	for i := range found {
		entries[i], err = decodePlain(found[i].value)
		if err != nil {
			return nil, 0, err
		}
	}
	return entries, now, nil
}

func (s plainStore) Commit(ctx context.Context, changes []plain.Change) (bool, error) {
	swaps := make([]swap, len(changes))
	for i, c := range changes {
		swaps[i] = swap{name: plainName(c.Key), before: encodePlain(c.Read), after: encodePlain(c.Written)}
	}
	return s.ledger.swap(ctx, swaps)
}

func (s plainStore) Scan(ctx context.Context, visit func(plain.Key, plain.Entry) error) error {
	_, err := scan(ctx, s.ledger.client, plainPrefix+"*", Visitor{Plain: visit}.visit)
	return err
}
