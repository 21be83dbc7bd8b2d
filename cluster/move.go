package cluster

import (
	"maps"

	"go.uber.org/zap"

	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
)

// move takes a partition to another shard of this broker, until the next start. Clients see a short pause, and no error:
//
//  1. The new shard makes the partition, which holds whatever reaches it.
//  2. Every shard adopts an image that routes to the new shard, and then calls on the old one. Messages keep
//     their order, so after those calls the old shard has all the produces that it will ever get.
//  3. The old shard finishes them and checkpoints. The new shard loads the checkpoint and takes what it held.
type move struct {
	topic             *Topic
	index             int32
	from, to          *Node
	leaving, arriving *partition.Partition
}

// Move asks for a partition to be moved to the shard to. It runs on the first shard, and does nothing if the partition
// does not exist or cannot move, as none can in a cluster.
func (n *Node) Move(id ID, index int32, to int) {
	c := n.controller
	if c.clustered() {
		return
	}
	c.moves.Add(reactor.JobFunc(func(f *reactor.Flow) { c.awaitMove(f, id, index, to) }))
}

func (c *Controller) awaitMove(f *reactor.Flow, id ID, index int32, to int) {
	m := move{index: index, to: c.node.all[to]}
	c.node.AwaitController(f, func(c *Controller, f *reactor.Flow) {
		if m.topic = c.state.byID[id]; m.topic.Has(index) {
			m.from = c.node.all[m.topic.ShardOf(index, len(c.node.all))]
			c.awaitReroute(f, &m)
		}
	})
	if m.arriving == nil {
		return
	}
	c.node.awaitOn(f, m.from, func(f *reactor.Flow) {
		if m.leaving.AwaitHandOver(f) {
			m.from.place(m.topic, index, nil)
			m.from.moves++
			m.from.Shard.Log.Info("moved a partition to another shard",
				zap.String("topic", m.topic.Name), zap.Int32("partition", index), zap.Int("to", to))
			m.leaving.Log().AwaitRelease(f)
		}
	})
	c.node.awaitOn(f, m.to, func(*reactor.Flow) { m.arriving.Log().Arrive() })
}

func (c *Controller) awaitReroute(f *reactor.Flow, m *move) {
	if m.from == m.to {
		return
	}
	movable := false
	c.node.awaitOn(f, m.from, func(*reactor.Flow) {
		m.leaving = m.from.Partition(m.topic, m.index)
		movable = m.leaving.Log().CanHandOver()
	})
	if !movable {
		return
	}
	c.node.awaitOn(f, m.to, func(*reactor.Flow) {
		m.arriving = m.to.newPartition(m.topic, m.index)
		m.arriving.Log().Expect()
	})

	moved := *m.topic
	moved.moved = map[int32]int{}
	maps.Copy(moved.moved, m.topic.moved)
	moved.moved[m.index] = m.to.Shard.ID
	c.state.replace(&moved)
	c.awaitPublish(f)
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		c.node.all[on.ID].awaitOn(f, m.from, func(*reactor.Flow) {})
		return nil
	})
}

// awaitOn runs work as a flow on the shard of other.
func (n *Node) awaitOn(f *reactor.Flow, other *Node, work func(*reactor.Flow)) {
	_ = n.Shard.AwaitSome(f, func(id int) bool { return id == other.Shard.ID }, func(_ *shard.Shard, f *reactor.Flow) error {
		work(f)
		return nil
	})
}
