package group

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
)

// What follows is how members of either protocol enter, change and leave a consumer group.

func (c *coordinator) newConsumerID() string {
	id := c.randomID()
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// checkPlace refuses a new member if the group is full.
func (c *coordinator) checkPlace(g *group, id string, instanceID *string) *Refusal {
	var members int
	var known bool
	if cg := g.classic; cg != nil {
		members, known = cg.members.len(), cg.members.get(id) != nil || instanceID != nil && cg.static[*instanceID] != nil
	} else {
		cg := g.consumer
		members, known = cg.members.len(), cg.members.get(id) != nil || instanceID != nil && cg.static[*instanceID] != nil
	}
	if limit := c.settingsOf(g).ConsumerMaxSize; members >= limit && !known {
		return cluster.Refuse(kerr.GroupMaxSizeReached, "Group %.100q has the %d members that group.consumer.max.size allows.", g.id, limit)
	}
	return nil
}

// profileOf returns that of m, which may be nil.
func profileOf(m *consumer) profile {
	if m == nil {
		return noProfile
	}
	return m.profile
}

// checkProfile refuses to let next follow the profile of m, which is nil for a new member. The group may be nil too.
func (c *coordinator) checkProfile(cg *consumerGroup, k key, m *consumer, next *profile) *Refusal {
	growth := next.weight(k.group, k.name)
	if m != nil {
		if m.id == k.name && m.equal(next) {
			return nil
		}
		growth -= m.profile.weight(k.group, m.id)
	}
	if key := next.subscriptionKey(); cg == nil || cg.subscriptions.get(key) == nil {
		growth += subscriptionWeight(key, next.topics)
	}
	return cmp.Or(c.checkRecord(k, next), c.checkRoom(k.group, growth))
}

// admit makes next the profile of the member id, which takes the place of m if that is not nil, and raises the group's
// epoch if it needs a new assignment. It reports whether the member's subscription has changed.
func (c *coordinator) admit(g *group, id string, m *consumer, replaces bool, next *profile) (_ *consumer, resubscribed bool) {
	cg, before, assignor := g.consumer, profileOf(m), c.assignorOf(g)
	displaces := false
	if replaces {
		other := cg.members.get(id)
		if displaces = other != nil && other != m; displaces {
			c.eraseMember(g, other)
		}
		m = c.replace(g, m, id)
	}
	if m == nil || !m.equal(next) {
		c.write(g.key(kindProfile, id), next)
		m = cg.members.get(id)
	}
	c.eraseUnusedMatches(g)
	renamed, rematched := !slices.Equal(before.topics, next.topics), before.regex != next.regex
	// A new expression raises the epoch once its matches are known.
	known := rematched && (next.regex == "" || cg.expressions.get(next.regex).matches != nil)
	c.refreshEpoch(g, renamed || known || displaces || assignor != c.assignorOf(g))
	c.matchSoon(g)
	m.unplaced = m.unplaced || renamed || rematched
	return m, renamed || rematched
}

// replace gives a static member's partitions to its new instance, which starts again from epoch 0.
func (c *coordinator) replace(g *group, old *consumer, id string) *consumer {
	profile, target, progress := old.profile, old.target, old.progress
	progress.epoch, progress.previousEpoch = 0, 0
	c.eraseMember(g, old)
	c.writeMember(g, id, &profile, &target, &progress)
	return g.consumer.members.get(id)
}

func (c *coordinator) writeMember(g *group, id string, profile *profile, target *target, progress *progress) {
	c.write(g.key(kindProfile, id), profile)
	c.write(g.key(kindTarget, id), target)
	c.write(g.key(kindProgress, id), progress)
}

func (c *coordinator) eraseMember(g *group, m *consumer) {
	for _, k := range []kind{kindProgress, kindTarget, kindProfile} {
		if m.recorded.has(k) {
			c.write(g.key(k, m.id), nil)
		}
	}
}

func (c *coordinator) eraseUnusedMatches(g *group) {
	for regex, e := range g.consumer.expressions.backward() {
		if e.subscriptions == 0 {
			c.write(g.key(kindMatches, regex), nil)
		}
	}
}

// eraseConsumers deletes the consumer form of a group, if it has one.
func (c *coordinator) eraseConsumers(g *group) {
	cg := g.consumer
	if cg == nil {
		return
	}
	for _, m := range cg.members.backward() {
		c.eraseMember(g, m)
	}
	if g.consumer != nil {
		c.eraseUnusedMatches(g)
	}
	for _, k := range []kind{kindTargetEpoch, kindEpoch} {
		if cg.recorded.has(k) {
			c.write(g.key(k, ""), nil)
		}
	}
}

// refreshEpoch raises the group's epoch if it is told to, or if a subscribed topic has come, gone or grown.
func (c *coordinator) refreshEpoch(g *group, raise bool) {
	cg := g.consumer
	if !raise && cg.hashedAt == c.images {
		return
	}
	cg.hashedAt = c.images
	if hash := c.hashTopics(cg); raise || hash != cg.epoch.topics {
		c.write(g.key(kindEpoch, ""), &groupEpoch{cg.epoch.epoch + 1, hash})
	}
}

// hashTopics does not depend on their order. The ids are random already.
func (c *coordinator) hashTopics(cg *consumerGroup) (hash int64) {
	for name := range cg.topics.all() {
		if t := c.image().ByName(name); t != nil {
			high, low := bits.Mul64(binary.BigEndian.Uint64(t.ID[:])+uint64(t.Partitions), binary.BigEndian.Uint64(t.ID[8:])|1)
			hash += int64(high ^ low)
		}
	}
	return hash
}

func (c *coordinator) renewSession(g *group, m *consumer) {
	if m.classic() {
		c.arm(&m.session, millis(m.sessionTimeout))
	} else {
		c.arm(&m.session, c.settingsOf(g).ConsumerSessionTimeout)
	}
}

func (c *coordinator) expel(g *group, m *consumer, reason string) {
	c.logRemoval(g, m.id, reason)
	c.removeConsumer(g, m)
}

func (c *coordinator) removeConsumer(g *group, m *consumer) {
	var leaving table[string, *consumer]
	leaving.put(m.id, m)
	c.removeConsumers(g, &leaving)
}

// removeConsumers makes the group a classic one if only such members stay.
func (c *coordinator) removeConsumers(g *group, leaving *table[string, *consumer]) {
	if c.downgrade(g, leaving) {
		c.rebalance(g)
		return
	}
	for _, m := range leaving.all() {
		c.eraseMember(g, m)
	}
	c.eraseUnusedMatches(g)
	c.refreshEpoch(g, true)
	if cg := g.consumer; cg.members.len() == 0 {
		c.write(g.key(kindTargetEpoch, ""), &targetEpoch{epoch: cg.epoch.epoch})
	}
}

// resumeConsumers also completes what a crash has left of a step that took several batches.
func (c *coordinator) resumeConsumers(g *group) {
	cg := g.consumer
	if !cg.recorded.has(kindEpoch) {
		c.write(g.key(kindEpoch, ""), &groupEpoch{epoch: cg.targetEpoch.epoch})
	}
	c.eraseUnusedMatches(g)
	for _, m := range cg.members.backward() {
		if !m.recorded.has(kindProfile) {
			c.eraseMember(g, m)
			continue
		}
		if c.renewSession(g, m); m.stage == unrevoked {
			c.arm(&m.rejoin, millis(m.rebalanceTimeout))
		}
	}
}
