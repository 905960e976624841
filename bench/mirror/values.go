package main

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// A generator returns a random value as SQL.
type generator = func(r *rand.Rand) string

func oneOf(values ...string) generator {
	return func(r *rand.Rand) string { return values[r.IntN(len(values))] }
}

// orEdges gives one of the edge cases a third of the time.
func orEdges(usual generator, edges ...string) generator {
	return func(r *rand.Rand) string {
		if r.IntN(3) == 0 {
			return oneOf(edges...)(r)
		}
		return usual(r)
	}
}

// orLarge gives a value too large for PostgreSQL to keep in its row a fifth of the time.
func orLarge(usual, large generator) generator {
	return func(r *rand.Rand) string {
		if r.IntN(5) == 0 {
			return large(r)
		}
		return usual(r)
	}
}

func formatted(format string, parts ...generator) generator {
	return func(r *rand.Rand) string {
		var values []any
		for _, part := range parts {
			values = append(values, part(r))
		}
		return fmt.Sprintf(format, values...)
	}
}

func integer(low, high int64) generator {
	return func(r *rand.Rand) string { return strconv.FormatInt(low+r.Int64N(high-low+1), 10) }
}

func digits(count int) generator {
	return func(r *rand.Rand) string {
		text := make([]byte, count)
		for i := range text {
			text[i] = byte('0' + r.IntN(10))
		}
		return string(text)
	}
}

func decimal(whole, scale int) generator {
	return func(r *rand.Rand) string {
		return oneOf("", "-")(r) + digits(1+r.IntN(whole))(r) + "." + digits(scale)(r) + "0"
	}
}

func hexBytes(count int) generator {
	return func(r *rand.Rand) string {
		data := make([]byte, count)
		for i := range data {
			data[i] = byte(r.Uint32())
		}
		return hex.EncodeToString(data)
	}
}

// moment gives a time between the starts of two years, in a layout.
func moment(fromYear, toYear int, layout string) generator {
	from := time.Date(fromYear, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	to := time.Date(toYear, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	return func(r *rand.Rand) string {
		return "'" + time.UnixMicro(from+r.Int64N(to-from)).UTC().Format(layout) + "'"
	}
}

const (
	microStamp = "2006-01-02 15:04:05.000000"
	milliStamp = "2006-01-02 15:04:05.000"
	microClock = "15:04:05.000000"
)

// The texts hold what needs escaping in JSON, in an array or in COPY.
var (
	someText = orEdges(formatted("'%s'", hexBytes(6)), "''", "'NULL'", "'B88='", `'a "b", {c} \d'`, "'é中😀'", "'tab\tand\nline'", "' it''s '", "'1234'")
	someJSON = orEdges(formatted(`'{"n": %s, "list": [1, null, "x"]}'`, integer(0, 999)), `'"text"'`, "'null'", "'[]'", "'12345678901234567890.5'")
	someUUID = formatted("'%s-%s-4%s-8%s-%s'", hexBytes(4), hexBytes(2), digits(3), digits(3), hexBytes(6))
)

func list(element generator, count int) generator {
	return func(r *rand.Rand) string {
		elements := make([]string, count)
		for i := range elements {
			elements[i] = element(r)
		}
		return strings.Join(elements, ", ")
	}
}
