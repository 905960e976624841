package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/support/delay"
	"example.com/nodup/internal/testing/testenv"
)

// A kafkaDump is a site's topics, with their transaction markers, and its groups' offsets.
type kafkaDump struct {
	Broker  string
	Topics  []dumpedTopic
	Offsets []struct {
		Group, Topic string
		Partition    int32
		Offset       int64
		Metadata     string
	}
}

type dumpedTopic struct {
	Name, ID   string
	Configs    map[string]*string
	Partitions []dumpedPartition
}

type dumpedPartition struct {
	Start, End int64
	Records    []dumpedRecord
}

type dumpedRecord struct {
	Offset int64
	// Producer is zero outside a transaction.
	Producer int64
	// Marker is "commit" or "abort" where a transaction ends.
	Marker     string
	Time       int64
	Key, Value []byte
	Headers    []kgo.RecordHeader
}

func (s *site) restoreKafka(text []byte) {
	var dump kafkaDump
	testenv.Check(s.t, json.Unmarshal(text, &dump))
	s.broker = testenv.Kafka(s.t)
	s.rename(dump.Broker, s.broker)
	client, err := kgo.NewClient(kgo.SeedBrokers(s.broker), kgo.MetadataMinAge(10*time.Millisecond))
	testenv.Check(s.t, err)
	s.t.Cleanup(client.Close)
	admin := kadm.NewClient(client)
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()

	for _, topic := range dump.Topics {
		s.createTopic(ctx, admin, topic)
	}
	var replays sync.WaitGroup
	for _, topic := range dump.Topics {
		for number, partition := range topic.Partitions {
			replays.Go(func() {
				if err := s.replay(ctx, admin, s.renamed(topic.Name), int32(number), partition); err != nil {
					s.t.Errorf("restore %s, partition %d: %v", topic.Name, number, err)
				}
			})
		}
	}
	replays.Wait()
	for _, o := range dump.Offsets {
		offsets := kadm.Offsets{}
		offsets.Add(kadm.Offset{Topic: s.renamed(o.Topic), Partition: o.Partition, At: o.Offset, LeaderEpoch: -1, Metadata: s.renamed(o.Metadata)})
		testenv.Check(s.t, admin.CommitAllOffsets(ctx, s.renamed(o.Group), offsets))
	}
}

func (s *site) createTopic(ctx context.Context, admin *kadm.Client, topic dumpedTopic) {
	name := s.renamed(topic.Name)
	topic.Configs["retention.ms"] = new("-1") // The records keep their old timestamps.
	created, err := admin.CreateTopic(ctx, int32(len(topic.Partitions)), 1, topic.Configs, name)
	testenv.Check(s.t, err)
	s.t.Cleanup(func() {
		_, _ = admin.DeleteTopic(context.WithoutCancel(s.t.Context()), name) // This only spares the disk.
	})
	s.renameTopicID(topic.ID, created.ID.String())
	for _, partition := range topic.Partitions {
		s.ends[name] = append(s.ends[name], partition.End)
	}
}

// replay writes a partition again, transaction by transaction, so that each record gets the offset that it had.
func (s *site) replay(ctx context.Context, admin *kadm.Client, topic string, number int32, partition dumpedPartition) error {
	var records []dumpedRecord
	for offset := range partition.Start { // These stand in for what was trimmed.
		records = append(records, dumpedRecord{Offset: offset, Producer: partition.Records[0].Producer, Time: partition.Records[0].Time})
	}
	records = append(records, partition.Records...)

	producers := map[int64]*kgo.Client{}
	inTransaction := map[int64]bool{}
	for _, r := range records {
		if producers[r.Producer] == nil {
			producer, err := s.newProducer(topic, number, r.Producer)
			if err != nil {
				return err
			}
			defer producer.Close()
			producers[r.Producer] = producer
		}
		producer := producers[r.Producer]
		if r.Producer != 0 && !inTransaction[r.Producer] {
			if err := producer.BeginTransaction(); err != nil {
				return err
			}
		}
		inTransaction[r.Producer] = r.Marker == ""
		if err := s.send(ctx, producer, number, r); err != nil {
			return err
		}
		// The broker writes a marker only after it has answered.
		if r.Marker != "" && !awaitEndOffset(ctx, admin, topic, number, r.Offset+1) {
			return fmt.Errorf("no marker came at offset %d", r.Offset)
		}
	}
	if partition.Start == 0 {
		return nil
	}
	below := kadm.Offsets{}
	below.AddOffset(topic, number, partition.Start, -1)
	deleted, err := admin.DeleteRecords(ctx, below)
	return cmp.Or(err, deleted.Error())
}

func (s *site) newProducer(topic string, partition int32, id int64) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(s.broker), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10 * time.Millisecond), kgo.UnknownTopicRetries(-1),
	}
	if id != 0 {
		options = append(options, kgo.TransactionalID(fmt.Sprintf("restore-%s-%d-%d", topic, partition, id)))
	}
	return kgo.NewClient(options...)
}

func (s *site) send(ctx context.Context, producer *kgo.Client, partition int32, r dumpedRecord) error {
	if r.Marker != "" {
		return producer.EndTransaction(ctx, r.Marker == "commit")
	}
	record := &kgo.Record{Partition: partition, Timestamp: time.UnixMilli(r.Time), Key: r.Key, Value: []byte(s.renamed(string(r.Value))), Headers: r.Headers}
	if err := producer.ProduceSync(ctx, record).FirstErr(); err != nil {
		return err
	}
	if record.Offset != r.Offset {
		return errors.New("a record did not get the offset that it had")
	}
	return nil
}

func awaitEndOffset(ctx context.Context, admin *kadm.Client, topic string, partition int32, end int64) bool {
	for {
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err == nil && ends[topic][partition].Offset >= end {
			return true
		}
		if !delay.Sleep(ctx, 5*time.Millisecond) {
			return false
		}
	}
}
