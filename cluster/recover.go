package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/replica"
)

// Recovery skips so many versions and producer ids, which the lost brokers may have used.
const (
	skippedVersions    = 100_000
	skippedProducerIDs = 1 << 32
)

// AwaitRecover removes brokers that are gone for good, and restarts every group that has no majority without them from
// what is left. It runs on the first shard.
func (n *Node) AwaitRecover(f *reactor.Flow, clusterID string, lost []int32) error {
	c, m := n.controller, n.Map()
	if clusterID != m.ClusterID() || !c.clustered() {
		return fmt.Errorf("this broker is not part of a cluster with the id %.50q", clusterID)
	}
	for _, id := range lost {
		if m.Broker(id) == nil {
			return fmt.Errorf("there is no broker %d", id)
		} else if m.Alive(id) {
			return fmt.Errorf("broker %d is alive", id)
		}
	}
	for _, b := range m.Brokers() {
		if !m.Alive(b.ID) && !slices.Contains(lost, b.ID) {
			return fmt.Errorf("broker %d is down, and may hold records that the others lack: start it, or name it as lost", b.ID)
		}
	}
	if !c.awaitUntil(f, patience, func() bool {
		return c.leader() >= 0 && n.Map().Alive(c.leader()) && len(without(brokersOf(m.roster.quorum.plan.Voters), lost)) > len(m.roster.quorum.plan.Voters)/2
	}) {
		if err := c.awaitSeize(f, lost); err != nil {
			return err
		}
	}
	var why *Refusal
	c.hopelessUntil = 0
	n.AwaitController(f, func(c *Controller, f *reactor.Flow) { why = c.awaitEvict(f, lost) })
	if why != nil {
		return errors.New(why.Message)
	}
	n.Shard.Log.Warn("recovered the cluster without some brokers, and without what only they held", zap.Int32s("lost", lost))
	return nil
}

// awaitSeize makes this broker the only voter on the metadata, if no survivor has more of it.
func (c *Controller) awaitSeize(f *reactor.Flow, lost []int32) error {
	term, index := c.replica.Position()
	for _, b := range c.Image().Brokers() {
		if slices.Contains(lost, b.ID) {
			continue
		}
		switch a := c.awaitCall(f, b.ID, &question{Kind: askPosition}); {
		case a.Refusal != "":
			return fmt.Errorf("broker %d: %s", b.ID, a.Refusal)
		case cmp.Or(cmp.Compare(a.Term, term), cmp.Compare(a.Index, index)) > 0:
			return fmt.Errorf("broker %d has newer metadata: recover there", b.ID)
		}
	}
	c.replica.Force(replica.Members{Version: c.state.roster.version + skippedVersions/2, Voters: []replica.ID{c.self.first()}})
	return nil
}

func (c *Controller) awaitEvict(f *reactor.Flow, lost []int32) *Refusal {
	m := c.node.Map()
	r := m.roster.next()
	r.version += skippedVersions
	for _, id := range lost {
		r.drop(id)
	}
	if len(r.staying()) == 0 {
		self := *r.broker(c.self.ID)
		self.Draining = false
		r.put(&self)
	}
	r.elect()
	r.quorum, r.awaited = r.quorum.towards(r.version, r.quorum.target), 0
	dealer := newDealer(r.staying())
	gone := func(p *Placement) func(replica.ID) bool {
		return func(id replica.ID) bool {
			return r.broker(id.Broker()) == nil || p.memberOn(r.broker(id.Broker())) != id
		}
	}
	return c.awaitReplace(f, r, func(t *Topic, index int32, p *Placement) *Placement {
		brokers := r.substitute(p, lost, dealer.candidates(t.slot+int64(index)))
		survivors := slices.DeleteFunc(slices.Clone(p.current), gone(p))
		stranded := p.unsettled && slices.ContainsFunc(p.members(), gone(p)) && m.Standing(t, index).Leader < 0
		if len(survivors) > len(p.current)/2 && !stranded || p.unsettled && !stranded {
			return r.retarget(p, brokers)
		}
		if len(survivors) == 0 {
			survivors = slices.DeleteFunc(slices.Clone(p.target), gone(p))
		}
		if len(survivors) == 0 {
			survivors = []replica.ID{replica.NewID(brokers[0], r.version)}
		}
		// Two elect only the one that has all that either has. Among more, a majority could lack something.
		survivors = survivors[:min(len(survivors), 2)]
		forced := Placement{version: r.version, forced: r.version, unsettled: true, current: survivors, target: survivors}.complete()
		return r.retarget(forced, brokers)
	}, producerIDsCommand(c.state.producerIDLimit+skippedProducerIDs))
}
