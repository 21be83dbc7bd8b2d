package group

import (
	"time"

	"pandad/reactor"
)

// A sweep erases the offsets of deleted topics, which no client has seen since the deletion. At each retention check
// it also erases expired offsets, and then the empty groups that have none.

func (s *Service) expire() {
	s.shard.Arm(&s.expiry, s.node.Settings.Group.OffsetRetentionCheck)
	s.eachCoordinator(func(c *coordinator) {
		c.expiryDue = true
		c.sweepSoon()
	})
}

func (c *coordinator) sweepSoon() {
	if c.phase == leading && !c.sweepQueued {
		c.sweepQueued = true
		c.background.Add(reactor.JobFunc(c.awaitSweep))
	}
}

func (c *coordinator) awaitSweep(f *reactor.Flow) {
	expires := c.expiryDue
	c.sweepQueued, c.expiryDue = false, false
	// Offsets of a topic that this broker has yet to hear of would look like those of a deleted one.
	if c.phase == leading && c.hasStrayOffsets() && !c.node.AwaitCurrent(f) {
		return
	}
	for _, g := range c.groups.backward() {
		if c.phase != leading {
			return
		}
		c.sweep(g, expires)
		c.settle()
		for f.AwaitTurn(); c.phase == leading && c.writer.backlogged(); {
			f.AwaitDelay(time.Millisecond)
		}
	}
}

func (c *coordinator) hasStrayOffsets() bool {
	for _, g := range c.groups.backward() {
		for name, offsets := range g.offsets.backward() {
			for _, o := range offsets.backward() {
				if !o.isFor(c.image().ByName(name)) {
					return true
				}
			}
		}
	}
	return false
}

func (c *coordinator) sweep(g *group, expires bool) {
	expired := func(string, *offset) bool { return false }
	if expires && g.offsets.len() > 0 {
		expired = c.expiryOf(g)
	}
	for name := range g.offsets.backward() {
		t := c.image().ByName(name)
		c.eraseOffsets(g, name, func(o *offset) bool { return !o.isFor(t) || expired(name, o) && !c.unstable(key{group: g.id}) })
	}
	if expires && g.empty() && !c.unstable(key{group: g.id}) && g.offsets.len() == 0 && (g.classic == nil || g.classic.invited.len() == 0) {
		c.erase(g)
	}
}

// expiryOf returns the test for expired offsets. Those of topics that a member reads never expire. The others age
// from their commits, but in an empty classic group that has had members, from when the last one left.
func (c *coordinator) expiryOf(g *group) func(topic string, o *offset) bool {
	now, retention := c.shard.WallMillis(), c.settingsOf(g).OffsetRetention.Milliseconds()
	inUse, emptySince := g.subscribes(), int64(never)
	switch cg := g.classic; {
	case cg == nil || cg.protocolType == "":
	case cg.state == empty:
		emptySince = cg.changedAt
	case cg.state != stable || cg.protocolType != consumerType:
		inUse = func(string) bool { return true }
	}
	return func(topic string, o *offset) bool {
		switch {
		case inUse(topic):
			return false
		case o.expiresAt != never:
			return now >= o.expiresAt
		default:
			return now-max(o.committedAt, emptySince) >= retention
		}
	}
}
