package expr

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/nodup/internal/sql/types"
)

// A layout is one of Java's patterns for times, such as yyyy-MM-dd'T'HH:mm.
type layout []piece

// A piece is a pattern letter that is repeated count times. If count is zero, letter is one byte of plain text.
type piece struct {
	letter byte
	count  int
}

func parseLayout(pattern string) (l layout, err error) {
	quoted := false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case strings.HasPrefix(pattern[i:], "''"):
			l = append(l, piece{letter: c})
			i++
		case c == '\'':
			quoted = !quoted
		case quoted || (c|0x20)-'a' >= 26 && c != '[':
			l = append(l, piece{letter: c})
		case !strings.ContainsRune("yuMdDHhmsSaEXZ", rune(c)):
			return nil, fmt.Errorf("the pattern %.60q has %c, and nodup knows y, M, d, D, H, h, m, s, S, a, E, X and Z; put plain text in quotes", pattern, c)
		default:
			count := len(pattern[i:]) - len(strings.TrimLeft(pattern[i:], string(c)))
			l = append(l, piece{c, min(count, 9)})
			i += count - 1
		}
	}
	return l, nil
}

// spelling is Go's layout for a piece that is not a number.
func (p piece) spelling() string {
	switch {
	case p.letter == 'M' && p.count >= 3:
		return [...]string{"Jan", "January"}[min(p.count-3, 1)]
	case p.letter == 'E':
		return [...]string{"Mon", "Monday"}[min(p.count/4, 1)]
	case p.letter == 'X':
		return [...]string{"Z07", "Z0700", "Z07:00"}[min(p.count-1, 2)]
	case p.letter == 'Z':
		return "-0700"
	case p.letter == 'a':
		return "PM"
	}
	return ""
}

// format appends a local time of zone in this layout.
func (l layout) format(dst []byte, local value, zone *time.Location) []byte {
	t := local.Time()
	for _, p := range l {
		switch {
		case p.count == 0:
			dst = append(dst, p.letter)
		case p.letter == 'X' || p.letter == 'Z':
			dst = types.FromZone(local, zone).Time().In(zone).AppendFormat(dst, p.spelling())
		case p.spelling() != "":
			dst = t.AppendFormat(dst, p.spelling())
		default:
			var room [20]byte
			digits := strconv.AppendInt(room[:0], int64(p.of(t)), 10)
			dst = append(append(dst, "000000000"[:max(0, p.count-len(digits))]...), digits...)
		}
	}
	return dst
}

func (p piece) of(t time.Time) int {
	switch p.letter {
	case 'M':
		return int(t.Month())
	case 'd':
		return t.Day()
	case 'D':
		return t.YearDay()
	case 'H':
		return t.Hour()
	case 'h':
		return (t.Hour()+11)%12 + 1
	case 'm':
		return t.Minute()
	case 's':
		return t.Second()
	case 'S':
		return t.Nanosecond() / nanosPer(p.count)
	}
	if p.count == 2 {
		return t.Year() % 100
	}
	return t.Year()
}

// nanosPer returns how many nanoseconds the last digit is worth in a fraction of a second with this many digits.
func nanosPer(digits int) int {
	n := 1
	for range 9 - digits {
		n *= 10
	}
	return n
}

// read parses text in this layout. It returns NULL if text does not match, or names a time that does not exist.
func (l layout) read(text []byte) (local value, offset int64, zoned bool) {
	var f ['z' + 1]int // by letter
	f['y'], f['M'], f['d'], f['D'] = 1970, 1, 1, 1
	for i, p := range l {
		size := 0
		switch {
		case p.count == 0:
			size = len(text) - len(bytes.TrimPrefix(text, []byte{p.letter}))
		case p.spelling() != "":
			var t time.Time
			t, size = p.readSpelled(text)
			switch p.letter {
			case 'M':
				f['M'] = int(t.Month())
			case 'a':
				f['a'] = t.Hour()
			case 'X', 'Z':
				_, seconds := t.Zone()
				offset = int64(seconds) * 1000
				zoned = true
			}
		default:
			size = p.readNumber(text, &f, i+1 < len(l) && l[i+1].count > 0)
		}
		if size == 0 {
			return value{}, 0, false
		}
		text = text[size:]
	}
	hour := max(f['H'], f['h']%12+f['a'])
	t := time.Date(f['y'], time.Month(f['M']), f['d'], hour, f['m'], f['s'], f['S'], time.UTC)
	if len(text) > 0 || int(t.Month()) != f['M'] || t.Day() != f['d'] || t.Hour() != hour || t.Minute() != f['m'] || f['h'] > 12 {
		return value{}, 0, false
	}
	// The day of the year gives the date, unless the month and the day of the month have given it already.
	if t.YearDay() == 1 {
		t = t.AddDate(0, 0, f['D']-1)
	}
	if t.Year() != f['y'] || f['D'] != 1 && f['D'] != t.YearDay() {
		return value{}, 0, false
	}
	return types.Moment(t), offset, zoned
}

func (p piece) readSpelled(text []byte) (time.Time, int) {
	for size := min(len(text), len("September")); size > 0; size-- {
		if t, err := time.Parse(p.spelling(), string(text[:size])); err == nil {
			return t, size
		}
	}
	return time.Time{}, 0
}

// readNumber reads the piece's number into fields, and returns its length. If another number follows directly,
// it reads at most as many digits as the piece has letters.
func (p piece) readNumber(text []byte, fields *['z' + 1]int, abuts bool) (size int) {
	n := 0
	most := 9
	if abuts {
		most = p.count
	}
	for ; size < min(most, len(text)) && text[size]-'0' <= 9; size++ {
		n = n*10 + int(text[size]-'0')
	}
	switch year := p.letter == 'y' || p.letter == 'u'; {
	case year && p.count == 2 && size == 2:
		fields['y'] = 2000 + n
	case year && size != 4:
		return 0
	case year:
		fields['y'] = n
	case p.letter == 'S':
		fields['S'] = n * nanosPer(size)
	default:
		fields[p.letter] = n
	}
	return size
}
