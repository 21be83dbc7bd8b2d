package group

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// In a consumer group, a classic member's generation is its own epoch. Its join is a step of reconciliation and is
// answered at once, without a leader; its sync fetches the result; its heartbeat says when to take the next step.

func (j *Join) joinConsumers(c *coordinator, call *Call, g *group) *Refusal {
	q, cg := &j.Request, g.consumer
	if config := c.settingsOf(g); !config.Upgrade && !config.Downgrade {
		return plainly(kerr.InconsistentGroupProtocol)
	}
	id := q.MemberID
	if id == "" {
		id = c.newConsumerID()
	}
	if why := c.checkPlace(g, id, q.InstanceID); why != nil {
		return why
	}
	if q.ProtocolType != consumerType || cg.support.firstCommon(j.protocols) == nil {
		return plainly(kerr.InconsistentGroupProtocol)
	}
	m, replaces := cg.members.get(id), false
	switch {
	case q.MemberID == "" && q.InstanceID == nil && q.Version >= firstJoinWithInvitation:
		return j.refuseAs(id, kerr.MemberIDRequired)
	case q.MemberID == "" && q.InstanceID != nil:
		m = cg.static[*q.InstanceID]
		replaces = m != nil
	case q.InstanceID != nil:
		if _, why := g.member(id, q.InstanceID); why != nil {
			return why
		}
	}
	subscription := j.protocols[0].subscription()
	if subscription == nil {
		return plainly(kerr.InconsistentGroupProtocol)
	}
	next := j.profileAfter(m, call, subscription)
	if why := c.checkProfile(cg, g.key(kindProfile, id), m, &next); why != nil {
		return why
	}
	wasLastConsumer := m != nil && q.InstanceID != nil && !m.classic() && c.mayDowngrade(g, cg.members.len(), cg.support.members+1)
	m, resubscribed := c.admit(g, id, m, replaces, &next)
	c.renewSession(g, m)
	c.disarm(&m.rejoin)
	c.arm(&m.sync, millis(m.rebalanceTimeout))

	step := func() *Refusal { return c.reconcile(g, m, c.claimIn(subscription), resubscribed) }
	var why *Refusal
	if !wasLastConsumer {
		why = c.retarget(g, nil, step)
	} else if cg.targetEpoch.epoch == cg.epoch.epoch {
		why = step()
	}
	j.Response = kmsg.JoinGroupResponse{Generation: m.epoch, ProtocolType: new(consumerType), Protocol: orNil(j.protocols[0].name), MemberID: id}
	if wasLastConsumer {
		// Each member is given its target, which is safe only if none has yet to give up a part of another's.
		unsettled := cg.state() != string(stable)
		if c.downgrade(g, new(table[string, *consumer])) && unsettled {
			c.rebalance(g)
		}
	}
	return why
}

func (j *Join) profileAfter(m *consumer, call *Call, subscription *kmsg.ConsumerMemberMetadata) profile {
	q, p := &j.Request, profileOf(m)
	p.instanceID, p.rackID = cmp.Or(q.InstanceID, p.instanceID), cmp.Or(orNil(orEmpty(subscription.Rack)), p.rackID)
	p.clientID, p.clientHost, p.topics, p.regex = string(call.ClientID), call.ClientHost, sortedSet(subscription.Topics), ""
	p.sessionTimeout, p.protocols = q.SessionTimeoutMillis, j.protocols
	if q.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = q.RebalanceTimeoutMillis
	}
	return p
}

func (c *coordinator) claimIn(subscription *kmsg.ConsumerMemberMetadata) claim {
	owned := claim{}
	for _, held := range subscription.OwnedPartitions {
		if t := c.image().ByName(held.Topic); t != nil {
			owned = append(owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.ID, Partitions: held.Partitions})
		}
	}
	return owned
}

// classicMemberAt returns the classic member of a consumer group that a request is from.
func (g *group) classicMemberAt(generation int32, id string, instanceID *string) (*consumer, *kerr.Error) {
	switch m, why := g.member(id, instanceID); {
	case why != nil:
		return nil, why.Code
	case !m.classic():
		return nil, kerr.UnknownMemberID
	case m.epoch != generation:
		return nil, kerr.IllegalGeneration
	default:
		return m, nil
	}
}

func (c *coordinator) askToRejoin(m *consumer) *kerr.Error {
	if !m.rejoin.Armed() {
		c.arm(&m.rejoin, millis(m.rebalanceTimeout))
	}
	return kerr.RebalanceInProgress
}

func (s *Sync) syncConsumer(c *coordinator, g *group) *kerr.Error {
	q := &s.Request
	m, code := g.classicMemberAt(q.Generation, q.MemberID, q.InstanceID)
	switch {
	case code != nil:
		return code
	case s.contradicts(consumerType, &m.protocols[0].name):
		return kerr.InconsistentGroupProtocol
	case m.epoch < g.consumer.targetEpoch.epoch && m.stage != unrevoked:
		return c.askToRejoin(m)
	}
	c.disarm(&m.sync)
	c.renewSession(g, m)
	s.Response = kmsg.SyncGroupResponse{
		ProtocolType: q.ProtocolType, Protocol: q.Protocol, MemberAssignment: m.protocols[0].assignment(m.assigned, c.image()),
	}
	return nil
}

func (h *Heartbeat) fromConsumer(c *coordinator, g *group) *kerr.Error {
	q, cg := &h.Request, g.consumer
	m, code := g.classicMemberAt(q.Generation, q.MemberID, q.InstanceID)
	if code != nil {
		return code
	}
	c.renewSession(g, m)
	if c.phase == leading && cg.support.members == cg.members.len() { // no consumer's heartbeat will do it
		c.refreshEpoch(g, false)
		_ = c.retarget(g, nil, func() *Refusal { return nil })
	}
	if m.epoch < cg.targetEpoch.epoch || m.stage == unrevoked || m.stage == unreleased && !cg.awaitsRelease(m) {
		return c.askToRejoin(m)
	}
	return nil
}
