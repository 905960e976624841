package resp

import (
	"context"
	"errors"

	"example.com/nodup/gate"
	"example.com/nodup/internal/server/plain"
)

// On a shared store, commands get a transaction from the code here. They are the same as on the embedded ledger.

// maxSharedBatch is how many pipelined commands share a transaction.
const maxSharedBatch = 256

// transact calls work with s.tx set. If the transaction has to be retried, it first undoes what work
// did to the session.
func (s *session) transact(keys []plain.Key, work func()) error {
	if s.tx != nil {
		work()
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, gate.DefaultTimeout)
	defer cancel()
	before := *s
	err := s.server.shared.Transact(ctx, keys, func(tx plain.Tx) {
		*s = before
		s.tx = tx
		work()
		s.tx = nil
	})
	if err != nil {
		*s = before
	}
	return err
}

// changedNothing reports whether a transaction failed by a fault of its commands, before it wrote.
func changedNothing(err error) bool {
	return errors.Is(err, plain.ErrCrossPartition) || errors.Is(err, plain.ErrTooLarge)
}

// failShared answers count commands whose transaction has failed.
func (s *session) failShared(err error, count int) {
	text := "ERR the store failed, before or after it applied the command"
	switch {
	case errors.Is(err, plain.ErrCrossPartition):
		text = "CROSSSLOT Keys in request don't hash to the same slot; the store is a Redis cluster, so give them one {hash tag}"
	case errors.Is(err, plain.ErrTooLarge):
		text = "ERR " + err.Error()
	case s.ctx.Err() == nil:
		s.server.options.Log.Warn("the ledger failed: " + err.Error())
	}
	for range count {
		s.reply.fail(text)
	}
}

// appendKeys appends the plain keys that a command names.
func (s *session) appendKeys(keys []plain.Key, q queued) []plain.Key {
	var names [][]byte
	step := 1
	switch traits := q.command.traits; {
	case traits&scripting != 0:
		names, _, _ = splitEval(q.args)
	case traits&manyKeys != 0:
		names = q.args[1:]
	case traits&keyValuePairs != 0:
		names = q.args[1:]
		step = 2
	case traits&(reads|writes) != 0 && traits&keyless == 0:
		names = q.args[1:2]
	}
	for i := 0; i < len(names); i += step {
		keys = append(keys, plain.Key{DB: s.db, Name: string(names[i])})
	}
	return keys
}

// runShared runs some or all of the leading commands of waiting that use plain keys, and returns how many it ran.
func (s *session) runShared(waiting [][][]byte) (ran int) {
	batch, keys := s.sharedBatch(waiting)
	if len(batch) == 0 {
		return 0
	}
	s.flushLeases()
	err := s.transact(keys, func() {
		for ran = 0; ran < len(batch) && (ran == 0 || !s.hasRunEnough()); ran++ {
			s.run(batch[ran].command, batch[ran].args)
		}
	})
	switch {
	case err == nil:
		return ran
	case changedNothing(err) && len(batch) > 1:
		return s.runShared(waiting[:len(batch)/2]) // Only the command that is at fault gets the error.
	}
	s.failShared(err, len(batch))
	return len(batch)
}

// sharedBatch returns the first of waiting that can share a transaction, and their keys.
func (s *session) sharedBatch(waiting [][][]byte) (batch []queued, keys []plain.Key) {
	var partition string
	for _, args := range waiting[:min(len(waiting), maxSharedBatch)] {
		c, fault := s.find(args)
		if fault != "" || s.multi != nil || c.traits&(reads|writes) == 0 {
			break
		}
		more := s.appendKeys(keys, queued{c, args})
		// If a command's keys are in two partitions, the transaction reports it.
		next, _ := s.server.shared.Partition(more[len(keys):])
		if len(batch) > 0 && next != partition {
			break
		}
		batch = append(batch, queued{c, args})
		keys = more
		partition = next
	}
	return batch, keys
}
