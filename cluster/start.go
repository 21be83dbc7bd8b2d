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
	c.boot, c.life = recovery.Boot(), c.node.Shard.Random().Uint64()|1
	c.replica.SetEpoch(int32(c.boot))
	stored, err := c.awaitReadIdentity(f)
	if err != nil {
		return err
	}
	if err := c.awaitLoad(f, recovery); err != nil {
		return fmt.Errorf("cannot load the topics: %w", err)
	}
	if err := c.awaitIdentity(f, stored); err != nil {
		return err
	}
	if c.awaitPublish(f); c.state.err != nil {
		return fmt.Errorf("cannot load the ACLs, users and quotas: %w", c.state.err)
	}
	if err := recovery.AwaitReplay(f, partitionOwners{c.Image(), nodes}); err != nil {
		return err
	}
	if err := recovery.AwaitFinish(f); err != nil {
		return err
	}
	if c.clustered() {
		c.awaitHosting(f)
	}
	c.followQuorum()
	c.running = true
	c.awaitPublish(f)
	c.node.Shard.Control.Go(c.publish)
	for commands := c.foundingCommands(); len(commands) > 0; commands = c.foundingCommands() {
		c.node.AwaitController(f, func(c *Controller, f *reactor.Flow) { c.awaitChange(f, commands...) })
	}
	c.node.Shard.Control.Go(c.loadIdle)
	if c.clustered() {
		c.node.Shard.Control.Go(c.tend)
		c.awaitFormed(f)
	} else if len(nodes) > 1 {
		c.node.Shard.Control.Go(c.balance)
	}
	return nil
}

// awaitHosting removes the logs that this broker was removing when it stopped, and starts its replicas.
func (c *Controller) awaitHosting(f *reactor.Flow) {
	keys, err := c.node.Store.AwaitKeys(f)
	if err != nil {
		c.fail(err)
	}
	image, doomed := c.Image(), map[ID]bool{}
	for _, t := range c.state.doomed {
		doomed[t.ID] = true
	}
	c.node.awaitRemove(f, slices.DeleteFunc(keys, func(key storage.Key) bool {
		t := image.ByID(key.Topic)
		return !doomed[key.Topic] && (!t.Has(key.Partition) || key.Incarnation > image.roster.version || slices.Contains(image.keys(t, key.Partition), key))
	}))
	_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		n := c.node.all[on.ID]
		n.hosting = true
		n.awaitHost(f, nil)
		return nil
	})
}

// awaitFormed returns once the cluster has its first brokers and this one, and has had a moment to tell its news.
func (c *Controller) awaitFormed(f *reactor.Flow) {
	formed := func() bool {
		r := c.Image().roster
		return c.Image().clustered && r.awaited == 0 && r.version >= c.self.Since
	}
	for !c.awaitUntil(f, complaintPause, formed) {
		c.node.Shard.Log.Warn("waiting for the other seeds to join, or for the metadata from its leader")
		for _, seed := range c.membership.Seeds { // without the metadata it has no links that could tell it
			if c.awaitAsk(f, seed, &question{Kind: askPosition}).Gone {
				c.fail(ErrDecommissioned)
			}
		}
	}
	const moment = 2 * time.Second
	c.awaitUntil(f, moment, func() bool {
		m := c.node.Map()
		leader := m.MetadataLeader()
		return leader >= 0 && c.published >= c.watch.published[leader] && len(m.LiveBrokers()) == len(m.Brokers())
	})
}

// idleLoadDelay leaves the disk to the first clients.
const idleLoadDelay = time.Second

// loadIdle loads every partition that has files, one at a time, so that retention reaches those that nobody uses.
func (c *Controller) loadIdle(f *reactor.Flow) {
	f.AwaitDelay(idleLoadDelay)
	keys, err := c.node.Store.AwaitKeys(f)
	if err != nil {
		c.fail(err)
	}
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
		own, hosted := o.image.key(t, key.Partition)
		return t.ShardOf(key.Partition, len(o.nodes)), hosted && own == key
	}
	return 0, false
}

func (o partitionOwners) LogOf(key storage.Key) *storage.Log {
	id, _ := o.ShardOf(key)
	return o.nodes[id].Partition(o.image.ByID(key.Topic), key.Partition).Log()
}
