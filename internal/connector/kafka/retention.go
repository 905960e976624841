package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka's retention goes by the records' timestamps, which an output keeps. So an output
// must hold records for as long as its input does, or old ones vanish as they are written.

const (
	forever           = math.MaxInt64
	defaultRetention  = 7 * 24 * time.Hour
	defaultSegmentAge = 7 * 24 * time.Hour
)

func (t topic) deletes() bool { return strings.Contains(t.configs["cleanup.policy"], "delete") }

func (t topic) isRetentionKnown() bool {
	return t.configs["cleanup.policy"] != "" && t.configs["retention.ms"] != ""
}

// retention is how many milliseconds a topic keeps a record. It is forever if that is not known.
func (t topic) retention() int64 {
	ms, err := strconv.ParseInt(t.configs["retention.ms"], 10, 64)
	if err != nil || ms < 0 || !t.deletes() {
		return forever
	}
	return ms
}

// segmentAge is how many milliseconds after a segment's first record one begins the next.
func (t topic) segmentAge() int64 {
	ms, err := strconv.ParseInt(t.configs["segment.ms"], 10, 64)
	if err != nil {
		return defaultSegmentAge.Milliseconds()
	}
	return ms
}

// A model is the input topic that outputs take after. It is zero if the input is no topic.
type model struct {
	topic
	admin admin
	from  From
}

// blueprint is for an output that is missing. With -1 partitions the broker chooses.
func (m model) blueprint(ctx context.Context, out *Output, partitions int32, log *slog.Logger) (blueprint, error) {
	b := blueprint{name: out.Address.Topic, partitions: partitions, optional: slices.Clone(keepTimestamps)}
	b.follow(m.topic)
	b.inherit(m.topic, "max.message.bytes")
	if len(m.configs) == 0 {
		return b, nil
	}
	if out.Compactable {
		b.inherit(m.topic, "cleanup.policy", "delete.retention.ms", "min.compaction.lag.ms")
	} else {
		b.optional = append(b.optional, setting{"cleanup.policy", "delete"})
	}
	if !m.deletes() {
		b.optional = append(b.optional, setting{"retention.ms", "-1"}, setting{"retention.bytes", "-1"})
		return b, nil
	}
	if size, err := strconv.ParseInt(m.configs["retention.bytes"], 10, 64); err == nil {
		if size > 0 && partitions != m.partitions {
			size = min(size, forever/int64(m.partitions)) * int64(m.partitions) // One partition may get all the records.
		}
		b.optional = append(b.optional, setting{"retention.bytes", strconv.FormatInt(size, 10)})
	}
	age, err := m.overdueAge(ctx, out)
	if age > 0 {
		ms := age + m.retention()
		log.Info(fmt.Sprintf("%s still holds records that are older than its retention, so %s is created with retention.ms=%d, which keeps them", m.name, b.name, ms))
		b.optional = append(b.optional, setting{"retention.ms", strconv.FormatInt(ms, 10)})
	}
	b.inherit(m.topic, "retention.ms")
	return b, err
}

// overdueAge is the age of the first records to be read, if an output with the input's retention would delete them at once,
// and otherwise zero. Kafka keeps a record until the newest of its segment expires, so an input often has such records.
func (m model) overdueAge(ctx context.Context, out *Output) (int64, error) {
	if !out.KeepsTimes || m.from.Latest || m.retention() == forever {
		return 0, nil
	}
	age, err := m.admin.oldestAge(ctx, m.topic, m.from.Time)
	if age <= max(m.retention(), defaultSegmentAge.Milliseconds()) {
		return 0, err
	}
	return age, err
}

// A retentionGuard refuses the records that an output would delete at once.
type retentionGuard struct {
	topic     string
	retention int64
	maxAge    int64 // of a record that is safe
	isAssumed bool  // as the topic's settings cannot be read
	// recent tells the partitions whose last segment has a record that is not due. Kafka deletes whole
	// segments, so an old record may join those. It is nil if the input would keep a record for longer.
	recent []bool
}

// guardRetention returns nil if the output needs no guard.
func (a admin) guardRetention(ctx context.Context, out *Output, input topic, log *slog.Logger) (*retentionGuard, error) {
	t := out.topic
	g := &retentionGuard{topic: t.name, retention: t.retention(), isAssumed: !t.isRetentionKnown()}
	if out.KeepsTimes && g.isAssumed {
		var err error
		if g.retention, err = a.apparentRetention(ctx, t); err != nil {
			return nil, err
		}
		days := g.retention / (24 * time.Hour).Milliseconds()
		log.Warn(fmt.Sprintf("the settings of %s cannot be read, so its retention is taken to be %d days; grant this user DescribeConfigs on it", t.name, days))
	}
	if !out.KeepsTimes || g.retention == forever || t.configs["message.timestamp.type"] == "LogAppendTime" {
		return nil, nil
	}
	g.maxAge = g.retention
	if g.retention < input.retention() {
		return g, nil
	}
	// Records this old have expired in the input too. One with a wrong clock must not stop a job whose output is safe.
	// A commit's marker has the present time, and so protects its segment, unless it comes late enough to begin the next.
	g.maxAge = max(g.retention, t.segmentAge())
	firstRecent, err := a.listed(ctx, t, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return a.ListOffsetsAfterMilli(ctx, max(time.Now().UnixMilli()-g.retention, 0), topics...)
	})
	for _, o := range firstRecent {
		g.recent = append(g.recent, o.Timestamp >= 0)
	}
	return g, err
}

// apparentRetention is for a topic whose settings cannot be read. It is Kafka's default, unless
// the topic still holds a record that the default would have removed with its whole segment.
func (a admin) apparentRetention(ctx context.Context, t topic) (int64, error) {
	age, err := a.oldestAge(ctx, t, time.Time{})
	if age <= (defaultRetention + defaultSegmentAge).Milliseconds() {
		return defaultRetention.Milliseconds(), err
	}
	// The records that follow it are no older at the start, but they age while the job runs.
	return age + (24 * time.Hour).Milliseconds(), err
}

// oldestAge is how many milliseconds old the oldest of the partitions' first records from a time on is.
func (a admin) oldestAge(ctx context.Context, t topic, from time.Time) (int64, error) {
	firsts, err := a.listed(ctx, t, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return a.ListOffsetsAfterMilli(ctx, max(from.UnixMilli(), 0), topics...)
	})
	var oldest int64
	for _, first := range firsts {
		if first.Timestamp >= 0 {
			oldest = max(oldest, time.Now().UnixMilli()-first.Timestamp)
		}
	}
	return oldest, err
}

func (g *retentionGuard) check(r *kgo.Record, now time.Time) error {
	stamp := r.Timestamp.UnixMilli()
	// A record without a timestamp counts from its writing.
	isDue := stamp >= 0 && stamp < now.UnixMilli()-g.maxAge
	if g.recent != nil && (!isDue || g.recent[r.Partition]) {
		g.recent[r.Partition] = true
		return nil
	}
	if !isDue {
		return nil
	}
	when := r.Timestamp.UTC().Format(time.RFC3339)
	if g.isAssumed {
		return fmt.Errorf("a record's timestamp is %s, so %s may delete it at once; grant this user DescribeConfigs on that topic, and run again: nothing is lost", when, g.topic)
	}
	return fmt.Errorf("a record's timestamp is %s, and %s has retention.ms=%d, so Kafka would delete it at once; raise that with kafka-configs (-1 keeps all), "+
		"or set the topic's message.timestamp.type to LogAppendTime, and run again: nothing is lost", when, g.topic, g.retention)
}
