package raw

import "github.com/twmb/franz-go/pkg/kmsg"

// The newest versions of the group APIs that Kafka 4.4 serves.
const (
	FindCoordinatorVersion = 6
	JoinGroupVersion       = 9
	SyncGroupVersion       = 5
	HeartbeatVersion       = 4
	LeaveGroupVersion      = 5
	OffsetsVersion         = 10
)

// What members offer and ask for.
const (
	ConsumerType           = "consumer"
	Assignor               = "range"
	SessionTimeoutMillis   = 45_000
	RebalanceTimeoutMillis = 60_000
)

// OffsetsTopic holds the groups.
const OffsetsTopic = "__consumer_offsets"

// Member is who a request to a group is from. Generation is also the epoch of the consumer protocol.
type Member struct {
	Group, ID  string
	Instance   *string
	Generation int32
}

// Outsider returns who commits for a group without members.
func Outsider(group string) Member { return Member{Group: group, Generation: -1} }

// FindCoordinator asks for a group's.
func FindCoordinator(version int16, group string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{Version: version, CoordinatorKey: group, CoordinatorKeys: []string{group}}
}

// Subscription returns a classic consumer's metadata.
func Subscription(topics []string, owned ...Partition) []byte {
	metadata := kmsg.ConsumerMemberMetadata{Version: 1, Topics: topics}
	for _, p := range owned {
		metadata.OwnedPartitions = append(metadata.OwnedPartitions,
			kmsg.ConsumerMemberMetadataOwnedPartition{Topic: p.Topic.Name, Partitions: []int32{p.Index}})
	}
	return metadata.AppendTo(nil)
}

// Assignment returns a classic consumer's share of a topic.
func Assignment(topic Topic, partitions ...int32) []byte {
	assignment := kmsg.ConsumerMemberAssignment{Version: 1}
	if len(partitions) > 0 {
		assignment.Topics = []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic.Name, Partitions: partitions}}
	}
	return assignment.AppendTo(nil)
}

// Join offers Assignor with metadata.
func (m Member) Join(version int16, metadata []byte) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: m.Group, MemberID: m.ID, InstanceID: m.Instance,
		SessionTimeoutMillis: SessionTimeoutMillis, RebalanceTimeoutMillis: RebalanceTimeoutMillis,
		ProtocolType: ConsumerType, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: Assignor, Metadata: metadata}},
	}
}

// Given is a leader's assignment for a member.
type Given = kmsg.SyncGroupRequestGroupAssignment

// Sync asks for the member's assignment. A leader brings them all.
func (m Member) Sync(version int16, given ...Given) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Version: version, Group: m.Group, MemberID: m.ID, InstanceID: m.Instance, Generation: m.Generation,
		ProtocolType: new(ConsumerType), Protocol: new(Assignor), GroupAssignment: given,
	}
}

// Heartbeat is that of the classic protocol.
func (m Member) Heartbeat(version int16) *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Version: version, Group: m.Group, MemberID: m.ID, InstanceID: m.Instance, Generation: m.Generation}
}

// Leave is that of the classic protocol.
func (m Member) Leave(version int16) *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{
		Version: version, Group: m.Group, MemberID: m.ID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.ID, InstanceID: m.Instance}},
	}
}

// Beat is a heartbeat of the consumer protocol that changes nothing.
func (m Member) Beat() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: m.Group, MemberID: m.ID, InstanceID: m.Instance, MemberEpoch: m.Generation, RebalanceTimeoutMillis: -1,
	}
}

// FullBeat says all about the member. At epoch 0, owning nothing, it joins.
func (m Member) FullBeat(topics []string, owned ...Partition) *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.Beat()
	req.RebalanceTimeoutMillis, req.SubscribedTopicNames = RebalanceTimeoutMillis, append([]string{}, topics...)
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for _, p := range owned {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: p.Topic.ID, Partitions: []int32{p.Index}})
	}
	return req
}

// Commit stores positions, each as a topic of its own.
func (m Member) Commit(version int16, positions ...Position) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID, req.Generation = version, m.Group, m.ID, m.Instance, m.Generation
	for _, at := range positions {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{
			Topic: at.Topic.Name, TopicID: at.Topic.ID,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: at.Index, Offset: at.Offset, LeaderEpoch: -1}},
		})
	}
	return req
}

// FetchOffsets asks for a group's offsets, each as a topic of its own. Without partitions it asks for all.
func FetchOffsets(version int16, group string, partitions ...Partition) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Version: version, Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	for _, p := range partitions {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: p.Topic.Name, Partitions: []int32{p.Index}})
		req.Groups[0].Topics = append(req.Groups[0].Topics,
			kmsg.OffsetFetchRequestGroupTopic{Topic: p.Topic.Name, TopicID: p.Topic.ID, Partitions: []int32{p.Index}})
	}
	return req
}

// FetchedOffsets returns the first group's error and partitions, in any version.
func FetchedOffsets(resp *kmsg.OffsetFetchResponse) (code int16, partitions []kmsg.OffsetFetchResponseTopicPartition) {
	for _, t := range resp.Topics {
		partitions = append(partitions, t.Partitions...)
	}
	if len(resp.Groups) == 0 {
		return resp.ErrorCode, partitions
	}
	for _, t := range resp.Groups[0].Topics {
		for _, p := range t.Partitions {
			partitions = append(partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
	}
	return resp.Groups[0].ErrorCode, partitions
}

// Assigned returns the partitions in a heartbeat's reply, which names their topics only by id.
func Assigned(assignment *kmsg.ConsumerGroupHeartbeatResponseAssignment) (partitions []Partition) {
	for _, t := range assignment.Topics {
		for _, index := range t.Partitions {
			partitions = append(partitions, Partition{Topic{ID: t.TopicID}, index})
		}
	}
	return partitions
}
