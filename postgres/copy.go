package postgres

import (
	"context"
	"io"
	"strconv"

	"github.com/jackc/pgx/v5"
)

func (w writer) copy(ctx context.Context, target string, text *copyText) (count int, err error) {
	conn := w.tx.Conn()
	// The COPY bypasses pgx, so any tracer must be told of it here.
	tracer, traced := conn.Config().Tracer.(pgx.CopyFromTracer)
	if traced {
		ctx = tracer.TraceCopyFromStart(ctx, conn, pgx.TraceCopyFromStartData{TableName: pgx.Identifier{target}})
	}
	tag, err := conn.PgConn().CopyFrom(ctx, text, "COPY "+target+" FROM STDIN")
	if traced {
		tracer.TraceCopyFromEnd(ctx, conn, pgx.TraceCopyFromEndData{CommandTag: tag, Err: err})
	}
	return int(tag.RowsAffected()), err
}

// copyText is a reader that yields rows in the text format of COPY. pgx writes only the binary format, for which
// the client would have to know every type.
type copyText struct {
	rows     []*row
	columns  []int
	numbered bool // adds a last column that counts from 1

	next int
	line []byte
	read int // how much of line has been read
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func (c *copyText) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if c.read == len(c.line) {
			if c.next == len(c.rows) {
				return n, io.EOF
			}
			c.advance()
		}
		copied := copy(p[n:], c.line[c.read:])
		n += copied
		c.read += copied
	}
	return n, nil
}

func (c *copyText) advance() {
	line := c.line[:0]
	for _, column := range c.columns {
		text := c.rows[c.next].cells[column].text
		if text == nil {
			line = append(line, `\N`...)
		}
		for _, b := range text {
			if escape := copyEscapes[b]; escape != 0 {
				line = append(line, '\\')
				b = escape
			}
			line = append(line, b)
		}
		line = append(line, '\t')
	}
	c.next++
	if c.numbered {
		line = append(strconv.AppendInt(line, int64(c.next), 10), '\t')
	}
	line[len(line)-1] = '\n'
	c.line = line
	c.read = 0
}
