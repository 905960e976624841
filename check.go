package nodup

import (
	"encoding/json"
	"errors"
	"fmt"
)

// check returns an error if the pipeline's fields would make a run do nothing, or something other than was meant.
func (p *Pipeline) check() error {
	for name, sink := range p.Sinks {
		if sink == nil {
			return fmt.Errorf("the pipeline's sink %q is nil", name)
		}
	}
	switch {
	case p.Source == nil:
		return errors.New("the pipeline has no Source")
	case p.Store == nil && p.Processor == nil:
		return errors.New("the pipeline has neither a Store nor a Processor")
	case p.Store != nil && p.Processor != nil:
		return errors.New("the pipeline has both a Store and a Processor; set only one")
	case p.Workers < 0:
		return fmt.Errorf("the pipeline's Workers is %d; leave it zero to have one for each core", p.Workers)
	case p.MaxDelay < 0:
		return fmt.Errorf("the pipeline's MaxDelay is negative: %v", p.MaxDelay)
	case p.Horizon.TTL < 0:
		return fmt.Errorf("the pipeline's Horizon has a negative TTL: %v", p.Horizon.TTL)
	case p.Interval < 0 && p.Interval != EveryBatch:
		return fmt.Errorf("the pipeline's Interval is negative, and is not EveryBatch: %v", p.Interval)
	case p.IdleInterval < 0:
		return fmt.Errorf("the pipeline's IdleInterval is negative: %v", p.IdleInterval)
	case p.Job != nil && !json.Valid(p.Job):
		return errors.New("the pipeline's Job is not JSON, so no checkpoint could carry it")
	}
	return nil
}
