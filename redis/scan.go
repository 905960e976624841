package redis

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/plain"
)

// A Visitor is shown the keys of a scan, one at a time. Either function may be nil.
type Visitor struct {
	Lease func(gate.Key, gate.Record) error
	Plain func(plain.Key, plain.Entry) error

	// db is the database in which keys that nodup did not write are reported.
	db uint8
}

// LeftOut counts the keys that a scan could not pass on.
type LeftOut struct {
	// OtherTypes are not strings, and TooLarge have a name or a value of over [gate.MaxResultBytes].
	OtherTypes, TooLarge int64
	// OtherDatabases are in a database that the URL does not name.
	OtherDatabases int64
}

// Copy shows v every string of the live Redis at url whose name matches pattern, with its expiry. Those
// that a gate has stored there are its leases and plain keys again. It only reads, so a replica will do.
func Copy(ctx context.Context, url, password, pattern string, v Visitor) (LeftOut, error) {
	connect, err := parse(url, password)
	if err != nil {
		return LeftOut{}, err
	}
	client := connect()
	defer func() { _ = client.Close() }() // Nothing was written.
	var elsewhere int64
	if single, ok := client.(*goredis.Client); ok {
		db := single.Options().DB
		if db >= plain.Databases {
			return LeftOut{}, fmt.Errorf("a gate has only the databases 0 to %d", plain.Databases-1)
		}
		v.db = uint8(db)
		info := client.Info(ctx).Val() // A server may forbid INFO, and the scan reports any other fault.
		if clusterLine.MatchString(info) {
			return LeftOut{}, errClusterNode
		}
		elsewhere = keysOutside(db, info)
	}
	left, err := scan(ctx, client, pattern, v.visit)
	left.OtherDatabases = elsewhere
	if err != nil {
		return left, fmt.Errorf("%s: %w", Describe(url), err)
	}
	return left, nil
}

var keyspaceLine = regexp.MustCompile(`(?m)^db(\d+):keys=(\d+)`)

// keysOutside counts, by a reply of INFO, the keys of all databases but db.
func keysOutside(db int, info string) (keys int64) {
	for _, line := range keyspaceLine.FindAllStringSubmatch(info, -1) {
		if line[1] != strconv.Itoa(db) {
			n, _ := strconv.ParseInt(line[2], 10, 64)
			keys += n
		}
	}
	return keys
}

func (v Visitor) visit(s stored) error {
	if key, ok := parseLeaseName(s.name); ok {
		r, err := decodeRecord(s)
		if err != nil || v.Lease == nil {
			return err
		}
		return v.Lease(key, r)
	}
	if v.Plain == nil {
		return nil
	}
	if key, ok := parsePlainName(s.name); ok {
		e, err := decodePlain(s.value)
		if err != nil {
			return err
		}
		return v.Plain(key, e)
	}
	return v.Plain(plain.Key{DB: v.db, Name: s.name}, plain.Entry{Value: []byte(s.value), Expires: s.expires, Found: true})
}

// scan visits the strings of every primary whose names match pattern.
func scan(ctx context.Context, client goredis.UniversalClient, pattern string, visit func(stored) error) (left LeftOut, err error) {
	var mu sync.Mutex // A cluster's primaries are scanned at once.
	scanNode := func(ctx context.Context, node goredis.Cmdable) error {
		var cursor uint64
		for {
			names, next, err := node.Scan(ctx, cursor, pattern, 1000).Result()
			if err != nil {
				return err
			}
			mu.Lock()
			err = visitStrings(ctx, client, names, &left, visit)
			mu.Unlock()
			if err != nil || next == 0 {
				return err
			}
			cursor = next
		}
	}
	if cluster, ok := client.(*goredis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, primary *goredis.Client) error { return scanNode(ctx, primary) })
	} else {
		err = scanNode(ctx, client)
	}
	return left, err
}

// visitStrings asks for sizes first, so that it fetches no value that is too large, and few large ones at a time.
func visitStrings(ctx context.Context, client goredis.UniversalClient, names []string, left *LeftOut, visit func(stored) error) error {
	pipe := client.Pipeline()
	sizes := make([]*goredis.IntCmd, len(names))
	for i, name := range names {
		sizes[i] = pipe.StrLen(ctx, name)
	}
	if _, err := pipe.Exec(ctx); err != nil && !goredis.HasErrorPrefix(err, "WRONGTYPE") {
		return err
	}
	var batch []string
	var bytes int64
	for i, name := range names {
		size, err := sizes[i].Result()
		limit := int64(gate.MaxResultBytes)
		if isOurs(name) {
			limit += 4 * gate.MaxNameBytes // for what is stored beside a result or value
		}
		switch {
		case goredis.HasErrorPrefix(err, "WRONGTYPE"):
			left.OtherTypes++
		case err != nil:
			return err
		case max(size, int64(len(name))) > limit:
			left.TooLarge++
		default:
			batch = append(batch, name)
			bytes += size
		}
		if bytes >= plain.MaxReadBytes || i == len(names)-1 {
			if err := visitValues(ctx, client, batch, visit); err != nil {
				return err
			}
			batch = nil
			bytes = 0
		}
	}
	return nil
}

func isOurs(name string) bool {
	_, isLease := parseLeaseName(name)
	_, isPlain := parsePlainName(name)
	return isLease || isPlain
}

// visitValues counts an expiry from the reply's arrival, so that it is never early, whatever the server's clock.
func visitValues(ctx context.Context, client goredis.UniversalClient, names []string, visit func(stored) error) error {
	pipe := client.Pipeline()
	values := make([]*goredis.StringCmd, len(names))
	lives := make([]*goredis.IntCmd, len(names))
	for i, name := range names {
		values[i] = pipe.Get(ctx, name)
		lives[i] = goredis.NewIntCmd(ctx, "pttl", name) // A time.Duration would overflow.
		_ = pipe.Process(ctx, lives[i])                 // This only queues it.
	}
	if _, err := pipe.Exec(ctx); err != nil && err != goredis.Nil {
		return err
	}
	now := time.Now().UnixMilli()
	for i, name := range names {
		value, valueErr := values[i].Result()
		life, err := lives[i].Result()
		switch {
		case valueErr == goredis.Nil || life == -2: // It has gone since the scan.
		case valueErr != nil:
			return valueErr
		case err != nil:
			return err
		default:
			if err := visit(stored{name: name, value: value, expires: expiryAfter(now, life)}); err != nil {
				return err
			}
		}
	}
	return nil
}
