package differential

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const firstFetchByID = 13

type fetchSession struct {
	id, epoch int32
	version   int16
}

// someOffset is near the partition's records.
func (s *sequence) someOffset(t raw.Topic, index int32) int64 {
	var end int64
	if s.exists(t.Partition(int(index))) {
		end = s.topics[t.Name].ends[index]
	}
	return s.mostly(s.Int64N(end+1), end+1, end+2, end+3, 1000, -1, -2)
}

func (s *sequence) someLeaderEpoch() int32 { return s.mostly(s.pick[int32](-1, 0), 1, 5, -2) }

func (s *sequence) fetch() {
	q := raw.Fetch(s.version(kmsg.Fetch))
	q.IsolationLevel, q.MinBytes, q.MaxWaitMillis = s.pick[int8](0, 1), s.pick[int32](0, 1, 1<<20), s.mostly[int32](0, 2, -1)
	// Kafka spends the request's limit on partial batches too, so only a limit that fits no batch compares.
	q.MaxBytes, q.Rack = s.mostly(q.MaxBytes, 0, 1), s.mostly("", "rack")
	q.Topics = mapped(s.someTopics(), func(t raw.Topic) kmsg.FetchRequestTopic {
		id := cmp.Or(t.ID, topicID("zero")) // on which Kafka fails the whole request
		return kmsg.FetchRequestTopic{Topic: t.Name, TopicID: id, Partitions: mapped(s.somePartitions(t), func(index int32) kmsg.FetchRequestTopicPartition {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = index, s.someOffset(t, index), s.someLeaderEpoch()
			p.LastFetchedEpoch, p.PartitionMaxBytes = s.mostly[int32](-1, 0, 0, 1), s.mostly[int32](1<<20, 0, 1)
			if !s.recompressed && !s.marked[t.Name] && s.chance(20) {
				p.PartitionMaxBytes = s.Int32N(600)
			}
			return p
		})}
	})
	if q.Version >= 7 && s.chance(50) {
		s.fetchInSession(q)
	} else {
		s.send(q)
	}
}

func (s *sequence) fetchInSession(q *kmsg.FetchRequest) {
	q.SessionID, q.SessionEpoch = s.session.id, s.session.epoch
	if (q.Version >= firstFetchByID) != (s.session.version >= firstFetchByID) && s.session.id != 0 {
		q.Version = s.mostly(s.session.version, q.Version)
	}
	for i := range q.Topics {
		for j := range q.Topics[i].Partitions {
			// The session would keep the limit until batches may be recompressed.
			q.Topics[i].Partitions[j].PartitionMaxBytes = s.mostly[int32](1<<20, 1)
		}
	}
	s.spoil(50,
		func() { q.Topics = nil },
		func() {
			q.ForgottenTopics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.FetchRequestForgottenTopic {
				return kmsg.FetchRequestForgottenTopic{Topic: t.Name, TopicID: t.ID, Partitions: partitions}
			})
		})
	// pandad keeps no session for a name that is too long.
	keep(&q.Topics, func(t kmsg.FetchRequestTopic) bool { return !slices.Contains(invalidTopics, t.Topic) })
	keep(&q.ForgottenTopics, func(t kmsg.FetchRequestForgottenTopic) bool { return !slices.Contains(invalidTopics, t.Topic) })
	s.spoil(15,
		func() { q.SessionEpoch = s.pick(0, -1, q.SessionEpoch+1) },
		func() { q.SessionID, q.SessionEpoch = 123456, 1 })
	if r, _ := s.send(q).(*kmsg.FetchResponse); r != nil && r.ErrorCode == 0 {
		s.session = fetchSession{}
		if r.SessionID != 0 {
			s.session = fetchSession{sameSession, q.SessionEpoch + 1, q.Version}
		}
	}
}

func (s *sequence) closeSession(on *side) {
	q := raw.Fetch(raw.FetchVersion)
	q.SessionID = sameSession
	on.ask[*kmsg.FetchResponse](q)
}

func (s *sequence) listOffsets() {
	q := s.request[*kmsg.ListOffsetsRequest](kmsg.ListOffsets)
	q.ReplicaID, q.IsolationLevel = -1, s.pick[int8](0, 1)
	q.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.ListOffsetsRequestTopic {
		return kmsg.ListOffsetsRequestTopic{Topic: t.Name, Partitions: mapped(partitions, func(index int32) kmsg.ListOffsetsRequestTopicPartition {
			return kmsg.ListOffsetsRequestTopicPartition{
				Partition: index, CurrentLeaderEpoch: s.someLeaderEpoch(),
				Timestamp: s.pick(s.someTime()+s.Int64N(20), s.someTime(), 0, raw.Latest, raw.Earliest, -3, -s.Int64N(8)),
			}
		})}
	})
	s.send(q)
}

func (s *sequence) offsetForLeaderEpoch() {
	q := s.request[*kmsg.OffsetForLeaderEpochRequest](kmsg.OffsetForLeaderEpoch)
	q.ReplicaID = s.pick[int32](-1, -2)
	q.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.OffsetForLeaderEpochRequestTopic {
		return kmsg.OffsetForLeaderEpochRequestTopic{Topic: t.Name, Partitions: mapped(partitions, func(index int32) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: index, CurrentLeaderEpoch: s.someLeaderEpoch(), LeaderEpoch: s.someLeaderEpoch()}
		})}
	})
	s.send(q)
}

func (s *sequence) deleteRecords() {
	q := s.request[*kmsg.DeleteRecordsRequest](kmsg.DeleteRecords)
	q.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.DeleteRecordsRequestTopic {
		return kmsg.DeleteRecordsRequestTopic{Topic: t.Name, Partitions: mapped(partitions, func(index int32) kmsg.DeleteRecordsRequestTopicPartition {
			return kmsg.DeleteRecordsRequestTopicPartition{Partition: index, Offset: s.someOffset(t, index)}
		})}
	})
	if s.chance(5) {
		q.Topics = append(q.Topics, kmsg.DeleteRecordsRequestTopic{Topic: offsetsTopic, Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)})
	}
	s.trim(q)
}

func (s *sequence) trim(q *kmsg.DeleteRecordsRequest) {
	for _, t := range s.send(q).(*kmsg.DeleteRecordsResponse).Topics {
		for _, p := range t.Partitions {
			if p.LowWatermark > 0 {
				s.topics[t.Topic].starts[p.Partition] = p.LowWatermark
			}
		}
	}
}

func (s *sequence) describeProducers() {
	q := s.request[*kmsg.DescribeProducersRequest](kmsg.DescribeProducers)
	q.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.DescribeProducersRequestTopic {
		return kmsg.DescribeProducersRequestTopic{Topic: t.Name, Partitions: partitions}
	})
	s.send(q)
}

func (s *sequence) describeLogDirs() {
	q := s.request[*kmsg.DescribeLogDirsRequest](kmsg.DescribeLogDirs)
	q.Topics = s.mostly(s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.DescribeLogDirsRequestTopic {
		return kmsg.DescribeLogDirsRequestTopic{Topic: t.Name, Partitions: partitions}
	}), nil)
	s.send(q)
}
