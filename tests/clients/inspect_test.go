package clients

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// An inspector sees what a client has done to the broker, without that client's help.
type inspector struct {
	*harness.Client // to the first broker
	t               *testing.T
	broker          deployment
	byID            map[int32]*harness.Client
}

func inspect(t *testing.T, b deployment) inspector {
	t.Helper()
	byID := map[int32]*harness.Client{}
	for _, each := range b.brokers {
		byID[each.ID] = each.Dial(t)
	}
	return inspector{byID[b.ID], t, b, byID}
}

func (in inspector) describe(name string) kmsg.MetadataResponseTopic {
	in.t.Helper()
	return check.One(in.t, in.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, name)).Topics)
}

// placement has no leader for a partition that is not known.
func (in inspector) placement(p raw.Partition) kmsg.MetadataResponseTopicPartition {
	in.t.Helper()
	for _, described := range in.describe(p.Topic.Name).Partitions {
		if described.Partition == p.Index {
			return described
		}
	}
	return kmsg.MetadataResponseTopicPartition{Leader: -1}
}

// expectReplicated fails unless each of a topic's partitions is on every broker.
func (in inspector) expectReplicated(name string) {
	in.t.Helper()
	for _, p := range in.find(name) {
		check.Equal(in.t, "replicas of "+name, len(in.placement(p).Replicas), in.broker.replicas())
	}
}

func (in inspector) clusterID() string {
	in.t.Helper()
	return *in.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion)).ClusterID
}

// find returns a topic's partitions, or none if it does not exist.
func (in inspector) find(name string) (found []raw.Partition) {
	in.t.Helper()
	topic := in.describe(name)
	for i := range topic.Partitions {
		found = append(found, raw.Topic{Name: name, ID: topic.TopicID}.Partition(i))
	}
	return found
}

func (in inspector) setting(topic, name string) string {
	in.t.Helper()
	resp := in.Call[*kmsg.DescribeConfigsResponse](&kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}},
	}})
	resource := check.One(in.t, resp.Resources)
	check.Code(in.t, "describe settings", resource.ErrorCode, nil)
	return *check.One(in.t, resource.Configs).Value
}

// offset returns -1 while a new partition of Kafka's has no leader.
func (in inspector) offset(p raw.Partition, time int64) int64 {
	in.t.Helper()
	var answer kmsg.ListOffsetsResponseTopicPartition
	in.atLeader(p, func(c *harness.Client) int16 {
		resp := c.Call[*kmsg.ListOffsetsResponse](raw.ListOffsets(raw.ListOffsetsVersion, p, time))
		answer = check.One(in.t, check.One(in.t, resp.Topics).Partitions)
		return answer.ErrorCode
	})
	return answer.Offset
}

// batches reads a whole partition. It may have gaps, but no batch that lost its last record.
func (in inspector) batches(p raw.Partition) (all []raw.Batch) {
	in.t.Helper()
	for at, end := in.offset(p, raw.Earliest), in.offset(p, raw.Latest); at < end; {
		all = append(all, harness.Batches(in.t, in.fetch(p.At(at)))...)
		records := all[len(all)-1].Records
		next := records[len(records)-1].Offset + 1
		if next <= at {
			in.t.Fatalf("the fetch at %d made no progress towards %d", at, end)
		}
		at = next
	}
	return all
}

func (in inspector) records(p raw.Partition) (records []raw.Record) {
	in.t.Helper()
	for _, batch := range in.batches(p) {
		records = append(records, batch.Records...)
	}
	return records
}

// partitionName and recordLine are how the client programs print them.
func partitionName(topic string, index int32) string { return fmt.Sprint(topic, " ", index) }

func recordLine(p raw.Partition, r raw.Record) string {
	return fmt.Sprintf("%s %d %s:%s", partitionName(p.Topic.Name, p.Index), r.Offset, r.Key, r.Value)
}

// stored returns the lines that a consumer of the partitions should print.
func (in inspector) stored(all []raw.Partition) (lines []string) {
	in.t.Helper()
	for _, p := range all {
		for _, r := range in.records(p) {
			lines = append(lines, recordLine(p, r))
		}
	}
	return lines
}

// committed returns a group's offsets by partitionName.
func (in inspector) committed(group string) map[string]int64 {
	in.t.Helper()
	var resp *kmsg.OffsetFetchResponse
	in.atCoordinator(group, func(c *harness.Client) int16 {
		resp = c.Call[*kmsg.OffsetFetchResponse](&kmsg.OffsetFetchRequest{Version: 7, Group: group})
		return resp.ErrorCode
	})
	offsets := map[string]int64{}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			offsets[partitionName(topic.Topic, p.Partition)] = p.Offset
		}
	}
	return offsets
}

// caughtUp reports whether a group has committed the end of every partition.
func (in inspector) caughtUp(group string, all []raw.Partition) bool {
	in.t.Helper()
	committed := in.committed(group)
	return !slices.ContainsFunc(all, func(p raw.Partition) bool {
		return committed[partitionName(p.Topic.Name, p.Index)] != in.offset(p, raw.Latest)
	})
}

// assignments returns a group's state, and the names of each member's partitions.
// A group of the other protocol has neither.
func (in inspector) assignments(group string, kip848 bool) (state string, members [][]string) {
	in.t.Helper()
	add := func(topic string, indexes []int32) {
		for _, index := range indexes {
			members[len(members)-1] = append(members[len(members)-1], partitionName(topic, index))
		}
	}
	if kip848 {
		var described kmsg.ConsumerGroupDescribeResponseGroup
		in.atCoordinator(group, func(c *harness.Client) int16 {
			described = check.One(in.t, c.Call[*kmsg.ConsumerGroupDescribeResponse](&kmsg.ConsumerGroupDescribeRequest{Groups: []string{group}}).Groups)
			return described.ErrorCode
		})
		for _, member := range described.Members {
			members = append(members, nil)
			for _, topic := range member.Assignment.TopicPartitions {
				add(topic.Topic, topic.Partitions)
			}
		}
		return described.State, members
	}
	var described kmsg.DescribeGroupsResponseGroup
	in.atCoordinator(group, func(c *harness.Client) int16 {
		described = check.One(in.t, c.Call[*kmsg.DescribeGroupsResponse](&kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{group}}).Groups)
		return described.ErrorCode
	})
	for _, member := range described.Members {
		members = append(members, nil)
		var assignment kmsg.ConsumerMemberAssignment
		if len(member.MemberAssignment) > 0 {
			check.NoError(in.t, assignment.ReadFrom(member.MemberAssignment))
		}
		for _, topic := range assignment.Topics {
			add(topic.Topic, topic.Partitions)
		}
	}
	return described.State, members
}
