package cluster

import (
	"encoding/binary"
	"slices"

	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
	"pandad/storage"
	"pandad/storage/record"
)

const (
	metadataSegmentBytes = 1 << 20
	// producerIDBlock is how many producer ids one command reserves. A restart skips what is left of a block.
	producerIDBlock = 1000
)

// metadataKey is the metadata log's. No topic has the zero id.
var metadataKey storage.Key

// Controller changes the metadata. It runs on the first shard, one change at a time, so that what it checked
// still holds when its command is applied. Waiting changes are bounded by the connections, which have one each.
type Controller struct {
	node  *Node
	fail  func(error)
	state *state
	log   *storage.Log
	boot  uint32
	turns *reactor.Crew
	// purges removes deleted topics' files and moves takes partitions to other shards, so that no change waits for those.
	purges, moves  *reactor.Crew
	nextProducerID int64
}

func (c *Controller) init(first *Node, fail func(error)) {
	*c = Controller{
		node: first, fail: fail, state: newState(first.Settings),
		turns: first.Shard.Control.NewCrew(1), purges: first.Shard.Control.NewCrew(1), moves: first.Shard.Control.NewCrew(1),
	}
	c.log = first.Store.NewLog(metadataKey, storage.Options{SegmentBytes: metadataSegmentBytes, Essential: true}, c.state)
}

// awaitCommit returns once commands are durable and applied. If they cannot be, the broker stops and it never returns.
func (c *Controller) awaitCommit(f *reactor.Flow, commands ...[]byte) {
	var index uint64
	for _, command := range commands {
		err := storage.AwaitReady(f, func(retry reactor.Task) error {
			if err := c.log.Admit(retry); err != nil {
				return err
			}
			batch := record.Batch(record.AppendBatch(nil, c.node.Shard.WallMillis(), record.Record{Value: command}))
			batch.Stamp(c.log.NextOffset(), int32(c.boot))
			index = c.log.Append(batch)
			return nil
		})
		c.awaitHealthy(f, err)
		f.AwaitTurn()
	}
	c.state.waiter = f
	for len(commands) > 0 && c.log.AppliedIndex() < index {
		f.AwaitWake()
	}
	c.state.waiter = nil
	c.awaitHealthy(f, c.state.err)
}

// awaitChange commits commands, which may be none, and publishes the result.
func (c *Controller) awaitChange(f *reactor.Flow, commands [][]byte) {
	if len(commands) > 0 {
		c.awaitCommit(f, commands...)
		c.awaitPublish(f, nil)
	}
}

// awaitHealthy stops the broker on an error, and then never returns.
func (c *Controller) awaitHealthy(f *reactor.Flow, err error) {
	if err != nil {
		c.fail(err)
	}
	for err != nil {
		f.AwaitWake()
	}
}

// awaitPublish returns once every shard has the current state, so that a client can use what it was just told.
// It starts removing the files of deleted.
func (c *Controller) awaitPublish(f *reactor.Flow, deleted []*Topic) {
	image, reconfigured, nodes := c.state.image(c.boot), c.state.reconfigured, c.node.all
	c.state.reconfigured = nil
	abandoned := make([][]*partition.Partition, len(nodes))
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, _ *reactor.Flow) error {
		abandoned[on.ID] = nodes[on.ID].adopt(image, reconfigured, deleted)
		return nil
	})
	if len(deleted) == 0 {
		return
	}
	c.purges.Add(reactor.JobFunc(func(f *reactor.Flow) {
		// Every shard lets go before any removes, because a partition's files may be in use away from its home.
		_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
			for _, p := range abandoned[on.ID] {
				p.Log().AwaitRelease(f)
				f.AwaitTurn()
			}
			return nil
		})
		c.awaitHealthy(f, c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
			return nodes[on.ID].awaitRemove(f, deleted)
		}))
		c.turns.Add(reactor.JobFunc(func(f *reactor.Flow) { c.awaitCommit(f, commandsFor(commandPurged, deleted)...) }))
	}))
}

func commandsFor(kind commandKind, topics []*Topic) [][]byte {
	commands := make([][]byte, len(topics))
	for i, t := range topics {
		commands[i] = idCommand(kind, t.ID)
	}
	return commands
}

// Image returns the current metadata.
func (c *Controller) Image() *Image { return c.node.image }

// AwaitDelete deletes topics, which are distinct and in the current Image.
func (c *Controller) AwaitDelete(f *reactor.Flow, topics []*Topic) {
	if len(topics) > 0 {
		c.awaitCommit(f, commandsFor(commandDelete, topics)...)
		c.awaitPublish(f, slices.Clone(topics))
	}
}

// AwaitProducerID returns an id that was never returned before.
func (c *Controller) AwaitProducerID(f *reactor.Flow) int64 {
	if c.nextProducerID == c.state.producerIDLimit {
		c.awaitCommit(f, producerIDsCommand(c.nextProducerID+producerIDBlock))
	}
	c.nextProducerID++
	return c.nextProducerID - 1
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
