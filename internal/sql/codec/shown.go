package codec

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"example.com/nodup/internal/sql/types"
)

func (w *Writer) appendPrinted(dst []byte, op Op, row []types.Value) []byte {
	dst = append(append(append(dst, w.Prefix...), op.String()...), '[')
	for i, c := range w.columns {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		switch v := row[c.At]; {
		case !v.Valid:
			dst = append(dst, "null"...)
		case c.Type.Kind.IsComposite():
			dst = c.Type.Show(dst, v, w.zone)
		default:
			dst = c.Type.Append(dst, v, 'T')
		}
	}
	return append(dst, ']')
}

// width returns the width of a column in a table. It depends only on the column's type and name, since rows are
// shown as they come. A longer value is never cut.
func width(c Column) int {
	size := 20
	switch k := c.Type.Kind; {
	case k == types.Boolean:
		size = len("false")
	case k.IsExact():
		size = min(c.Type.Digits(), 14) + 1
	case k == types.Date || k == types.Time:
		size = len("2025-03-10")
	case k.IsTimestamp():
		size = len("2025-03-10 09:00:00.") + c.Type.Precision
	}
	return max(size, len([]rune(c.Name)))
}

// appendTableCell appends text, padded to its column's width. It replaces control characters, which a terminal
// could take as commands.
func appendTableCell(dst []byte, c Column, text []byte) []byte {
	text = bytes.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
	if c.Type.Kind.IsNumber() {
		return fmt.Appendf(dst, " %*s |", width(c), text)
	}
	return fmt.Appendf(dst, " %-*s |", width(c), text)
}

func (w *Writer) appendTabled(dst []byte, op Op, row []types.Value) []byte {
	dst = fmt.Appendf(dst, "| %s |", op)
	for _, c := range w.columns {
		dst = appendTableCell(dst, c, c.Type.Show(nil, row[c.At], w.zone))
	}
	return dst
}

// Header returns the lines that precede all records, or nil.
func (w *Writer) Header() []byte {
	if w.Name != Table {
		return nil
	}
	names := []byte("| op |")
	rule := "+----+"
	for _, c := range w.columns {
		names = appendTableCell(names, c, []byte(c.Name))
		rule += strings.Repeat("-", width(c)+2) + "+"
	}
	return fmt.Appendf(nil, "%s\n%s\n%s\n", rule, names, rule)
}
