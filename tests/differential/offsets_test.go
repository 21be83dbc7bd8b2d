package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const maxOffsetMetadata = 4096

func (s *sequence) offsetCommit() {
	g, q := s.someCommit()
	q.Version = s.version(kmsg.OffsetCommit)
	s.send(q)
	if g.kind == "" {
		s.observe(g)
	}
}

func (s *sequence) someCommit() (*group, *kmsg.OffsetCommitRequest) {
	g, c := s.anyClient()
	q, who := kmsg.NewPtrOffsetCommitRequest(), s.someIdentity(g, c)
	if !g.has(c.id) && s.chance(80) {
		who = identity{epoch: -1}
	}
	q.Group, q.MemberID, q.InstanceID, q.Generation = g.name, who.member, who.instance, who.epoch
	q.RetentionTimeMillis = s.mostly[int64](-1, 3_600_000)
	q.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.OffsetCommitRequestTopic {
		return kmsg.OffsetCommitRequestTopic{Topic: t.Name, TopicID: t.ID, Partitions: mapped(partitions, func(index int32) kmsg.OffsetCommitRequestTopicPartition {
			return kmsg.OffsetCommitRequestTopicPartition{
				Partition: index, Offset: s.mostly(s.Int64N(100), -1, -5), LeaderEpoch: s.someLeaderEpoch(),
				Metadata: s.mostly(s.pick(nil, new(""), new("note")),
					new(strings.Repeat("m", maxOffsetMetadata+s.IntN(2))), new(strings.Repeat("é", maxOffsetMetadata))),
			}
		})}
	})
	return g, q
}

func (s *sequence) offsetFetch() {
	q := s.request[*kmsg.OffsetFetchRequest](kmsg.OffsetFetch)
	q.RequireStable = s.chance(50)
	for range s.pick(1, 1, 2) {
		g, c := s.anyClient()
		asked := kmsg.OffsetFetchRequestGroup{Group: s.mostly(g.name, absentGroup), MemberEpoch: -1}
		if who := s.someIdentity(g, c); s.chance(50) {
			asked.MemberID, asked.MemberEpoch = s.mostly(&who.member, nil), who.epoch
		}
		q.Group, q.Topics = asked.Group, nil
		if s.chance(60) {
			asked.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.OffsetFetchRequestGroupTopic {
				return kmsg.OffsetFetchRequestGroupTopic{Topic: t.Name, TopicID: t.ID, Partitions: partitions}
			})
			q.Topics = mapped(asked.Topics, func(t kmsg.OffsetFetchRequestGroupTopic) kmsg.OffsetFetchRequestTopic {
				return kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions}
			})
		}
		q.Groups = append(q.Groups, asked)
	}
	s.send(q)
}

func (s *sequence) offsetDelete() {
	g, _ := s.anyClient()
	q := s.request[*kmsg.OffsetDeleteRequest](kmsg.OffsetDelete)
	if q.Group = s.mostly(g.name, "", absentGroup); g.resubscribed && g.kind == "classic" {
		q.Group = absentGroup
	}
	q.Topics = s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.OffsetDeleteRequestTopic {
		return kmsg.OffsetDeleteRequestTopic{Topic: t.Name, Partitions: mapped(partitions, func(index int32) kmsg.OffsetDeleteRequestTopicPartition {
			return kmsg.OffsetDeleteRequestTopicPartition{Partition: index}
		})}
	})
	s.send(q)
}
