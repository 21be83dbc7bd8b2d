package protocol

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestCommitIsJudgedForEachPartition(t *testing.T) {
	eachGroupVersion(t, kmsg.OffsetCommit, func(t *testing.T, g groupClient, version int16) {
		topic, outsider := g.CreateTopic(2), raw.Outsider(g.id)
		check.Code(t, "topic", g.tryCommit(outsider.Commit(version, absent.Partition(0).At(1))),
			since(version, 10, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
		check.Code(t, "generation", g.tryCommit(g.member("m").Commit(version, topic.Partition(0).At(1))),
			since(version, 9, kerr.GroupIDNotFound, kerr.IllegalGeneration))
		check.Equal(t, "state", g.state(), " ")

		req := outsider.Commit(version, topic.Partition(0).At(0))
		req.Topics[0].Partitions = []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: 2}, {Partition: 1, Metadata: new(filler(4097))}, {Partition: 0, Offset: 5, LeaderEpoch: 3, Metadata: new(filler(4096))},
		}
		check.Equal(t, "answers", check.One(t, g.Call[*kmsg.OffsetCommitResponse](req).Topics).Partitions, []kmsg.OffsetCommitResponseTopicPartition{
			{Partition: 2, ErrorCode: kerr.UnknownTopicOrPartition.Code}, {Partition: 1, ErrorCode: kerr.OffsetMetadataTooLarge.Code}, {},
		})
		_, stored := raw.FetchedOffsets(g.Call[*kmsg.OffsetFetchResponse](raw.FetchOffsets(9, g.id)))
		check.Equal(t, "stored", check.One(t, stored),
			kmsg.OffsetFetchResponseTopicPartition{Offset: 5, LeaderEpoch: since[int32](version, 6, 3, -1), Metadata: new(filler(4096))})
		check.Equal(t, "state", g.state(), "classic Empty")
	})
}

func TestOnlyACurrentMemberCommitsForAGroupWithMembers(t *testing.T) {
	_, g := startGroup(t)
	at, m := g.CreateTopic(1).Partition(0).At(1), g.member("")
	g.join(&m, nil)
	check.Code(t, "before the sync", g.tryCommit(m.Commit(9, at)), kerr.RebalanceInProgress)
	g.sync(m)
	check.Code(t, "outsider", g.tryCommit(raw.Outsider(g.id).Commit(9, at)), kerr.UnknownMemberID)
	check.Code(t, "generation", g.tryCommit(g.member(m.ID).Commit(9, at)), kerr.IllegalGeneration)
	check.Len(t, g.offsets(), 0)
	g.commit(m, at)
}

func TestOffsetsAreFetched(t *testing.T) {
	eachGroupVersion(t, kmsg.OffsetFetch, func(t *testing.T, g groupClient, version int16) {
		topic := g.CreateTopic(2)
		g.commit(raw.Outsider(g.id), topic.Partition(1).At(7))
		stored := kmsg.OffsetFetchResponseTopicPartition{Partition: 1, Offset: 7, LeaderEpoch: -1, Metadata: new("")}
		none := kmsg.OffsetFetchResponseTopicPartition{Offset: -1, LeaderEpoch: -1, Metadata: new("")}
		unknown := none
		unknown.ErrorCode = since(version, 10, kerr.UnknownTopicID.Code, 0)
		expect := func(req *kmsg.OffsetFetchRequest, want ...kmsg.OffsetFetchResponseTopicPartition) {
			t.Helper()
			code, got := raw.FetchedOffsets(g.Call[*kmsg.OffsetFetchResponse](req))
			check.Code(t, "OffsetFetch", code, nil)
			check.Equal(t, "partitions", got, want)
		}
		expect(raw.FetchOffsets(version, g.id, topic.Partition(1), topic.Partition(0), absent.Partition(0)), stored, none, unknown)
		expect(raw.FetchOffsets(version, newGroup(t, g.Client).id, topic.Partition(0)), none)
		if version >= 2 {
			expect(raw.FetchOffsets(version, g.id), stored)
		}
	})
}

func TestConsumerFetchesOffsetsAtItsOwnEpoch(t *testing.T) {
	_, g := startGroup(t)
	m := g.member("m")
	g.awaitShare(&m, 1, []string{g.CreateTopic(1).Name})
	req := raw.FetchOffsets(9, g.id)
	req.Groups = []kmsg.OffsetFetchRequestGroup{
		{Group: g.id, MemberID: &m.ID, MemberEpoch: m.Generation}, {Group: g.id, MemberID: &m.ID, MemberEpoch: m.Generation - 1},
		{Group: g.id, MemberID: new("stranger")}, {Group: g.id, MemberEpoch: -1},
	}
	answers := check.Len(t, g.Call[*kmsg.OffsetFetchResponse](req).Groups, 4)
	for i, want := range []*kerr.Error{nil, kerr.StaleMemberEpoch, kerr.UnknownMemberID, nil} {
		check.Code(t, "fetch", answers[i].ErrorCode, want)
	}
}

