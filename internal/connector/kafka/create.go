package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/nodup/internal/support/delay"
)

// A blueprint says how a topic is to be created, if it is missing.
type blueprint struct {
	name string
	// partitions is -1 if the broker may choose.
	partitions int32
	// replicas is the factor of the topic that this one follows, or zero if there is none.
	replicas int16
	required map[string]string
	// optional settings are left out if the cluster refuses them. Of several with one key, the first that it takes counts.
	optional []setting
}

type setting struct{ key, value string }

// safeReplicas is the factor of a topic that has no other to follow, as far as the cluster has the brokers.
const safeReplicas = 3

// keepTimestamps makes a topic take any record's timestamp as it is.
var keepTimestamps = []setting{
	{"message.timestamp.type", "CreateTime"},
	{"message.timestamp.before.max.ms", strconv.FormatInt(math.MaxInt64, 10)},
	{"message.timestamp.after.max.ms", strconv.FormatInt(math.MaxInt64, 10)},
}

// inherit adds those of the model's settings that are known.
func (b *blueprint) inherit(model topic, keys ...string) {
	for _, key := range keys {
		if value := model.configs[key]; value != "" {
			b.optional = append(b.optional, setting{key, value})
		}
	}
}

// follow makes the topic as durable as the model.
func (b *blueprint) follow(model topic) {
	b.replicas = model.replicas
	b.inherit(model, "min.insync.replicas")
}

// logBlueprint is for a changelog or a repartition topic, whose records only we may remove.
// It leaves room for what we add to a record of recordBytes.
func logBlueprint(name string, partitions int32, model topic, recordBytes int32) blueprint {
	b := blueprint{
		name:       name,
		partitions: partitions,
		required:   map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		optional:   slices.Clone(keepTimestamps),
	}
	b.follow(model)
	// Trimming frees whole segments.
	b.optional = append(b.optional, setting{"segment.bytes", strconv.Itoa(128 << 20)})
	// Managed clusters cap the size of a record, some at 8 MiB.
	roomy := min(2*recordBytes+1<<20, maxRecordBytes)
	for _, size := range []int32{roomy, min(roomy, max(recordBytes, 8<<20)), recordBytes} {
		b.optional = append(b.optional, setting{"max.message.bytes", strconv.Itoa(int(size))})
	}
	return b
}

// ensureInternal is ensure for a topic of our own, which must keep its required settings.
func (a admin) ensureInternal(ctx context.Context, b blueprint, log *slog.Logger) (topic, error) {
	t, err := a.ensure(ctx, b, log)
	if err != nil {
		return t, err
	}
	for key, want := range b.required {
		if got, known := t.configs[key]; known && got != want {
			return t, fmt.Errorf("topic %s has %s=%s, under which Kafka would remove records that nodup needs; set it to %s with kafka-configs", t.name, key, got, want)
		}
	}
	if t.replicas < b.replicas {
		log.Warn(fmt.Sprintf("topic %s has a replication factor of %d, so the loss of a broker's disk can stop this job; raise it to %d with kafka-reassign-partitions",
			t.name, t.replicas, b.replicas))
	}
	return t, nil
}

// ensure creates a topic that is missing.
func (a admin) ensure(ctx context.Context, b blueprint, log *slog.Logger) (topic, error) {
	t, err := a.describe(ctx, b.name)
	if !errors.Is(err, errNoTopic) {
		return t, err
	}
	given, err := a.create(ctx, b, log)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		given = nil
	} else if err != nil {
		return t, err
	}
	for {
		t, err = a.describe(ctx, b.name)
		if len(t.configs) == 0 {
			t.configs = given // We may not read them, but we know what we chose.
		}
		if !IsOutage(err) || !delay.Sleep(ctx, 20*time.Millisecond) {
			return t, err
		}
	}
}

// A creation is a request for a topic, as it takes shape.
type creation struct {
	admin      admin
	name       string
	partitions int32
	replicas   int16
}

