package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"pandad/reactor"
	"pandad/shard"
	"pandad/storage"
)

// AwaitStart recovers the metadata and then the partitions. It runs on the first shard.
func AwaitStart(f *reactor.Flow, nodes []*Node) error {
	c := nodes[0].controller
	stores := make([]*storage.Store, len(nodes))
	for id, n := range nodes {
		stores[id] = n.Store
	}
	recovery, err := storage.AwaitRecovery(f, stores)
	if err != nil {
		return err
	}
	c.boot = recovery.Boot()
	if err := c.awaitLoad(f, recovery); err != nil {
		return fmt.Errorf("cannot load the topics: %w", err)
	}
	if err := c.state.checkNodeID(); err != nil {
		return err
	}
	c.nextProducerID = c.state.producerIDLimit
	c.awaitPublish(f, nil)
	if err := recovery.AwaitReplay(f, partitionOwners{c.Image(), nodes}); err != nil {
		return err
	}
	if err := recovery.AwaitFinish(f); err != nil {
		return err
	}
	if c.state.clusterID == (ID{}) {
		c.awaitCommit(f, idCommand(commandFound, c.newID()))
	}
	c.awaitPublish(f, slices.Clone(c.state.doomed))
	c.node.Shard.Control.Go(c.loadIdle)
	if len(nodes) > 1 {
		c.node.Shard.Control.Go(c.balance)
	}
	return nil
}

// idleLoadDelay leaves the disk to the first clients.
const idleLoadDelay = time.Second

// loadIdle loads every partition that has files, one at a time, so that retention reaches those that nobody uses.
func (c *Controller) loadIdle(f *reactor.Flow) {
	f.AwaitDelay(idleLoadDelay)
	keys, err := c.node.Store.AwaitKeys(f)
	c.awaitHealthy(f, err)
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		n := c.node.all[on.ID]
		for _, key := range keys {
			if t := n.image.ByID(key.Topic); t.Has(key.Partition) {
				if p := n.Partition(t, key.Partition); p != nil {
					_ = p.Log().AwaitOpen(f) // it reports its own damage
				}
			}
			f.AwaitTurn()
		}
		return nil
	})
}

func (c *Controller) awaitLoad(f *reactor.Flow, recovery *storage.Recovery) error {
	if err := recovery.AwaitReplay(f, metadataOwner{c.log}); err != nil {
		return err
	}
	if err := cmp.Or(c.log.AwaitOpen(f), c.state.err); err != nil || c.state.clusterID != (ID{}) {
		return err
	}
	// Without metadata every partition would look deleted, and its journal records would be dropped.
	hasData, err := recovery.AwaitHasDataBesides(f, metadataKey)
	if hasData {
		return errors.New("the metadata is missing, though there are partitions: restore the whole data directory from a backup")
	}
	return err
}

type metadataOwner struct{ log *storage.Log }

func (metadataOwner) ShardOf(key storage.Key) (int, bool) { return 0, key == metadataKey }
func (o metadataOwner) LogOf(storage.Key) *storage.Log    { return o.log }

type partitionOwners struct {
	image *Image
	nodes []*Node
}

func (o partitionOwners) ShardOf(key storage.Key) (int, bool) {
	if t := o.image.ByID(key.Topic); t.Has(key.Partition) {
		return t.ShardOf(key.Partition, len(o.nodes)), true
	}
	return 0, false
}

func (o partitionOwners) LogOf(key storage.Key) *storage.Log {
	id, _ := o.ShardOf(key)
	return o.nodes[id].Partition(o.image.ByID(key.Topic), key.Partition).Log()
}
