package resp

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"example.com/nodup/internal/server/plain"
	"example.com/nodup/internal/server/script"
)

const errNoScript = "NOSCRIPT No matching script. Please use EVAL."

// splitEval splits the arguments of EVAL and its variants into keys and other arguments.
func splitEval(args [][]byte) (keys, others [][]byte, fault string) {
	count, ok := parseInt(args[2])
	switch {
	case !ok:
		return nil, nil, errInteger
	case count > int64(len(args)-3):
		return nil, nil, "ERR Number of keys can't be greater than number of args"
	case count < 0:
		return nil, nil, "ERR Number of keys can't be negative"
	default:
		return args[3 : 3+count], args[3+count:], ""
	}
}

func (s *session) eval(c *command, args [][]byte) {
	if _, _, fault := splitEval(args); fault != "" {
		s.reply.fail(fault)
		return
	}
	if compiled := s.compile(args[1], false); compiled != nil {
		s.runScript(c, compiled, args)
	}
}

func (s *session) evalSHA(c *command, args [][]byte) {
	_, _, fault := splitEval(args)
	compiled := s.server.scripts.find(args[1])
	switch {
	case fault != "" && len(args[1]) == shaBytes:
		s.reply.fail(fault)
	case compiled == nil:
		s.reply.fail(errNoScript)
	default:
		s.runScript(c, compiled, args)
	}
}

// compile returns a script, which it also puts in the cache. If it cannot, it replies.
func (s *session) compile(source []byte, loaded bool) *script.Script {
	if s.scriptTime >= s.server.options.maxScriptTime {
		s.refuseScript(script.ErrTime)
		return nil
	}
	defer s.countScriptTime(time.Now())
	compiled, err := s.server.scripts.add(source, loaded)
	if err != nil {
		s.reply.fail("ERR " + err.Error())
	}
	return compiled
}

func (s *session) countScriptTime(began time.Time) { s.scriptTime += time.Since(began) }

func (s *session) refuseScript(limit error) {
	s.reply.fail(fmt.Sprintf("ERR %v, and was stopped; it has changed nothing", limit))
}

// runScript keeps the writes of a script that ends by an error of its own, as Redis does, and undoes those of one that passes a limit.
func (s *session) runScript(c *command, compiled *script.Script, args [][]byte) {
	s.server.scriptTurn.Lock()
	defer s.server.scriptTurn.Unlock()
	began := time.Now()
	defer s.countScriptTime(began)
	draft := plain.NewDraft(s.tx)
	inner := &scriptSession{
		session:  session{server: s.server, ctx: s.ctx, tx: draft, db: s.db, trusted: true, effects: s.effects},
		draft:    draft,
		readOnly: compiled.ReadOnly || c.traits&writes == 0,
	}
	keys, others, _ := splitEval(args)
	// The scripts of one EXEC share the time, as others wait for them all.
	deadline := began.Add(s.server.options.maxScriptTime - s.scriptTime)
	reply, err := s.server.machine.Run(script.Invocation{Script: compiled, Keys: keys, Args: others, Deadline: deadline, Call: inner.call})
	if err != nil {
		s.refuseScript(err)
		return
	}
	draft.Apply()
	s.effects = inner.effects
	s.reply.value(reply)
}

// A scriptSession runs a script's commands. Its database and replies are its own.
type scriptSession struct {
	session
	draft    *plain.Draft
	readOnly bool
}

func (s *scriptSession) call(args [][]byte) (reply script.Reply, takenBytes int) {
	c, fault := s.find(args)
	switch {
	case c == nil:
		return script.Error("ERR Unknown Redis command called from script"), 0
	case fault != "":
		return script.Error("ERR Wrong number of args calling Redis command from script"), 0
	case c.traits&(reads|writes|inScripts) == 0 || c.traits&scripting != 0:
		return script.Error("ERR This Redis command is not allowed from script"), 0
	case s.readOnly && (c.traits&writes != 0 || c.name == "publish"):
		return script.Error("ERR Write commands are not allowed from read-only scripts."), 0
	}
	for _, arg := range args {
		if len(arg) > maxArgBytes {
			return script.Error(fmt.Sprintf("ERR an argument has at most %d bytes", maxArgBytes)), 0
		}
	}
	before := s.draft.Bytes()
	s.reply = writer{data: s.reply.data[:0], limit: maxReplyBytes}
	c.run(&s.session, c, args)
	if s.reply.overflowed() {
		return nil, script.MaxBytes + 1
	}
	reply, _ = readReply(s.reply.data)
	return reply, len(s.reply.data) + max(s.draft.Bytes()-before, 0)
}

// readReply parses one reply that a writer has encoded in RESP2.
func readReply(data []byte) (reply script.Reply, rest []byte) {
	line, rest, _ := bytes.Cut(data[1:], []byte("\r\n"))
	n, _ := parseInt(line)
	switch kind := data[0]; {
	case kind == '+':
		return script.Status(line), rest
	case kind == '-':
		return script.Error(line), rest
	case kind == ':':
		return n, rest
	case n < 0:
		return nil, rest
	case kind == '$':
		return string(rest[:n]), rest[n+2:]
	}
	elements := make([]script.Reply, n)
	for i := range elements {
		elements[i], rest = readReply(rest)
	}
	return elements, rest
}

// value writes a script's reply.
func (w *writer) value(reply script.Reply) {
	switch r := reply.(type) {
	case nil:
		w.null()
	case int64:
		w.integer(r)
	case string:
		w.text(r)
	case bool:
		w.boolean(r)
	case script.Status:
		w.line('+', oneLine(string(r)))
	case script.Error:
		w.fail(string(r))
	case script.Double:
		w.double(string(r))
	case script.Map:
		w.pairs(len(r) / 2)
		w.values(r)
	case []script.Reply:
		w.array(len(r))
		w.values(r)
	}
}

func (w *writer) values(replies []script.Reply) {
	for _, reply := range replies {
		w.value(reply)
	}
}

func (s *session) loadScript(_ *command, args [][]byte) {
	if compiled := s.compile(args[2], true); compiled != nil {
		s.reply.text(compiled.SHA)
	}
}

func (s *session) haveScripts(_ *command, args [][]byte) {
	s.reply.array(len(args) - 2)
	for _, sha := range args[2:] {
		s.reply.flag(s.server.scripts.find(sha) != nil)
	}
}

func (s *session) flushScripts(_ *command, args [][]byte) {
	if len(args) > 3 || len(args) == 3 && !strings.EqualFold(string(args[2]), "sync") && !strings.EqualFold(string(args[2]), "async") {
		s.reply.fail("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
		return
	}
	s.server.scripts.flush()
	s.reply.ok()
}

// killScript has nothing to do, as every script ends by itself.
func (s *session) killScript(*command, [][]byte) {
	s.reply.fail("NOTBUSY No scripts in execution right now.")
}
