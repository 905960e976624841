package plan

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	pageWidth = 80
	indent    = "  "
)

// A style is the parameter of a terminal's SGR sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	yellow style = "33"
)

// A page lays out text. All of it passes through line, which escapes control characters.
type page struct {
	text   strings.Builder
	styled bool
}

func (p *page) line(s style, text string) {
	text = strings.TrimRight(printable(text), " ")
	if p.styled && s != plain {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	p.text.WriteString(text + "\n")
}

// gap leaves one blank line.
func (p *page) gap() {
	if text := p.text.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
		p.text.WriteString("\n")
	}
}

func (p *page) heading(title, format string, args ...any) {
	p.gap()
	p.line(bold, title+": "+fmt.Sprintf(format, args...))
}

func (p *page) say(format string, args ...any) {
	p.wrap(plain, indent, indent, "", strings.Split(fmt.Sprintf(format, args...), " "))
}

func (p *page) warn(format string, args ...any) {
	p.wrap(yellow, indent+"! ", indent+indent, "", strings.Split(fmt.Sprintf(format, args...), " "))
}

// wrap fills lines with words. The first line begins with first, and the others with next. All but
// the last end with more.
func (p *page) wrap(s style, first, next, more string, words []string) {
	line := first + words[0]
	for _, word := range words[1:] {
		if columns(line+" "+word+more) > pageWidth {
			p.line(s, line+more)
			line = next + word
		} else {
			line += " " + word
		}
	}
	p.line(s, line)
}

// table aligns each column as a letter of align says: l or r. The first row is the header.
func (p *page) table(align string, rows [][]string) {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(cell))
		}
	}
	p.gap()
	s := faint
	for _, row := range rows {
		var line string
		for i, cell := range row {
			pad := strings.Repeat(" ", widths[i]-columns(cell))
			if align[i] == 'r' {
				line += indent + pad + cell
			} else {
				line += indent + cell + pad
			}
		}
		p.line(s, line)
		s = plain
	}
	p.gap()
}

// columns is how wide text is on a terminal.
func columns(text string) int {
	text = printable(text)
	n := utf8.RuneCountInString(text)
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}
