package resp

import (
	"bytes"
	"math"
	"math/big"
	"strconv"

	"example.com/nodup/internal/server/plain"
)

// A direction is 1 for INCR and INCRBY, and -1 for DECR and DECRBY.
type direction int64

const up, down direction = 1, -1

func (d direction) count(s *session, _ *command, args [][]byte) {
	step := int64(1)
	if len(args) == 3 {
		var ok bool
		if step, ok = parseInt(args[2]); !ok {
			s.reply.fail(errInteger)
			return
		}
	}
	if d == down && step == math.MinInt64 {
		s.reply.fail("ERR decrement would overflow")
		return
	}
	step *= int64(d)
	value, expires := s.counter(args[1])
	n, ok := parseInt(value)
	switch {
	case !ok:
		s.reply.fail(errInteger)
	case step > 0 && n > math.MaxInt64-step || step < 0 && n < math.MinInt64-step:
		s.reply.fail("ERR increment or decrement would overflow")
	default:
		s.tx.Set(s.db, args[1], strconv.AppendInt(nil, n+step, 10), expires)
		s.reply.integer(n + step)
	}
}

// counter returns a key's value and expiry. An absent key counts as a zero that never expires.
func (s *session) counter(key []byte) (value []byte, expires int64) {
	value, expires, found := s.tx.Get(s.db, key)
	if !found {
		return []byte("0"), plain.Forever
	}
	return value, expires
}

// Redis adds in the long double of x86, so that 1.5 and 0.1 give 1.6. These describe that type.
const (
	floatBits        = 64
	maxFloatExponent = 16384
	minFloatExponent = -16444
	maxFloatBytes    = 5 << 10
)

func (s *session) addFloat(_ *command, args [][]byte) {
	value, expires := s.counter(args[1])
	sum, step := parseFloat(value), parseFloat(args[2])
	if sum == nil || step == nil {
		s.reply.fail("ERR value is not a valid float")
		return
	}
	if !sum.IsInf() {
		sum.Add(sum, step)
	}
	if sum.IsInf() || sum.MantExp(nil) > maxFloatExponent {
		s.reply.fail("ERR increment would produce NaN or Infinity")
		return
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', 17), "0"), []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	s.tx.Set(s.db, args[1], text, expires)
	s.reply.bulk(text)
}

// parseFloat returns nil for what is no number.
func parseFloat(text []byte) *big.Float {
	if len(text) >= maxFloatBytes || bytes.Contains(text, []byte("_")) {
		return nil
	}
	base := 10
	if bytes.ContainsAny(text, "xX") {
		base = 0 // by its prefix
	}
	f, _, err := big.ParseFloat(string(text), base, floatBits, big.ToNearestEven)
	if err != nil || f.MantExp(nil) > maxFloatExponent || f.MantExp(nil) < minFloatExponent {
		return nil
	}
	return f
}
