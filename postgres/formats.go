package postgres

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// These are the formats that a column can be given, beside the units.
const (
	daysFormat   = "days"
	base64Format = "base64"
	hexFormat    = "hex"
	digitsFormat = "digits"
)

// everyTimestamp stands, in [Options.Formats], for all the columns of timestamps that are not named.
const everyTimestamp = "*"

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

var errFormat = errors.New("want COLUMN=FORMAT, with one of s, ms, us, ns, days, base64, hex and digits")

func cutFormat(text string) (name, format string, err error) {
	i := strings.LastIndexByte(text, '=')
	name = text[:max(i, 0)]
	format = text[i+1:]
	known := units[format] != 0 || format == daysFormat || format == base64Format || format == hexFormat || format == digitsFormat
	if name == "" || !known {
		return "", "", fmt.Errorf("--column-format %s: %w", text, errFormat)
	}
	return name, format, nil
}

// applyFormats gives each column its format from [Options.Formats]. A name that matches no column is no error,
// since it may belong to another table or to a column that is added later.
func (t *Table) applyFormats() {
	for i := range t.columns {
		t.columns[i].subject = t.name.String() + "." + t.columns[i].Name
	}
	for _, text := range t.Formats {
		name, format, _ := cutFormat(text) // It was checked with the other options.
		for i := range t.columns {
			if c := &t.columns[i]; name == everyTimestamp && c.isTimestamp() && c.format == "" {
				c.format = format
			}
		}
		if i := t.columnFor(name); i != noColumn && name != everyTimestamp {
			t.columns[i].format = format
		}
	}
}

// columnFor returns the column that has a name, or that takes the field of that name.
func (t *Table) columnFor(name string) int {
	if i := t.exactly(name); i != noColumn {
		return i
	}
	for _, n := range t.named {
		if n.field.String() == name {
			return n.index
		}
	}
	return t.find(name)
}

// formatHint returns the advice that ends the error for a value that can be read in several formats.
func formatHint(c *column, formats ...string) string {
	last := len(formats) - 1
	return fmt.Sprintf("say which with --column-format %s=%s or %s", c.Name, strings.Join(formats[:last], ", "), formats[last])
}

// An undecided is the error for a value that cannot be read yet, though other values, earlier or later, may show
// how to read it.
type undecided struct{ error }
