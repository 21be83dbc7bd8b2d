package protocol

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func (g groupClient) describeConsumers(version int16) kmsg.ConsumerGroupDescribeResponseGroup {
	g.t.Helper()
	req := &kmsg.ConsumerGroupDescribeRequest{Version: version, Groups: []string{g.id}, IncludeAuthorizedOperations: true}
	return check.One(g.t, g.Call[*kmsg.ConsumerGroupDescribeResponse](req).Groups)
}

func (g groupClient) leaveConsumers(m raw.Member, epoch int32) {
	g.t.Helper()
	m.Generation = epoch
	resp := g.tryBeat(m.Beat())
	check.Code(g.t, "leave", resp.ErrorCode, nil)
	check.Equal(g.t, "epoch", resp.MemberEpoch, epoch)
}

func TestFirstConsumerGetsEveryPartition(t *testing.T) {
	eachGroupVersion(t, kmsg.ConsumerGroupHeartbeat, func(t *testing.T, g groupClient, version int16) {
		topic := g.CreateTopic(3)
		req := g.member(since(version, 1, "own-id", "")).FullBeat([]string{topic.Name, "absent"})
		req.Version = version
		resp := g.tryBeat(req)
		check.Len(t, []byte(*resp.MemberID), since(version, 1, len("own-id"), 22))
		check.Equal(t, "reply", resp, &kmsg.ConsumerGroupHeartbeatResponse{
			Version: version, MemberID: resp.MemberID, MemberEpoch: 2, HeartbeatIntervalMillis: 5000,
			Assignment: &kmsg.ConsumerGroupHeartbeatResponseAssignment{
				Topics: []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{{TopicID: topic.ID, Partitions: []int32{0, 1, 2}}},
			},
		})
		m := raw.Member{Group: g.id, ID: *resp.MemberID, Generation: resp.MemberEpoch}
		check.Equal(t, "repeated assignment", g.tryBeat(m.Beat()).Assignment, nil)
		g.leaveConsumers(m, -1)
		check.Equal(t, "state", g.state(), "consumer Empty")
	})
}