func TestOffsetsOfUnreadTopicsAreDeleted(t *testing.T) {
	_, g := startGroup(t)
	read, unread := g.CreateTopic(1).Partition(0), g.CreateTopic(1).Partition(0)
	remove := func(p raw.Partition) int16 {
		resp := g.Call[*kmsg.OffsetDeleteResponse](&kmsg.OffsetDeleteRequest{Group: g.id, Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: p.Topic.Name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: p.Index}}},
		}})
		if resp.ErrorCode != 0 {
			return resp.ErrorCode
		}
		return check.One(t, check.One(t, resp.Topics).Partitions).ErrorCode
	}
	check.Code(t, "no group", remove(read), kerr.GroupIDNotFound)
	m := g.lead(g.member(""), raw.Subscription([]string{read.Topic.Name}), nil)
	g.commit(m, read.At(1))
	g.commit(m, unread.At(2))
	check.Code(t, "read", remove(read), kerr.GroupSubscribedToTopic)
	check.Code(t, "absent", remove(absent.Partition(0)), kerr.UnknownTopicOrPartition)
	check.Code(t, "unread", remove(unread), nil)
	check.Equal(t, "offsets", g.offsets(), []int64{1})
	g.leave(m)
	check.Code(t, "after the member has left", remove(read), nil)
	check.Len(t, g.offsets(), 0)
	check.Equal(t, "state", g.state(), "classic Empty")
}

func TestNewTopicDoesNotInheritOffsets(t *testing.T) {
	_, g := startGroup(t)
	topic := g.CreateTopic(1)
	g.commit(raw.Outsider(g.id), topic.Partition(0).At(7))
	g.DeleteTopic(topic)
	g.Settle("the offsets are gone", func() bool { return len(g.offsets()) == 0 })
	check.Equal(t, "offset", g.offsets(g.Create(raw.NewTopic(topic.Name, 1)).Partition(0)), []int64{-1})
	check.Len(t, g.offsets(), 0)
}

func TestGroupsSurviveRestartsAndKills(t *testing.T) {
	b, classic := startGroup(t)
	modern, topic := newGroup(t, classic.Client), classic.CreateTopic(2)
	leader, consumer := classic.lead(classic.member(""), nil, []byte("share")), modern.member("m")
	owned := modern.awaitShare(&consumer, 2, []string{topic.Name})
	for i, stop := range []func(){b.Kill, b.Stop, b.Kill} {
		at := topic.Partition(0).At(int64(i))
		classic.commit(leader, at)
		modern.commit(consumer, at)
		classic.Client = restart(t, b, stop)
		modern.Client = classic.Client
		check.Equal(t, "offsets", append(classic.offsets(), modern.offsets()...), []int64{at.Offset, at.Offset})
		check.Equal(t, "assignment", string(classic.sync(leader)), "share")
		check.Equal(t, "partitions", modern.beat(&consumer, consumer.FullBeat([]string{topic.Name}, owned...)), owned)
		check.Equal(t, "epoch", consumer.Generation, 2)
	}
}

func TestOffsetsTopicIsInternalAndHoldsKafkasRecords(t *testing.T) {
	_, c := start(t)
	req := raw.Metadata(raw.MetadataVersion, raw.OffsetsTopic)
	req.AllowAutoTopicCreation = true
	c.Call[*kmsg.MetadataResponse](req)
	described := describeCreated(t, c, raw.OffsetsTopic)
	check.Equal(t, "internal", described.IsInternal, true)
	check.Len(t, described.Partitions, 50)
	g, topic := newGroup(t, c), c.CreateTopic(1)
	hash := int32(0)
	for _, letter := range g.id {
		hash = 31*hash + letter
	}
	home := raw.Topic{Name: raw.OffsetsTopic, ID: described.TopicID}.Partition(int(max(hash, -hash) % 50))
	check.Code(t, "produce", c.TryProduce(home.With(batch("forged"))).ErrorCode, kerr.InvalidTopicException)

	end := check.One(t, check.One(t, c.Call[*kmsg.ListOffsetsResponse](raw.ListOffsets(raw.ListOffsetsVersion, home, raw.Latest)).Topics).Partitions).Offset
	g.commit(raw.Outsider(g.id), topic.Partition(0).At(7))
	key := (&kmsg.OffsetCommitKey{Version: 1, Group: g.id, Topic: topic.Name}).AppendTo(nil)
	var value kmsg.OffsetCommitValue
	for b := range c.Read(home.At(end)) {
		if at := slices.IndexFunc(b.Records, func(r raw.Record) bool { return slices.Equal(r.Key, key) }); at >= 0 {
			check.NoError(t, value.ReadFrom(b.Records[at].Value))
		}
	}
	check.Equal(t, "value", value,
		kmsg.OffsetCommitValue{Version: 4, Offset: 7, LeaderEpoch: -1, CommitTimestamp: value.CommitTimestamp, ExpireTimestamp: -1, TopicID: topic.ID})
}

func TestRepeatedQuestionsCannotMakeAHugeReply(t *testing.T) {
	b, c := startSmall(t)
	g, p := newGroup(t, c), c.CreateTopic(1).Partition(0)
	commit := raw.Outsider(g.id).Commit(9, p.At(1))
	commit.Topics[0].Partitions[0].Metadata = new(filler(4096))
	check.Code(t, "commit", g.tryCommit(commit), nil)
	fetch := raw.FetchOffsets(7, g.id, p)
	fetch.Topics[0].Partitions = make([]int32, 100_000)
	check.Code(t, "400 MB of metadata", c.Call[*kmsg.OffsetFetchResponse](fetch).ErrorCode, kerr.PolicyViolation)
	described := c.Call[*kmsg.DescribeGroupsResponse](&kmsg.DescribeGroupsRequest{Groups: slices.Repeat([]string{g.id}, 1000)}).Groups
	check.Code(t, "the 64th repeat", described[64].ErrorCode, nil)
	check.Code(t, "the 65th repeat", check.Len(t, described, 1000)[65].ErrorCode, kerr.PolicyViolation)
	expectServedWithin(t, b, budgetMiB+overheadMiB)
}
