package timestamp

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/nodup/internal/record/jsonscan"
)

// The bounds of the years 1 to 9999, in Unix time.
const (
	firstSecond = -62135596800
	lastSecond  = 253402300799
)

// A unit is what an epoch number counts. Each is a thousandth of the one before.
type unit int64

const (
	bySize unit = iota
	seconds
	millis
	micros
	nanos
)

func (u unit) String() string { return [...]string{"", "s", "ms", "us", "ns"}[u] }

// parseUnit reads names such as ms, millis, epoch_ms and unixmilli.
func parseUnit(name string) (unit, bool) {
	switch name {
	case "unix", "epoch", "%s":
		return seconds, true
	}
	name = strings.TrimPrefix(strings.TrimPrefix(name, "unix"), "epoch")
	switch strings.TrimLeft(name, "_- ") {
	case "s", "sec", "secs", "second", "seconds":
		return seconds, true
	case "ms", "milli", "millis", "millisecond", "milliseconds":
		return millis, true
	case "us", "µs", "μs", "micro", "micros", "microsecond", "microseconds":
		return micros, true
	case "ns", "nano", "nanos", "nanosecond", "nanoseconds":
		return nanos, true
	}
	return bySize, false
}

func unitOf(d *jsonscan.Decimal) unit {
	switch {
	case d.Point <= 11:
		return seconds
	case d.Point <= 14:
		return millis
	case d.Point <= 17:
		return micros
	}
	return nanos
}

// Epoch reads d as seconds if its size is below 1e11, as milliseconds below 1e14,
// as microseconds below 1e17, and otherwise as nanoseconds. The time is rounded
// down, and exact reports that nothing was lost. A number far outside the years
// 1 to 9999 gives some time that is outside them on the same side.
func Epoch(d *jsonscan.Decimal) (t time.Time, exact bool) { return bySize.epoch(d) }

func (u unit) epoch(d *jsonscan.Decimal) (t time.Time, exact bool) {
	if u == bySize {
		u = unitOf(d)
	}
	const maxSecondDigits = 15
	point := min(d.Point-3*int64(u-seconds), maxSecondDigits)
	sec, nsec := d.Digits(0, point), d.Digits(point, point+9)
	exact = d.Len() == 0 || d.Len() <= point+9
	if d.Negative {
		sec, nsec = -sec, -nsec
		if !exact {
			nsec--
		}
	}
	return time.Unix(sec, nsec).UTC(), exact
}

// plainMillis is a short cut for the commonest epoch: 13 digits, which are
// milliseconds by size, spell no date and are always in range.
func plainMillis(text []byte) (ms int64, ok bool) {
	if len(text) != 13 || text[0] == '0' {
		return 0, false
	}
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		ms = ms*10 + int64(c-'0')
	}
	return ms, true
}

var errSpreadsheet = errors.New("is ambiguous: it looks like a spreadsheet's count of days; " +
	"export the column as dates, or use --time-format s if it counts seconds")

// checkEpoch refuses a number that more likely stands for a date in some other way.
func checkEpoch(d *jsonscan.Decimal, cell bool) error {
	if d.Negative {
		return nil
	}
	switch d.Point {
	case 5:
		if days := d.Digits(0, 5); cell && 20000 <= days && days <= 80000 {
			return errSpreadsheet
		}
	case 8, 12, 14, 17:
		if spellsDate(d) {
			return fmt.Errorf("is ambiguous: it may be a date or an epoch number; use --time-format %s or --time-format %s",
				"yyyyMMddHHmmssSSS"[:d.Point], unitOf(d))
		}
	}
	return nil
}

// spellsDate reports whether d's whole digits read as yyyymmdd[hhmm[ss[SSS]]] in 1900 to 2100.
func spellsDate(d *jsonscan.Decimal) bool {
	pair := func(i int64) int {
		if i >= d.Point {
			return 0
		}
		return int(d.Digits(i, i+2))
	}
	year := int(d.Digits(0, 4))
	return 1900 <= year && year <= 2100 && isDate(year, pair(4), pair(6)) && isClock(pair(8), pair(10), pair(12))
}
