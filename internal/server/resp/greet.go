package resp

import (
	"fmt"
	"slices"
	"strings"

	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/server/secret"
)

// The commands that clients send on connecting.

const (
	// redisVersion is the version that the server reports, by which clients choose their commands. With a later one
	// they would send commands that it lacks.
	redisVersion = "7.0.0"
	databases    = plain.Databases

	errPassword   = "WRONGPASS invalid username-password pair or user is disabled."
	errClientName = "ERR Client names cannot contain spaces, newlines or special characters."
)

// ping answers PING and ECHO.
func (s *session) ping(c *command, args [][]byte) {
	switch {
	case len(args) > 2:
		s.reply.fail(errArity(c.name))
	case s.onlyListens():
		s.reply.array(2)
		s.reply.text("pong")
		s.reply.bulk(slices.Concat(args[1:]...))
	case len(args) == 2:
		s.reply.bulk(args[1])
	default:
		s.reply.line('+', "PONG")
	}
}

func (s *session) quit(*command, [][]byte) {
	s.reply.ok()
	s.closing = true
}

func (s *session) logIn(user, password []byte) bool {
	ok := (len(s.server.options.Tokens) == 0 || secret.Among(string(password), s.server.options.Tokens)) && string(user) == "default"
	s.trusted = s.trusted || ok
	return ok
}

func (s *session) auth(_ *command, args [][]byte) {
	user := []byte("default")
	if len(args) == 3 {
		user = args[1]
	}
	switch {
	case len(args) > 3:
		s.reply.fail(errSyntax)
	case len(args) == 2 && len(s.server.options.Tokens) == 0:
		s.reply.fail("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	case s.logIn(user, args[len(args)-1]):
		s.reply.ok()
	default:
		s.reply.fail(errPassword)
	}
}

func (s *session) hello(_ *command, args [][]byte) {
	if fault := s.negotiate(args[1:]); fault != "" {
		s.reply.fail(fault)
		return
	}
	version := int64(2)
	if s.reply.resp3 {
		version = 3
	}
	s.reply.pairs(7)
	s.reply.text("server", "redis", "version", redisVersion, "proto")
	s.reply.integer(version)
	s.reply.text("id")
	s.reply.integer(s.id)
	s.reply.text("mode", "standalone", "role", "master", "modules")
	s.reply.array(0)
}

func (s *session) negotiate(args [][]byte) (fault string) {
	resp3 := s.reply.resp3
	name := s.name
	if len(args) > 0 {
		version, ok := parseInt(args[0])
		if !ok {
			return "ERR Protocol version is not an integer or out of range"
		} else if version != 2 && version != 3 {
			return "NOPROTO unsupported protocol version"
		}
		resp3 = version == 3
		args = args[1:]
	}
	var login [][]byte
	for len(args) > 0 {
		switch option := lower(args[0]); {
		case option == "auth" && len(args) >= 3:
			login = args[1:3]
			args = args[3:]
		case option == "setname" && len(args) >= 2:
			if !isName(args[1]) {
				return errClientName
			}
			name = string(args[1])
			args = args[2:]
		default:
			return fmt.Sprintf("ERR Syntax error in HELLO option '%s'", clip(args[0]))
		}
	}
	if login != nil && !s.logIn(login[0], login[1]) {
		return errPassword
	} else if !s.trusted {
		return "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time"
	}
	s.reply.resp3 = resp3
	s.name = name
	return ""
}

func isName(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c < '!' || c > '~' })
}

func (s *session) selectDB(_ *command, args [][]byte) {
	db, ok := parseInt(args[1])
	switch {
	case !ok:
		s.reply.fail(errInteger)
	case db != int64(int32(db)):
		s.reply.fail("ERR value is out of range, value must between -2147483648 and 2147483647")
	case db < 0 || db >= databases:
		s.reply.fail("ERR DB index is out of range")
	default:
		s.db = uint8(db)
		s.reply.ok()
	}
}

func (s *session) clientID(*command, [][]byte) { s.reply.integer(s.id) }

func (s *session) getName(*command, [][]byte) { s.reply.bulkOrNull([]byte(s.name), s.name != "") }

func (s *session) setName(_ *command, args [][]byte) {
	if !isName(args[2]) {
		s.reply.fail(errClientName)
		return
	}
	s.name = string(args[2])
	s.reply.ok()
}

// setInfo answers CLIENT SETINFO. It remembers only whether the client is Lettuce, since nothing else changes a reply.
func (s *session) setInfo(_ *command, args [][]byte) {
	if lower(args[2]) == "lib-name" {
		s.lettuce = strings.Contains(strings.ToLower(string(args[3])), "lettuce")
	}
	s.reply.ok()
}

func (s *session) cluster(*command, [][]byte) {
	s.reply.fail("ERR This instance has cluster support disabled")
}
