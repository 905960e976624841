package timestamp

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Elements of a Go layout.
const (
	goOffset      = "Z0700"
	goColonOffset = "Z07:00"
	goZoneName    = "MST"
	goFraction    = "999999999"
)

// A piece of a layout is plain text, an element of a Go layout, or a fraction of a second.
type piece struct {
	plain, element string
	fractionDigits int
}

var strftimeElements = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "b": "Jan", "h": "Jan", "B": "January",
	"d": "02", "-d": "2", "e": "_2", "j": "002", "a": "Mon", "A": "Monday",
	"H": "15", "-H": "15", "k": "15", "I": "03", "-I": "3", "l": "3", "p": "PM", "P": "pm",
	"M": "04", "-M": "4", "S": "05", "-S": "5", "z": goOffset, ":z": goColonOffset, "Z": goZoneName,
}

var strftimeFractions = map[string]int{"f": 6, "L": 3, "N": 9, "3f": 3, "6f": 6, "9f": 9, "3N": 3, "6N": 6, "9N": 9}

var (
	strftimeShorthands = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y", "%.f", ".%f")
	strftimeToken      = regexp.MustCompile(`(?s)%[-:369]?.?|[^%]+`)
)

func splitStrftime(text string) (pieces []piece, err error) {
	for _, token := range strftimeToken.FindAllString(strftimeShorthands.Replace(text), -1) {
		p := piece{plain: token}
		if name, directive := strings.CutPrefix(token, "%"); name == "%" {
			p.plain = name
		} else if directive {
			p = piece{element: strftimeElements[name], fractionDigits: strftimeFractions[name]}
			if p == (piece{}) {
				return nil, fmt.Errorf("%s is not supported", token)
			}
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

// javaElements takes YYYY and DD as people mean them, not as Java's week year and day of the year.
var javaElements = map[string]string{
	"yyyy": "2006", "uuuu": "2006", "YYYY": "2006", "yy": "06", "uu": "06", "YY": "06",
	"M": "1", "MM": "01", "MMM": "Jan", "MMMM": "January", "d": "2", "dd": "02", "D": "2", "DD": "02", "DDD": "002",
	"E": "Mon", "EE": "Mon", "EEE": "Mon", "EEEE": "Monday",
	"H": "15", "HH": "15", "h": "3", "hh": "03", "a": "PM", "m": "4", "mm": "04", "s": "5", "ss": "05",
	"X": "Z07", "XX": goOffset, "XXX": goColonOffset, "x": "Z07", "xx": goOffset, "xxx": goColonOffset,
	"Z": goOffset, "ZZ": goOffset, "ZZZ": goOffset, "ZZZZZ": goColonOffset, "z": goZoneName, "zz": goZoneName, "zzz": goZoneName,
}

func splitJava(text string) (pieces []piece, err error) {
	for text != "" {
		size := len(text) - len(strings.TrimLeft(text, text[:1]))
		var p piece
		switch c := text[0]; {
		case strings.HasPrefix(text, "''"):
			p.plain = "'"
			size = 2
		case c == '\'':
			quoted, _, closed := strings.Cut(text[1:], "'")
			if !closed {
				return nil, errors.New("a quote is never closed")
			}
			p.plain = quoted
			size = len(quoted) + 2
		case c|0x20-'a' >= 26 || c == 'T':
			p.plain = text[:1]
			size = 1
		case c == 'S':
			p.fractionDigits = size
		default:
			p.element = javaElements[text[:size]]
			if p.element == "" {
				return nil, fmt.Errorf("%s is not supported; put plain text in single quotes", text[:size])
			}
		}
		pieces = append(pieces, p)
		text = text[size:]
	}
	return pieces, nil
}

// translate sets l.text to the Go layout for l.given.
func (l *layout) translate(split func(string) ([]piece, error)) error {
	pieces, err := split(l.given)
	if err != nil {
		return err
	}
	var text, want string // want is how text must write the probe
	seen := map[string]bool{}
	for i, p := range pieces {
		switch {
		case p.element != "":
			if seen[p.element] {
				return errors.New("it has a field twice; the month is %m or MM, and the minute is %M or mm")
			}
			seen[p.element] = true
			element := loosen(pieces, i)
			text += element
			want += probe.Format(element)
		case p.fractionDigits == 0:
			text += p.plain
			want += p.plain
		case !seen["05"] && !seen["5"]:
			return errors.New("it has a fraction but no seconds before it; those are %S or ss")
		case strings.HasSuffix(text, ".") || strings.HasSuffix(text, ","):
			text += goFraction
			want += fmt.Sprint(probe.Nanosecond())
		case i == len(pieces)-1:
			l.tailDigits = p.fractionDigits
		default:
			return errors.New("a fraction must follow a point or a comma, or come last")
		}
	}
	// A Go layout has no way to quote text such as "1" or "Jan".
	if probe.Format(text) != want {
		return errors.New("its plain text would be taken for part of a time")
	}
	l.text = text
	return nil
}

// loosen lets a month, day or hour lack its leading zero, if plain text sets it apart.
func loosen(pieces []piece, i int) string {
	element := pieces[i].element
	apart := func(j int) bool {
		return j < 0 || j == len(pieces) || pieces[j].plain != "" && !strings.ContainsAny(pieces[j].plain, "_0123456789")
	}
	if (element == "01" || element == "02" || element == "03") && apart(i-1) && apart(i+1) {
		return element[1:]
	}
	return element
}
