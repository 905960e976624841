package resp

import (
	"math"
	"strconv"

	"example.com/nodup/internal/server/plain"
)

// A unit says how a command gives a time: in seconds or milliseconds, and from now or from the Unix epoch.
type unit struct {
	millis   int64
	absolute bool
}

var (
	seconds, unixSeconds           = unit{1000, false}, unit{1000, true}
	milliseconds, unixMilliseconds = unit{1, false}, unit{1, true}
)

func unitOf(option []byte) (u unit, ok bool) {
	switch string(option) {
	case "ex":
		return seconds, true
	case "px":
		return milliseconds, true
	case "exat":
		return unixSeconds, true
	case "pxat":
		return unixMilliseconds, true
	}
	return u, false
}

// origin is the ledger's time from which u counts.
func (u unit) origin(tx plain.Tx) int64 {
	if u.absolute {
		return tx.Skew()
	}
	return tx.Now()
}

// read parses arg, which must not be below least, and returns the ledger's time that it stands for. If arg is invalid,
// it replies with an error.
func (u unit) read(s *session, c *command, arg []byte, least int64) (at int64, ok bool) {
	n, ok := parseInt(arg)
	if !ok {
		s.reply.fail(errInteger)
		return 0, false
	}
	origin := u.origin(s.tx)
	if n < max(least, math.MinInt64/u.millis) || n > (math.MaxInt64-origin)/u.millis {
		s.reply.fail("ERR invalid expire time in '" + c.name + "' command")
		return 0, false
	}
	return min(origin+n*u.millis, plain.Forever-1), true
}

type setOptions struct {
	nx, xx, get, keepTTL bool
	unit                 unit
	time                 []byte
	condition            condition
}

func (o *setOptions) parse(args [][]byte) (ok bool) {
	var w word
	for i := 0; i < len(args); i++ {
		option := w.of(args[i])
		switch string(option) {
		case "nx":
			o.nx = true
		case "xx":
			o.xx = true
		case "get":
			o.get = true
		case "keepttl":
			o.keepTTL = true
		default:
			i++
			if i == len(args) || !o.parseValued(option, args[i]) {
				return false
			}
		}
	}
	clash := o.nx && o.xx || o.condition.given && (o.nx || o.xx) || o.keepTTL && o.unit != unit{}
	return !clash
}

// parseValued parses an option that has a value. The same option may be repeated, but may not be
// combined with another of its kind.
func (o *setOptions) parseValued(option, value []byte) (ok bool) {
	if u, isTime := unitOf(option); isTime {
		ok = o.unit == unit{} || o.unit == u
		o.unit = u
		o.time = value
		return ok
	}
	last := o.condition
	o.condition = conditionOf(option, value)
	return o.condition.given && (!last.given || last.equal == o.condition.equal && last.digest == o.condition.digest)
}

func (s *session) set(c *command, args [][]byte) {
	var o setOptions
	if !o.parse(args[3:]) {
		s.reply.fail(errSyntax)
		return
	}
	key := args[1]
	expires := int64(plain.Forever)
	if o.unit != (unit{}) {
		var ok bool
		if expires, ok = o.unit.read(s, c, o.time, 1); !ok {
			return
		}
	}
	old, oldExpires, found := s.tx.Get(s.db, key)
	if o.nx {
		s.countSetNX(found)
	}
	allowed := found && !o.nx || !found && !o.xx
	if o.condition.given {
		if found && o.condition.isMalformed() {
			s.reply.fail(errDigest)
			return
		}
		allowed = o.condition.holds(old, found)
	}
	switch {
	case o.get:
		s.reply.bulkOrNull(old, found)
	case allowed:
		s.reply.ok()
	default:
		s.reply.null()
	}
	if o.keepTTL && found {
		expires = oldExpires
	}
	if allowed {
		s.tx.Set(s.db, key, args[2], expires)
	}
}

func (s *session) setNX(_ *command, args [][]byte) {
	_, _, found := s.tx.Get(s.db, args[1])
	s.countSetNX(found)
	s.reply.flag(!found)
	if !found {
		s.tx.Set(s.db, args[1], args[2], plain.Forever)
	}
}

func (u unit) setEx(s *session, c *command, args [][]byte) {
	if expires, ok := u.read(s, c, args[2], 1); ok {
		s.tx.Set(s.db, args[1], args[3], expires)
		s.reply.ok()
	}
}

func (s *session) countSetNX(found bool) {
	if found {
		s.effects.lost++
	} else {
		s.effects.won++
	}
}

func (s *session) setMany(c *command, args [][]byte) {
	if len(args)%2 == 0 {
		s.reply.fail(errArity(c.name))
		return
	}
	s.setPairs(args[1:])
	s.reply.ok()
}

func (s *session) setManyNX(c *command, args [][]byte) {
	if len(args)%2 == 0 {
		s.reply.fail(errArity(c.name))
		return
	}
	for i := 1; i < len(args); i += 2 {
		if _, _, found := s.tx.Get(s.db, args[i]); found {
			s.reply.integer(0)
			return
		}
	}
	s.setPairs(args[1:])
	s.reply.integer(1)
}

