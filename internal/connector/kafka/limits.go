package kafka

import (
	"cmp"
	"fmt"
	"time"
)

// Limits are what a run has learnt of how much its cluster takes. They outlast
// each attempt, or the next would fail as the last did. The zero value is ready for use.
//
// A producer quota delays replies, and Kafka aborts a transaction that outlasts
// its timeout. So transactions begin small, grow while they are quick, and shrink when they are slow.
type Limits struct {
	bytes   int64         // of a transaction
	timeout time.Duration // of a transaction
	// largeRecords says that a record may be larger than its topic's limit until it is compressed.
	largeRecords bool
}

const (
	firstTransactionBytes = 1 << 20
	maxTransactionBytes   = 256 << 20
	// smallTransactionBytes is the size below which being slow is no matter of size.
	smallTransactionBytes = 16 << 10
	// longTransactionTimeout is within the 15 minutes that brokers allow by default.
	longTransactionTimeout = 10 * time.Minute
)

func (l *Limits) transactionBytes() int64 { return cmp.Or(l.bytes, firstTransactionBytes) }

func (l *Limits) transactionTimeout() time.Duration { return cmp.Or(l.timeout, transactionTimeout) }

// allowAtLeast lengthens the timeout of transactions.
func (l *Limits) allowAtLeast(timeout time.Duration) {
	l.timeout = max(l.transactionTimeout(), timeout)
}

// room is how many more bytes a transaction may send.
func (l *Limits) room(sent int64) int64 { return l.transactionBytes() - sent }

// learn adjusts the limits to a transaction that has ended with err. It returns err, and adds the cause if that was the timeout.
func (l *Limits) learn(sent int64, took time.Duration, err error) error {
	bound := l.transactionBytes()
	switch {
	case IsOutage(err) && took >= l.transactionTimeout() && sent > 0:
		if sent > 2*bound {
			// One record or batch is more than the bound, so only more time can help.
			l.timeout = min(2*l.transactionTimeout(), longTransactionTimeout)
		}
		l.bytes = max(min(bound, sent)/4, 1)
		if sent > smallTransactionBytes {
			return fmt.Errorf("%w; a transaction of %d bytes outlasted its timeout, as it may under a producer quota, so the next are smaller", err, sent)
		}
	case err != nil:
	case took > transactionTimeout/3 && sent > smallTransactionBytes:
		l.bytes = max(min(bound, sent)/2, 1)
	case took < transactionTimeout/8 && sent >= bound/2:
		// A quota allows a burst before it delays anything, so faster growth would overshoot it.
		l.bytes = min(bound+bound/2+1, maxTransactionBytes)
	}
	return err
}
