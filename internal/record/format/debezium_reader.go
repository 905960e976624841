package format

import (
	"bytes"
	"fmt"
	"strings"

	"example.com/nodup"
	"example.com/nodup/internal/record/identity"
)

// A ChangeReader takes Debezium's records apart for a caller that reads their
// columns itself. It is for one goroutine. What it gives is valid until Reset.
type ChangeReader struct {
	x       extractor
	message Message
	// keyless is for a row that lacks the key.
	keyed, keyless *plan
}

// A Captured is what a [ChangeReader] makes of a record.
type Captured struct {
	// Change is nil if the record changes no row. Its Order is empty if the record has no position.
	*nodup.Change
	// Key has the parts of the table and, if HasKey is set, of the row. OldKey is set if the old row of an update has another.
	Key, OldKey []byte
	HasKey      bool
	// Envelope is the record in Debezium's usual form. Rewritten says that it came in
	// another: flattened, or from MongoDB. Such a record does not have the old row.
	Envelope  []byte
	Rewritten bool
}

// NewChangeReader returns a reader for rows whose primary key has these columns, which may be none.
func NewChangeReader(key []string) *ChangeReader {
	var fields []string
	for _, name := range key {
		fields = append(fields, identity.Member(name).String())
	}
	spec, _ := identity.Parse(strings.Join(fields, ",")) // It reads what a field writes.
	return &ChangeReader{keyed: planChanges(spec), keyless: planChanges(identity.Spec{})}
}

func planChanges(key identity.Spec) *plan {
	p, _ := newPlan(Options{Key: key, Changes: true, CDC: Debezium}) // It names no other field that could be wrong.
	p.debezium.positionOptional = true
	p.selector = identity.SelectJSON(p.fields)
	return p
}

// Reset invalidates all that r has returned, and reuses its memory.
func (r *ChangeReader) Reset() { r.x.reset() }

// Read takes a record without its line ending, and the key of its message, which may be nil.
func (r *ChangeReader) Read(record, messageKey []byte) (Captured, error) {
	r.x.message = nil
	if messageKey != nil {
		r.message = Message{Envelope: keyEnvelope(messageKey)}
		r.x.message = &r.message
	}
	c, err := r.read(r.keyed, record)
	if err != nil && !r.keyed.key.Whole() {
		return r.read(r.keyless, record)
	}
	return c, err
}

func (r *ChangeReader) read(p *plan, record []byte) (Captured, error) {
	x := &r.x
	var e nodup.Event
	if err := x.fromJSON(p, &e, record); err != nil || e.Judged {
		return Captured{}, err
	}
	c := Captured{Change: e.Change, Key: e.Key, HasKey: !p.key.Whole(), Envelope: record}
	form := x.capture.changeFields
	c.Rewritten = form.isFlattened || x.capture.isDocument
	switch {
	case form.isFlattened:
		c.Envelope = envelopeOf(e.Change)
	case c.Rewritten:
		c.Envelope = x.document
	case c.HasKey && e.Change.Capture.Op == 'u':
		c.OldKey = r.oldKey(p, form, &e)
	}
	return c, nil
}

func (r *ChangeReader) oldKey(p *plan, form *changeFields, e *nodup.Event) []byte {
	x := &r.x
	if !isObject(x.record.Raw(form.before.object)) {
		return nil
	}
	start := len(x.text)
	x.appendTable(e.Change.Capture)
	text, err := p.key.AppendKeyAt(x.text, &x.record, form.before.key)
	x.text = text
	if err != nil || bytes.Equal(x.since(start), e.Key) {
		return nil
	}
	return x.since(start)
}

// envelopeOf puts a flattened row, and its schema, back where an envelope has them.
func envelopeOf(c *nodup.Change) []byte {
	image := "after"
	if c.Delete {
		image = "before"
	}
	payload := fmt.Appendf(nil, `{"op":"%c","%s":%s}`, c.Capture.Op, image, c.Row)
	types := c.Capture.Types
	if !bytes.Contains(types, []byte(":")) {
		return payload
	}
	return fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"field":%q,%s]},"payload":%s}`, image, types[1:], payload)
}

// A keyEnvelope is a message of which only the key is known.
type keyEnvelope []byte

func (k keyEnvelope) MessageKey() []byte        { return k }
func (keyEnvelope) MessageHeader(string) []byte { return nil }
