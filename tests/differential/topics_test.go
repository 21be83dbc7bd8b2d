package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const (
	offsetsTopic = "__consumer_offsets"
	longestName  = 249
)

var (
	// plainTopics exist most of the time.
	plainTopics = []string{prefix + "t0", prefix + "t1", prefix + "t2"}
	// topicNames are all that a sequence may create. Two of them collide.
	topicNames    = append(slices.Clone(plainTopics), prefix+"a.b", prefix+"a_b", prefix+strings.Repeat("n", longestName-len(prefix)))
	invalidTopics = []string{"", ".", "..", prefix + "a b", prefix + "é", prefix + strings.Repeat("n", longestName+1-len(prefix))}
	absentTopic   = raw.Topic{Name: prefix + "absent", ID: topicID("absent")}
)

type topic struct {
	raw.Topic
	// ends has each partition's next offset.
	ends []int64
	// starts has the first offsets of the partitions that have lost records.
	starts map[int32]int64
}

func (s *sequence) createFirstTopics() {
	specs := mapped(plainTopics, func(name string) kmsg.CreateTopicsRequestTopic {
		return raw.NewTopic(name, 1+s.IntN(4), s.pick[[]string](nil, nil, []string{s.pick(activeSettings...)})...)
	})
	s.change(raw.CreateTopics(raw.CreateTopicsVersion, specs...), false)
	s.learnTopics()
}

func (s *sequence) learnTopics() {
	defer s.as(false)()
	for _, described := range s.send(raw.Metadata(raw.MetadataVersion, topicNames...)).(*kmsg.MetadataResponse).Topics {
		name := *described.Topic
		if known := s.topics[name]; known != nil && known.ID != described.TopicID {
			s.deleted = append(s.deleted, known.Topic)
			delete(s.topics, name)
		}
		if described.ErrorCode != 0 {
			continue
		}
		if s.topics[name] == nil {
			s.topics[name] = &topic{Name: name, ID: described.TopicID, starts: map[int32]int64{}}
		}
		for t := s.topics[name]; len(t.ends) < len(described.Partitions); {
			t.ends = append(t.ends, 0)
		}
	}
}

// someTopics returns different topics, most of which exist.
func (s *sequence) someTopics() []raw.Topic {
	topics := mapped(s.some(3, s.mostly(plainTopics, topicNames)...), func(name string) raw.Topic {
		if known := s.topics[name]; known != nil {
			return known.Topic
		}
		return raw.Topic{Name: name, ID: topicID("no " + name[len(prefix):])}
	})
	s.spoil(12,
		func() { topics = append(topics, absentTopic) },
		func() {
			topics = append(topics, raw.Topic{Name: s.pick(invalidTopics...), ID: s.pick(topicID("invalid"), [16]byte{})})
		},
		func() {
			if len(s.deleted) > 0 {
				topics = []raw.Topic{s.pick(s.deleted...)}
			}
		})
	return topics
}

func (s *sequence) someTopicNames() []string {
	return mapped(s.repeating(s.someTopics()), func(t raw.Topic) string { return t.Name })
}

func (s *sequence) partitionCount(name string) int {
	if known := s.topics[name]; known != nil {
		return len(known.ends)
	}
	return 1
}

func (s *sequence) exists(p raw.Partition) bool {
	known := s.topics[p.Topic.Name]
	return known != nil && known.Topic == p.Topic && p.Index >= 0 && int(p.Index) < len(known.ends)
}

// somePartitions returns different partitions, most of which exist.
func (s *sequence) somePartitions(t raw.Topic) []int32 {
	count := s.partitionCount(t.Name)
	all := make([]int32, count)
	for i := range all {
		all[i] = int32(i)
	}
	return append(s.some(3, all...), s.mostly(nil, []int32{int32(count)}, []int32{-1})...)
}

// eachTopic makes an element of a request for each of some topics. It may repeat a topic or a partition.
func (s *sequence) eachTopic[T any](element func(t raw.Topic, partitions []int32) T) []T {
	return mapped(s.repeating(s.someTopics()), func(t raw.Topic) T { return element(t, s.repeating(s.somePartitions(t))) })
}

func (s *sequence) someReplicas() []int32 {
	return s.mostly([]int32{nodeID}, []int32{}, []int32{2}, []int32{nodeID, nodeID}, []int32{nodeID, 2}, []int32{-1})
}

func (s *sequence) createTopics() {
	q := s.request[*kmsg.CreateTopicsRequest](kmsg.CreateTopics)
	q.ValidateOnly = s.chance(50)
	names := s.some(2, topicNames...)
	if slices.Contains(names, prefix+"a.b") {
		// Kafka looks for collisions only with topics that exist already.
		names = slices.DeleteFunc(names, func(name string) bool { return name == prefix+"a_b" })
	}
	if q.ValidateOnly {
		names = append(names, absentTopic.Name)
	}
	names = append(names, s.mostly(nil, []string{s.pick(invalidTopics...)}, []string{"__cluster_metadata"}, []string{offsetsTopic})...)
	for _, name := range s.repeating(names) {
		spec := raw.NewTopic(name, s.mostly(s.pick(-1, 1, 2, 3), 0, -2))
		spec.ReplicationFactor = s.mostly(s.pick[int16](-1, 1), 0, -2, 2)
		if s.chance(20) {
			spec.NumPartitions, spec.ReplicationFactor = s.mostly[int32](-1, 1), s.mostly[int16](-1, 1)
			for _, index := range s.Perm(1 + s.IntN(3)) {
				spec.ReplicaAssignment = append(spec.ReplicaAssignment,
					kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: s.mostly(int32(index), 0, 5, -1), Replicas: s.someReplicas()})
			}
		}
		if s.chance(60) {
			spec.Configs = mapped(s.someSettings(kmsg.ConfigResourceTypeTopic), func(c setting) kmsg.CreateTopicsRequestTopicConfig {
				return kmsg.CreateTopicsRequestTopicConfig{Name: c.name, Value: c.value}
			})
		}
		q.Topics = append(q.Topics, spec)
	}
	if s.change(q, q.ValidateOnly) {
		s.learnTopics()
	}
}

