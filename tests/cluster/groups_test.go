package cluster

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// coordinator returns the broker that serves a group and says so.
func (c cluster) coordinator(group string) *harness.Broker {
	c.t.Helper()
	return c.awaitOne("the group has a coordinator", func(b *harness.Broker) bool {
		found := c.ask[*kmsg.FindCoordinatorResponse](b, raw.FindCoordinator(3, group))
		return found.ErrorCode == 0 && found.NodeID == b.ID && c.ask[*kmsg.OffsetFetchResponse](b, raw.FetchOffsets(7, group)).ErrorCode == 0
	})
}

func (c cluster) tryCommit(b *harness.Broker, m raw.Member, at raw.Position) int16 {
	c.t.Helper()
	return c.ask[*kmsg.OffsetCommitResponse](b, m.Commit(raw.OffsetsVersion, at)).Topics[0].Partitions[0].ErrorCode
}

func (c cluster) commit(m raw.Member, at raw.Position) {
	c.t.Helper()
	check.Code(c.t, "commit", c.tryCommit(c.coordinator(m.Group), m, at), nil)
}

func (c cluster) committed(group string, p raw.Partition) int64 {
	c.t.Helper()
	code, answers := raw.FetchedOffsets(c.ask[*kmsg.OffsetFetchResponse](c.coordinator(group), raw.FetchOffsets(9, group, p)))
	check.Code(c.t, "OffsetFetch", code, nil)
	return check.One(c.t, answers).Offset
}

// outlive kills the group's coordinator twice, and checks that its member and offsets carry on.
func (c cluster) outlive(m raw.Member, p raw.Partition, heartbeat func(*harness.Broker) int16) {
	c.t.Helper()
	for round := range int64(2) {
		c.commit(m, p.At(10+round))
		old := c.coordinator(m.Group)
		check.Code(c.t, "a commit elsewhere", c.tryCommit(c.running(old)[0], m, p.At(99)), kerr.NotCoordinator)
		old.Kill()
		check.Equal(c.t, "committed offset", c.committed(m.Group, p), 10+round)
		check.Code(c.t, "heartbeat", heartbeat(c.coordinator(m.Group)), nil)
		old.Start()
		c.awaitHealth()
	}
	c.commit(m, p.At(20))
}

func TestClassicGroupOutlivesItsCoordinator(t *testing.T) {
	c := start(t)
	p, m := c.create(replicated(1)).Partition(0), raw.Member{Group: "classic"}
	conn := c.coordinator(m.Group).Dial(t)
	for _, want := range []*kerr.Error{kerr.MemberIDRequired, nil} {
		joined := conn.Call[*kmsg.JoinGroupResponse](m.Join(raw.JoinGroupVersion, raw.Subscription([]string{p.Topic.Name})))
		check.Code(t, "join", joined.ErrorCode, want)
		m.ID, m.Generation = joined.MemberID, joined.Generation
	}
	share := raw.Assignment(p.Topic, 0)
	synced := conn.Call[*kmsg.SyncGroupResponse](m.Sync(raw.SyncGroupVersion, raw.Given{MemberID: m.ID, MemberAssignment: share}))
	check.Code(t, "sync", synced.ErrorCode, nil)

	c.outlive(m, p, func(b *harness.Broker) int16 {
		check.Equal(t, "assignment", c.ask[*kmsg.SyncGroupResponse](b, m.Sync(raw.SyncGroupVersion)).MemberAssignment, share)
		return c.ask[*kmsg.HeartbeatResponse](b, m.Heartbeat(raw.HeartbeatVersion)).ErrorCode
	})
	m.Generation--
	check.Code(t, "an old generation", c.tryCommit(c.coordinator(m.Group), m, p.At(0)), kerr.IllegalGeneration)
}

func TestConsumerGroupOutlivesItsCoordinator(t *testing.T) {
	c := start(t)
	p, m := c.create(replicated(1)).Partition(0), raw.Member{Group: "consumer", ID: "member"}
	beat := func(b *harness.Broker, owned ...raw.Partition) *kmsg.ConsumerGroupHeartbeatResponse {
		return c.ask[*kmsg.ConsumerGroupHeartbeatResponse](b, m.FullBeat([]string{p.Topic.Name}, owned...))
	}
	harness.Eventually(t, "the member has the partition", func() bool {
		resp := beat(c.coordinator(m.Group))
		check.Code(t, "heartbeat", resp.ErrorCode, nil)
		m.Generation = resp.MemberEpoch
		return len(raw.Assigned(resp.Assignment)) == 1
	})

	c.outlive(m, p, func(b *harness.Broker) int16 {
		resp := beat(b, p)
		check.Equal(t, "epoch", resp.MemberEpoch, m.Generation)
		check.Len(t, raw.Assigned(resp.Assignment), 1)
		return resp.ErrorCode
	})
}
