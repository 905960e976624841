package engine

import (
	"bytes"
	"fmt"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/sql/plan"
)

// A Mapper does all of a query that can be split, but for remembering keys. It is for one goroutine.
type Mapper struct {
	chunk          *chunk
	nullKey        []byte
	identitiesOnly bool
}

// A Row is one of a message's, as the sink's record. It owns its bytes.
type Row struct {
	// Identity is the key of the query's deduplication. It is nil if there is none, or the row does not reach it.
	Identity   []byte
	Key, Value []byte
	Time       int64
	// Err is a fault that counts only if the row is the first of its identity.
	Err error
	// Hidden is for a row that a filter removes, or an Ignored message, which is invalid. A Keyless identity is all NULL.
	Hidden, Ignored, Keyless bool
}

// NewMapper takes a query for which [plan.Query.Unsplittable] finds no reason.
func NewMapper(q *plan.Query) *Mapper {
	m := new(Mapper)
	p := &Processor{query: q, Options: Options{Describe: func(nodup.Chunk, int, *nodup.Event, *Message) {}}}
	pack := newOutput(p).pack
	if d := q.Stages[0].Dedup; d != nil {
		tag := keyTag(0)
		whole := packAhead(tag, d.Keys, q.Stages[1].Steps, pack)
		m.nullKey, pack = p.base(0, nil).nullKey, func(f *feeder, c *change) error {
			if !m.identitiesOnly {
				return whole(f, c)
			}
			c.key = f.packKey(tag, d.Keys)
			return f.env.Err
		}
	}
	p.newHead = func() *feeder { return p.feeder(q.Stages[0].Steps, pack) }
	m.chunk = newChunk(p)
	m.chunk.limit = fill{maxMessageRows, maxTextBytes}
	m.chunk.whenFull = m.checkSize
	return m
}

// maxMessageRows bounds the rows of a message, since a worker holds all of them at once.
const maxMessageRows = 100_000

var errTooManyRows = fmt.Errorf("the message has more than %d rows, which is the most that workers take at once; send them in several", maxMessageRows)

// checkSize holds all of a message's rows together to the limit on one.
func (m *Mapper) checkSize() error {
	c := m.chunk
	if len(c.out) > maxMessageRows {
		return errTooManyRows
	}
	if !c.env.FitsRow(int64(len(c.text))) {
		return c.env.Err
	}
	return nil
}

// Message is what the next call of Map takes apart. Its caller fills it in.
func (m *Mapper) Message() *Message { return &m.chunk.message }

// Map emits the message's rows, or none and the reason that it is invalid.
func (m *Mapper) Map(identitiesOnly bool, emit func(Row)) error {
	const blockBytes = 32 << 10
	c := m.chunk
	// Earlier rows keep the text before this.
	if c.text = c.text[len(c.text):]; cap(c.text) < blockBytes/16 {
		c.text = make([]byte, 0, blockBytes)
	}
	m.identitiesOnly, c.out, c.sum, c.failure, c.env.Now = identitiesOnly, c.out[:0], tally{}, nil, time.Now().UnixMilli()
	if err := c.read(0, &nodup.Event{Record: c.message.Value}); err != nil {
		if c.failure != nil || !c.table.Value.IgnoreErrors {
			return err
		}
		emit(Row{Hidden: true, Ignored: true})
		return nil
	}
	for i := range c.out {
		r := &c.out[i]
		emit(Row{Identity: r.key, Key: r.order, Value: r.row, Time: r.time, Err: r.err, Hidden: r.hidden, Keyless: bytes.Equal(r.key, m.nullKey)})
	}
	for range c.sum.filtered {
		emit(Row{Hidden: true})
	}
	return nil
}
