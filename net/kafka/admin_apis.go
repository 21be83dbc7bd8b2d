package kafka

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

func adminAPIs() []api {
	return []api{
		{kmsg.DeleteRecords, 0, 2, topicsFrame, control((*Server).deleteRecords)},
		{kmsg.DescribeACLs, 1, 3, smallFrame, control((*Server).describeACLs)},
		{kmsg.CreateACLs, 1, 3, partitionFrame, control((*Server).createACLs)},
		{kmsg.DeleteACLs, 1, 3, partitionFrame, control((*Server).deleteACLs)},
		{kmsg.DescribeConfigs, 1, 4, topicsFrame, control((*Server).describeConfigs)},
		{kmsg.AlterConfigs, 0, 2, topicsFrame, control((*Server).alterConfigs)},
		{kmsg.DescribeLogDirs, 1, 5, topicsFrame, control((*Server).describeLogDirs)},
		{kmsg.CreatePartitions, 0, 3, topicsFrame, control((*Server).createPartitions)},
		{kmsg.ElectLeaders, 0, 2, topicsFrame, control((*Server).electLeaders)},
		{kmsg.IncrementalAlterConfigs, 0, 1, topicsFrame, control((*Server).incrementalAlterConfigs)},
		{kmsg.AlterPartitionAssignments, 0, 1, partitionFrame, control((*Server).alterPartitionReassignments)},
		{kmsg.DescribeQuorum, 0, 2, smallFrame, control((*Server).describeQuorum)},
		{kmsg.UnregisterBroker, 0, 0, smallFrame, control((*Server).unregisterBroker)},
		{kmsg.ListPartitionReassignments, 0, 0, topicsFrame, control((*Server).listPartitionReassignments)},
		{kmsg.DescribeClientQuotas, 0, 1, smallFrame, control((*Server).describeClientQuotas)},
		{kmsg.AlterClientQuotas, 0, 1, topicsFrame, control((*Server).alterClientQuotas)},
		{kmsg.DescribeUserSCRAMCredentials, 0, 0, keysFrame, control((*Server).describeUserCredentials)},
		{kmsg.AlterUserSCRAMCredentials, 0, 0, topicsFrame, control((*Server).alterUserCredentials)},
		{kmsg.DescribeCluster, 0, 2, smallFrame, control((*Server).describeCluster)},
		{kmsg.DescribeProducers, 0, 0, topicsFrame, control((*Server).describeProducers)},
		{kmsg.ListConfigResources, 0, 1, smallFrame, control((*Server).listConfigResources)},
		{kmsg.DescribeTopicPartitions, 0, 0, topicsFrame, control((*Server).describeTopicPartitions)},
	}
}

var duplicateTopic = cluster.Refuse(kerr.InvalidRequest, "Duplicate topic name.")

// errorOf returns a reply's code and message. The message, which may quote the request, fits a string of the protocol.
func errorOf(refusal *cluster.Refusal) (code int16, message *string) {
	const longest = 1000
	if refusal == nil {
		return 0, nil
	}
	return refusal.Code.Code, new(fmt.Sprintf("%.*s", longest, refusal.Message))
}

// askedPartitions gathers what a request says of partitions: each topic once, and in it each partition once, with
// what was said last. Else a small request could ask for a huge reply.
type askedPartitions[V any] struct {
	topics []*askedTopic[V]
	byName map[string]*askedTopic[V]
}

// existingPartitions lists the asked partitions that exist, or all for nil.
func existingPartitions[T kmsg.DescribeLogDirsRequestTopic | kmsg.ListPartitionReassignmentsRequestTopic](image *cluster.Image, topics []T) []*askedTopic[struct{}] {
	var asked askedPartitions[struct{}]
	if topics == nil {
		for _, t := range image.Topics {
			all := asked.topic(t.Name)
			for index := range t.Partitions {
				all.indexes = append(all.indexes, index)
			}
		}
	}
	for _, named := range topics {
		t := kmsg.DescribeLogDirsRequestTopic(named)
		topic := image.ByName(t.Topic)
		if existing := slices.DeleteFunc(t.Partitions, func(index int32) bool { return !topic.Has(index) }); len(existing) > 0 {
			asked.topic(t.Topic).add(struct{}{}, existing...)
		}
	}
	return asked.topics
}

type askedTopic[V any] struct {
	name    string
	indexes []int32
	values  map[int32]V
}

func (a *askedPartitions[V]) topic(name string) *askedTopic[V] {
	if a.byName == nil {
		a.byName = map[string]*askedTopic[V]{}
	}
	t := a.byName[name]
	if t == nil {
		t = &askedTopic[V]{name: name}
		a.byName[name], a.topics = t, append(a.topics, t)
	}
	return t
}

func (t *askedTopic[V]) add(value V, indexes ...int32) {
	for _, index := range indexes {
		if t.values == nil {
			t.values = map[int32]V{}
		}
		if _, seen := t.values[index]; !seen {
			t.indexes = append(t.indexes, index)
		}
		t.values[index] = value
	}
}
