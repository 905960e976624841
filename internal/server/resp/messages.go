package resp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"example.com/nodup/internal/server/plain"
)

// Some locks wake their waiters by a message. Messages pass through the store, so that they reach the
// subscribers of every server that shares it. They are short-lived plain keys, in a database of their own:
//
//	{messages}    u64 first | u64 last: the numbers of the messages since there last were none
//	{messages}N   u32 size of the channel | channel | text
const (
	messagesDB  = 255
	headName    = "{messages}"
	messageLife = time.Minute
	// A subscriber's connection looks for messages every pollInterval.
	pollInterval    = 25 * time.Millisecond
	maxPollMessages = 256
)

type message struct{ channel, text []byte }

func headKey() []plain.Key { return []plain.Key{{DB: messagesDB, Name: headName}} }

func messageName(number uint64) string { return fmt.Sprint(headName, number) }

// readHead returns zeros if there are no messages.
func (s *session) readHead() (first, last uint64) {
	value, _, _ := s.tx.Get(messagesDB, []byte(headName))
	if len(value) != 16 {
		return 0, 0
	}
	return binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])
}

func (s *session) publish(_ *command, args [][]byte) {
	s.effects.messages = append(s.effects.messages, message{bytes.Clone(args[1]), bytes.Clone(args[2])})
	s.reply.integer(s.server.audience.count(args[1]))
}

// post stores the messages that have been published.
func (s *session) post(messages []message) error {
	return s.transact(headKey(), func() {
		first, last := s.readHead()
		if first == 0 {
			// The clock keeps numbers rising after the last has expired.
			first = uint64(s.tx.Now()) << 12
			last = first - 1
		}
		expires := s.tx.Now() + messageLife.Milliseconds()
		for _, m := range messages {
			last++
			value := binary.BigEndian.AppendUint32(nil, uint32(len(m.channel)))
			value = append(value, m.channel...)
			s.tx.Set(messagesDB, []byte(messageName(last)), append(value, m.text...), expires)
		}
		head := binary.BigEndian.AppendUint64(nil, first)
		s.tx.Set(messagesDB, []byte(headName), binary.BigEndian.AppendUint64(head, last), expires)
	})
}

// deliver writes the messages that have come for this subscriber, and reports whether there may be more.
// While the store fails, they wait.
func (s *session) deliver() (more bool) {
	var first, last uint64
	if err := s.transact(headKey(), func() { first, last = s.readHead() }); err != nil || last <= s.lastMessage {
		return false
	}
	first = max(first, s.lastMessage+1)
	var keys []plain.Key
	for number := first; number <= last && len(keys) < maxPollMessages; number++ {
		keys = append(keys, plain.Key{DB: messagesDB, Name: messageName(number)})
	}
	err := s.transact(keys, func() {
		for i := 0; i < len(keys) && !s.hasRunEnough(); i++ {
			s.lastMessage = first + uint64(i)
			if value, _, found := s.tx.Get(messagesDB, []byte(keys[i].Name)); found {
				size := binary.BigEndian.Uint32(value)
				s.show(message{channel: value[4:][:size], text: value[4:][size:]})
			}
		}
	})
	return err == nil && s.lastMessage < last
}

// show writes message s.lastMessage once for each subscription that it is for.
func (s *session) show(m message) {
	for _, sub := range s.subscriptions {
		if s.lastMessage <= sub.after || !sub.matches(m.channel) {
			continue
		}
		if len(s.reply.data) > maxReplyBytes {
			s.closing = true // as for any reply of that size
			return
		}
		if sub.glob == nil {
			s.reply.push(3)
			s.reply.text("message")
		} else {
			s.reply.push(4)
			s.reply.text("pmessage", sub.name)
		}
		s.reply.bulk(m.channel)
		s.reply.bulk(m.text)
	}
}