func TestBadConsumerHeartbeatIsRefusedAndChangesNothing(t *testing.T) {
	_, g := startGroup(t)
	type request = kmsg.ConsumerGroupHeartbeatRequest
	for name, tc := range map[string]struct {
		change func(*request)
		want   *kerr.Error
	}{
		"no group":           {func(q *request) { q.Group = " " }, kerr.InvalidRequest},
		"no member":          {func(q *request) { q.MemberID = "" }, kerr.InvalidRequest},
		"empty instance":     {func(q *request) { q.InstanceID = new("") }, kerr.InvalidRequest},
		"empty rack":         {func(q *request) { q.RackID = new("") }, kerr.InvalidRequest},
		"no timeout":         {func(q *request) { q.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		"null partitions":    {func(q *request) { q.Topics = nil }, kerr.InvalidRequest},
		"no subscription":    {func(q *request) { q.SubscribedTopicNames = nil }, kerr.InvalidRequest},
		"pause of a dynamic": {func(q *request) { q.MemberEpoch = -2 }, kerr.InvalidRequest},
		"epoch -3":           {func(q *request) { q.MemberEpoch = -3 }, kerr.InvalidRequest},
		"assignor":           {func(q *request) { q.ServerAssignor = new("random") }, kerr.UnsupportedAssignor},
		"regex":              {func(q *request) { q.SubscribedTopicRegex = new("(") }, kerr.InvalidRegularExpression},
		"unknown group":      {func(q *request) { q.MemberEpoch = 1 }, kerr.GroupIDNotFound},
		"leave":              {func(q *request) { q.MemberEpoch = -1 }, kerr.GroupIDNotFound},
	} {
		req := g.member("m").FullBeat([]string{"t"})
		tc.change(req)
		resp := g.tryBeat(req)
		check.Code(t, name, resp.ErrorCode, tc.want)
		check.Equal(t, name+" has a message", resp.ErrorMessage != nil, true)
	}
	check.Equal(t, "state", g.state(), " ")
}

func TestPartitionChangesHandsOnlyOnceItIsGivenUp(t *testing.T) {
	_, g := startGroup(t)
	topic := g.CreateTopic(4)
	topics, first, second := []string{topic.Name}, g.member("first"), g.member("second")
	all := g.awaitShare(&first, 4, topics)
	g.awaitShare(&second, 0, topics)
	kept := g.awaitShare(&first, 2, topics, all...)
	check.Equal(t, "epoch while it revokes", first.Generation, 2)
	check.Len(t, g.beat(&second, second.FullBeat(topics)), 0)
	check.Equal(t, "state", g.state(), "consumer Reconciling")
	lost := slices.DeleteFunc(slices.Clone(all), func(p raw.Partition) bool { return slices.Contains(kept, p) })
	g.commit(first, lost[0].At(1))

	behind := first
	g.beat(&first, first.FullBeat(topics, kept...))
	check.Equal(t, "partitions of the second", g.beat(&second, second.FullBeat(topics)), lost)
	check.Equal(t, "state", g.state(), "consumer Stable")

	g.commit(behind, kept[0].At(1))
	check.Code(t, "old epoch, lost partition", g.tryCommit(behind.Commit(raw.OffsetsVersion, lost[0].At(2))), kerr.StaleMemberEpoch)
	check.Code(t, "old version", g.tryCommit(first.Commit(8, topic.Partition(0).At(2))), kerr.UnsupportedVersion)
	check.Code(t, "old epoch, too many partitions", g.tryBeat(behind.FullBeat(topics, all...)).ErrorCode, kerr.FencedMemberEpoch)
	check.Equal(t, "after a missed reply", g.tryBeat(behind.FullBeat(topics, kept...)).MemberEpoch, first.Generation)
	first.Generation++
	check.Code(t, "future epoch", g.tryBeat(first.Beat()).ErrorCode, kerr.FencedMemberEpoch)
	first.ID = "stranger"
	check.Code(t, "stranger", g.tryBeat(first.Beat()).ErrorCode, kerr.UnknownMemberID)
}

func TestRangeAssignorCutsTopicsAlike(t *testing.T) {
	_, g := startGroup(t)
	topics := []string{g.CreateTopic(3).Name, g.CreateTopic(3).Name}
	first, second := g.member("a"), g.member("b")
	req := second.FullBeat(topics)
	req.ServerAssignor = new("range")
	g.beat(&second, req)
	g.beat(&first, first.FullBeat(topics))
	for _, p := range g.awaitShare(&second, 2, topics) {
		check.Equal(t, "partition of the second", p.Index, 2)
	}
	check.Equal(t, "assignor", g.describeConsumers(1).AssignorName, "range")
}

func TestExpressionFollowsTheTopics(t *testing.T) {
	_, g := startGroup(t)
	first := g.Create(raw.NewTopic(g.id+"-1", 1))
	g.Create(raw.NewTopic(g.id+"-1-not", 1))
	m := g.member("m")
	req := m.FullBeat(nil)
	req.SubscribedTopicRegex = new(g.id + `-\d`)
	check.Len(t, g.beat(&m, req), 0)
	check.Equal(t, "topic", g.awaitShare(&m, 1, nil)[0].Topic.ID, first.ID)
	g.DeleteTopic(first)
	g.awaitShare(&m, 0, nil)
	harness.PandadOnly(t) // Kafka would match again only after ten seconds
	g.Create(raw.NewTopic(g.id+"-2", 2))
	g.awaitShare(&m, 2, nil)
}

func TestStaticConsumerLeavesItsPartitionsToItsNextInstance(t *testing.T) {
	_, g := startGroup(t)
	topics, old, next := []string{g.CreateTopic(2).Name}, g.static("one"), g.static("one")
	old.ID, next.ID = "old", "next"
	owned := g.awaitShare(&old, 2, topics)
	check.Code(t, "a second instance", g.tryBeat(next.FullBeat(topics)).ErrorCode, kerr.UnreleasedInstanceID)
	g.leaveConsumers(old, -2)
	check.Equal(t, "partitions", g.beat(&next, next.FullBeat(topics)), owned)
	check.Equal(t, "epoch", next.Generation, old.Generation)
	check.Code(t, "the old instance", g.tryBeat(old.Beat()).ErrorCode, kerr.FencedInstanceID)
}

func TestConsumerGroupIsDescribed(t *testing.T) {
	eachGroupVersion(t, kmsg.ConsumerGroupDescribe, func(t *testing.T, g groupClient, version int16) {
		check.Code(t, "absent", g.describeConsumers(version).ErrorCode, kerr.GroupIDNotFound)
		topic, m := g.CreateTopic(2), g.member("m")
		req := m.FullBeat([]string{topic.Name})
		req.RackID = new("rack")
		g.beat(&m, req)
		share := kmsg.Assignment{TopicPartitions: []kmsg.AssignmentTopicPartition{{TopicID: topic.ID, Topic: topic.Name, Partitions: []int32{0, 1}}}}
		check.Equal(t, "group", g.describeConsumers(version), kmsg.ConsumerGroupDescribeResponseGroup{
			Group: g.id, State: "Stable", Epoch: 2, AssignmentEpoch: 2, AssignorName: "uniform", AuthorizedOperations: groupOperations,
			Members: []kmsg.ConsumerGroupDescribeResponseGroupMember{{
				MemberID: "m", RackID: new("rack"), MemberEpoch: 2, ClientID: "raw", ClientHost: loopback, SubscribedTopics: []string{topic.Name},
				SubscribedTopicRegex: new(""), Assignment: share, TargetAssignment: share, MemberType: since[int8](version, 1, 1, -1),
			}},
		})
	})
}

func TestEmptyGroupChangesProtocolAndKeepsItsOffsets(t *testing.T) {
	_, g := startGroup(t)
	topic := g.CreateTopic(1)
	classic := g.lead(g.member(""), nil, nil)
	g.commit(classic, topic.Partition(0).At(7))
	g.leave(classic)
	m := g.member("m")
	g.awaitShare(&m, 1, []string{topic.Name})
	check.Equal(t, "state", g.state(), "consumer Stable")
	g.leaveConsumers(m, -1)
	check.Equal(t, "generation", g.lead(g.member(""), nil, nil).Generation, 1)
	check.Equal(t, "state", g.state(), "classic Stable")
	check.Equal(t, "offsets", g.offsets(), []int64{7})
}

func TestGroupWithMembersChangesProtocolBothWays(t *testing.T) {
	_, g := startGroup(t)
	topic := g.CreateTopic(2)
	topics, modern := []string{topic.Name}, g.member("modern")
	classic := g.lead(g.member(""), raw.Subscription(topics), raw.Assignment(topic, 0, 1))
	check.Len(t, g.beat(&modern, modern.FullBeat(topics)), 0)
	check.Equal(t, "state", g.state(), "consumer Reconciling")

	// A cooperative member joins once to learn what it must give up, and again to say that it has.
	owned := []raw.Partition{topic.Partition(0), topic.Partition(1)}
	for range 2 {
		check.Code(t, "heartbeat", g.heartbeat(classic), kerr.RebalanceInProgress)
		check.Len(t, g.beat(&modern, modern.FullBeat(topics)), 0)
		check.Equal(t, "leader", g.join(&classic, raw.Subscription(topics, owned...)).LeaderID, "")
		var share kmsg.ConsumerMemberAssignment
		check.NoError(t, share.ReadFrom(g.sync(classic)))
		owned = []raw.Partition{topic.Partition(int(check.One(t, check.One(t, share.Topics).Partitions)))}
	}
	check.Code(t, "heartbeat", g.heartbeat(classic), nil)
	check.Equal(t, "the other partition", check.One(t, g.beat(&modern, modern.FullBeat(topics))).Index, 1-owned[0].Index)
	g.commit(classic, owned[0].At(3))

	g.leaveConsumers(modern, -1)
	check.Equal(t, "state", g.state(), "classic PreparingRebalance")
	check.Code(t, "heartbeat", g.heartbeat(classic), kerr.RebalanceInProgress)
	check.Equal(t, "leader", g.join(&classic, raw.Subscription(topics)).LeaderID, classic.ID)
	check.Equal(t, "offsets", g.offsets(), []int64{3})
}

func TestClassicInstanceReplacesTheLastConsumerWithoutARebalance(t *testing.T) {
	_, g := startGroup(t)
	topic := g.CreateTopic(2)
	modern, classic := g.static("one"), g.static("one")
	modern.ID = "modern"
	g.awaitShare(&modern, 2, []string{topic.Name})
	g.join(&classic, raw.Subscription([]string{topic.Name}))
	check.Equal(t, "state", g.state(), "classic Stable")
	check.Equal(t, "assignment", g.sync(classic), raw.Assignment(topic, 0, 1))
}

func TestGroupThatTheBrokerCannotReadStaysClassic(t *testing.T) {
	_, c := start(t)
	custom := kmsg.ConsumerMemberAssignment{UserData: []byte("state")}
	for name, offer := range map[string][2][]byte{"malformed": {{1}, nil}, "custom assignor": {raw.Subscription(nil), custom.AppendTo(nil)}} {
		g := newGroup(t, c)
		classic := g.lead(g.member(""), offer[0], offer[1])
		check.Code(t, name, g.tryBeat(g.member("m").FullBeat(nil)).ErrorCode, kerr.GroupIDNotFound)
		check.Code(t, "heartbeat", g.heartbeat(classic), nil)
	}
}
