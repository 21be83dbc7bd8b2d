package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// lastSteps need a topic or a group to themselves, or leave the brokers in different states, or show an exemption
// that chance seldom reaches. Each sequence ends with one.
var lastSteps = []func(*sequence){
	(*sequence).produceMisnumbered, (*sequence).repeatPartition, (*sequence).subscribeByRegex,
	(*sequence).askForTheAbsent, (*sequence).askForTheDeleted, (*sequence).abortAsOperator, (*sequence).deleteIntoATransaction,
	(*sequence).deleteTopicInATransaction, (*sequence).initAsZombie, (*sequence).downgradeGroup,
}

// freshPartition is empty, in a new topic.
func (s *sequence) freshPartition(settings ...string) raw.Partition {
	name := plainTopics[0]
	s.change(raw.DeleteTopics(raw.DeleteTopicsVersion, raw.Topic{Name: name}), false)
	s.change(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(name, 1, settings...)), false)
	s.learnTopics()
	return s.topics[name].Partition(0)
}

func (s *sequence) produceMisnumbered() {
	for _, codec := range []raw.Codec{raw.None, s.pick(raw.Codecs...)} {
		b := raw.NewBatch(s.pastTime(), "one", "two").Compressed(codec)
		b.Records[0].Offset = 1
		s.send(raw.Produce(raw.ProduceVersion, -1, s.freshPartition().With(b)))
	}
}

func (s *sequence) repeatPartition() {
	p := s.freshPartition()
	once := p.With(raw.NewBatch(s.pastTime(), "value"))
	s.send(raw.Fetch(s.version(kmsg.Fetch), p.At(0), p.At(0)))
	s.send(raw.Produce(raw.ProduceVersion, -1, once, once))
}

// subscribeByRegex is a last step, because Kafka matches a group's expressions at most once in ten seconds.
func (s *sequence) subscribeByRegex() {
	s.freshPartition()
	s.joinByRegex(prefix+s.pick("t.", "t[01]", "(t0|a)", ".*", `t\d+|t1`, "(?i)T0"), s.pick(nil, plainTopics[2:]))
}

func (s *sequence) joinByRegex(expression string, names []string) {
	g, q := &group{name: regexGroup}, s.request[*kmsg.ConsumerGroupHeartbeatRequest](kmsg.ConsumerGroupHeartbeat)
	q.Version, q.Group, q.MemberID, q.RebalanceTimeoutMillis = 1, g.name, "!regex", longTimeout
	q.SubscribedTopicRegex, q.SubscribedTopicNames = &expression, names
	q.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	q.MemberEpoch = s.send(q).(*kmsg.ConsumerGroupHeartbeatResponse).MemberEpoch
	for _, side := range s.sides() {
		harness.Eventually(s.t, side.String()+" has matched the expression", func() bool {
			return view(g.name, side.ask[kmsg.Response]).state == "Assigning"
		})
	}
	s.send(q)
	s.observe(g)
}

// downgradeGroup leaves a classic member alone in a consumer group.
func (s *sequence) downgradeGroup() {
	const joinsAtOnce = 3
	topics, g := []string{s.freshPartition().Topic.Name}, &group{name: regexGroup}
	modern := raw.Member{Group: g.name, ID: "!modern"}
	s.send(modern.FullBeat(topics))
	s.send(raw.Member{Group: g.name}.Join(joinsAtOnce, raw.Subscription([]string{absentTopic.Name})))
	s.observe(g)
	modern.Generation = -1
	s.send(modern.Beat())
	s.observe(g)
}

func (s *sequence) askForTheAbsent() {
	for _, version := range s.rig.versions[kmsg.ApiVersions] {
		s.send(&kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "client", ClientSoftwareVersion: "1", NodeID: -1})
	}
	name := s.freshPartition().Topic.Name
	s.send(&kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: shareCoordinator, CoordinatorKeys: []string{absentGroup}})
	s.send(&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}, {}}})
	for _, kind := range []kmsg.ConfigResourceType{kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeUnknown} {
		s.describe(s.request[*kmsg.DescribeConfigsRequest](kmsg.DescribeConfigs), []resource{{kmsg.ConfigResourceTypeTopic, name}, {kind, nodeName}})
	}
	for _, property := range []string{minInSync, unknownSetting} {
		q := setConfig(kmsg.ConfigResourceTypeBroker, property, "1", nodeName)
		q.ValidateOnly = true
		s.send(q)
	}
	s.send(setConfig(kmsg.ConfigResourceTypeTopic, deadLetterSetting, "true", name))
	appendNothing := setConfig(kmsg.ConfigResourceTypeTopic, "cleanup.policy", "", absentTopic.Name)
	appendNothing.Resources[0].Configs[0].Op = kmsg.IncrementalAlterConfigOpAppend
	s.send(appendNothing)
	s.askForUnenforcedQuota()
}

func (s *sequence) askForTheDeleted() {
	const maxTimestamp = -3
	inSession := raw.Fetch(raw.FetchVersion, s.freshPartition().At(0))
	inSession.SessionID, inSession.SessionEpoch = s.session.id, 0
	s.send(inSession)
	p := s.freshPartition("compression.type=zstd")
	inSession.SessionID, inSession.SessionEpoch, inSession.Topics = sameSession, 1, nil
	s.send(inSession)

	b := raw.NewBatch(s.pastTime(), strings.Repeat("later ", 100), "earlier")
	b.Records[0].Timestamp++
	sizes := &kmsg.DescribeLogDirsRequest{Version: 4}
	s.send(sizes)
	s.send(raw.Produce(raw.ProduceVersion, -1, p.With(b)))
	s.send(sizes)
	s.trimFirstRecord(p)
	s.send(raw.ListOffsets(raw.ListOffsetsVersion, p, maxTimestamp))
}

func (s *sequence) trimFirstRecord(p raw.Partition) {
	s.trim(&kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: p.Topic.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}})
}
