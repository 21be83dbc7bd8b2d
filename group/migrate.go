package group

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// convert is a classic member as a consumer group will have it.
type convert struct {
	id       string
	profile  profile
	assigned partitions
}

// becomeConsumers makes a consumer group for the member that k names: a new one, or one of a classic group's members.
// If that member would be refused, for objection or another reason, nothing changes.
func (c *coordinator) becomeConsumers(k key, joiner *profile, objection *Refusal) *Refusal {
	g, epoch := c.groups.get(k.group), int32(firstEpoch)
	var converts []convert
	if g != nil && !g.empty() {
		var why *Refusal
		if converts, why = c.planUpgrade(g); why != nil {
			return why
		}
		epoch, objection = max(epoch, g.classic.generation), cmp.Or(c.checkPlace(g, k.name, joiner.instanceID), objection)
	}
	if why := cmp.Or(objection, c.checkProfile(nil, k, nil, joiner)); why != nil {
		return why
	}
	c.write(key{kind: kindTargetEpoch, group: k.group}, &targetEpoch{epoch: epoch})
	g = c.groups.get(k.group)
	for _, m := range converts {
		c.writeMember(g, m.id, &m.profile, &target{m.assigned}, &progress{epoch, epoch, settled, m.assigned.since(epoch), nil})
		c.renewSession(g, g.consumer.members.get(m.id))
		c.turnAwayJoin(g.classic.members.get(m.id), kerr.RebalanceInProgress)
		c.turnAway(&g.classic.members.get(m.id).sync, kerr.RebalanceInProgress)
	}
	c.write(g.key(kindEpoch, ""), &groupEpoch{epoch, c.hashTopics(g.consumer)})
	if g.classic != nil {
		c.write(g.key(kindClassic, ""), nil)
	}
	return nil
}

func (c *coordinator) planUpgrade(g *group) ([]convert, *Refusal) {
	cannot := func(reason string) ([]convert, *Refusal) {
		return nil, cluster.Refuse(kerr.GroupIDNotFound, "The classic group %.100q cannot become a consumer group: %s.", g.id, reason)
	}
	cg := g.classic
	switch config := c.settingsOf(g); {
	case !config.Upgrade:
		return cannot("group.consumer.migration.policy forbids it while it has members")
	case cg.protocolType != consumerType:
		return cannot("its members are not consumers")
	case cg.members.len() > config.ConsumerMaxSize:
		return cannot("it has more members than group.consumer.max.size")
	}
	var converts []convert
	growth := 0
	for _, m := range cg.members.all() {
		var assignment kmsg.ConsumerMemberAssignment
		subscription := cg.chosenBy(m).subscription()
		if subscription == nil || len(m.assignment) > 0 && (assignment.ReadFrom(m.assignment) != nil || assignment.Version < 0) {
			return cannot("a member's subscription or assignment is malformed")
		}
		if len(assignment.UserData) > 0 {
			return cannot("its assignor passes data of its own, which would be lost")
		}
		converted := convert{id: m.id, profile: profile{
			instanceID: m.instanceID, rackID: orNil(orEmpty(subscription.Rack)), clientID: m.clientID, clientHost: m.clientHost,
			topics: sortedSet(subscription.Topics), rebalanceTimeout: m.rebalanceTimeout, sessionTimeout: m.sessionTimeout, protocols: m.protocols,
		}}
		for _, given := range assignment.Topics {
			if t := c.image().ByName(given.Topic); t != nil {
				for _, index := range given.Partitions {
					converted.assigned = append(converted.assigned, holding{topicPartition: topicPartition{t.ID, index}})
				}
			}
		}
		converted.assigned = slices.Clone(converted.assigned.sorted())
		if why := cmp.Or(c.checkRecord(g.key(kindProfile, m.id), &converted.profile),
			c.checkRecord(g.key(kindProgress, m.id), &progress{assigned: converted.assigned})); why != nil {
			return nil, why
		}
		growth += converted.profile.weight(g.id, m.id) + 2*partitionBytes*len(converted.assigned) - m.weight
		converts = append(converts, converted)
	}
	return converts, c.checkRoom(g.id, growth)
}

// mayDowngrade reports whether a group may become classic with this many members, of which classic speak that protocol.
func (c *coordinator) mayDowngrade(g *group, members, classic int) bool {
	return members == classic && members > 0 && c.settingsOf(g).Downgrade && members <= c.settingsOf(g).MaxSize
}

// downgrade makes g a stable classic group of the members that are not leaving, if it can.
func (c *coordinator) downgrade(g *group, leaving *table[string, *consumer]) bool {
	from := g.consumer
	classic := from.support.members
	for _, m := range leaving.all() {
		if m.classic() {
			classic--
		}
	}
	if !c.mayDowngrade(g, from.members.len()-leaving.len(), classic) {
		return false
	}
	c.newClassic(g)
	cg := g.classic
	for id, m := range from.members.all() {
		if leaving.get(id) == nil {
			converted := c.addClassic(g, id, m.instanceID)
			converted.clientID, converted.clientHost = m.clientID, m.clientHost
			c.updateClassic(g, converted, m.protocols, m.sessionTimeout, m.rebalanceTimeout)
		}
	}
	cg.protocolType, cg.generation, cg.protocol = consumerType, from.epoch.epoch, new(cg.elect())
	k, r := g.key(kindClassic, ""), cg.record(c.shard.WallMillis(), func(m *classicMember) []byte {
		return cg.chosenBy(m).assignment(from.members.get(m.id).target.partitions, c.image())
	})
	if c.checkRecord(k, r) != nil {
		c.dismissClassic(g)
		return false
	}
	c.write(k, r)
	c.resumeClassic(g)
	return true
}
