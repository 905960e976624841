package resp

import (
	"bytes"
	"fmt"
	"strings"

	"example.com/nodup/internal/server/plain"
)

// maxMultiBytes limits the memory of the commands between MULTI and EXEC.
const maxMultiBytes = 64 << 20

// A multi holds the commands that wait for EXEC.
type multi struct {
	queue   []queued
	bytes   int
	aborted bool // A command was refused, so none will run.
}

type queued struct {
	command *command
	args    [][]byte
}

func (s *session) begin(*command, [][]byte) {
	if s.multi != nil {
		s.reply.fail("ERR MULTI calls can not be nested")
		return
	}
	s.multi = new(multi)
	s.reply.ok()
}

func (s *session) enqueue(c *command, args [][]byte) {
	const overheadBytes = 32
	m := s.multi
	if !m.aborted {
		kept := make([][]byte, len(args))
		for i, arg := range args {
			kept[i] = bytes.Clone(arg)
			m.bytes += len(arg) + overheadBytes
		}
		m.queue = append(m.queue, queued{c, kept})
		if m.bytes > maxMultiBytes {
			s.refuse(c, fmt.Sprintf("ERR the commands of one MULTI are over %d bytes; send fewer at a time", maxMultiBytes))
			return
		}
	}
	s.reply.line('+', "QUEUED")
}

// refuse answers a command that is not run at all.
func (s *session) refuse(c *command, fault string) {
	if c != nil && c.name == "exec" {
		s.multi = nil
		fault = "EXECABORT Transaction discarded because of: " + strings.TrimPrefix(fault, "ERR ")
	} else if s.multi != nil {
		*s.multi = multi{aborted: true}
	}
	s.reply.fail(fault)
}

func (s *session) exec(*command, [][]byte) {
	m := s.multi
	s.multi = nil
	switch {
	case m == nil:
		s.reply.fail("ERR EXEC without MULTI")
	case m.aborted:
		s.reply.fail("EXECABORT Transaction discarded because of previous errors.")
	default:
		s.execQueue(m.queue)
	}
}

func (s *session) execQueue(queue []queued) {
	runAll := func() {
		s.reply.array(len(queue))
		for _, q := range queue {
			if q.command.traits&leases == 0 {
				s.flushLeases()
			}
			q.command.run(s, q.command, q.args)
		}
		s.flushLeases()
	}
	var all traits
	for _, q := range queue {
		all |= q.command.traits
	}
	switch {
	case s.local != nil || all&(reads|writes) == 0:
		runAll()
	case all&leases != 0:
		s.reply.fail("EXECABORT Transaction discarded because of: a shared store cannot change leases and plain keys in one transaction")
	default:
		var keys []plain.Key
		for _, q := range queue {
			keys = s.appendKeys(keys, q)
		}
		if err := s.transact(keys, runAll); err != nil {
			s.failShared(err, 1)
		}
	}
}

func (s *session) discard(*command, [][]byte) {
	if s.multi == nil {
		s.reply.fail("ERR DISCARD without MULTI")
		return
	}
	s.multi = nil
	s.reply.ok()
}
