package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestFormerLeaderNamesTheNewOne(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	old, leader := c.leader(p), c.follower(p)
	oldEpoch := c.describe(old, p).LeaderEpoch
	c.elect(p, leader)
	epoch := c.describe(leader, p).LeaderEpoch
	c.awaitAll("the new leader is known", func(b *harness.Broker) bool { return c.describe(b, p).LeaderEpoch == epoch })
	wantHint, wantEndpoint := [2]int32{leader.ID, epoch}, fmt.Sprint(leader.ID, " ", leader.Addr, " ", leader.Rack)
	const endpoint = "%d %s:%d %s"

	for version := int16(10); version <= raw.ProduceVersion; version++ {
		resp := c.ask[*kmsg.ProduceResponse](old, raw.Produce(version, -1, p.With(batch("astray"))))
		answer, b := resp.Topics[0].Partitions[0], check.One(t, resp.Brokers)
		check.Code(t, "produce", answer.ErrorCode, kerr.NotLeaderForPartition)
		check.Equal(t, "hint", [2]int32{answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch}, wantHint)
		check.Equal(t, "endpoint", fmt.Sprintf(endpoint, b.NodeID, b.Host, b.Port, *b.Rack), wantEndpoint)
	}
	for version := int16(16); version <= raw.FetchVersion; version++ {
		for asked, want := range map[*harness.Broker]*kerr.Error{old: kerr.NotLeaderForPartition, leader: kerr.FencedLeaderEpoch} {
			req := raw.Fetch(version, p.At(0))
			if asked == leader {
				req.Topics[0].Partitions[0].CurrentLeaderEpoch = oldEpoch
			}
			resp := c.ask[*kmsg.FetchResponse](asked, req)
			answer, b := resp.Topics[0].Partitions[0], check.One(t, resp.Brokers)
			check.Code(t, "fetch", answer.ErrorCode, want)
			check.Equal(t, "hint", [2]int32{answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch}, wantHint)
			check.Equal(t, "endpoint", fmt.Sprintf(endpoint, b.NodeID, b.Host, b.Port, *b.Rack), wantEndpoint)
		}
	}
	c.expectCopies(p)
}

func TestClientReadsFromTheFollowerInItsRack(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("a", "b"))
	c.awaitISR(p, c.Brokers...)
	leader, follower := c.leader(p), c.follower(p)
	preferred := func(rack string) int32 { return c.fetchAt(leader, fetchFromRack(rack, p.At(0))).PreferredReadReplica }
	harness.Eventually(t, "the leader points to the follower", func() bool { return preferred(follower.Rack) == follower.ID })
	for _, rack := range []string{"", leader.Rack, "elsewhere"} {
		check.Equal(t, "replica for rack "+rack, preferred(rack), -1)
	}
	c.expectCopy(follower, p, []string{"a", "b"})
	check.Code(t, "without a rack", c.fetchAt(follower, fetchFromRack("", p.At(0))).ErrorCode, kerr.NotLeaderForPartition)
	check.Code(t, "beyond its end", c.fetchAt(follower, fetchFromRack(follower.Rack, p.At(3))).ErrorCode, kerr.OffsetNotAvailable)

	// A long poll on the follower ends with the next record, though no further one brings news of its commit.
	poll, conn := fetchFromRack(follower.Rack, p.At(2)), follower.Dial(t)
	poll.MinBytes, poll.MaxWaitMillis = 1, int32(2*raw.Patience.Milliseconds())
	conn.Send(poll)
	c.produce(p, batch("c"))
	check.Equal(t, "offset", check.One(t, harness.Batches(t, check.One(t, conn.Fetched()))).BaseOffset, 2)

	follower.Kill()
	harness.Eventually(t, "the leader serves the rack itself", func() bool { return preferred(follower.Rack) == -1 })
}

func TestReplicasAreSpreadOverRacksAndBrokers(t *testing.T) {
	c := startIn(t, "a", "a", "b", "b", "c")
	const partitions = 30
	topic := c.create(replicated(partitions))
	replicas, preferred := map[int32]int{}, map[int32]int{}
	for i := range partitions {
		var racks []string
		placed := c.describe(c.Brokers[0], topic.Partition(i)).Replicas
		for _, id := range placed {
			racks = append(racks, c.Broker(id).Rack)
			replicas[id]++
		}
		preferred[placed[0]]++
		check.Equal(t, "racks", slices.Sorted(slices.Values(racks)), []string{"a", "b", "c"})
	}
	for _, b := range c.Brokers {
		if replicas[b.ID] < partitions/3 || preferred[b.ID] < partitions/10 {
			t.Errorf("broker %d has too little of the replicas %v or the leaders %v", b.ID, replicas, preferred)
		}
	}
	check.Equal(t, "partitions at the mercy of one rack", c.status(c.Brokers[0]).SingleRack, 0)
}
