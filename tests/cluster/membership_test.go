package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestGrowingFromOneBrokerToThree(t *testing.T) {
	begin(t)
	options := inRack("a")
	options.Port = harness.ReservePorts(t, 1)
	first := harness.Start(t, options)
	c := cluster{&harness.Cluster{Brokers: []*harness.Broker{first}}, t}
	topic := c.create(replicated(3))
	c.commit(raw.Outsider("readers"), topic.Partition(0).At(7))
	id := c.status(first).ID
	load := c.startLoad(topic, 3)

	c.Cluster = first.Grow(inRack("b"), inRack("c"))
	load.c = c
	check.NoError(t, load.producer.UpdateSeedBrokers(c.Addrs()...)) // it may know only the broker that is to be killed
	load.advance()
	check.Equal(t, "the first broker's id", first.ID, 1)
	check.Equal(t, "cluster id", c.status(c.Brokers[2]).ID, id)
	check.Equal(t, "replicas of the old topic", c.describe(first, topic.Partition(0)).Replicas, ids(first))
	c.command("replicas", topic.Name, "--factor", "3")
	c.awaitAll("the offsets have three replicas", func(b *harness.Broker) bool {
		return len(c.describe(b, raw.Topic{Name: raw.OffsetsTopic}.Partition(0)).Replicas) == 3
	})
	c.awaitHealth()

	first.Kill()
	load.verify()
	check.Equal(t, "committed offset", c.committed("readers", topic.Partition(0)), 7)
}

func TestReassigningUnderLoad(t *testing.T) {
	c := start(t)
	a, b, d := c.Brokers[0], c.Brokers[1], c.Brokers[2]
	p, admin := c.createOn(ids(a, b, d)), c.admin()
	load := c.startLoad(p.Topic, 1)
	added := c.Add(inRack("d"))
	check.Equal(t, "the new broker's id", added.ID, 4)

	// Away from the leader, down to one replica, to another sole replica, and up again.
	for _, replicas := range [][]*harness.Broker{{added, b, d}, {b}, {a}, {d, a, added}} {
		c.reassign(admin, p, replicas...)
		c.awaitISR(p, replicas...)
		load.advance()
	}
	check.Code(t, "fetch from a former replica", c.fetchAt(b, fetchFromRack(b.Rack, p.At(0))).ErrorCode, kerr.NotLeaderForPartition)
	for _, invalid := range [][]int32{{a.ID, 99}, {a.ID, a.ID}, {}} {
		check.Equal[error](t, fmt.Sprint("a move to ", invalid), c.tryReassign(admin, p, invalid), kerr.InvalidReplicaAssignment)
	}
	load.verify()
}

func TestCancellingAReassignmentUnderLoad(t *testing.T) {
	c := start(t)
	seeds := slices.Clone(c.Brokers)
	p, admin := c.createOn(ids(seeds...)), c.admin()
	load := c.startLoad(p.Topic, 1)
	// A move to a broker that is down cannot end by itself.
	target := c.Add(inRack("d"))
	target.Stop()
	check.NoError(t, c.tryReassign(admin, p, ids(target, seeds[1], seeds[2])))
	moves := func() []kadm.ListPartitionReassignmentsResponse {
		listed, err := admin.ListPartitionReassignments(t.Context(), kadm.TopicsSet{p.Topic.Name: {0: {}}})
		check.NoError(t, err)
		return listed.Sorted()
	}
	load.advance()
	c.awaitAll("the move is known", func(b *harness.Broker) bool { return c.status(b).Reassigning == 1 })
	move := check.One(t, moves())
	check.Equal(t, "replicas", sorted(move.Replicas), sorted(ids(c.Brokers...)))
	check.Equal(t, "adding", move.AddingReplicas, ids(target))
	check.Equal(t, "removing", move.RemovingReplicas, ids(seeds[0]))

	check.NoError(t, c.tryReassign(admin, p, nil))
	c.awaitReplicas(p, seeds...)
	check.Len(t, moves(), 0)
	check.Equal[error](t, "cancelling again", c.tryReassign(admin, p, nil), kerr.NoReassignmentInProgress)
	target.Start()
	c.awaitISR(p, seeds...)
	load.verify()
}

func TestDecommissioningUnderLoad(t *testing.T) {
	c := start(t)
	topic := c.create(replicated(6))
	c.commit(raw.Outsider("readers"), topic.Partition(0).At(7))
	load := c.startLoad(topic, 6)
	leaving := c.controller()
	unregister := func(id int32) int16 {
		return c.ask[*kmsg.UnregisterBrokerResponse](c.running()[0], &kmsg.UnregisterBrokerRequest{BrokerID: id}).ErrorCode
	}
	if unregister(leaving.ID) == 0 {
		t.Fatal("a broker may leave though its replicas have nowhere to go")
	}
	check.Code(t, "an unknown broker", unregister(99), kerr.BrokerIDNotRegistered)

	c.Add(inRack("d"))
	c.command("decommission", idOf(leaving))
	check.Equal(t, "exit code", leaving.AwaitExit(), 0)
	c.awaitHealth()
	load.advance()

	// The new broker has taken the old one's vote too, so the cluster can lose another, and replace it while it is down.
	dead := c.running()[0]
	dead.Kill()
	load.advance()
	check.Equal(t, "the next id", c.Add(inRack("e")).ID, 5)
	c.command("decommission", idOf(dead))
	c.awaitHealth()
	for i := range 6 {
		c.awaitISR(topic.Partition(i), c.running()...)
	}
	load.verify()
	check.Equal(t, "committed offset", c.committed("readers", topic.Partition(0)), 7)
}

func TestReplacingEveryDiskUnderLoad(t *testing.T) {
	c := start(t)
	topic := c.create(replicated(3))
	c.commit(raw.Outsider("readers"), topic.Partition(0).At(7))
	load := c.startLoad(topic, 3)
	for _, b := range c.Brokers {
		id := b.ID
		b.Kill()
		b.Wipe()
		load.advance()
		b.Start()
		check.Equal(t, "id", b.ID, id)
		c.awaitHealth()
	}
	load.verify()
	check.Equal(t, "committed offset", c.committed("readers", topic.Partition(0)), 7)
}
