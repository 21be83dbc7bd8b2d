package cluster

import (
	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
	"pandad/storage"
)

// Node is one shard's part of the broker: its view of the metadata, and the partitions that it owns.
// It is used only on its shard.
type Node struct {
	Shard    *shard.Shard
	Settings *settings.Broker
	Store    *storage.Store
	// OnImage is called with each new Image, and the topics that it no longer has. It is set before the start.
	OnImage func(deleted []*Topic)

	all        []*Node
	controller *Controller
	host       *partition.Host
	image      *Image
	// hosted has the partitions of each topic that were used since the start.
	hosted map[ID]*hostedTopic
	moves  int64
}

type hostedTopic struct {
	// atHome is by index divided by the shard count. guests have moved here.
	atHome []*partition.Partition
	guests map[int32]*partition.Partition
}

// NewNodes returns a node for each shard. They serve once AwaitStart has returned.
// fail is called, on any shard, when the broker cannot go on.
func NewNodes(shards []*shard.Shard, config *settings.Broker, tuning storage.Tuning, fail func(*shard.Shard, error)) []*Node {
	nodes := make([]*Node, len(shards))
	controller := new(Controller)
	for id, s := range shards {
		store := storage.NewStore(s, tuning, func(err error) { fail(s, err) })
		nodes[id] = &Node{
			Shard: s, Settings: config, Store: store, all: nodes, controller: controller,
			host: partition.NewHost(s, store, config.ProducerIDExpiration), hosted: map[ID]*hostedTopic{},
		}
	}
	controller.init(nodes[0], func(err error) { fail(shards[0], err) })
	return nodes
}

// Image returns the latest metadata that has reached this shard.
func (n *Node) Image() *Image { return n.image }

// GroupSettings returns those in effect for a group. They are immutable.
func (n *Node) GroupSettings(groupID string) *settings.Group {
	if g := n.image.groups[groupID]; g != nil {
		return g.settings
	}
	return &n.Settings.Group
}

// Peer returns another shard's node, for a message that will use it on that shard.
func (n *Node) Peer(id int) *Node { return n.all[id] }

// Traffic returns that of the shard's partitions.
func (n *Node) Traffic() partition.Traffic { return n.host.Traffic() }

// Moves counts the partitions that have moved away from the shard.
func (n *Node) Moves() int64 { return n.moves }

// Partition returns a partition of t, or nil if this shard does not know t or no longer owns the partition.
func (n *Node) Partition(t *Topic, index int32) *partition.Partition {
	if p := n.find(t, index); p != nil {
		return p
	}
	if t = n.image.ByID(t.ID); t == nil || t.ShardOf(index, n.Shard.Count) != n.Shard.ID {
		return nil
	}
	return n.newPartition(t, index)
}

func (n *Node) find(t *Topic, index int32) *partition.Partition {
	switch hosted := n.hosted[t.ID]; {
	case hosted == nil:
		return nil
	case t.homeOf(index, n.Shard.Count) != n.Shard.ID:
		return hosted.guests[index]
	case int(index)/n.Shard.Count < len(hosted.atHome):
		return hosted.atHome[int(index)/n.Shard.Count]
	}
	return nil
}

// hostedOf lists the partitions of t that were used on this shard.
func (n *Node) hostedOf(t *Topic) (used []*partition.Partition) {
	for index := int32(0); index < t.Partitions && n.hosted[t.ID] != nil; index++ {
		if p := n.find(t, index); p != nil {
			used = append(used, p)
		}
	}
	return used
}

func (n *Node) newPartition(t *Topic, index int32) *partition.Partition {
	p := n.host.New(t.key(index), t.config, n.image.LeaderEpoch(t))
	n.place(t, index, p)
	return p
}

func (n *Node) place(t *Topic, index int32, p *partition.Partition) {
	hosted := n.hosted[t.ID]
	if hosted == nil {
		hosted = new(hostedTopic)
		n.hosted[t.ID] = hosted
	}
	if t.homeOf(index, n.Shard.Count) == n.Shard.ID {
		if missing := int(max(t.Partitions-1, index))/n.Shard.Count + 1 - len(hosted.atHome); missing > 0 {
			hosted.atHome = append(hosted.atHome, make([]*partition.Partition, missing)...)
		}
		hosted.atHome[int(index)/n.Shard.Count] = p
		return
	}
	if hosted.guests == nil {
		hosted.guests = map[int32]*partition.Partition{}
	}
	hosted.guests[index] = p
}

// adopt switches to image, in which reconfigured have new settings and deleted are gone.
// It returns the partitions of those, which refuse all work from now on.
func (n *Node) adopt(image *Image, reconfigured []ID, deleted []*Topic) (abandoned []*partition.Partition) {
	n.image = image
	for _, id := range reconfigured {
		if t := image.ByID(id); t != nil {
			for _, p := range n.hostedOf(t) {
				p.Configure(t.config)
			}
		}
	}
	for _, t := range deleted {
		abandoned = append(abandoned, n.hostedOf(t)...)
		delete(n.hosted, t.ID)
	}
	for _, p := range abandoned {
		p.Abandon()
	}
	if n.OnImage != nil {
		n.OnImage(deleted)
	}
	return abandoned
}

// awaitRemove removes this shard's share of the files of deleted topics.
func (n *Node) awaitRemove(f *reactor.Flow, deleted []*Topic) error {
	var keys []storage.Key
	for _, t := range deleted {
		for index := range t.Partitions {
			if t.homeOf(index, n.Shard.Count) == n.Shard.ID {
				keys = append(keys, t.key(index))
			}
		}
	}
	return n.Store.AwaitRemove(f, keys)
}

// AwaitController runs work on the controller's shard, alone. Until it returns, work may use what the caller owns.
func (n *Node) AwaitController(f *reactor.Flow, work func(*Controller, *reactor.Flow)) {
	c, done := n.controller, false
	answer := shard.MessageFunc(func() {
		done = true
		f.Wake()
	})
	n.Shard.Send(0, shard.MessageFunc(func() {
		c.turns.Add(reactor.JobFunc(func(f *reactor.Flow) {
			work(c, f)
			c.node.Shard.Send(n.Shard.ID, answer, 0)
		}))
	}), 0)
	for !done {
		f.AwaitWake()
	}
}
