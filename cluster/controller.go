package cluster

import (
	"encoding/binary"
	"slices"
	"time"

	"pandad/partition"
	"pandad/reactor"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage"
)

const (
	metadataSegmentBytes = 1 << 20
	// producerIDBlock is how many producer ids one command reserves. A restart skips what is left of a block.
	producerIDBlock = 1000
)

// metadataKey is the metadata log's. No topic has the zero id.
var metadataKey storage.Key

// Controller changes the metadata. Each broker has one, on its first shard, and they take turns (turn.go).
// Waiting changes are bounded by the connections, which have one each.
type Controller struct {
	node    *Node
	state   *state
	replica replica.Replica
	log     *storage.Log

	membership Membership
	// These do not change once the broker has joined.
	identity identity
	self     Broker
	boot     uint32
	life     uint64
	running  bool

	turns         *reactor.Crew
	turn          turn
	grant         grant
	hopelessUntil time.Duration
	unconfirmed   int
	watchers      []*reactor.Flow

	// publisher sends the shards each new state, and published counts the commands in the last.
	publisher  *reactor.Flow
	publishing reactor.Gate
	published  uint64
	// purges removes deleted topics' files and moves takes partitions to other shards, so that no change waits for those.
	purges, moves *reactor.Crew

	watch   watch
	peers   map[int32]string
	greeted map[int32]*Broker
	tender  *reactor.Flow
	reports []report

	nextProducerID, producerIDEnd int64
}

func (c *Controller) init(first *Node, membership Membership) {
	control := first.Shard.Control
	membership.Seeds = slices.Compact(slices.Sorted(slices.Values(membership.Seeds)))
	*c = Controller{
		node: first, state: newState(first.Settings), membership: membership, greeted: map[int32]*Broker{},
		turns: control.NewCrew(1), purges: control.NewCrew(1), moves: control.NewCrew(1), publishing: reactor.Gate{Free: 1},
	}
	c.watch.init(c)
	c.replica.Init(first.Replicas, metadataKey, storage.Options{SegmentBytes: metadataSegmentBytes, Essential: true}, metadata{c.state, c}, 0)
	c.log = c.replica.Log()
}

func (c *Controller) fail(err error) { c.node.fail(err) }

// metadata is the state as its replica sees it.
type metadata struct {
	*state
	controller *Controller
}

func (m metadata) Advanced() {
	if c := m.controller; c.publisher != nil {
		c.publisher.Wake()
		c.wakeWatchers()
	}
}

func (m metadata) RoleChanged() {
	m.controller.wakeWatchers()
	m.controller.wakeTender()
}

// publish runs for as long as the broker does.
func (c *Controller) publish(f *reactor.Flow) {
	for c.publisher = f; c.state.err == nil; {
		if c.published == c.replica.Applied() || c.replica.Installing() {
			f.AwaitWake()
		} else {
			c.awaitPublish(f)
		}
	}
	c.fail(c.state.err)
}

// awaitPublish returns once every shard has the current state, so that a client can use what it was just told.
// It starts removing the files of deleted topics.
func (c *Controller) awaitPublish(f *reactor.Flow) {
	c.publishing.AwaitEnter(f)
	defer c.publishing.Leave()
	s, nodes := c.state, c.node.all
	for s.takeAccessEntry() {
		f.AwaitTurn()
	}
	image, index, reconfigured := c.image(), c.replica.Applied(), s.reconfigured
	var deleted []*Topic
	if s.reconfigured = nil; c.running {
		deleted, s.deleted = s.deleted, nil
	}
	abandoned := make([][]*partition.Partition, len(nodes))
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		n := nodes[on.ID]
		before := n.image
		if abandoned[on.ID] = n.adopt(image, reconfigured, deleted); n.hosting && image.clustered {
			n.awaitHost(f, before)
		}
		return nil
	})
	if c.published = index; c.running && c.clustered() {
		if s.roster.excludes(&c.self) {
			c.fail(ErrDecommissioned)
		}
		c.watch.forget(deleted)
		c.followQuorum()
		c.connect()
		c.node.network.Beat()
		c.wakeTender()
	}
	if c.wakeWatchers(); len(deleted) > 0 {
		c.purges.Add(reactor.JobFunc(func(f *reactor.Flow) { c.awaitPurge(f, image, deleted, abandoned) }))
	}
}

func (c *Controller) image() *Image {
	image := c.state.image(c.boot)
	image.self, image.clustered = &c.self, c.state.roster != nil
	if !image.clustered {
		image.roster = c.loneRoster()
	}
	if before := c.node.image; before != nil && before.roster.founder == image.roster.founder {
		image.founders = before.founders
	} else {
		image.founders = newPlacement(replica.NewID(image.roster.founder, 0))
	}
	return image
}

func (c *Controller) awaitPurge(f *reactor.Flow, image *Image, deleted []*Topic, abandoned [][]*partition.Partition) {
	// Every shard lets go before any removes, because a partition's files may be in use away from its home.
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		awaitRelease(f, abandoned[on.ID])
		return nil
	})
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		n := c.node.all[on.ID]
		var keys []storage.Key
		for _, t := range deleted {
			for index := range t.Partitions {
				if t.homeOf(index, on.Count) == on.ID {
					keys = append(keys, image.keys(t, index)...)
				}
			}
		}
		n.awaitPurges(f)
		n.awaitRemove(f, keys)
		return nil
	})
	for _, t := range deleted {
		c.state.forget(t.ID)
	}
}

// Image returns the current metadata.
func (c *Controller) Image() *Image { return c.node.image }

// AwaitDelete deletes topics, which are distinct and in the current Image.
func (c *Controller) AwaitDelete(f *reactor.Flow, topics []*Topic) *Refusal {
	commands := make([][]byte, len(topics))
	for i, t := range topics {
		commands[i] = idCommand(commandDelete, t.ID)
	}
	return c.awaitChange(f, commands...)
}

// AwaitProducerID returns an id that no broker has returned before, or -1 if the metadata has no majority.
func (n *Node) AwaitProducerID(f *reactor.Flow) (id int64) {
	c := n.controller
	n.awaitOn(f, c.node, func(f *reactor.Flow) {
		if c.nextProducerID == c.producerIDEnd {
			c.node.AwaitController(f, (*Controller).awaitProducerIDs)
		}
		if id = -1; c.nextProducerID < c.producerIDEnd {
			id = c.nextProducerID
			c.nextProducerID++
		}
	})
	return id
}

func (c *Controller) awaitProducerIDs(f *reactor.Flow) {
	first := c.state.producerIDLimit
	if c.nextProducerID == c.producerIDEnd && c.awaitChange(f, producerIDsCommand(first+producerIDBlock)) == nil {
		c.nextProducerID, c.producerIDEnd = first, first+producerIDBlock
	}
}

// newID returns a version 4 UUID whose text does not start with a dash, which a command line would take for a flag.
func (c *Controller) newID() ID {
	const dash = 62 // in base64url
	var id ID
	for id == (ID{}) || id[0]>>2 == dash {
		binary.BigEndian.PutUint64(id[:], c.node.Shard.Random().Uint64())
		binary.BigEndian.PutUint64(id[8:], c.node.Shard.Random().Uint64())
		id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	}
	return id
}
