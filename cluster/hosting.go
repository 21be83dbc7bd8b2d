package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/partition"
	"pandad/reactor"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage"
)

// key names this broker's log of a partition, if it should have one.
func (m *Image) key(t *Topic, index int32) (key storage.Key, hosted bool) {
	member := m.Placement(t, index).memberOn(m.self)
	return storage.Key{Topic: t.ID, Partition: index, Incarnation: member.Incarnation()}, member != 0
}

// Hosts reports whether this broker has a replica of a partition.
func (m *Image) Hosts(t *Topic, index int32) bool {
	_, hosted := m.key(t, index)
	return hosted
}

// Absence is the error for a partition that Partition does not give.
func (n *Node) Absence(t *Topic, index int32) *kerr.Error {
	if t = n.image.ByID(t.ID); t.Has(index) && !n.image.Hosts(t, index) {
		return kerr.NotLeaderForPartition
	}
	return kerr.UnknownTopicOrPartition
}

// Leads reports whether this shard leads a partition now.
func (n *Node) Leads(t *Topic, index int32) bool {
	if t.ShardOf(index, n.Shard.Count) != n.Shard.ID || !n.image.Hosts(t, index) {
		return false
	}
	if p := n.find(t, index); p != nil {
		return p.Replica().Leading()
	}
	return n.image.Placement(t, index).sole()
}

// follow gives a replicated partition its plan.
func (n *Node) follow(t *Topic, index int32, p *partition.Partition) {
	if placement := n.image.Placement(t, index); n.hosting && !placement.sole() {
		p.Replica().Follow(placement.memberOn(n.image.self), &placement.plan)
	}
}

// awaitHost starts and ends this shard's replicas where placements have changed since before, which may be nil.
func (n *Node) awaitHost(f *reactor.Flow, before *Image) {
	image := n.image
	var ended []*partition.Partition
	var garbage []storage.Key
	for _, t := range image.Topics {
		var old *Topic
		if before != nil {
			old = before.ByID(t.ID)
		}
		for index := int32(0); int(index) < len(t.placements) && old != t; index++ {
			placement := image.Placement(t, index)
			if t.ShardOf(index, n.Shard.Count) != n.Shard.ID || old.Has(index) && before.Placement(old, index) == placement {
				continue
			}
			key, hosted := image.key(t, index)
			p := n.find(t, index)
			if p != nil && (!hosted || p.Log().Key() != key) {
				n.place(t, index, nil)
				p.Abandon()
				p, ended = nil, append(ended, p)
			}
			if p != nil {
				n.follow(t, index, p)
			} else if hosted && !placement.sole() {
				n.newPartition(t, index)
			}
			if old.Has(index) {
				garbage = append(garbage, without(before.keys(old, index), image.keys(t, index))...)
			}
			n.roleChanged(t.ID)
			f.AwaitTurn()
		}
	}
	if len(ended)+len(garbage) > 0 {
		n.purges.Add(reactor.JobFunc(func(f *reactor.Flow) {
			awaitRelease(f, ended)
			n.awaitRemove(f, garbage)
		}))
	}
}

// keys names all logs that this broker may have of a partition: the one it runs, and any that this is replacing.
func (m *Image) keys(t *Topic, index int32) (keys []storage.Key) {
	for _, id := range m.Placement(t, index).members() {
		if key := (storage.Key{Topic: t.ID, Partition: index, Incarnation: id.Incarnation()}); id.Broker() == m.self.ID && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func awaitRelease(f *reactor.Flow, abandoned []*partition.Partition) {
	for _, p := range abandoned {
		p.Log().AwaitRelease(f)
		f.AwaitTurn()
	}
}

func (n *Node) awaitRemove(f *reactor.Flow, keys []storage.Key) {
	if err := n.Store.AwaitRemove(f, keys); err != nil {
		n.fail(err)
	}
}

// reporter is the node as its replicas see it.
type reporter Node

func (r *reporter) toController(work func(*Controller)) {
	r.Shard.Send(0, shard.MessageFunc(func() { work(r.controller) }), 0)
}

func (r *reporter) Announce(lead replica.Lead) {
	from := (*Node)(r).sender()
	r.toController(func(c *Controller) { c.watch.announce(from, &lead) })
}

func (r *reporter) RoleChanged(key storage.Key) { (*Node)(r).roleChanged(key.Topic) }

func (r *reporter) Settled(key storage.Key, version uint32) {
	r.report(report{key: key, version: version})
}

func (r *reporter) Lost(key storage.Key, id replica.ID, cause error) {
	if key == metadataKey {
		r.fail(&storage.Damage{File: "the metadata log", Reason: cause.Error()})
		return
	}
	r.report(report{key: key, lost: id})
}

func (r *reporter) report(said report) {
	r.toController(func(c *Controller) {
		c.reports = append(c.reports, said)
		c.wakeTender()
	})
}
