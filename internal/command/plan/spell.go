package plan

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Seconds is a duration that JSON gives in seconds.
type Seconds time.Duration

// maxMillis is about the longest [time.Duration].
const maxMillis = 9e12

func millis(ms int64) Seconds { return Seconds(time.Duration(min(ms, maxMillis)) * time.Millisecond) }

func (s Seconds) duration() time.Duration { return time.Duration(s) }

// MarshalJSON implements [encoding/json.Marshaler].
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, s.duration().Seconds(), 'f', -1, 64), nil
}

type unit struct {
	size time.Duration
	name string
}

// unitsOf lists the units that suit d, largest first. One day is better known as 24h.
func unitsOf(d time.Duration) []unit {
	units := []unit{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}}
	for len(units) > 1 && (d < units[0].size || units[0].size == day && d < 2*day) {
		units = units[1:]
	}
	return units
}

// String rounds s for a reader.
func (s Seconds) String() string {
	u := unitsOf(s.duration())[0]
	return figure(math.Round(float64(s)/float64(u.size)*10)/10) + u.name
}

// flagDuration writes d exactly, in a form that --ttl accepts.
func flagDuration(d time.Duration) string {
	for _, u := range unitsOf(d) {
		if d%u.size == 0 {
			return strconv.FormatInt(int64(d/u.size), 10) + u.name
		}
	}
	return d.String()
}

// figure gives three significant digits, or all the whole ones.
func figure(n float64) string {
	if n >= 100 {
		return humanize.Commaf(math.Round(n))
	}
	return strconv.FormatFloat(n, 'g', 3, 64)
}

// scaled names n in steps of a thousand.
func scaled(n float64, names ...string) string {
	rest := n
	for _, name := range names {
		if rest < 999.5 {
			return figure(rest) + name
		}
		rest /= 1000
	}
	return strconv.FormatFloat(n, 'g', 3, 64) + names[0]
}

func amount(n float64) string {
	if n < 1e6 {
		return figure(n)
	}
	return scaled(n, "", " thousand", " million", " billion", " trillion")
}

func byteSize(n float64) string { return scaled(n, " B", " kB", " MB", " GB", " TB", " PB", " EB") }

func comma(n int) string { return humanize.Comma(int64(n)) }

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return comma(n) + " " + many
}

func percent(part, whole int) string {
	share := 100 * float64(part) / float64(whole)
	switch {
	case part > 0 && share < 0.1:
		return "<0.1%"
	case part < whole && share > 99.9:
		return ">99.9%"
	}
	return figure(math.Round(share*10)/10) + "%"
}

func shorten(text string, runes int) string {
	for i := range text {
		runes--
		if runes < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

// escape replaces each character that a terminal might obey or hide, and each byte that is no character.
func escape(text string, as func(char string) string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			safe.WriteString(char)
		} else {
			safe.WriteString(as(char))
		}
		text = text[size:]
	}
	return safe.String()
}

func printable(text string) string {
	return escape(text, func(char string) string { return strings.Trim(strconv.Quote(char), `"`) })
}

var bareWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// shellWord quotes text as one word that is safe to print, and to paste.
func shellWord(text string) string {
	switch {
	case bareWord.MatchString(text):
		return text
	case printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	// A quote is spelled in octal too, so that a shell without $'...' still sees one harmless word.
	return "$'" + escape(strings.NewReplacer(`\`, `\134`, "'", `\047`).Replace(text), func(char string) (octal string) {
		for _, b := range []byte(char) {
			octal += fmt.Sprintf(`\%03o`, b)
		}
		return octal
	}) + "'"
}
