package timestamp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

var errNoDate = errors.New("it cannot give a year, month and day; use s, ms, us, ns, " +
	`or a layout such as "%d/%m/%Y %H:%M", "dd/MM/yyyy HH:mm" or "02/01/2006 15:04"`)

// probe differs from Go's reference time in every field, and so shows what a layout holds.
var probe = time.Date(2013, 11, 23, 17, 48, 39, 123456789, time.UTC)

// A layout is a time's shape, as the time package takes it.
type layout struct {
	given, text string
	// colonText stands in for text if a value ends in an offset with a colon.
	colonText string
	// tailDigits counts the digits of a closing fraction that no point sets off.
	// The time package cannot read those.
	tailDigits int
	// namedZone is set if only an abbreviation tells the zone.
	namedZone bool
}

func parseLayout(given string) (*layout, error) {
	l := &layout{given: given, text: given}
	var err error
	switch {
	case strings.Contains(given, "%"):
		err = l.translate(splitStrftime)
	case strings.Contains(given, "06"): // the year of a Go layout
	case strings.Contains(strings.ToLower(given), "yy"), strings.Contains(given, "uu"):
		err = l.translate(splitJava)
	default:
		err = errNoDate
	}
	if err != nil {
		return nil, err
	}
	l.colonText = strings.Replace(l.text, goOffset, goColonOffset, 1)
	l.namedZone = strings.Contains(l.text, goZoneName) && !strings.Contains(l.text, "Z07") && !strings.Contains(l.text, "-07")

	switch t, err := time.Parse(l.text, probe.Format(l.text)); {
	case err != nil || t.Year() != probe.Year() || t.YearDay() != probe.YearDay():
		return nil, errNoDate
	case t.Hour() == probe.Hour()-12:
		return nil, errors.New("it has a 12-hour clock without AM or PM; the 24-hour clock is %H, HH or 15")
	}
	return l, nil
}

func (l *layout) parse(text []byte) (time.Time, error) {
	end := max(len(text)-l.tailDigits, 0)
	nsec, rest := cutFraction(text[end:])
	shape := l.text
	if end >= 6 && text[end-3] == ':' && (text[end-6] == '+' || text[end-6] == '-') {
		shape = l.colonText
	}
	t, err := time.ParseInLocation(shape, string(text[:end]), time.UTC)
	if err != nil || len(rest) > 0 {
		return t, l.mismatch(err)
	}
	// The time package takes any abbreviation that it does not know for UTC.
	if name, _ := t.Zone(); l.namedZone && name != "UTC" && name != "GMT" {
		return t, errAbbreviation(name)
	}
	if t.Year() < 1 {
		return t, errYear
	}
	return t.Add(time.Duration(nsec)).UTC(), nil
}

// mismatch keeps only the cause of err, as the rest is in terms of the translated layout.
func (l *layout) mismatch(err error) error {
	parse, _ := errors.AsType[*time.ParseError](err)
	cause := cmp.Or(parse, &time.ParseError{}).Message
	if !strings.HasSuffix(cause, "out of range") {
		cause = ""
	}
	return fmt.Errorf("does not fit --time-format %q%s", l.given, cause)
}
