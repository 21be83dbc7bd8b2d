package cluster

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestElectLeaders(t *testing.T) {
	c := start(t)
	preferred := c.Brokers[1]
	p, admin := c.createOn(ids(preferred, c.Brokers[0], c.Brokers[2])), c.admin()
	elect := func(partition int32) error {
		results, err := admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{p.Topic.Name: {partition: {}}})
		check.NoError(t, err)
		return results[p.Topic.Name][partition].Err
	}
	awaitLeader := func(want *harness.Broker) {
		c.awaitAll("the leader is known", func(b *harness.Broker) bool { return c.describe(b, p).Leader == want.ID })
	}
	awaitLeader(preferred)
	check.Equal[error](t, "while it leads", elect(0), kerr.ElectionNotNeeded)
	check.Equal[error](t, "no such partition", elect(1), kerr.UnknownTopicOrPartition)

	preferred.Stop()
	c.awaitISR(p, c.running()...)
	awaitLeader(c.leader(p))
	check.Equal[error](t, "while it is down", elect(0), kerr.PreferredLeaderNotAvailable)

	preferred.Start()
	c.awaitISR(p, c.Brokers...)
	if err := elect(0); err != nil {
		check.Equal[error](t, "once it is back", err, kerr.ElectionNotNeeded) // leadership also returns by itself
	}
	check.Equal(t, "leader", c.leader(p).ID, preferred.ID)
}

func TestLeadershipReturnsByItself(t *testing.T) {
	c := start(t)
	preferred := c.Brokers[0]
	p := c.createOn(ids(c.Brokers...))
	preferred.Kill()
	c.produce(p, batch("meanwhile"))
	preferred.Start()
	harness.Eventually(t, "the preferred replica leads", func() bool { return c.describe(preferred, p).Leader == preferred.ID })
	c.expectCopies(p, "meanwhile")
}

func TestDescribeQuorum(t *testing.T) {
	c := start(t)
	req := &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
	}}}
	awaitQuorum := func() (quorum kmsg.DescribeQuorumResponseTopicPartition) {
		c.awaitAll("three voters follow the controller", func(b *harness.Broker) bool {
			resp := c.ask[*kmsg.DescribeQuorumResponse](b, req)
			if resp.ErrorCode != 0 {
				return false
			}
			quorum = check.One(t, check.One(t, resp.Topics).Partitions)
			return quorum.ErrorCode == 0 && quorum.LeaderID == c.controller().ID && len(quorum.CurrentVoters) == 3
		})
		var voters []int32
		for _, voter := range quorum.CurrentVoters {
			voters = append(voters, voter.ReplicaID)
		}
		check.Equal(t, "voters", sorted(voters), []int32{1, 2, 3})
		return quorum
	}
	before := awaitQuorum()
	c.Broker(before.LeaderID).Kill()
	c.controller()
	c.createOn(ids(c.running()...))
	if after := awaitQuorum(); after.LeaderEpoch <= before.LeaderEpoch || after.HighWatermark <= before.HighWatermark {
		t.Fatalf("the quorum went from %+v to %+v", before, after)
	}
}
