package resp

import (
	"strconv"
	"strings"
)

// maxReplyBytes limits one reply. A client's commands also wait while that many bytes of its replies are unsent.
const maxReplyBytes = 64 << 20

// A writer gathers replies.
type writer struct {
	data  []byte
	resp3 bool
	limit int // Once data is longer than this, strings are left out. Zero means no limit.
}

// overflowed reports whether strings have been left out.
func (w *writer) overflowed() bool { return w.limit > 0 && len(w.data) > w.limit }

func (w *writer) line(kind byte, text string) {
	w.data = append(append(append(w.data, kind), text...), '\r', '\n')
}

func (w *writer) number(kind byte, n int64) {
	w.data = append(strconv.AppendInt(append(w.data, kind), n, 10), '\r', '\n')
}

func (w *writer) ok() { w.line('+', "OK") }

func (w *writer) fail(text string) { w.line('-', oneLine(strings.TrimRight(text, "\r\n"))) }

// oneLine replaces line breaks, so that a client's text cannot end the line and be read as another reply.
func oneLine(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r", " "), "\n", " ")
}

func (w *writer) integer(n int64) { w.number(':', n) }

func (w *writer) flag(set bool) {
	if set {
		w.integer(1)
	} else {
		w.integer(0)
	}
}

func (w *writer) boolean(set bool) {
	switch {
	case !w.resp3:
		w.flag(set)
	case set:
		w.line('#', "t")
	default:
		w.line('#', "f")
	}
}

func (w *writer) double(text string) {
	if w.resp3 {
		w.line(',', text)
	} else {
		w.text(text)
	}
}

func (w *writer) bulk(b []byte) {
	if !w.overflowed() {
		w.number('$', int64(len(b)))
		w.data = append(append(w.data, b...), '\r', '\n')
	}
}

func (w *writer) text(texts ...string) {
	for _, text := range texts {
		w.bulk([]byte(text))
	}
}

// page writes text that is meant for people to read, as a verbatim string in RESP3.
func (w *writer) page(text string) {
	if !w.resp3 || w.overflowed() {
		w.text(text)
		return
	}
	w.number('=', int64(len(text)+4))
	w.data = append(w.data, "txt:"+text+"\r\n"...)
}

func (w *writer) null() {
	if w.resp3 {
		w.line('_', "")
	} else {
		w.line('$', "-1")
	}
}

func (w *writer) bulkOrNull(b []byte, found bool) {
	if found {
		w.bulk(b)
	} else {
		w.null()
	}
}

func (w *writer) array(size int) { w.number('*', int64(size)) }

// push begins an array that is for a subscriber.
func (w *writer) push(size int) {
	if w.resp3 {
		w.number('>', int64(size))
	} else {
		w.array(size)
	}
}

func (w *writer) pairs(size int) {
	if w.resp3 {
		w.number('%', int64(size))
	} else {
		w.array(2 * size)
	}
}

func (w *writer) lines(lines ...string) {
	w.array(len(lines))
	for _, line := range lines {
		w.line('+', line)
	}
}
