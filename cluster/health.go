package cluster

import (
	"slices"
	"time"

	"pandad/reactor"
	"pandad/replica"
	"pandad/shard"
)

// Health counts partitions by what is wrong with them.
type Health struct {
	Leaderless, UnderReplicated, Reassigning int
	// SingleRack counts the replicated ones that the loss of one named rack would leave without a majority.
	SingleRack int
	// Replicas and Leaders are by broker.
	Replicas, Leaders map[int32]int
}

// Health looks at every partition.
func (m Map) Health() Health {
	h := Health{Replicas: map[int32]int{}, Leaders: map[int32]int{}}
	count := func(total *int, is bool) {
		if is {
			*total++
		}
	}
	m.each(nil, func(t *Topic, index int32, p *Placement) {
		s := m.Standing(t, index)
		count(&h.Leaderless, s.Leader < 0)
		count(&h.UnderReplicated, s.Leader >= 0 && len(s.InSync) < min(len(p.current), len(p.target)))
		count(&h.Reassigning, p.unsettled)
		count(&h.SingleRack, len(p.target) > 1 && m.hangsOnARack(p.target))
		h.Leaders[s.Leader]++
		for _, broker := range s.Replicas {
			h.Replicas[broker]++
		}
	})
	return h
}

func (m *Image) hangsOnARack(members []replica.ID) bool {
	var racks []string
	for _, id := range members {
		if b := m.Broker(id.Broker()); b != nil && b.Rack != "" {
			racks = append(racks, b.Rack)
		}
	}
	return slices.ContainsFunc(racks, func(rack string) bool { return len(racks)-len(without(racks, []string{rack})) >= (len(members)+1)/2 })
}

// MetadataLeader returns the broker that leads the metadata, or -1.
func (m Map) MetadataLeader() int32 {
	return m.Standing(&Topic{placements: []*Placement{m.roster.quorum}}, 0).Leader
}

// Quorum is the metadata's group, as its leader sees it.
type Quorum struct {
	Leader, Epoch int32
	Committed     int64
	Members       []replica.Progress
}

func (c *Controller) quorum() *Quorum {
	if !c.replica.Leading() {
		return nil
	}
	return &Quorum{c.self.ID, c.replica.Epoch(), c.log.EndOffset(), c.replica.Progress(c.self.first())}
}

// AwaitQuorum returns nil if the metadata's leader does not answer.
func (n *Node) AwaitQuorum(f *reactor.Flow) (quorum *Quorum) {
	n.awaitOn(f, n.all[0], func(f *reactor.Flow) {
		if c := n.controller; c.awaitUntil(f, patience, func() bool { return c.leader() >= 0 }) {
			quorum = c.awaitCall(f, c.leader(), &question{Kind: askQuorum}).Quorum
		}
	})
	return quorum
}

// Preferred returns the broker that should lead.
func (p *Placement) Preferred() int32 { return p.Replicas[0] }

// Prefer asks the leader of a partition to hand over to the preferred one.
func (n *Node) Prefer(t *Topic, index int32) {
	leader, owner := n.Map().Standing(t, index).Leader, n.all[t.ShardOf(index, n.Shard.Count)]
	if leader != n.Settings.NodeID {
		n.Replicas.AskToPrefer(replica.Address{Topic: t.ID, Partition: index}, leader, n.Settings.NodeID)
		return
	}
	n.Shard.Send(owner.Shard.ID, shard.MessageFunc(func() {
		if p := owner.Partition(t, index); p != nil {
			p.Replica().Prefer()
		}
	}), 0)
}

const (
	handOverPatience = 10 * time.Second
	// handOverGrace lets clients hear of the new leaders from the old one.
	handOverGrace = 300 * time.Millisecond
)

// AwaitHandOver gives away every leadership that another broker can take. It runs on the first shard.
func (n *Node) AwaitHandOver(f *reactor.Flow) {
	if len(n.Map().LiveBrokers()) < 2 {
		return
	}
	_ = n.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		node := n.all[on.ID]
		node.Replicas.Leave()
		node.network.Beat()
		for deadline := on.Now() + handOverPatience; node.Replicas.Stats().Yielding > 0 && on.Now() < deadline; {
			f.AwaitDelay(10 * time.Millisecond)
		}
		return nil
	})
	f.AwaitDelay(handOverGrace)
}