// create returns the settings that it has asked for.
func (a admin) create(ctx context.Context, b blueprint, log *slog.Logger) (map[string]string, error) {
	c := creation{admin: a, name: b.name, partitions: b.partitions, replicas: -1}
	// A cluster that refuses its own defaults tells us none, and is then given every setting.
	defaults, _ := c.validate(ctx, b.required)
	c.replicas = max(cmp.Or(b.replicas, safeReplicas), defaults.ReplicationFactor)
	for c.replicas > 1 {
		if _, err := c.validate(ctx, b.required); !errors.Is(err, kerr.InvalidReplicationFactor) {
			break
		}
		c.replicas--
	}
	optional := slices.DeleteFunc(slices.Clone(b.optional), func(s setting) bool {
		// With fewer replicas than its model, the topic might never have so many in sync.
		return s.key == "min.insync.replicas" && c.replicas < b.replicas
	})
	configs, _ := chooseSettings(b.required, optional, defaults.Configs, func(map[string]string) error { return nil })
	_, err := c.send(ctx, a.CreateTopics, configs)
	if !refusesSettings(err) {
		return configs, failed("create topic "+b.name, err)
	}
	if _, err := c.validate(ctx, b.required); err != nil {
		return nil, c.explain(err, b.required)
	}
	configs, refusals := chooseSettings(b.required, optional, defaults.Configs, func(configs map[string]string) error {
		_, err := c.validate(ctx, configs)
		return err
	})
	for _, key := range slices.Sorted(maps.Keys(refusals)) {
		if !refusesSettings(refusals[key]) {
			return nil, failed("create topic "+b.name, refusals[key])
		}
		log.Warn(fmt.Sprintf("creating topic %s without the %s that nodup would choose, which the cluster refuses: %v", b.name, key, refusals[key]))
	}
	_, err = c.send(ctx, a.CreateTopics, configs)
	return configs, c.explain(err, b.required)
}

// chooseSettings adds to the required settings each optional one that differs from the default, and that check allows.
func chooseSettings(required map[string]string, optional []setting, defaults map[string]kadm.Config, check func(map[string]string) error) (configs map[string]string, refusals map[string]error) {
	configs = map[string]string{}
	maps.Copy(configs, required)
	refusals = map[string]error{}
	settled := map[string]bool{}
	for _, s := range optional {
		if settled[s.key] {
			continue
		}
		if byDefault := defaults[s.key]; byDefault.MaybeValue() == s.value {
			settled[s.key] = true
			continue
		}
		configs[s.key] = s.value
		if err := check(configs); err != nil {
			delete(configs, s.key)
			refusals[s.key] = err
		} else {
			settled[s.key] = true
		}
	}
	return configs, refusals
}

func (c creation) validate(ctx context.Context, configs map[string]string) (kadm.CreateTopicResponse, error) {
	return c.send(ctx, c.admin.ValidateCreateTopics, configs)
}

type createFunc func(context.Context, int32, int16, map[string]*string, ...string) (kadm.CreateTopicResponses, error)

// send returns an error with the broker's own words, which say what it refuses.
func (c creation) send(ctx context.Context, request createFunc, configs map[string]string) (kadm.CreateTopicResponse, error) {
	pointers := map[string]*string{}
	for key, value := range configs {
		pointers[key] = &value
	}
	responses, err := request(ctx, c.partitions, c.replicas, pointers, c.name)
	if err != nil {
		return kadm.CreateTopicResponse{}, err
	}
	response := responses[c.name]
	if response.Err != nil && response.ErrMessage != "" {
		return response, fmt.Errorf("%w (the broker says: %s)", response.Err, response.ErrMessage)
	}
	return response, response.Err
}

func refusesSettings(err error) bool {
	for _, refusal := range []error{kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidRequest, kerr.InvalidReplicationFactor, kerr.InvalidPartitions} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}

func (c creation) explain(err error, required map[string]string) error {
	if !refusesSettings(err) {
		return failed("create topic "+c.name, err)
	}
	var needs []string
	if c.partitions > 0 {
		needs = append(needs, fmt.Sprint("--partitions ", c.partitions))
	}
	for _, key := range slices.Sorted(maps.Keys(required)) {
		needs = append(needs, "--config "+key+"="+required[key])
	}
	command := strings.TrimSpace("kafka-topics --create --topic " + c.name + " " + strings.Join(needs, " "))
	return fmt.Errorf("create topic %s: %w; create it yourself as the cluster allows, with %s", c.name, err, command)
}
