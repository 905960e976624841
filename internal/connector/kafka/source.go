package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup"
	"example.com/nodup/internal/connector/kafka/message"
	"example.com/nodup/internal/support/delay"
)

// A Source feeds all of a topic to a pipeline, which must run in event time.
// It joins no group: its offsets are in the pipeline's checkpoint.
//
// Partitions interleave differently each time they are read, but recovery must meet the events in the order in which
// they were written. So the order of each poll is checkpointed, as a [pollOrder], before any of it is delivered.
type Source struct {
	Input    Cluster
	From     From
	UntilEnd bool
	// Until, if set, is where reading ends. No record from there on is delivered.
	Until *From
	// Reader is nil for a [nodup.Processor], which needs no event time of the
	// pipeline. Events are then Judged, and [RecordOf] tells the rest.
	Reader *message.Reader
	// Arrival gives events their time of [arrival], for a horizon in processing time.
	Arrival bool
	// KeepsRows is for a change stream whose placeholders are to be filled in.
	KeepsRows bool
	// Planned has each poll's order checkpointed before its events are delivered. It may be left unset if there is no
	// state to recover.
	Planned bool
	// ResumeOnly reads only the rest of the poll that an interrupted run had checkpointed.
	ResumeOnly bool
	// Remedy says how to start again, if a new state directory does not.
	Remedy string
	Log    *slog.Logger
	// Resumed is set by Open if an earlier run has read from the topic.
	Resumed bool

	admin   admin
	client  *kgo.Client
	topic   topic
	watcher watcher
	ctx     context.Context // ends with the watcher's refusal, or Close
	stop    context.CancelCauseFunc
	tasks   sync.WaitGroup

	next     []int64 // the offsets that have been read
	done     places  // what workers of the group had read before
	ends     []int64 // as they were at the start
	bounds   []int64 // nil unless the input ends
	ended    bool    // whether the final step has been announced
	arrivals []arrival
	order    pollOrder
	polled   map[int32][]*kgo.Record // for the order's steps; nil if they are from an earlier run
	lastPoll time.Time
	consumed sourcePosition
	gauge    gauge
}

type sourcePosition struct {
	Topic   string  `json:"kafka_topic"`
	ID      string  `json:"id"`
	Next    []int64 `json:"next"`
	Arrival []int64 `json:"arrival"`
	// Unsure lists the partitions whose timestamps are not trusted.
	Unsure []int32   `json:"unsure,omitempty"`
	Order  pollOrder `json:"plan,omitzero"`
}

// A pollOrder records which partitions a poll returned, in what order and at what time, so that a replay can repeat
// it.
type pollOrder struct {
	Wall    int64   `json:"wall"`
	Lagging []int64 `json:"lagging"`
	Steps   []step  `json:"steps"`
	// AfterOutage says that the broker had just been away.
	AfterOutage bool `json:"after_outage,omitempty"`
}

// theEnd is the partition number of a final step, which makes a processor emit all that it holds.
const theEnd = -1

type step struct {
	Partition int32 `json:"partition"`
	To        int64 `json:"to"`
	Arrival   int64 `json:"arrival"`
	Unsure    bool  `json:"unsure,omitempty"`
}

func (s *Source) remedy() string { return cmp.Or(s.Remedy, "use a new state directory") }

// Open implements [nodup.Source].
func (s *Source) Open(position json.RawMessage) (err error) {
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	ctx, cancel := context.WithTimeout(s.ctx, requestWait)
	defer cancel()
	if s.admin, err = s.Input.admin(); err != nil {
		return err
	}
	if s.topic, err = s.admin.find(ctx, s.Input.Address.Topic); err != nil {
		return err
	}
	p := &s.consumed
	s.Resumed = position != nil
	if s.Resumed {
		if err := json.Unmarshal(position, p); err != nil || p.Topic != s.topic.name {
			return fmt.Errorf("the state was built by a job that does not read %s; %s", s.topic.name, s.remedy())
		}
		if p.ID != s.topic.id {
			return recreated(s.topic.name, s.remedy())
		}
	} else {
		p.Topic = s.topic.name
		p.ID = s.topic.id
		if p.Next, err = s.admin.offsetsFrom(ctx, s.topic, s.From); err != nil {
			return err
		}
		p.Arrival = slices.Repeat([]int64{time.Now().UnixMilli()}, len(p.Next))
	}
	s.skipDone(p)
	if s.ends, err = s.admin.ends(ctx, s.topic); err != nil {
		return err
	}
	if err := s.findBounds(ctx); err != nil {
		return err
	}
	s.order = p.Order
	s.next = slices.Clone(p.Next)
	s.grow(s.topic.partitions)
	for partition, now := range p.Arrival {
		s.arrivals[partition] = arrival{now: now, unsure: slices.Contains(p.Unsure, int32(partition)), isNew: !s.Resumed}
	}
	s.watcher.trouble = new(trouble)
	at := map[int32]kgo.Offset{}
	for partition, offset := range s.next {
		at[int32(partition)] = kgo.NoResetOffset().At(offset)
	}
	for _, step := range s.order.Steps {
		if step.Partition != theEnd {
			at[step.Partition] = kgo.NoResetOffset().At(step.To)
		}
	}
	if s.client, err = s.Input.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.topic.name: at})); err != nil {
		return err
	}
	s.tasks.Go(func() {
		s.stop(s.watcher.watch(s.ctx, s.admin, s.topic, func(now topic) error {
			if now.id != s.topic.id {
				return recreated(now.name, s.remedy())
			}
			return nil
		}))
	})
	return nil
}

