package resp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/nodup/internal/plain"
	"example.com/nodup/internal/script"
)

// Some locks wake their waiters by a message. Messages pass through the store, so that they reach the
// subscribers of every server that shares it. They are short-lived plain keys, in a database of their own:
//
//	{SHA-1 of the channel}    u64 first | u64 last: the numbers of its messages since it was last quiet
//	{SHA-1 of the channel}N   message N
const (
	channelDB   = 255
	messageLife = time.Minute
	// A subscriber's connection looks for messages every pollInterval.
	pollInterval     = 25 * time.Millisecond
	maxPollMessages  = 256
	maxSubscriptions = 1024
)

type message struct {
	channel string
	text    []byte
}

// A subscription is a connection's place in one channel.
type subscription struct {
	head plain.Key
	seen uint64
}

// An audience counts one server's subscribers by channel.
type audience struct {
	mu     sync.Mutex
	counts map[string]int64
}

// add returns the new count.
func (a *audience) add(channel string, change int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	count := a.counts[channel] + change
	if count == 0 {
		delete(a.counts, channel)
	} else {
		a.counts[channel] = count
	}
	return count
}

func headKey(channel string) plain.Key {
	return plain.Key{DB: channelDB, Name: "{" + script.SHA([]byte(channel)) + "}"}
}

func messageKey(head plain.Key, number uint64) plain.Key {
	return plain.Key{DB: channelDB, Name: fmt.Sprint(head.Name, number)}
}

// readHead returns zeros for a quiet channel.
func (s *session) readHead(head plain.Key) (first, last uint64) {
	value, _, _ := s.tx.Get(channelDB, []byte(head.Name))
	if len(value) != 16 {
		return 0, 0
	}
	return binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])
}

func (s *session) publish(_ *command, args [][]byte) {
	channel := string(args[1])
	s.effects.messages = append(s.effects.messages, message{channel, bytes.Clone(args[2])})
	s.reply.integer(s.server.audience.add(channel, 0))
}

// post stores a message that has been published.
func (s *session) post(m message) error {
	head := headKey(m.channel)
	return s.transact([]plain.Key{head}, func() {
		first, last := s.readHead(head)
		last++
		if first == 0 {
			// The clock keeps numbers rising after a channel has been forgotten.
			first = uint64(s.tx.Now()) << 12
			last = first
		}
		expires := s.tx.Now() + messageLife.Milliseconds()
		s.tx.Set(channelDB, []byte(messageKey(head, last).Name), m.text, expires)
		s.tx.Set(channelDB, []byte(head.Name), binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, first), last), expires)
	})
}

func (s *session) subscribe(_ *command, args [][]byte) {
	s.applyEffects() // What was published before is not for this subscriber.
	for _, arg := range args[1:] {
		channel := string(arg)
		if s.subscriptions[channel] == nil && !s.join(channel) {
			return
		}
		s.confirm("subscribe", arg, true)
	}
}

// join adds a subscription. If it cannot, it replies.
func (s *session) join(channel string) bool {
	if len(s.subscriptions) == maxSubscriptions {
		s.reply.fail(fmt.Sprintf("ERR a connection subscribes to at most %d channels", maxSubscriptions))
		return false
	}
	sub := &subscription{head: headKey(channel)}
	if err := s.transact([]plain.Key{sub.head}, func() { _, sub.seen = s.readHead(sub.head) }); err != nil {
		s.failShared(err, 1)
		return false
	}
	if s.subscriptions == nil {
		s.subscriptions = map[string]*subscription{}
	}
	s.subscriptions[channel] = sub
	s.server.audience.add(channel, 1)
	return true
}

func (s *session) unsubscribe(_ *command, args [][]byte) {
	channels := args[1:]
	if len(channels) == 0 {
		for _, channel := range slices.Sorted(maps.Keys(s.subscriptions)) {
			channels = append(channels, []byte(channel))
		}
	}
	if len(channels) == 0 {
		s.confirm("unsubscribe", nil, false)
	}
	for _, channel := range channels {
		s.leave(string(channel))
		s.confirm("unsubscribe", channel, true)
	}
}

func (s *session) leave(channel string) {
	if s.subscriptions[channel] != nil {
		delete(s.subscriptions, channel)
		s.server.audience.add(channel, -1)
	}
}

func (s *session) confirm(kind string, channel []byte, named bool) {
	s.reply.push(3)
	s.reply.text(kind)
	s.reply.bulkOrNull(channel, named)
	s.reply.integer(int64(len(s.subscriptions)))
}

// onlyListens reports whether the connection takes only a subscriber's commands, as RESP2 cannot tell a reply from a message.
func (s *session) onlyListens() bool { return len(s.subscriptions) > 0 && !s.reply.resp3 }

// deliver writes the messages that have come since the last call, and reports whether there may be more.
func (s *session) deliver() (more bool) {
	for channel, sub := range s.subscriptions {
		behind, err := s.deliverFrom(channel, sub)
		if err != nil {
			return false // The messages wait until the store answers again.
		}
		more = more || behind
	}
	return more
}

func (s *session) deliverFrom(channel string, sub *subscription) (behind bool, err error) {
	var first, last uint64
	if err := s.transact([]plain.Key{sub.head}, func() { first, last = s.readHead(sub.head) }); err != nil || last <= sub.seen {
		return false, err
	}
	first = max(first, sub.seen+1)
	var keys []plain.Key
	for number := first; number <= last && len(keys) < maxPollMessages; number++ {
		keys = append(keys, messageKey(sub.head, number))
	}
	var count int
	err = s.transact(keys, func() {
		for count = 0; count < len(keys) && !s.hasRunEnough(); count++ {
			if text, _, found := s.tx.Get(channelDB, []byte(keys[count].Name)); found {
				s.reply.push(3)
				s.reply.text("message", channel)
				s.reply.bulk(text)
			}
		}
	})
	if err != nil {
		return false, err
	}
	sub.seen = first + uint64(count) - 1
	return sub.seen < last, nil
}
