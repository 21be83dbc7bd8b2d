package raw

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The newest versions that Kafka 4.4 serves.
const (
	ProduceVersion        = 13
	FetchVersion          = 18
	ListOffsetsVersion    = 11
	MetadataVersion       = 13
	CreateTopicsVersion   = 7
	DeleteTopicsVersion   = 6
	InitProducerIDVersion = 5
)

// Special timestamps of ListOffsets.
const (
	Latest   = -1
	Earliest = -2
)

const timeoutMillis = 30_000

// Topic has both names of a topic; a request's version decides which is sent.
type Topic struct {
	Name string
	ID   [16]byte
}

// Partition is one partition of a topic.
type Partition struct {
	Topic Topic
	Index int32
}

// Append is what a produce sends to one partition.
type Append struct {
	Partition
	Records []byte
}

// Position is where a fetch reads one partition.
type Position struct {
	Partition
	Offset int64
}

// Partition returns one of t's partitions.
func (t Topic) Partition(index int) Partition { return Partition{t, int32(index)} }

// With pairs p with a batch to produce.
func (p Partition) With(b Batch) Append { return Append{p, b.Encode()} }

// At pairs p with an offset to fetch.
func (p Partition) At(offset int64) Position { return Position{p, offset} }

// Produce returns a produce request.
func Produce(version, acks int16, appends ...Append) *kmsg.ProduceRequest {
	req := kmsg.NewPtrProduceRequest()
	req.Version, req.Acks, req.TimeoutMillis = version, acks, timeoutMillis
	for i, a := range appends {
		if i == 0 || a.Topic != appends[i-1].Topic {
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: a.Topic.Name, TopicID: a.Topic.ID})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: a.Index, Records: a.Records})
	}
	return req
}

// Fetch returns a fetch that has no session, does not wait, and has the Java
// client's size limits.
func Fetch(version int16, positions ...Position) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch, req.MaxBytes = version, -1, -1, 50<<20
	for i, p := range positions {
		if i == 0 || p.Topic != positions[i-1].Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.Topic.Name, TopicID: p.Topic.ID})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.Index, p.Offset, 1<<20
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, partition)
	}
	return req
}

// ListOffsets returns a request for the offset at a time in one partition.
func ListOffsets(version int16, p Partition, timestamp int64) *kmsg.ListOffsetsRequest {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = p.Index, timestamp
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID = version, -1
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	return req
}

// Metadata returns a request for the named topics, or for all if none is named.
func Metadata(version int16, names ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Version = version
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

// NewTopic describes a topic with one replica. Each config is "name=value".
func NewTopic(name string, partitions int, configs ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: 1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return topic
}

// CreateTopics returns a request to create topics.
func CreateTopics(version int16, topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: version, Topics: topics, TimeoutMillis: timeoutMillis}
}

// DeleteTopics returns a request to delete topics, each given by name or by id.
func DeleteTopics(version int16, topics ...Topic) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{Version: version, TimeoutMillis: timeoutMillis}
	for _, t := range topics {
		topic := kmsg.DeleteTopicsRequestTopic{TopicID: t.ID}
		if t.Name != "" {
			topic.Topic = &t.Name
		}
		req.Topics, req.TopicNames = append(req.Topics, topic), append(req.TopicNames, t.Name)
	}
	return req
}

// InitProducerID returns a request for a new idempotent producer's id.
func InitProducerID(version int16) *kmsg.InitProducerIDRequest {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version, req.TransactionTimeoutMillis = version, timeoutMillis
	return req
}

// EndOfEpoch asks where an epoch ends, for a client that takes current for the latest.
func EndOfEpoch(version int16, p Partition, current, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{Version: version, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic:      p.Topic.Name,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.Index, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
	}}}
}
