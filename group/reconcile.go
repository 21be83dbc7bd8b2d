package group

import (
	"slices"

	"pandad/cluster"
)

// A member reaches its target in steps, so that no partition ever has two owners: it first gives up what it must,
// at its old epoch. It then takes the target's epoch, and each new partition once the last owner has let go.

// reconcile takes m as far as it can go now.
func (c *coordinator) reconcile(g *group, m *consumer, owned claim, resubscribed bool) *Refusal {
	cg := g.consumer
	var next progress
	switch stays := cg.reconciled(m) || m.stage == unrevoked && owned.mayHold(m.revoking); {
	case stays && !resubscribed:
		return nil
	case stays:
		next = m.dropUnsubscribed(c.subscribedBy(cg, m), owned)
	default:
		next = cg.step(m, c.subscribedBy(cg, m), owned)
	}
	if next.epoch == m.epoch && next.previousEpoch == m.previousEpoch && next.stage == m.stage &&
		slices.Equal(next.assigned, m.assigned) && slices.Equal(next.revoking, m.revoking) {
		return nil
	}
	k := g.key(kindProgress, m.id)
	if why := c.checkRecord(k, &next); why != nil {
		return why
	}
	c.write(k, &next)
	switch {
	case m.classic():
	case m.stage == unrevoked:
		c.arm(&m.rejoin, millis(m.rebalanceTimeout))
	default:
		c.disarm(&m.rejoin)
	}
	return nil
}

// subscribedBy returns the test for partitions of m's topics. It is quick for a run of one topic's.
func (c *coordinator) subscribedBy(cg *consumerGroup, m *consumer) func(topicPartition) bool {
	var last cluster.ID
	var subscribed bool
	return func(p topicPartition) bool {
		if p.topic != last {
			t := c.image().ByID(p.topic)
			last, subscribed = p.topic, t != nil && (hasName(m.topics, t.Name) || hasName(cg.matched(m.regex), t.Name))
		}
		return subscribed
	}
}

func hasName(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

// dropUnsubscribed takes topics from a member at once, without waiting for a new target.
func (m *consumer) dropUnsubscribed(subscribed func(topicPartition) bool, owned claim) progress {
	kept, dropped := m.assigned.split(subscribed)
	if len(dropped) == 0 {
		return m.progress
	}
	if revoking := m.revoking.union(dropped); owned.mayHold(revoking) {
		return progress{m.epoch, m.epoch, unrevoked, kept, revoking}
	}
	return progress{m.epoch, m.epoch, m.stage, kept, m.revoking}
}

func (cg *consumerGroup) step(m *consumer, subscribed func(topicPartition) bool, owned claim) progress {
	wanted, _ := m.target.partitions.split(subscribed)
	kept, revoking := m.assigned.split(wanted.has)
	if len(revoking) > 0 && owned.mayHold(revoking) {
		return progress{m.epoch, m.epoch, unrevoked, kept, revoking}
	}
	_, missing := wanted.split(kept.has)
	free, taken := missing.split(func(p topicPartition) bool { return cg.owners[p] == 0 || m.revoking.has(p) })
	next := progress{cg.targetEpoch.epoch, m.epoch, settled, kept.union(free.since(cg.targetEpoch.epoch)), nil}
	if len(taken) > 0 {
		next.stage = unreleased
	}
	return next
}

// awaitsRelease reports whether another member still holds part of m's target.
func (cg *consumerGroup) awaitsRelease(m *consumer) bool {
	return slices.ContainsFunc(m.target.partitions, func(h holding) bool {
		return cg.owners[h.topicPartition] > 0 && !m.assigned.has(h.topicPartition)
	})
}