func (s *Source) findBounds(ctx context.Context) (err error) {
	if s.Until != nil && *s.Until != (From{Latest: true}) {
		s.bounds, err = s.admin.offsetsFrom(ctx, s.topic, *s.Until)
	} else if s.Until != nil || s.UntilEnd {
		s.bounds = s.ends
	}
	for i := range min(len(s.bounds), len(s.ends)) {
		if s.UntilEnd {
			s.bounds[i] = min(s.bounds[i], s.ends[i])
		}
	}
	return err
}

// grow adds partitions, from their start.
func (s *Source) grow(partitions int32) {
	for int32(len(s.next)) < partitions {
		if s.client != nil {
			s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{s.topic.name: {int32(len(s.next)): kgo.NoResetOffset().At(0)}})
		}
		s.next = append(s.next, 0)
	}
	s.arrivals = append(s.arrivals, make([]arrival, len(s.next)-len(s.arrivals))...)
}

// Read implements [nodup.Source].
func (s *Source) Read(ctx context.Context, spent nodup.Chunk) (nodup.Chunk, error) {
	c, ok := spent.(*chunk)
	if !ok {
		c = new(chunk)
		if s.Reader != nil {
			c.decoder = s.Reader.NewDecoder()
		}
	}
	clear(c.events)
	*c = chunk{source: s, decoder: c.decoder, events: c.events[:0]}
	if s.Reader == nil {
		// Only a step may move a watermark, since only steps come again after a crash.
		c.lagging = []int64{nodup.Unread}
	}
	c.since = s.caughtUp()
	err := errors.Join(ctx.Err(), context.Cause(s.ctx))
	switch {
	case err != nil:
	case len(s.order.Steps) > 0 && s.order.Steps[0].Partition == theEnd:
		c.step = &s.order.Steps[0]
		s.order = pollOrder{}
	case len(s.order.Steps) > 0:
		err = s.take(ctx, c)
	case !s.ResumeOnly && (s.bounds == nil || !s.reached(s.bounds)):
		err = s.poll(ctx, c)
	case s.Reader == nil && s.Planned && !s.ended:
		// The topic may have grown by the time of a replay, which must emit the same rows here.
		s.order = pollOrder{Steps: []step{{Partition: theEnd}}}
		s.ended = true
		c.order = s.order
	default:
		err = io.EOF
	}
	s.report()
	if IsOutage(err) && ctx.Err() == nil {
		s.Log.Warn(err.Error() + "; trying again")
		delay.Sleep(ctx, time.Second)
		return c, nil
	}
	return c, err
}

// caughtUp returns a time before which all records that came have been read.
func (s *Source) caughtUp() time.Time {
	slowest := slices.MinFunc(s.arrivals, func(a, b arrival) int { return cmp.Compare(a.now, b.now) })
	return time.UnixMilli(slowest.now)
}

func (s *Source) reached(ends []int64) bool {
	for partition, end := range ends {
		if s.next[partition] < end {
			return false
		}
	}
	return true
}

