package format

import (
	"slices"
	"strings"
)

// Rows above the header never reach the output, so taking data for a title
// would lose it. In doubt these rules take the first row for the header: rows
// that do not fit it are then reported.

// insideTable reports whether row i has a header and data above it, so that it
// is data even if it holds the key's names. Rows of one or two cells prove
// nothing, as titles and an export's details look just the same.
func (s sample) insideTable(i int) bool {
	width := len(s[i].names)
	return width > 2 && i >= 2 && s[i-1].end == s[i].start &&
		!slices.ContainsFunc(s[:i], func(r headRow) bool { return len(r.names) != width }) &&
		s[0].filled() == width
}

// countTitles counts the rows above the header when there is no key to find it by.
// A title has one cell, and the header under it reads like names and fits most rows.
func (s sample) countTitles() int {
	n := slices.IndexFunc(s, func(r headRow) bool { return r.filled() > 1 })
	if n <= 0 || n+1 == len(s) {
		return 0
	}
	header, next := s[n], s[n+1]
	if header.filled() != len(header.names) || header.hasNumber() ||
		len(next.names) != len(header.names) || !(choice{s, n}).fitsMost() {
		return 0
	}
	// The rows above could also be the start of a table of one column. Skipping a single row can lose no data, so
	// either sign of a title is enough. Skipping more needs both.
	prose := !slices.ContainsFunc(s[:n], func(r headRow) bool { return !r.isProse() })
	tableStarts := s[n-1].end < header.start || next.hasNumber()
	if prose && tableStarts || n == 1 && (prose || tableStarts) {
		return n
	}
	return 0
}

// isProse reports whether the row starts with several words.
func (r headRow) isProse() bool {
	return len(strings.Fields(r.names[0])) > 1 && !r.hasNumber()
}

func (r headRow) filled() (n int) {
	for _, name := range r.names {
		if strings.TrimSpace(name) != "" {
			n++
		}
	}
	return n
}

// hasNumber reports whether a cell is a number, an amount, a date or a time.
func (r headRow) hasNumber() bool {
	return slices.ContainsFunc(r.names, func(name string) bool {
		return strings.ContainsAny(name, "0123456789") && strings.Trim(name, "0123456789+-.,:/%$€£TZ ") == ""
	})
}
