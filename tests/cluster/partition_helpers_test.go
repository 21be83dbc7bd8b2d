package cluster

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// replicated describes a topic with the default replication factor.
func replicated(partitions int, configs ...string) kmsg.CreateTopicsRequestTopic {
	spec := raw.NewTopic(harness.TopicName(), partitions, configs...)
	spec.ReplicationFactor = -1
	return spec
}

// create returns a topic that every running broker knows.
func (c cluster) create(spec kmsg.CreateTopicsRequestTopic) raw.Topic {
	c.t.Helper()
	topic := c.running()[0].Dial(c.t).Create(spec)
	c.awaitAll("the topic exists", func(b *harness.Broker) bool { return len(c.describe(b, topic.Partition(0)).Replicas) > 0 })
	return topic
}

// createOn returns the partition of a new topic with the given replicas.
func (c cluster) createOn(replicas []int32, configs ...string) raw.Partition {
	c.t.Helper()
	spec := replicated(-1, configs...)
	spec.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
	return c.create(spec).Partition(0)
}

// describe returns what one broker says of a partition, which is nothing if it does not know it.
func (c cluster) describe(b *harness.Broker, p raw.Partition) kmsg.MetadataResponseTopicPartition {
	c.t.Helper()
	for _, described := range check.One(c.t, c.ask[*kmsg.MetadataResponse](b, raw.Metadata(raw.MetadataVersion, p.Topic.Name)).Topics).Partitions {
		if described.Partition == p.Index {
			return described
		}
	}
	return kmsg.MetadataResponseTopicPartition{Leader: -1}
}

// leader returns the broker that serves p and says so.
func (c cluster) leader(p raw.Partition) *harness.Broker {
	c.t.Helper()
	return c.awaitOne("the partition has a leader", func(b *harness.Broker) bool {
		end := c.ask[*kmsg.ListOffsetsResponse](b, raw.ListOffsets(raw.ListOffsetsVersion, p, raw.Latest))
		return end.Topics[0].Partitions[0].ErrorCode == 0 && c.describe(b, p).Leader == b.ID
	})
}

func (c cluster) follower(p raw.Partition) *harness.Broker { return c.running(c.leader(p))[0] }

func (c cluster) awaitISR(p raw.Partition, want ...*harness.Broker) {
	c.t.Helper()
	c.awaitAll(fmt.Sprint("the ISR is ", ids(want...)), func(b *harness.Broker) bool {
		return slices.Equal(sorted(c.describe(b, p).ISR), sorted(ids(want...)))
	})
}

// elect makes b the preferred replica of p, and then its leader.
func (c cluster) elect(p raw.Partition, b *harness.Broker) {
	c.t.Helper()
	admin := c.admin()
	c.reassign(admin, p, append([]*harness.Broker{b}, c.running(b)...)...)
	harness.Eventually(c.t, "the preferred replica leads", func() bool {
		_, err := admin.ElectLeaders(c.t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{p.Topic.Name: {p.Index: {}}})
		check.NoError(c.t, err)
		return c.leader(p) == b
	})
}

// tryReassign cancels if it is given no replicas.
func (c cluster) tryReassign(admin *kadm.Client, p raw.Partition, replicas []int32) error {
	c.t.Helper()
	replies, err := admin.AlterPartitionAssignments(c.t.Context(), kadm.AlterPartitionAssignmentsReq{p.Topic.Name: {p.Index: replicas}})
	check.NoError(c.t, err)
	return check.One(c.t, replies.Sorted()).Err
}

// reassign waits for the move to end.
func (c cluster) reassign(admin *kadm.Client, p raw.Partition, replicas ...*harness.Broker) {
	c.t.Helper()
	check.NoError(c.t, c.tryReassign(admin, p, ids(replicas...)))
	c.awaitReplicas(p, replicas...)
}

func (c cluster) awaitReplicas(p raw.Partition, want ...*harness.Broker) {
	c.t.Helper()
	c.awaitAll(fmt.Sprint("the replicas are ", ids(want...)), func(b *harness.Broker) bool {
		return slices.Equal(c.describe(b, p).Replicas, ids(want...)) && c.status(b).Reassigning == 0
	})
}

func among(code int16, errs ...*kerr.Error) bool {
	return slices.ContainsFunc(errs, func(err *kerr.Error) bool { return err.Code == code })
}

func (c cluster) produceAt(b *harness.Broker, req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return check.One(c.t, check.One(c.t, c.ask[*kmsg.ProduceResponse](b, req).Topics).Partitions)
}

// tryProduce returns the leader's answer. It sends a batch again after an unknown outcome only if that is safe.
func (c cluster) tryProduce(acks int16, p raw.Partition, batch raw.Batch) (answer kmsg.ProduceResponseTopicPartition) {
	c.t.Helper()
	harness.Eventually(c.t, "a leader answers the produce", func() bool {
		answer = c.produceAt(c.leader(p), raw.Produce(raw.ProduceVersion, acks, p.With(batch)))
		unknown := among(answer.ErrorCode, kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend)
		return answer.ErrorCode != kerr.NotLeaderForPartition.Code && (!unknown || batch.Producer.ID < 0)
	})
	return answer
}

// produce stores a batch with acks=all, and returns its base offset.
func (c cluster) produce(p raw.Partition, batch raw.Batch) int64 {
	c.t.Helper()
	answer := c.tryProduce(-1, p, batch)
	check.Code(c.t, "produce", answer.ErrorCode, nil)
	return answer.BaseOffset
}

func fetchFromRack(rack string, at raw.Position) *kmsg.FetchRequest {
	req := raw.Fetch(raw.FetchVersion, at)
	req.Rack = rack
	return req
}

func (c cluster) fetchAt(b *harness.Broker, req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return check.One(c.t, check.One(c.t, c.ask[*kmsg.FetchResponse](b, req).Topics).Partitions)
}

// expectCopies checks that each of p's replicas that runs comes to hold exactly these values.
func (c cluster) expectCopies(p raw.Partition, want ...string) {
	c.t.Helper()
	for _, id := range c.describe(c.leader(p), p).Replicas {
		if b := c.Broker(id); b.Running() {
			c.expectCopy(b, p, want)
		}
	}
}

func (c cluster) expectCopy(b *harness.Broker, p raw.Partition, want []string) {
	c.t.Helper()
	next := 0
	harness.Eventually(c.t, fmt.Sprintf("broker %d serves all %d records of partition %d", b.ID, len(want), p.Index), func() bool {
		answer := c.fetchAt(b, fetchFromRack(b.Rack, p.At(int64(next))))
		if kerr.IsRetriable(kerr.ErrorForCode(answer.ErrorCode)) {
			return false
		}
		for _, batch := range harness.Batches(c.t, answer) {
			for _, r := range batch.Records {
				if r.Offset != int64(next) || next == len(want) || string(r.Value) != want[next] {
					c.t.Fatalf("broker %d has %.40q at offset %d of partition %d, as record %d of %d", b.ID, r.Value, r.Offset, p.Index, next, len(want))
				}
				next++
			}
		}
		return next == len(want) && answer.HighWatermark == int64(next)
	})
}
