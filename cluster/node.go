package cluster

import (
	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/reactor"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage"
)

// Node is one shard's part of the broker: its view of the metadata, and the partitions that it owns.
// It is used only on its shard.
type Node struct {
	Shard    *shard.Shard
	Settings *settings.Broker
	Store    *storage.Store
	Replicas *replica.Host

	onImage      []func(deleted []*Topic)
	onRole       []func(topic ID)
	coordinators Coordinators

	all        []*Node
	controller *Controller
	host       *partition.Host
	image      *Image
	// hosted has the partitions of each topic that were used since the start.
	hosted  map[ID]*hostedTopic
	moves   int64
	view    *view
	network Network
	fail    func(error)
	// hosting says that recovery is over, so that replicas may run. purges removes those that have moved away.
	hosting bool
	purges  *reactor.Crew
}

type hostedTopic struct {
	// atHome is by seat. guests have moved here.
	atHome []*partition.Partition
	guests map[int32]*partition.Partition
}

// NewNodes returns a node for each shard. They serve once AwaitStart has returned.
// fail is called, on any shard, when the broker cannot go on.
func NewNodes(shards []*shard.Shard, config *settings.Broker, tuning storage.Tuning, membership Membership, fail func(*shard.Shard, error)) []*Node {
	nodes := make([]*Node, len(shards))
	controller := new(Controller)
	for id, s := range shards {
		n := &Node{
			Shard: s, Settings: config, all: nodes, controller: controller, hosted: map[ID]*hostedTopic{}, view: new(view),
			fail: func(err error) { fail(s, err) }, purges: s.Control.NewCrew(1),
		}
		n.Store = storage.NewStore(s, tuning, n.fail)
		n.Replicas = replica.NewHost(s, n.Store, (*reporter)(n))
		n.Replicas.Rebalance = config.RebalanceLeaders
		n.host, nodes[id] = partition.NewHost(s, n.Replicas, config.ProducerIDExpiration), n
	}
	controller.init(nodes[0], membership)
	return nodes
}

// SetNetwork gives a node of a cluster its way to the others, before the start.
func (n *Node) SetNetwork(network Network) { n.network, n.Replicas.Network = network, network }

// Observe has onImage called with each new Image and the topics that it no longer has, and onRole when Leads may have
// changed for a partition of a topic. It is for before the start.
func (n *Node) Observe(onImage func(deleted []*Topic), onRole func(topic ID)) {
	n.onImage, n.onRole = append(n.onImage, onImage), append(n.onRole, onRole)
}

func (n *Node) roleChanged(topic ID) {
	for _, observe := range n.onRole {
		observe(topic)
	}
}

// Coordinators are those of transactions, as one shard reaches them.
type Coordinators interface {
	partition.Coordinators
	// Receive takes a message of KindTransaction. An error means that it is malformed.
	Receive(broker int32, message []byte) error
}

// SetCoordinators is for before the start.
func (n *Node) SetCoordinators(c Coordinators) { n.coordinators, n.host.Coordinators = c, c }

// SetRegistry is for before the start.
func (n *Node) SetRegistry(r partition.Registry) { n.host.Registry = r }

// tellAll runs work on every shard, later.
func (n *Node) tellAll(work func(*Node)) {
	for id, other := range n.all {
		n.Shard.Send(id, shard.MessageFunc(func() { work(other) }), 0)
	}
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

// Partition returns a partition of t, or nil if this shard does not know t or does not own the partition.
func (n *Node) Partition(t *Topic, index int32) *partition.Partition {
	if p := n.find(t, index); p != nil {
		return p
	}
	if t = n.image.ByID(t.ID); !t.Has(index) || t.ShardOf(index, n.Shard.Count) != n.Shard.ID || !n.image.Hosts(t, index) {
		return nil
	}
	return n.newPartition(t, index)
}

func (n *Node) find(t *Topic, index int32) *partition.Partition {
	home, seat := t.seat(index, n.Shard.Count)
	switch hosted := n.hosted[t.ID]; {
	case hosted == nil:
		return nil
	case home != n.Shard.ID:
		return hosted.guests[index]
	case seat < len(hosted.atHome):
		return hosted.atHome[seat]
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
	key, _ := n.image.key(t, index)
	p := n.host.New(key, t.config, n.image.soleEpoch(t, n.image.Placement(t, index), n.image.boot))
	n.place(t, index, p)
	n.follow(t, index, p)
	return p
}

func (n *Node) place(t *Topic, index int32, p *partition.Partition) {
	hosted := n.hosted[t.ID]
	if hosted == nil {
		hosted = new(hostedTopic)
		n.hosted[t.ID] = hosted
	}
	if home, seat := t.seat(index, n.Shard.Count); home == n.Shard.ID {
		if seat >= len(hosted.atHome) {
			hosted.atHome = append(hosted.atHome, make([]*partition.Partition, max(seat, int(t.Partitions-1)/n.Shard.Count)+1-len(hosted.atHome))...)
		}
		hosted.atHome[seat] = p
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
	for _, observe := range n.onImage {
		observe(deleted)
	}
	return abandoned
}

// awaitPurges returns once those that were asked for so far are done.
func (n *Node) awaitPurges(f *reactor.Flow) {
	done := false
	n.purges.Add(reactor.JobFunc(func(*reactor.Flow) {
		done = true
		f.Wake()
	}))
	for !done {
		f.AwaitWake()
	}
}

// AwaitController runs work on the controller's shard, alone in the cluster. Until it returns, work may use what the caller owns.
func (n *Node) AwaitController(f *reactor.Flow, work func(*Controller, *reactor.Flow)) {
	c, done := n.controller, false
	answer := shard.MessageFunc(func() {
		done = true
		f.Wake()
	})
	n.Shard.Send(0, shard.MessageFunc(func() {
		c.turns.Add(reactor.JobFunc(func(f *reactor.Flow) {
			c.awaitTurn(f, patience)
			work(c, f)
			c.endTurn()
			c.node.Shard.Send(n.Shard.ID, answer, 0)
		}))
	}), 0)
	for !done {
		f.AwaitWake()
	}
}
