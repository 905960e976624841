package kafka

import (
	"errors"
	"testing"
	"time"
)

// The link is a model of a quota: a transaction takes its bytes divided by the rate, and is aborted after its timeout.
func TestLimitsFindAnyQuota(t *testing.T) {
	for _, rate := range []int64{2 << 10, 16 << 10, 256 << 10, 1 << 30} {
		for _, unsplittable := range []int64{100, 256 << 10} {
			var l Limits
			timeouts := 0
			for round := range 100 {
				sent := max(l.room(0), unsplittable)
				took := time.Duration(sent) * time.Second / time.Duration(rate)
				var err error
				if took >= l.transactionTimeout() {
					err = outage{errors.New("fenced")}
					timeouts++
				}
				if got := l.learn(sent, took, err); IsOutage(got) != (err != nil) || err != nil && round >= 10 {
					t.Fatalf("at %d bytes a second, with batches of %d, round %d gave %v", rate, unsplittable, round, got)
				}
			}
			if rate == 1<<30 && (timeouts > 0 || l.room(0) < 64<<20) {
				t.Errorf("without a quota there were %d timeouts, and transactions have %d bytes", timeouts, l.room(0))
			}
		}
	}
}
