package bloom

import "math"

// A shape is a layout for a filter. shapeFor picks the one that reaches a given false-positive rate in the least
// memory.
//
// Blocks fill unevenly, and the fullest make most of the mistakes. So with one block for each key, a filter needs
// ever more bits than the theoretical minimum as the rate falls. With several blocks for each key, and eight bits
// set in each, it stays within a tenth of that minimum. The first block alone still rules out nearly every new
// key.
type shape struct {
	probes int64   // Each key sets bits in this many blocks.
	load   float64 // This many probes fall in a block of a full filter, on average.
}

func shapeFor(rate float64) (best shape) {
	const bitsPerProbe = 7.6 // of the rate, for a block that is half full
	fewest := max(int64(-math.Log2(rate)/bitsPerProbe), 1)
	for probes := fewest; probes <= fewest+1; probes++ {
		low, high := 0.0, 512.0
		for range 30 {
			if load := (low + high) / 2; (shape{probes, load}).rate() <= rate {
				low = load
			} else {
				high = load
			}
		}
		if probes == fewest || low/float64(probes) > best.load/float64(best.probes) {
			best = shape{probes, low}
		}
	}
	return best
}

// rate is the chance that every probe of an absent key finds its bits set.
func (s shape) rate() float64 {
	// A block that n probes fell in passes another with chance (1 - (63/64)ⁿ)⁸.
	// Expanding the power gives its mean over a Poisson n in closed form.
	var pass float64
	coefficient, unset := 1.0, 1.0
	for j := range blockWords + 1 {
		pass += coefficient * math.Exp(-s.load*(1-unset))
		coefficient *= -float64(blockWords-j) / float64(j+1)
		unset *= 63.0 / 64
	}
	return math.Pow(max(pass, 0), float64(s.probes))
}

// blocks returns how many blocks the keys need. It adds a spare one, because all of a small filter may be fuller
// than average.
func (s shape) blocks(keys int64) int64 {
	return int64(math.Ceil(float64(keys*s.probes)/s.load)) + 1
}
