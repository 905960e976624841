package postgres

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"example.com/nodup/internal/record/debezium"
	"example.com/nodup/internal/record/jsonscan"
	"example.com/nodup/internal/record/timestamp"
)

func (t *Table) spellDate(c *column, text []byte) ([]byte, error) {
	if _, isNumber := jsonscan.ParseDecimal(text); isNumber && units[c.format] != 0 {
		at, err := readEpoch(text, c.format)
		return at.AppendFormat(nil, time.DateOnly), err
	}
	days, err := strconv.ParseInt(string(text), 10, 32)
	if err != nil {
		if at, ok := t.byLayout(text); ok && at.Equal(at.Truncate(24*time.Hour)) {
			return at.AppendFormat(text[:0], time.DateOnly), nil
		}
		return text, nil
	}

	// Programs count days from 1970, and spreadsheets from 1900. These counts are the years 1982 to 2064 of a spreadsheet's.
	const firstSerial, lastSerial = 30_000, 60_000
	const maxDays = 100_000 // Longer numbers spell dates, as 20260301 does.
	switch {
	case c.format == daysFormat:
	case days <= -maxDays || days >= maxDays || t.Dialect == CSV:
		return text, nil
	case firstSerial <= days && days <= lastSerial:
		return nil, fmt.Errorf("%s may count days from 1970 or, as spreadsheets do, from 1900; write it as a date, or use --column-format %s=days if it is the first", text, c.Name)
	}
	return time.Unix(0, 0).UTC().AddDate(0, 0, int(days)).AppendFormat(text[:0], time.DateOnly), nil
}

// spellTimestamp gives each time in UTC. PostgreSQL would ignore an offset in a
// timestamp, and read a time without one into a timestamptz in its own zone.
func (t *Table) spellTimestamp(c *column, text []byte) ([]byte, error) {
	if at, ok := t.byLayout(text); ok {
		return at.AppendFormat(text[:0], time.RFC3339Nano), nil
	}
	at, err := timestamp.Format{}.Parse(text)
	_, isNumber := jsonscan.ParseDecimal(bytes.TrimSpace(text))
	switch {
	case isNumber && units[c.format] != 0:
		at, err = readEpoch(text, c.format)
	case isNumber && (err == nil || !spelledDate.Match(text) || t.Learned[c.subject] != ""):
		at, err = t.inferEpoch(c, text)
	case err != nil:
		return text, nil // PostgreSQL decides whether it is valid.
	}
	if err != nil {
		return nil, err
	}
	return at.UTC().AppendFormat(text[:0], time.RFC3339Nano), nil
}

var spelledDate = regexp.MustCompile(`^\d{8}$`)

// byLayout parses text by the user's TimeFormat. It does not accept numbers, as the unit of one field says nothing
// of the next.
func (t *Table) byLayout(text []byte) (at time.Time, ok bool) {
	if t.TimeFormat == "" {
		return at, false
	}
	_, number := jsonscan.ParseDecimal(bytes.TrimSpace(text))
	at, err := t.timeFormat.Parse(text)
	return at.UTC(), err == nil && !number
}

var (
	unitNames    = []string{"s", "ms", "us", "ns"}
	epochFormats = parseUnits()
)

func parseUnits() map[string]timestamp.Format {
	formats := map[string]timestamp.Format{}
	for _, name := range unitNames {
		formats[name], _ = timestamp.ParseFormat(name) // It knows them all.
	}
	return formats
}

// readEpoch fails for a time outside the years 1 to 9999.
func readEpoch(number []byte, unit string) (time.Time, error) {
	at, err := epochFormats[unit].Parse(number)
	if err != nil {
		return at, fmt.Errorf("as a count of %s, %w", unit, err)
	}
	return at, nil
}

// isLikely reports whether a year is one that data often has. 1969 and 1970 do not count, since every number is a
// time near 1970 in some unit.
func isLikely(year int) bool { return 1900 <= year && year < 2200 && year != 1969 && year != 1970 }

// showsUnit reports whether a number that gives a time in this year must have been read in the right unit. In any
// other unit, the number is outside the years 1 to 9999, or within a few weeks of 1970's start. The gap reaches to
// 1978 because 9999-12-31 in microseconds is 1978 in nanoseconds.
func showsUnit(year int) bool { return 1900 <= year && year < 1968 || 1979 <= year && year < 2050 }