func (s *sequence) deleteTopics() {
	s.endTransactions()
	topics := s.someTopics()
	q := raw.DeleteTopics(s.version(kmsg.DeleteTopics), s.repeating(topics[max(0, len(topics)-s.pick(1, 1, 2)):])...)
	for i := range q.Topics {
		asked := &q.Topics[i]
		byName, byID := kmsg.DeleteTopicsRequestTopic{Topic: asked.Topic}, kmsg.DeleteTopicsRequestTopic{TopicID: asked.TopicID}
		*asked = s.mostly(s.pick(byName, byID), *asked, kmsg.DeleteTopicsRequestTopic{})
	}
	if s.change(q, false) {
		s.learnTopics()
	}
}

func (s *sequence) createPartitions() {
	q := s.request[*kmsg.CreatePartitionsRequest](kmsg.CreatePartitions)
	q.ValidateOnly = s.chance(50)
	for _, name := range s.someTopicNames() {
		added := s.pick(1, 1, 1, 2, 0, -1)
		asked := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: s.mostly(int32(s.partitionCount(name)+added), 0, -1)}
		if s.chance(30) {
			asked.Assignment = make([]kmsg.CreatePartitionsRequestTopicAssignment, s.mostly(max(0, added), 0, 3))
			for i := range asked.Assignment {
				asked.Assignment[i].Replicas = s.someReplicas()
			}
		}
		q.Topics = append(q.Topics, asked)
	}
	if s.change(q, q.ValidateOnly) {
		s.learnTopics()
	}
}

func (s *sequence) metadata() {
	q := s.request[*kmsg.MetadataRequest](kmsg.Metadata)
	q.IncludeClusterAuthorizedOperations, q.IncludeTopicAuthorizedOperations = s.chance(50), s.chance(50)
	q.AllowAutoTopicCreation = q.Version < 4 || s.chance(30)
	q.Topics = []kmsg.MetadataRequestTopic{}
	byID := q.Version >= 10 && s.chance(40)
	var created []string
	for _, t := range s.repeating(s.someTopics()) {
		switch missing := s.topics[t.Name] == nil && !slices.Contains(invalidTopics, t.Name); {
		case byID && t.ID != [16]byte{}:
			q.Topics = append(q.Topics, kmsg.MetadataRequestTopic{TopicID: t.ID, Topic: s.pick(nil, &t.Name)})
		case byID, missing && q.AllowAutoTopicCreation && !slices.Contains(plainTopics, t.Name):
		default:
			q.Topics = append(q.Topics, kmsg.MetadataRequestTopic{Topic: &t.Name})
			if missing && q.AllowAutoTopicCreation {
				created = append(created, t.Name)
			}
		}
	}
	s.spoil(20,
		func() { q.Topics, created = nil, nil },
		func() { q.Topics, created = []kmsg.MetadataRequestTopic{{}}, nil },
		func() { q.Topics = append(q.Topics, kmsg.MetadataRequestTopic{Topic: new(offsetsTopic)}) })
	if r, answered := s.send(q).(*kmsg.MetadataResponse); answered {
		keep(&created, func(name string) bool {
			return !slices.ContainsFunc(r.Topics, func(t kmsg.MetadataResponseTopic) bool {
				return *t.Topic == name && t.ErrorCode == kerr.TopicAuthorizationFailed.Code
			})
		})
	}
	if len(created) > 0 {
		s.pandad.awaitTopics(created)
		s.kafka.awaitTopics(created)
		s.learnTopics()
	}
}

func (s *sequence) describeTopicPartitions() {
	q := s.request[*kmsg.DescribeTopicPartitionsRequest](kmsg.DescribeTopicPartitions)
	q.ResponsePartitionLimit = s.mostly(s.pick[int32](1, 2, 3, 2000), 0, -1)
	names := s.someTopicNames()
	q.Topics = mapped(names, func(name string) kmsg.DescribeTopicPartitionsRequestTopic {
		return kmsg.DescribeTopicPartitionsRequestTopic{Topic: name}
	})
	if len(names) == 0 {
		q.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: prefix} // past the topics of others
	} else if s.chance(30) {
		q.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: s.mostly(s.pick(names...), absentTopic.Name), Partition: s.mostly(s.Int32N(3), -1, 99)}
	}
	for range 3 {
		page, _ := s.send(q).(*kmsg.DescribeTopicPartitionsResponse)
		if page == nil || page.NextCursor == nil {
			return
		}
		q.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: page.NextCursor.Topic, Partition: page.NextCursor.Partition}
	}
}
