package resp

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	maxSubscriptions = 1024
	maxTopicBytes    = 1024
)

// A subscription is to one channel, or to those that match a pattern.
type subscription struct {
	name  string
	glob  *regexp.Regexp // nil unless name is a pattern
	after uint64         // the last message before it began
}

func (sub *subscription) matches(channel []byte) bool {
	if sub.glob == nil {
		return sub.name == string(channel)
	}
	return sub.glob.Match(channel)
}

var globPart = regexp.MustCompile(`(?s)\\.|\[\^?[^]]+]|.`)

// compileGlob reads one of Redis's patterns, which have *, ?, sets in brackets, and escapes.
func compileGlob(pattern string) (*regexp.Regexp, error) {
	return regexp.Compile(`(?s)^` + globPart.ReplaceAllStringFunc(pattern, func(part string) string {
		switch {
		case part == "*":
			return ".*"
		case part == "?":
			return "."
		case len(part) > 1 && part[0] == '[':
			return part
		case len(part) > 1 && part[0] == '\\':
			return regexp.QuoteMeta(part[1:])
		}
		return regexp.QuoteMeta(part)
	}) + `$`)
}

// An audience is the subscriptions of one server's connections.
type audience struct {
	mu  sync.Mutex
	all map[*subscription]struct{}
}

func (a *audience) add(sub *subscription) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all[sub] = struct{}{}
}

func (a *audience) remove(subs ...*subscription) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, sub := range subs {
		delete(a.all, sub)
	}
}

func (a *audience) count(channel []byte) (n int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for sub := range a.all {
		if sub.matches(channel) {
			n++
		}
	}
	return n
}

// takesPatterns tells PSUBSCRIBE and PUNSUBSCRIBE from the commands on channels.
func takesPatterns(c *command) bool { return strings.HasPrefix(c.name, "p") }

// findSubscription returns the place of the one that c means by name, or -1.
func (s *session) findSubscription(c *command, name []byte) int {
	return slices.IndexFunc(s.subscriptions, func(sub *subscription) bool {
		return sub.name == string(name) && (sub.glob != nil) == takesPatterns(c)
	})
}

func (s *session) subscribe(c *command, args [][]byte) {
	s.applyEffects() // What was published before is not for this subscriber.
	var last uint64
	if err := s.transact(headKey(), func() { _, last = s.readHead() }); err != nil {
		s.failShared(err, 1)
		return
	}
	if len(s.subscriptions) == 0 {
		s.lastMessage = last
	}
	for _, name := range args[1:] {
		if s.findSubscription(c, name) < 0 {
			if err := s.join(c, &subscription{name: string(name), after: last}); err != nil {
				s.reply.fail("ERR " + err.Error())
				return
			}
		}
		s.confirm(c, name, true)
	}
}

func (s *session) join(c *command, sub *subscription) (err error) {
	if len(s.subscriptions) == maxSubscriptions || len(sub.name) > maxTopicBytes {
		return fmt.Errorf("a connection subscribes to at most %d channels and patterns, of %d bytes each", maxSubscriptions, maxTopicBytes)
	}
	if takesPatterns(c) {
		sub.glob, err = compileGlob(sub.name)
		if err != nil {
			return fmt.Errorf("the pattern cannot be read: %w", err)
		}
	}
	s.subscriptions = append(s.subscriptions, sub)
	s.server.audience.add(sub)
	return nil
}

func (s *session) unsubscribe(c *command, args [][]byte) {
	var names [][]byte
	for _, sub := range s.subscriptions {
		if (sub.glob != nil) == takesPatterns(c) {
			names = append(names, []byte(sub.name))
		}
	}
	if len(args) > 1 {
		names = args[1:]
	}
	if len(names) == 0 {
		s.confirm(c, nil, false)
	}
	for _, name := range names {
		if i := s.findSubscription(c, name); i >= 0 {
			s.server.audience.remove(s.subscriptions[i])
			s.subscriptions = slices.Delete(s.subscriptions, i, i+1)
		}
		s.confirm(c, name, true)
	}
}

func (s *session) confirm(c *command, name []byte, named bool) {
	s.reply.push(3)
	s.reply.text(c.name)
	s.reply.bulkOrNull(name, named)
	s.reply.integer(int64(len(s.subscriptions)))
}

// onlyListens reports whether the connection takes only a subscriber's commands, as RESP2 cannot tell a reply from a message.
func (s *session) onlyListens() bool { return len(s.subscriptions) > 0 && !s.reply.resp3 }
