package redis

import (
	"context"
	_ "embed" // for the scripts
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"example.com/nodup/internal/server/plain"
)

// Whatever is decided outside Redis reads keys with read.lua, and changes them with swap.lua.

var (
	//go:embed read.lua
	readSource string
	readScript = goredis.NewScript(readSource)

	//go:embed swap.lua
	swapSource string
)

// A stored is a key as Redis holds it. An empty value means that the key is absent, as we never store an empty one.
type stored struct {
	name, value string
	// expires is in milliseconds since the Unix epoch, or plain.Forever.
	expires int64
}

// read returns keys of one slot at one instant, and the server's time. It stops after plain.MaxReadBytes.
func (l *Ledger) read(ctx context.Context, names []string) (keys []stored, now int64, err error) {
	if err := l.guard.check(ctx); err != nil {
		return nil, 0, err
	}
	reply, err := readScript.Run(ctx, l.client, names, plain.MaxReadBytes).Slice()
	if err != nil {
		return nil, 0, err
	}
	now, _ = reply[0].(int64)
	for i := range len(reply) / 2 {
		value, _ := reply[2*i+1].(string)
		left, _ := reply[2*i+2].(int64)
		keys = append(keys, stored{name: names[i], value: value, expires: expiryAfter(now, left)})
	}
	return keys, now, nil
}

// expiryAfter converts left, which is a reply of PTTL at the time now, to an expiry.
func expiryAfter(now, left int64) int64 {
	if left < 0 || left > plain.Forever-now {
		return plain.Forever
	}
	return now + left
}

// A swap is the change of one key. A nil before is not checked, and a nil after leaves the key as it is.
type swap struct {
	name          string
	before, after *stored
}

// sentOnce is a command that the client does not send again when its reply is lost.
type sentOnce struct{ *goredis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// swap changes keys of one slot, unless any of them no longer has the value that it had before.
func (l *Ledger) swap(ctx context.Context, swaps []swap) (swapped bool, err error) {
	// The script is short, so it is sent whole with EVAL, which works even if the server has forgotten its scripts.
	args := []any{"eval", swapSource, len(swaps)}
	for _, s := range swaps {
		args = append(args, s.name)
	}
	for _, s := range swaps {
		var action, before, after string
		var expires int64
		if s.before != nil {
			action = "check"
			before = s.before.value
		}
		if s.after != nil {
			action += "write"
			after = s.after.value
			if s.after.expires != plain.Forever {
				expires = s.after.expires
			}
		}
		args = append(args, action, before, after, expires)
	}
	command := goredis.NewCmd(ctx, args...)
	command.SetFirstKeyPos(3)
	if err := l.client.Process(ctx, sentOnce{command}); err != nil {
		return false, fmt.Errorf("redis: %w", err)
	}
	return command.Bool()
}

// hashTag returns the part of a name by which a cluster chooses its slot.
func hashTag(name string) string {
	_, rest, _ := strings.Cut(name, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		return "{" + tag + "}"
	}
	return name
}
