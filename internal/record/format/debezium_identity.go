package format

import (
	"crypto/sha256"
	"encoding/hex"

	"example.com/nodup"
)

// addChangeIdentity extends the key of a row to that of one change, for a job that drops redelivered changes.
func (x *extractor) addChangeIdentity(e *nodup.Event, c *capture) {
	pos := &c.position
	rowKey := e.Key
	// One position can hold many rows, and both a delete and a create of one row.
	e.Key = x.extendKey(x.extendKey(rowKey, pos.identity()...), []byte{c.op})
	if !pos.isBinlog() && !c.isDocument && !pos.isRead && c.op != 'm' {
		return
	}
	before, after := x.content(c)
	digest := x.contentDigest(before, after)
	if pos.isBinlog() || pos.isRead && pos.log != nil {
		e.Change.Capture.FormerKey = e.Key
	}
	switch {
	case pos.gtid != nil:
		// After a failover the transaction has another file and position, and the same GTID.
		e.Key = x.extendKey(rowKey, pos.gtid, []byte{c.op}, digest)
	case pos.isBinlog():
		server, _ := x.sourceMember(c, sourceServerID)
		e.Key = x.extendKey(e.Key, server, digest)
	default:
		e.Key = x.extendKey(e.Key, digest)
	}
}

func (x *extractor) extendKey(key []byte, parts ...[]byte) []byte {
	start := len(x.text)
	x.text = append(x.text, key...)
	for _, part := range parts {
		x.text = nodup.AppendKeyPart(x.text, part)
	}
	return x.since(start)
}

// contentDigest is half a SHA-256, in hex. Two objects cannot run together, so they need no separator.
func (x *extractor) contentDigest(before, after []byte) []byte {
	start := len(x.text)
	x.text = append(x.text, before...)
	x.text = append(x.text, after...)
	sum := sha256.Sum256(x.text[start:])
	x.text = hex.AppendEncode(x.text[:start], sum[:16])
	return x.since(start)
}

// addComparedValues makes the key a compound one, if the job compares values and the change has a row.
func (x *extractor) addComparedValues(p *plan, e *nodup.Event, c *capture) error {
	row, object := c.row()
	if !p.compares() || object == nil {
		return nil
	}
	start := len(x.text)
	err := x.appendValues(p, row.scope)
	x.text = append(x.text, e.Key...)
	e.Key = x.since(start)
	return err
}