func (s *session) setPairs(pairs [][]byte) {
	for i := 0; i < len(pairs); i += 2 {
		s.tx.Set(s.db, pairs[i], pairs[i+1], plain.Forever)
	}
}

func (s *session) getSet(_ *command, args [][]byte) {
	value, _, found := s.tx.Get(s.db, args[1])
	s.reply.bulkOrNull(value, found)
	s.tx.Set(s.db, args[1], args[2], plain.Forever)
}

func (s *session) getEx(c *command, args [][]byte) {
	var o setOptions
	persist := false
	for i := 2; i < len(args); i++ {
		option := new(word).of(args[i])
		if string(option) == "persist" {
			persist = true
			continue
		}
		i++
		if i == len(args) || !o.parseValued(option, args[i]) || o.condition.given {
			s.reply.fail(errSyntax)
			return
		}
	}
	timed := o.unit != unit{}
	if persist && timed {
		s.reply.fail(errSyntax)
		return
	}
	value, _, found := s.tx.Get(s.db, args[1])
	expires := int64(plain.Forever)
	if found && timed {
		var ok bool
		if expires, ok = o.unit.read(s, c, o.time, 1); !ok {
			return
		}
	}
	s.reply.bulkOrNull(value, found)
	if found && (persist || timed) {
		s.changeExpiry(args[1], expires)
	}
}

func (s *session) changeExpiry(key []byte, expires int64) {
	if expires <= s.tx.Now() {
		s.tx.Delete(s.db, key)
	} else {
		s.tx.Expire(s.db, key, expires)
	}
}

func (s *session) strlen(_ *command, args [][]byte) {
	value, _, _ := s.tx.Get(s.db, args[1])
	s.reply.integer(int64(len(value)))
}

// time answers TIME from the clock that expiries follow, which counts milliseconds.
func (s *session) time(*command, [][]byte) {
	now := s.tx.Now() - s.tx.Skew()
	s.reply.array(2)
	s.reply.text(strconv.FormatInt(now/1000, 10), strconv.FormatInt(now%1000*1000, 10))
}

// get answers GET, MGET and GETDEL.
func (s *session) get(c *command, args [][]byte) {
	if c.traits&manyKeys != 0 {
		s.reply.array(len(args) - 1)
	}
	for _, key := range args[1:] {
		if c.traits&writes == 0 && s.reply.overflowed() {
			return
		}
		value, _, found := s.tx.Get(s.db, key)
		s.reply.bulkOrNull(value, found)
		if found && c.traits&writes != 0 {
			s.tx.Delete(s.db, key)
		}
	}
}

// count answers EXISTS, DEL and UNLINK.
func (s *session) count(c *command, args [][]byte) {
	var n int64
	for _, key := range args[1:] {
		if _, _, found := s.tx.Get(s.db, key); found {
			n++
			if c.traits&writes != 0 {
				s.tx.Delete(s.db, key)
			}
		}
	}
	s.reply.integer(n)
}

func (s *session) typeOf(_ *command, args [][]byte) {
	if _, _, found := s.tx.Get(s.db, args[1]); found {
		s.reply.line('+', "string")
	} else {
		s.reply.line('+', "none")
	}
}

func (u unit) expire(s *session, c *command, args [][]byte) {
	var nx, xx, gt, lt bool
	for _, arg := range args[3:] {
		switch lower(arg) {
		case "nx":
			nx = true
		case "xx":
			xx = true
		case "gt":
			gt = true
		case "lt":
			lt = true
		default:
			s.reply.fail("ERR Unsupported option " + string(clip(arg)))
			return
		}
	}
	if nx && (xx || gt || lt) {
		s.reply.fail("ERR NX and XX, GT or LT options at the same time are not compatible")
		return
	} else if gt && lt {
		s.reply.fail("ERR GT and LT options at the same time are not compatible")
		return
	}
	expires, ok := u.read(s, c, args[2], math.MinInt64)
	if !ok {
		return
	}
	_, old, found := s.tx.Get(s.db, args[1])
	refused := !found || nx && old != plain.Forever || xx && old == plain.Forever || gt && expires <= old || lt && expires >= old
	s.reply.flag(!refused)
	if !refused {
		s.changeExpiry(args[1], expires)
	}
}

func (s *session) persist(_ *command, args [][]byte) {
	_, expires, found := s.tx.Get(s.db, args[1])
	expiring := found && expires != plain.Forever
	s.reply.flag(expiring)
	if expiring {
		s.tx.Expire(s.db, args[1], plain.Forever)
	}
}

func (u unit) ttl(s *session, _ *command, args [][]byte) {
	_, expires, found := s.tx.Get(s.db, args[1])
	switch {
	case !found:
		s.reply.integer(-2)
	case expires == plain.Forever:
		s.reply.integer(-1)
	default:
		left := expires - u.origin(s.tx)
		// This rounds to the nearest unit, in a way that cannot overflow.
		s.reply.integer(left/u.millis + 2*(left%u.millis)/u.millis)
	}
}
