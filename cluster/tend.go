package cluster

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/replica"
	"pandad/storage"
)

// report is a replica's word for the metadata: that its group has settled at version, or else that the member is lost.
type report struct {
	key     storage.Key
	version uint32
	lost    replica.ID
}

// tendPause gathers reports, so that many share a command.
const tendPause = 10 * time.Millisecond

// tend makes the changes that no client asks for. It runs for as long as a broker of a cluster does.
func (c *Controller) tend(f *reactor.Flow) {
	for c.tender = f; ; f.AwaitDelay(tendPause) {
		for len(c.reports) == 0 && !c.misdescribed() && c.drained(f) == nil {
			f.AwaitWake()
		}
		var why *Refusal
		c.node.AwaitController(f, func(c *Controller, f *reactor.Flow) { why = c.awaitTend(f) })
		if why != nil {
			f.AwaitDelay(time.Second / 4)
		}
	}
}

func (c *Controller) wakeTender() {
	if c.tender != nil {
		c.tender.Wake()
	}
}

// misdescribed reports that the roster has another address or rack for this broker.
func (c *Controller) misdescribed() bool {
	r := c.state.roster
	return r != nil && r.version >= c.self.Since && !r.excludes(&c.self) && !r.broker(c.self.ID).equal(&c.self.Contact)
}

// drained returns, on the leader, a broker that is being decommissioned and has nothing left.
func (c *Controller) drained(f *reactor.Flow) *Broker {
	image := c.Image()
	if !c.replica.Leading() || image.roster.quorum.unsettled {
		return nil
	}
	for _, b := range image.roster.brokers {
		empty := b.Draining
		if empty {
			image.each(f, func(_ *Topic, _ int32, p *Placement) { empty = empty && !slices.Contains(p.Replicas, b.ID) })
		}
		if empty {
			return b
		}
	}
	return nil
}

func (c *Controller) awaitTend(f *reactor.Flow) *Refusal {
	if c.turn.token == 0 {
		c.reports = slices.DeleteFunc(c.reports, func(r report) bool { return r.lost == 0 }) // those come again
		return noMajority
	}
	reports, image := c.reports, c.Image()
	r, changed := image.roster.next(), false
	c.reports = nil
	var ps placements
	seen := map[replica.Address]bool{}
	for _, said := range reports {
		t, at := image.ByID(said.key.Topic), replica.Address{Topic: said.key.Topic, Partition: said.key.Partition}
		if said.key == metadataKey && r.quorum.unsettled && r.quorum.version == said.version {
			if r.quorum, changed = r.quorum.settled(), true; len(r.brokers) >= int(r.awaited) {
				r.awaited = 0
			}
		}
		if !t.Has(at.Partition) || seen[at] && said.lost == 0 {
			continue
		}
		switch p := image.Placement(t, at.Partition); {
		case said.lost == 0 && p.unsettled && p.version == said.version:
			ps.add(t, at.Partition, p.settled())
			seen[at] = true
		case slices.Contains(p.target, said.lost) && len(p.Replicas) > 1:
			target := slices.Clone(p.target)
			target[slices.Index(target, said.lost)] = replica.NewID(c.self.ID, r.version)
			ps.add(t, at.Partition, p.towards(r.version, target))
			seen[at] = true
			c.node.Shard.Log.Warn("replacing a lost replica", zap.String("topic", t.Name), zap.Int32("partition", at.Partition))
		}
	}
	if c.misdescribed() {
		self := *r.broker(c.self.ID)
		self.Contact, changed = c.self.Contact, true
		r.put(&self)
	}
	if b := c.drained(f); b != nil {
		r.drop(b.ID)
		r.elect()
		changed = true
	}
	if !changed && len(ps.topics) == 0 {
		return nil
	}
	why := c.awaitChange(f, ps.command(r))
	if why != nil {
		c.reports = append(c.reports, reports...)
	}
	return why
}
