package security

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// scene is a topic with a record, and unused names, for one request to work on. Its client is the superuser's.
type scene struct {
	*harness.Client
	t       *testing.T
	version int16

	topic                               raw.Topic
	p                                   raw.Partition
	record, group, transactionalID, who string
}

func newScene(t *testing.T, operator *harness.Client, version int16) *scene {
	s := &scene{Client: operator, t: t, version: version, record: rand.Text(), group: rand.Text(), transactionalID: rand.Text(), who: rand.Text()}
	s.topic = s.CreateTopic(1)
	s.p = s.topic.Partition(0)
	s.Produce(s.p, s.batch())
	return s
}

func (s *scene) batch() raw.Batch { return raw.NewBatch(time.Now().UnixMilli(), s.record) }

// absentTopic makes the scene's topic one that does not exist.
func (s *scene) absentTopic() string {
	s.topic = raw.Topic{Name: harness.TopicName()}
	s.p = s.topic.Partition(0)
	return s.topic.Name
}

// member returns the only member of the scene's group, which has yet to sync.
func (s *scene) member() raw.Member {
	const withoutFirstRound = 3
	joined := s.Call[*kmsg.JoinGroupResponse](raw.Outsider(s.group).Join(withoutFirstRound, raw.Subscription([]string{s.topic.Name})))
	check.Code(s.t, "JoinGroup", joined.ErrorCode, nil)
	return raw.Member{Group: s.group, ID: joined.MemberID, Generation: joined.Generation}
}

// consumer returns a first heartbeat.
func (s *scene) consumer() *kmsg.ConsumerGroupHeartbeatRequest {
	return raw.Member{Group: s.group, ID: s.who}.FullBeat([]string{s.topic.Name})
}

// committed gives the group an offset, and returns its name.
func (s *scene) committed() string {
	s.Change(raw.Outsider(s.group).Commit(raw.OffsetsVersion, s.p.At(1)))
	return s.group
}

func (s *scene) transactor() *harness.Transactor {
	return harness.NewTransactor(s.t, s.Ask, harness.Version1, s.transactionalID, time.Minute)
}

// writing returns one with an open transaction.
func (s *scene) writing() *harness.Transactor {
	x := s.transactor()
	x.Write(s.p, s.batch())
	return x
}

func (s *scene) acl() harness.ACL {
	return harness.Allowing(harness.User{Name: s.who}, read, aTopic, s.topic.Name)
}

func (s *scene) describeACLs() *kmsg.DescribeACLsRequest {
	const anything = 1
	return &kmsg.DescribeACLsRequest{
		Version: 3, Principal: new(s.acl().Principal), ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything,
	}
}

// name returns that of the scene's resource of a kind.
func (s *scene) name(kind kmsg.ACLResourceType) string {
	return map[kmsg.ACLResourceType]string{aTopic: s.topic.Name, aGroup: s.group, aTransaction: s.transactionalID, theCluster: "kafka-cluster"}[kind]
}

func describeConfigs(kind kmsg.ConfigResourceType, name string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
}

func (s *scene) describeProducers() *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic.Name, Partitions: []int32{0}}}}
}

// state is all that a request could change, as the superuser sees it.
func (s *scene) state() map[string]kmsg.Response {
	questions := map[string]kmsg.Request{
		"topic":            raw.Metadata(raw.MetadataVersion, s.topic.Name),
		"first offset":     raw.ListOffsets(raw.ListOffsetsVersion, s.p, raw.Earliest),
		"last offset":      raw.ListOffsets(raw.ListOffsetsVersion, s.p, raw.Latest),
		"producers":        s.describeProducers(),
		"topic's settings": describeConfigs(kmsg.ConfigResourceTypeTopic, s.topic.Name),
		"group's settings": describeConfigs(kmsg.ConfigResourceTypeGroupConfig, s.group),
		"shared settings":  describeConfigs(kmsg.ConfigResourceTypeBroker, ""),
		"classic group":    &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{s.group}},
		"consumer group":   &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.group}},
		"offsets":          raw.FetchStableOffset(s.group, s.p),
		"transaction":      raw.NewTransactor(s.transactionalID).Describe(),
		"ACLs":             s.describeACLs(),
		"user":             &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.who}}},
		"quotas": &kmsg.DescribeClientQuotasRequest{Version: 1, Components: []kmsg.DescribeClientQuotasRequestComponent{
			{EntityType: "user", Match: &s.who},
		}},
	}
	answers := map[string]kmsg.Response{}
	for what, question := range questions {
		answers[what] = s.Call[kmsg.Response](question)
	}
	return answers
}
