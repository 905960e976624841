package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"example.com/nodup/internal/record/jsonscan"
)

var errNoDocument = errors.New("the change holds no document; set the connector's capture.mode to " +
	"change_streams_update_full_with_pre_image, and its capture.mode.full.update.type to post_image")

// openDocuments reads a change from MongoDB again, with objects in place of the strings that hold its documents.
func (x *extractor) openDocuments(p *plan, c *capture, envelope []byte) error {
	members := map[string][]byte{}
	for name, value := range jsonscan.Members(envelope) {
		members[name] = value
	}
	before, err := openDocument("before", members["before"])
	if err != nil {
		return err
	}
	after, err := openDocument("after", members["after"])
	if err != nil {
		return err
	}
	if before == nil && c.op == 'd' {
		before, _ = openDocument("filter", members["filter"]) // Debezium 1 named the document so.
	}
	// By default only the key of its message says which document a delete is for.
	if before == nil && c.op == 'd' {
		before = x.keyDocument()
	}
	if after == nil && c.op == 'u' && !p.changes {
		after = x.keyDocument()
	}

	start := len(x.text)
	x.text = append(x.text, '{')
	for name, value := range x.members().Items(envelope) {
		if string(name) != `"before"` && string(name) != `"after"` {
			x.appendMember(name, value)
		}
	}
	if before != nil {
		x.appendMember([]byte(`"before"`), before)
	}
	if after != nil {
		x.appendMember([]byte(`"after"`), after)
	}
	x.text = append(x.text, '}')

	c.changeFields = &p.debezium.envelopes[0]
	if x.message != nil {
		x.message.Types = nil // They go by places in the text as it came.
	}
	x.document = x.since(start)
	return x.record.ReadJSON(p.selector, x.document)
}

// openDocument returns the object that a member holds, or nil if it is null or missing.
func openDocument(name string, raw []byte) ([]byte, error) {
	if raw == nil || raw[0] == 'n' {
		return nil, nil
	}
	if raw[0] == '"' {
		raw = bytes.Trim(jsonscan.AppendUnquoted(nil, raw), spaces)
	}
	if !isObject(raw) || !json.Valid(raw) {
		return nil, fmt.Errorf("%q does not hold a JSON document", name)
	}
	if bytes.ContainsAny(raw, "\r\n") {
		raw = jsonscan.Compact(raw)
	}
	return raw, nil
}

// keyDocument returns a document that has only the _id of the message's key, or nil if there is none.
func (x *extractor) keyDocument() []byte {
	if x.message == nil {
		return nil
	}
	var key struct {
		ID      string `json:"id"`
		Payload struct {
			ID string `json:"id"`
		} `json:"payload"`
	}
	if json.Unmarshal(x.message.MessageKey(), &key) != nil {
		return nil
	}
	id := []byte(key.ID + key.Payload.ID)
	if !json.Valid(id) {
		return nil
	}
	return fmt.Appendf(nil, `{"_id":%s}`, jsonscan.Compact(id))
}
