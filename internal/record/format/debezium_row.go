package format

import (
	"bytes"
	"maps"

	"example.com/nodup"
	"example.com/nodup/internal/record/debezium"
	"example.com/nodup/internal/record/jsonscan"
	"example.com/nodup/internal/record/order"
)

// addRow completes a change for a job that keeps rows.
func (x *extractor) addRow(change *nodup.Change, c *capture) {
	change.Delete = c.op == 'd'
	change.Truncate = c.op == 't'
	_, change.Row = c.row()
	if change.Delete && c.isFlattened {
		// A writer adds a flag of its own.
		change.Row = x.without(change.Row, func(name []byte) bool { return string(name) == `"__deleted"` })
	}
	x.addLink(change.Capture, c)
	change.Capture.Moved = x.hasHeader("__debezium.newkey") || x.hasHeader("__debezium.oldkey")
	if !x.hasPlaceholder(change.Row) {
		return
	}
	if change.Delete {
		change.Row = x.placeholdersAsNull(change.Row)
		return
	}
	filled, err := debezium.FillPlaceholders(nil, change.Row, wholeOldRow(c))
	if err == nil {
		change.Row = filled
	} else {
		change.Capture.Partial = true
	}
}

// addLink sets the link that joins the delete and the create of a change of primary key. Only PostgreSQL has one,
// as it gives both halves the same LSN.
func (x *extractor) addLink(to *nodup.Capture, c *capture) {
	mayBeHalf := c.op == 'd' || c.op == 'c' || c.isFlattened
	if !mayBeHalf || c.position.log == nil || c.position.log.kind != order.PostgreSQL {
		return
	}
	start := len(x.text)
	for _, part := range [...][]byte{to.Server, to.Database, to.Schema, to.Table, c.position.texts[0]} {
		x.text = nodup.AppendKeyPart(x.text, part)
	}
	to.Link = x.since(start)
}

func (x *extractor) hasPlaceholder(row []byte) bool {
	if !debezium.MayHoldPlaceholder(row) {
		return false
	}
	for _, value := range x.members().Items(row) {
		if debezium.IsPlaceholder(value) {
			return true
		}
	}
	return false
}

func (x *extractor) placeholdersAsNull(row []byte) []byte {
	start := len(x.text)
	x.text = append(x.text, '{')
	for name, value := range x.members().Items(row) {
		if debezium.IsPlaceholder(value) {
			value = null
		}
		x.appendMember(name, value)
	}
	x.text = append(x.text, '}')
	return x.since(start)
}

// wholeOldRow returns the row before a change if it was logged in full, as under REPLICA IDENTITY FULL.
// Otherwise it has nulls, empty values or the columns' defaults in place of all but its key.
func wholeOldRow(c *capture) []byte {
	if c.before == nil {
		return nil
	}
	after := maps.Collect(jsonscan.Members(c.after))
	for name, value := range jsonscan.Members(c.before) {
		isBlank := jsonscan.IsEmpty(value) || string(value) == `"{}"`
		if isBlank && !bytes.Equal(value, after[name]) {
			return nil
		}
	}
	return c.before
}

// without returns an object less some of its members. unwanted is given each name in its quotes.
func (x *extractor) without(object []byte, unwanted func(name []byte) bool) []byte {
	start := len(x.text)
	x.text = append(x.text, '{')
	for name, value := range x.members().Items(object) {
		if !unwanted(name) {
			x.appendMember(name, value)
		}
	}
	x.text = append(x.text, '}')
	return x.since(start)
}

// appendMember continues the object that x.text ends in.
func (x *extractor) appendMember(name, value []byte) {
	if x.text[len(x.text)-1] != '{' {
		x.text = append(x.text, ',')
	}
	x.text = append(x.text, name...)
	x.text = append(x.text, ':')
	x.text = append(x.text, value...)
}

// members returns a scanner for walking objects. It is made on demand, as it is large.
func (x *extractor) members() *jsonscan.Scanner {
	if x.scanner == nil {
		x.scanner = new(jsonscan.Scanner)
	}
	return x.scanner
}

func (x *extractor) hasHeader(name string) bool {
	return x.message != nil && x.message.MessageHeader(name) != nil
}