// poll fetches records, and sets the order in which they will be delivered.
func (s *Source) poll(ctx context.Context, c *chunk) error {
	s.grow(s.watcher.partitions.Load())
	if s.Planned {
		delay.Sleep(ctx, time.Until(s.lastPoll.Add(commitInterval/2))) // Each poll order costs a checkpoint.
	}
	wait, cancel := context.WithTimeout(ctx, quietWait/2)
	defer cancel()
	fetches := s.client.PollFetches(wait)
	wasLagging := s.order.Lagging
	s.lastPoll = time.Now()
	s.polled = map[int32][]*kgo.Record{}
	s.order = pollOrder{Wall: s.lastPoll.UnixMilli(), AfterOutage: s.watcher.trouble.isRecent(s.lastPoll)}
	for _, p := range partitionsOf(fetches) {
		s.polled[p.Partition] = append(s.polled[p.Partition], p.Records...)
	}
	for i := range s.arrivals {
		a, partition := &s.arrivals[i], int32(i)
		idle := a.catchUp(&s.watcher, partition, s.next[i], s.lastPoll)
		if to := s.cut(partition); to > s.next[i] {
			a.lastRead = s.lastPoll
			idle = false
			s.order.Steps = append(s.order.Steps, step{Partition: partition, To: to, Arrival: a.now, Unsure: a.unsure})
		}
		if !idle {
			s.order.Lagging = append(s.order.Lagging, int64(i))
		}
	}
	if s.Reader == nil && len(s.order.Steps) == 0 && !slices.Equal(s.order.Lagging, wasLagging) {
		// A partition that has gone quiet may release rows, so that takes a step, with no records.
		s.order.Steps = []step{{To: s.next[0], Arrival: s.arrivals[0].now}}
	}
	if s.KeepsRows {
		s.order.Steps = s.splitSteps(ctx)
	}
	if len(s.order.Steps) > 0 {
		c.order = s.order
	}
	// The client has moved past the records that it returned, so the poll order must be kept even after a passing fault.
	return fetchError(fetches, "to go on without them, "+s.remedy())
}

// cut drops a partition's polled records from Until on, and returns the offset that follows the rest.
func (s *Source) cut(partition int32) (to int64) {
	records := s.polled[partition]
	if len(records) == 0 {
		return 0
	}
	var bound int64 // A partition that is new has nothing before it.
	if int(partition) < len(s.bounds) {
		bound = s.bounds[partition]
	}
	to = records[len(records)-1].Offset + 1
	if s.Until == nil || to < bound {
		return to
	}
	s.client.PauseFetchPartitions(map[string][]int32{s.topic.name: {partition}})
	s.polled[partition] = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset >= bound })
	return bound
}

// take fills c with the next step of the poll order.
func (s *Source) take(ctx context.Context, c *chunk) (err error) {
	if s.polled == nil {
		spans, polled := map[int32]span{}, map[int32][]*kgo.Record{}
		for _, step := range s.order.Steps {
			spans[step.Partition] = span{s.next[step.Partition], step.To}
		}
		err := s.Input.readSpans(ctx, s.topic.name, spans, "to go on without them, "+s.remedy(), func(partition int32, records []*kgo.Record) error {
			polled[partition] = append(polled[partition], records...)
			return nil
		})
		if err != nil {
			return err
		}
		s.polled = polled
	}
	step := s.order.Steps[0]
	records := slices.DeleteFunc(s.polled[step.Partition], isMarker)
	s.polled[step.Partition] = records
	// A partition may have further steps.
	count := sort.Search(len(records), func(i int) bool { return records[i].Offset >= step.To })
	records, later := records[:count], records[count:]
	events, err := decode(ctx, c.decoder, records, c.events)
	if err != nil {
		return err
	}
	if s.Arrival {
		a := &s.arrivals[step.Partition]
		a.now = step.Arrival
		a.unsure = step.Unsure
		a.stamp(s.order.Wall, s.order.AfterOutage, records, events)
		step.Arrival = a.now
		step.Unsure = a.unsure
	}
	c.events = events
	c.step = &step
	c.lagging = s.order.Lagging
	if s.Reader == nil {
		c.records = records
	}
	s.next[step.Partition] = step.To
	s.order.Steps = s.order.Steps[1:]
	s.polled[step.Partition] = later
	if len(later) == 0 {
		delete(s.polled, step.Partition)
	}
	return nil
}

// Position implements [nodup.Source].
func (s *Source) Position() (json.RawMessage, error) { return json.Marshal(s.consumed) }

// Name names an origin's input.
func (s *Source) Name(partition int64) string { return partitionName(s.Input, partition) }

// Close ends the connections.
func (s *Source) Close() error {
	if s.stop != nil {
		s.stop(nil)
	}
	s.tasks.Wait()
	for _, client := range []*kgo.Client{s.client, s.admin.raw} {
		if client != nil {
			client.Close()
		}
	}
	return nil
}
