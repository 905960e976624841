package bloom

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
)

const (
	minRate, maxRate = 1e-18, 0.1
	maxCapacity      = 1e15 // so that sizes in bytes cannot overflow
)

// settings are kept in the manifest.
type settings struct {
	Seed     uint64  `json:"seed"`
	Rate     float64 `json:"falseDropRate"`
	Capacity int64   `json:"capacity"`
	Counting bool    `json:"counting"`
}

func newSettings(o Options) (settings, error) {
	s := settings{rand.Uint64(), cmp.Or(o.FalseDropRate, DefaultFalseDropRate), cmp.Or(o.Capacity, DefaultCapacity), o.Counting}
	if valid := s.Rate >= minRate && s.Rate <= maxRate; !valid {
		return s, fmt.Errorf("a false-drop rate of %g: want %g to %g", s.Rate, minRate, maxRate)
	}
	if s.Capacity < 1 || s.Capacity > maxCapacity {
		return s, fmt.Errorf("a capacity of %d keys: want 1 to %g", s.Capacity, maxCapacity)
	}
	return s, nil
}

// allow returns an error if filters that were built under s cannot keep the promises of next.
func (s settings) allow(next settings) error {
	switch {
	case next.Rate < s.Rate:
		return fmt.Errorf("its filters were built for a false-drop rate of %g, and cannot keep %g; use that rate, or another state directory", s.Rate, next.Rate)
	case s.Counting && !next.Counting:
		return errors.New("it is a counting Bloom store; open it as one, or use another state directory")
	case !s.Counting && next.Counting:
		return errors.New("it is not a counting Bloom store; open it as a plain one, or use another state directory")
	}
	return nil
}
