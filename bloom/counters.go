package bloom

// counters say how many keys set each bit of a filter, two to a byte.
//
// A counter that reaches its limit has lost count, and stays at the limit. Its bit is never cleared, so no key
// that needs it is forgotten.
type counters []byte

const (
	counterBits = 4
	saturated   = 1<<counterBits - 1
)

func (c counters) get(at uint64) byte { return c[at/2] >> (at % 2 * counterBits) & saturated }

func (c counters) increment(at uint64) {
	if c.get(at) < saturated {
		c[at/2] += 1 << (at % 2 * counterBits)
	}
}

// decrement returns the count that is left.
func (c counters) decrement(at uint64) byte {
	if n := c.get(at); 0 < n && n < saturated {
		c[at/2] -= 1 << (at % 2 * counterBits)
	}
	return c.get(at)
}
