package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topic is one of a run's topics.
type topic struct {
	*cluster
	name    string
	leaders []leader
	places  []int // each partition's index in its leader's list
}

type leader struct {
	id         int32
	addr       string
	partitions []int32
}

func (c *cluster) topic(name string, partitions int) *topic {
	return &topic{cluster: c, name: name, places: make([]int, partitions)}
}

func (t *topic) isKept() bool { return !strings.HasPrefix(t.name, t.prefix) }

// create makes the topic with the run's settings, and with others that override them.
func (t *topic) create(ctx context.Context, others map[string]string) error {
	settings := map[string]*string{}
	for _, some := range []map[string]string{t.options.TopicSettings, others} {
		for name, value := range some {
			settings[name] = &value
		}
	}
	ctx, cancel := t.uninterrupted(ctx)
	defer cancel()
	reply, err := t.admin.CreateTopic(ctx, int32(len(t.places)), cmp.Or(t.options.ReplicationFactor, null), settings, t.name)
	if t.isKept() && (err == nil || errors.Is(err, kerr.TopicAlreadyExists)) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w", t.name, explained(err, reply.ErrMessage))
	}
	t.topics = append(t.topics, t.name)
	return nil
}

// explained puts a broker's own message, if it sent one, in the place of its error code's description.
func explained(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return fmt.Errorf("%s (%w)", message, codeName{code})
	}
	return err
}

type codeName struct{ code *kerr.Error }

func (c codeName) Error() string { return c.code.Message }
func (c codeName) Unwrap() error { return c.code }

// alter returns once the broker describes the topic with the settings.
func (t *topic) alter(ctx context.Context, settings map[string]string) error {
	if len(settings) == 0 {
		return nil
	}
	var changes []kadm.AlterConfig
	for name, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	replies, err := t.admin.AlterTopicConfigs(ctx, changes, t.name)
	if err == nil {
		_, err = replies.On(t.name, func(reply *kadm.AlterConfigsResponse) error { return reply.Err })
	}
	if err == nil {
		err = t.retry(ctx, func(ctx context.Context) error { return t.checkSettings(ctx, settings) })
	}
	if err != nil {
		return fmt.Errorf("change the settings of topic %s: %w", t.name, err)
	}
	return nil
}

func (t *topic) checkSettings(ctx context.Context, settings map[string]string) error {
	described, err := t.admin.DescribeTopicConfigs(ctx, t.name)
	for _, resource := range described {
		for _, config := range resource.Configs {
			if want, changed := settings[config.Key]; changed && config.MaybeValue() != want {
				return fmt.Errorf("%s is still %s", config.Key, config.MaybeValue())
			}
		}
		err = errors.Join(err, resource.Err)
	}
	return err
}

// awaitLeaders returns once every partition has a leader that serves it, and all its replicas in sync. While it waits
// it asks about one partition at a time, so that a broker that is making thousands is hardly disturbed.
func (t *topic) awaitLeaders(ctx context.Context) error {
	serving := make([]bool, len(t.places))
	var found time.Time
	err := t.retry(ctx, func(ctx context.Context) error {
		if time.Since(found) > time.Second {
			if err := t.findLeaders(ctx); err != nil {
				return err
			}
			found = time.Now()
		}
		for _, l := range t.leaders {
			waiting := slices.DeleteFunc(slices.Clone(l.partitions), func(p int32) bool { return serving[p] })
			for some := 1; len(waiting) > 0; waiting, some = waiting[some:], len(waiting)-some {
				if err := t.probe(ctx, l.id, waiting[:some], serving); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("wait for the leaders of topic %s: %w", t.name, err)
	}
	return nil
}

// probe marks the partitions for which a broker answers ListOffsets, and fails unless that is all of them.
func (t *topic) probe(ctx context.Context, broker int32, partitions []int32, serving []bool) error {
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for _, partition := range partitions {
		const latest = -1
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: null, Timestamp: latest})
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, asked)
	reply, err := request.RequestWith(ctx, t.client.Broker(int(broker)))
	if err != nil {
		return err
	}
	for _, answered := range reply.Topics {
		for _, p := range answered.Partitions {
			if p.Partition < 0 || int(p.Partition) >= len(serving) {
				return errMalformed
			}
			serving[p.Partition], err = p.ErrorCode == 0, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	if slices.ContainsFunc(partitions, func(p int32) bool { return !serving[p] }) {
		return cmp.Or(err, errMalformed)
	}
	return nil
}

func metadataRequest(topics ...*topic) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: metadataVersion}
	for _, t := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &t.name})
	}
	return request
}

func (t *topic) findLeaders(ctx context.Context) error {
	reply, err := metadataRequest(t).RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 {
		return errMalformed
	}
	return cmp.Or(t.takeLeaders(reply.Topics[0], reply.Brokers), checkInSync(reply.Topics[0]))
}

// checkInSync keeps a run from starting on fewer replicas than it claims to measure.
func checkInSync(described kmsg.MetadataResponseTopic) error {
	for _, p := range described.Partitions {
		if len(p.ISR) < len(p.Replicas) {
			return fmt.Errorf("partition %d has %d of its %d replicas in sync", p.Partition, len(p.ISR), len(p.Replicas))
		}
	}
	return nil
}

// takeLeaders fails unless a description has exactly the topic's partitions, each with a known leader.
func (t *topic) takeLeaders(described kmsg.MetadataResponseTopic, brokers []kmsg.MetadataResponseBroker) error {
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return err
	}
	if len(described.Partitions) != len(t.places) {
		return fmt.Errorf("it has %d partitions of %d", len(described.Partitions), len(t.places))
	}
	partitions := slices.SortedFunc(slices.Values(described.Partitions), func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	t.leaders = nil
	for number, p := range partitions {
		b := slices.IndexFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == p.Leader })
		if int(p.Partition) != number || b < 0 {
			return fmt.Errorf("partition %d: %w", number, kerr.LeaderNotAvailable)
		}
		i := slices.IndexFunc(t.leaders, func(l leader) bool { return l.id == p.Leader })
		if i < 0 {
			i, t.leaders = len(t.leaders), append(t.leaders, leader{id: p.Leader, addr: address(brokers[b].Host, brokers[b].Port)})
		}
		t.places[number] = len(t.leaders[i].partitions)
		t.leaders[i].partitions = append(t.leaders[i].partitions, p.Partition)
	}
	return nil
}

func (t *topic) endOffsets(ctx context.Context) ([]int64, error) {
	listed, err := t.admin.ListEndOffsets(ctx, t.name)
	if err := errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	ends := make([]int64, len(t.places))
	for partition := range ends {
		end, ok := listed.Lookup(t.name, int32(partition))
		if !ok {
			return nil, kerr.UnknownTopicOrPartition
		}
		ends[partition] = end.Offset
	}
	return ends, nil
}

// confirmEnds checks that the partitions hold as many records as were
// acknowledged. It allows time, because with acks=1 replicas follow later.
func (t *topic) confirmEnds(ctx context.Context, want []int64) error {
	return t.retry(ctx, func(ctx context.Context) error {
		ends, err := t.endOffsets(ctx)
		for partition, end := range ends {
			if end != want[partition] {
				return violation(int32(partition), "%d records were acknowledged, but it holds %d", want[partition], end)
			}
		}
		return err
	})
}
