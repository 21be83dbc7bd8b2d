package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A classic rebalance waits for every member to join, tells them the new generation, and then waits for the leader's
// sync, which brings the assignments. Those are written, and every member's sync gets its own.

// newMemberPatience is how long a member that has never been in a generation may wait for one.
const newMemberPatience = 5 * time.Minute

func (c *coordinator) enter(cg *classicGroup, state classicState) {
	cg.state, cg.changedAt = state, c.shard.WallMillis()
}

func (c *coordinator) keepAlive(m *classicMember) { c.arm(&m.session, millis(m.sessionTimeout)) }

func (c *coordinator) onSilence(g *group, m *classicMember) {
	if !m.isNew && (m.joined || m.sync != nil) {
		c.keepAlive(m) // it is waiting for us
		return
	}
	c.logRemoval(g, m.id, "its session has expired")
	c.removeClassic(g, m)
	c.rebalance(g)
}

func (cg *classicGroup) rebalanceTimeout() time.Duration {
	longest := int32(0)
	for _, m := range cg.members.all() {
		longest = max(longest, m.rebalanceTimeout)
	}
	return millis(longest)
}

// rebalance follows any change of members. It starts a rebalance, or ends the wait for joins if nobody is missing.
func (c *coordinator) rebalance(g *group) {
	cg := g.classic
	switch cg.state {
	case empty:
		delay := c.settingsOf(g).InitialRebalanceDelay
		cg.gathering, cg.newcomers, cg.patience = true, false, cg.rebalanceTimeout()-delay
		c.enter(cg, preparing)
		c.arm(&cg.deadline, delay)
	case completing, stable:
		c.cancelSyncs(cg, kerr.RebalanceInProgress)
		c.enter(cg, preparing)
		c.arm(&cg.deadline, cg.rebalanceTimeout())
	}
	c.completeIfJoined(g)
}

func (c *coordinator) cancelSyncs(cg *classicGroup, code *kerr.Error) {
	for _, m := range cg.members.all() {
		setCounted(&m.unsynced, &cg.unsynced, false)
		if cg.state == completing {
			m.assignment = nil
			c.weighClassic(m)
		}
		if m.sync != nil {
			c.turnAway(&m.sync, code)
			c.keepAlive(m)
		}
	}
}

func (c *coordinator) completeIfJoined(g *group) {
	if cg := g.classic; cg.state == preparing && !cg.gathering && cg.joined == cg.members.len() && cg.invited.len() == 0 {
		c.completeJoins(g)
	}
}

func (c *coordinator) onDeadline(g *group) {
	switch cg := g.classic; {
	case cg.state != preparing:
		for _, m := range cg.members.backward() {
			if m.unsynced {
				c.logRemoval(g, m.id, "it has not asked for its assignment")
				c.removeClassic(g, m)
			}
		}
		c.rebalance(g)
	case cg.gathering && cg.newcomers && cg.patience > 0:
		delay := min(c.settingsOf(g).InitialRebalanceDelay, cg.patience)
		cg.newcomers, cg.patience = false, cg.patience-delay
		c.arm(&cg.deadline, delay)
	default:
		c.completeJoins(g)
	}
}

// completeJoins starts a generation of those who have joined, and of the static members.
func (c *coordinator) completeJoins(g *group) {
	cg := g.classic
	cg.gathering = false
	for _, m := range cg.members.backward() {
		if !m.joined && m.instanceID == nil {
			c.logRemoval(g, m.id, "it has not joined the rebalance")
			c.removeClassic(g, m)
		}
	}
	if cg.members.len() == 0 {
		c.disarm(&cg.deadline)
		cg.generation, cg.protocol = cg.generation+1, nil
		c.write(g.key(kindClassic, ""), cg.record(c.shard.WallMillis(), currentAssignment))
		return
	}
	if cg.joined == 0 { // only silent static members are left, until their sessions expire
		c.arm(&cg.deadline, max(cg.rebalanceTimeout(), time.Second))
		return
	}
	c.arm(&cg.deadline, cg.rebalanceTimeout())
	if !cg.leader.joined {
		cg.leader = cg.firstMember(func(m *classicMember) bool { return m.joined })
	}
	cg.generation, cg.protocol = cg.generation+1, new(cg.elect())
	c.enter(cg, completing)
	for _, m := range cg.members.all() {
		if call := c.unpark(&m.join); call != nil {
			call.Operation.(*Join).Response = cg.joinResponse(m, m == cg.leader)
			c.answer(call, nil)
		}
		m.isNew = false
		setCounted(&m.joined, &cg.joined, false)
		setCounted(&m.unsynced, &cg.unsynced, true)
		c.keepAlive(m)
	}
}

// elect returns the protocol, of those that all offer, that most members like best.
func (cg *classicGroup) elect() string {
	var votes tally
	for _, m := range cg.members.all() {
		if vote := cg.support.firstCommon(m.protocols); vote != nil {
			votes.add(vote.name, 1)
		}
	}
	return votes.winner()
}

func (cg *classicGroup) joinResponse(m *classicMember, withMembers bool) kmsg.JoinGroupResponse {
	response := kmsg.JoinGroupResponse{
		Generation: cg.generation, ProtocolType: new(cg.protocolType), Protocol: orNil(*cg.protocol), LeaderID: cg.leader.id, MemberID: m.id,
	}
	if withMembers {
		response.Members = make([]kmsg.JoinGroupResponseMember, 0, cg.members.len())
		for _, other := range cg.members.all() {
			response.Members = append(response.Members,
				kmsg.JoinGroupResponseMember{MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: cg.chosenBy(other).metadata})
		}
	}
	return response
}
