package debezium

import (
	"bytes"
	"fmt"
	"strconv"
	"time"
)

// PostgreSQL's driver stands for the infinite timestamps with these counts of milliseconds.
const (
	infinity         = 9223372036825200000
	negativeInfinity = -9223372036832400000
)

// infiniteTimestamps has what Debezium makes of those: it takes them for microseconds, and converts them to the column's unit.
var infiniteTimestamps = map[int64]string{
	infinity: "infinity", infinity / 1000: "infinity",
	negativeInfinity: "-infinity", negativeInfinity / 1000: "-infinity",
}

// IsInfinite reports whether a timestamp's count stands for infinity or its negative.
func IsInfinite(count int64) bool { return infiniteTimestamps[count] != "" }

// infiniteDates has what is left of them as days in 32 bits, in a stream and in a snapshot. No database has such dates.
var infiniteDates = map[int64]string{
	-2147472692: "infinity", -622191234: "infinity",
	-2147472691: "-infinity", -625821272: "-infinity",
}

// maxYear is far from any overflow, and past every timestamp that a database has.
const maxYear = 5_874_897

// appendTemporal appends a date, a time or a duration that is written as a count of t's unit.
func (t *Type) appendTemporal(dst, raw []byte) ([]byte, error) {
	count, err := strconv.ParseInt(string(raw), 10, 64)
	if err != nil || t.Unit == 0 && t.Kind != Date {
		return dst, fmt.Errorf("%.48s is no date or time as Debezium writes one", raw)
	}
	if t.Kind == Time || t.Kind == Duration {
		return appendClock(dst, count, t.Unit), nil
	}

	inDays := t.Kind == Date || t.Unit == Day
	infinite := infiniteTimestamps[count]
	if inDays {
		infinite = infiniteDates[count]
	}
	if infinite != "" {
		return append(dst, infinite...), nil
	}

	const daySeconds = 24 * 60 * 60
	const maxDays = maxYear * 366
	var at time.Time
	if inDays {
		at = time.Unix(min(max(count, -maxDays), maxDays)*daySeconds, 0)
	} else {
		perSecond := int64(time.Second / t.Unit)
		seconds := min(max(count/perSecond, -maxDays*daySeconds), maxDays*daySeconds)
		at = time.Unix(seconds, count%perSecond*int64(t.Unit))
	}
	if year := at.UTC().Year(); year > maxYear || year < -maxYear {
		return dst, fmt.Errorf("%.48s is too far from 1970 to be a date or a time", raw)
	}
	return t.appendMoment(dst, at), nil
}

// appendMoment appends a date or a timestamp, in UTC.
func (t *Type) appendMoment(dst []byte, at time.Time) []byte {
	at = at.UTC()
	year := at.Year()
	if year < 1 {
		year = 1 - year // The year 0 is 1 BC.
	}
	for limit := 1000; limit > year; limit /= 10 {
		dst = append(dst, '0')
	}
	dst = strconv.AppendInt(dst, int64(year), 10)

	switch t.Kind {
	case Date:
		dst = at.AppendFormat(dst, "-01-02")
	case Timestamp:
		dst = at.AppendFormat(dst, "-01-02 15:04:05.999999999")
	default:
		dst = at.AppendFormat(dst, "-01-02 15:04:05.999999999Z07")
	}
	if at.Year() < 1 {
		dst = append(dst, " BC"...)
	}
	return dst
}

// appendClock appends hours, minutes and seconds. A duration, or a time of MySQL's, may be negative or longer than a day.
func appendClock(dst []byte, count int64, unit time.Duration) []byte {
	size := uint64(count)
	if count < 0 {
		dst = append(dst, '-')
		size = -size
	}
	perSecond := uint64(time.Second / unit)
	seconds := size / perSecond
	dst = fmt.Appendf(dst, "%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	if fraction := size % perSecond; fraction != 0 {
		dst = bytes.TrimRight(fmt.Appendf(dst, ".%09d", fraction*uint64(unit)), "0")
	}
	return dst
}

// appendISO appends a date or a time that is written in ISO 8601.
func (t *Type) appendISO(dst, text []byte) []byte {
	if t.Kind == Date || t.Kind == Time || t.Kind == Timestamp {
		text = bytes.TrimSuffix(text, []byte("Z")) // Debezium adds it to values that have no zone.
	}
	hasYear := t.Kind == Date || t.Kind == Timestamp || t.Kind == ZonedTimestamp
	if !hasYear || len(text) < len("0000-01-01") {
		return append(dst, text...)
	}

	// A year outside 1 to 9999 has a sign or is zero, and SQL spells it otherwise.
	end := 1 + bytes.IndexByte(text[1:], '-')
	year, err := strconv.Atoi(string(text[:end]))
	switch {
	case err != nil || 1 <= year && year <= 9999:
		return append(dst, text...)
	case year > 0:
		return fmt.Appendf(dst, "%d%s", year, text[end:])
	}
	return fmt.Appendf(dst, "%04d%s BC", 1-year, text[end:])
}