// inferEpoch reads a number whose unit nobody has given. A column has one unit: that of the first number which shows it.
func (t *Table) inferEpoch(c *column, number []byte) (time.Time, error) {
	// No number is a likely time in two units, and its size says in which it may be.
	d, _ := jsonscan.ParseDecimal(bytes.TrimSpace(number))
	if d.Len() == 0 {
		return time.Unix(0, 0), nil
	}
	bySize := unitNames[min(max(d.Point-8, 0)/3, 3)]
	at, err := readEpoch(number, bySize)
	unit := t.Learned[c.subject]
	if unit == "" && err == nil && showsUnit(at.Year()) {
		unit = bySize
		t.Learned[c.subject] = unit
	}

	switch {
	case unit == bySize:
		return at, err
	case unit == "":
		return at, undecided{fmt.Errorf("%.48s does not show its unit; %s", number, formatHint(c, unitNames...))}
	case err == nil && isLikely(at.Year()):
		return at, fmt.Errorf("%.48s is %s if it counts %s, but the column's other numbers count %s; %s",
			number, at.Format(time.DateOnly), bySize, unit, formatHint(c, unit, bySize))
	}
	return readEpoch(number, unit)
}

// datetimeUnit finds whether Debezium counts a column of another database in milliseconds or in microseconds.
// All of the column's values have the same unit, so one that shows it settles the rest.
func (t *Table) datetimeUnit(v *value) (time.Duration, error) {
	subject := v.column.subject
	if t.Learned[subject] == "" && string(v.raw) != "0" {
		at, notMillis := readEpoch(v.raw, "ms")
		_, notMicros := readEpoch(v.raw, "us")
		switch {
		case notMillis == nil && showsUnit(at.Year()):
			t.Learned[subject] = "ms"
		case notMillis != nil && notMicros == nil:
			t.Learned[subject] = "us"
		case notMicros != nil:
			t.Learned[subject] = "ns"
		default:
			return 0, undecided{fmt.Errorf("%.48s may count ms or us; give the column the source's precision, as in timestamp(0), or %s", v.raw, formatHint(v.column, "ms", "us"))}
		}
	}
	return cmp.Or(units[t.Learned[subject]], time.Millisecond), nil
}

// checkPrecision looks for signs that a timestamp column lacks its source's precision, from which its unit was taken.
func (t *Table) checkPrecision(v *value, unit time.Duration) error {
	const remedy = "give the column the source's precision, have Debezium send schemas, or "
	count, _ := strconv.ParseInt(string(v.raw), 10, 64) // Decoding refuses what is no count.
	year := time.UnixMilli(count).UTC().Year()
	c := v.column
	switch {
	case debezium.IsInfinite(count):
	case unit == time.Millisecond && (year < 1 || year > 9999):
		return fmt.Errorf("%s is in the year %d if it counts ms, as the column's precision says; %s%s", v.raw, year, remedy, formatHint(c, "us", "ns"))
	case unit == time.Microsecond && showsUnit(year) && t.Learned[c.subject] == "":
		// Such a time may be true, so the column's type has the last word.
		t.Learned[c.subject] = "us"
		t.Log.Warn(fmt.Sprintf("column %q of %s takes %s as microseconds, which is within a month of 1970's start; if the source counts milliseconds, %suse --column-format %[1]s=ms",
			c.Name, t.name, v.raw, remedy))
	}
	return nil
}

var dayOrMonthFirst = regexp.MustCompile(`^\s*\d\d?[-/.]\d\d?[-/.]\d\d`)

// checkDates refuses 01/02/2024 unless someone has said which is the day. It refuses
// 01/13/2024 too: that a date can be read only one way does not show that it was meant so.
func (t *Table) checkDates(r *row) error {
	for i := range t.columns {
		if c, text := &t.columns[i], r.cells[i].text; c.GuessesDates && dayOrMonthFirst.Match(text) {
			return fmt.Errorf("in %.48q, for column %q, the day or the month may come first; say which with datestyle=DMY or datestyle=MDY in the database's address", text, c.Name)
		}
	}
	return nil
}
