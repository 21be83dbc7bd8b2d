package group

import (
	"uuid"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

const (
	firstJoinWithInvitation = 4
	firstJoinWithSkipping   = 9
	// maxIDPrefix bounds the part of a member's id that is its client's or instance's.
	maxIDPrefix = 1024
)

// Join is a JoinGroup.
type Join struct {
	Request  kmsg.JoinGroupRequest
	Response kmsg.JoinGroupResponse

	protocols []protocol
}

// Messages makes Join an Exchange.
func (j *Join) Messages() (kmsg.Request, kmsg.Response) { return &j.Request, &j.Response }

// Refuse makes Join an Operation.
func (j *Join) Refuse(why *Refusal) { j.refuseAs("", why.Code) }

// refuseAs answers with an error that carries a member's id.
func (j *Join) refuseAs(memberID string, code *kerr.Error) *Refusal {
	j.Response = kmsg.JoinGroupResponse{ErrorCode: code.Code, Generation: -1, MemberID: memberID}
	return nil
}

func (j *Join) partition(partitions int32) int32 {
	return cluster.PartitionOf(j.Request.Group, partitions)
}

func (j *Join) run(c *coordinator, call *Call) *Refusal {
	q, config := &j.Request, c.node.GroupSettings(j.Request.Group)
	switch session := millis(q.SessionTimeoutMillis); {
	case q.Group == "":
		return j.refuseAs(q.MemberID, kerr.InvalidGroupID)
	case session < config.MinSessionTimeout || session > config.MaxSessionTimeout:
		return j.refuseAs(q.MemberID, kerr.InvalidSessionTimeout)
	case len(q.Protocols) > maxProtocols:
		return c.warn(cluster.Refuse(kerr.InvalidRequest, "A member of %.100q offers %d protocols; the limit is %d.", q.Group, len(q.Protocols), maxProtocols))
	}
	if j.protocols = protocolsOf(q); q.Version == 0 {
		q.RebalanceTimeoutMillis = q.SessionTimeoutMillis
	}
	g := c.groups.get(q.Group)
	if g != nil && g.classic == nil && !g.empty() {
		return j.joinConsumers(c, call, g)
	}
	if g == nil || g.classic == nil {
		if q.MemberID != "" {
			return j.refuseAs(q.MemberID, kerr.UnknownMemberID)
		}
		var why *Refusal
		if g, why = c.createClassic(q.Group); why != nil {
			return why
		}
	}
	return j.joinClassic(c, call, g)
}

// createClassic makes an empty classic group, in the place of an empty consumer group if there is one.
func (c *coordinator) createClassic(id string) (*group, *Refusal) {
	k, r := key{kind: kindClassic, group: id}, c.emptyRecord()
	if why := c.checkRecord(k, r); why != nil {
		return nil, why
	}
	if why := c.checkRoom(id, groupWeight(id)); why != nil {
		return nil, why
	}
	c.write(k, r)
	g := c.groups.get(id)
	c.eraseConsumers(g)
	return g, nil
}

func (j *Join) joinClassic(c *coordinator, call *Call, g *group) *Refusal {
	q, cg := &j.Request, g.classic
	known := cg.members.get(q.MemberID)
	if cg.isFullFor(known, c.settingsOf(g).MaxSize) {
		if known != nil {
			c.removeClassic(g, known)
		}
		c.uninvite(cg, q.MemberID)
		return plainly(kerr.GroupMaxSizeReached)
	}
	if q.ProtocolType == "" || cg.support.firstCommon(j.protocols) == nil || cg.state != empty && q.ProtocolType != cg.protocolType {
		return j.refuseAs(q.MemberID, kerr.InconsistentGroupProtocol)
	}
	if q.MemberID == "" && q.InstanceID != nil {
		known = cg.static[*q.InstanceID]
	}
	growth := protocolsWeight(j.protocols) + memberBytes + len(q.ProtocolType) + 2*len(call.ClientID) + 2*len(orEmpty(q.InstanceID))
	if known != nil {
		growth = protocolsWeight(j.protocols) - protocolsWeight(known.protocols)
	}
	if why := c.checkRoom(g.id, growth); why != nil {
		return why
	}

	switch {
	case q.MemberID == "" && known != nil:
		j.takeOver(c, call, g, known)
	case q.MemberID == "" && q.InstanceID == nil && q.Version >= firstJoinWithInvitation:
		return j.refuseAs(j.invite(c, call, g), kerr.MemberIDRequired)
	case q.MemberID == "":
		j.add(c, call, g, j.newID(c, call))
	case q.InstanceID == nil && c.uninvite(cg, q.MemberID):
		j.add(c, call, g, q.MemberID)
	default:
		return j.rejoin(c, call, g)
	}
	return nil
}

// isFullFor reports whether there is no place for m, which is nil for a new member.
func (cg *classicGroup) isFullFor(m *classicMember, limit int) bool {
	if cg.state == preparing {
		return cg.joined >= limit && (m == nil || !m.joined)
	}
	return cg.members.len() >= limit && m == nil
}

func (j *Join) newID(c *coordinator, call *Call) string {
	prefix := string(call.ClientID)
	if j.Request.InstanceID != nil {
		prefix = *j.Request.InstanceID
	}
	return prefix[:min(len(prefix), maxIDPrefix)] + "-" + uuid.UUID(c.randomID()).String()
}

// invite returns an id to join with, so that a client whose join times out does not leave a ghost each time.
func (j *Join) invite(c *coordinator, call *Call, g *group) string {
	id, invited := j.newID(c, call), new(invitation)
	invited.fire = func() {
		c.uninvite(g.classic, id)
		c.completeIfJoined(g)
	}
	g.classic.invited.put(id, invited)
	c.weigh(&invited.weight, memberBytes+len(id))
	c.arm(&invited.timer, millis(j.Request.SessionTimeoutMillis))
	return id
}

func (j *Join) add(c *coordinator, call *Call, g *group, id string) {
	m := c.addClassic(g, id, j.Request.InstanceID)
	m.clientID, m.clientHost, m.isNew = string(call.ClientID), call.ClientHost, true
	g.classic.newcomers = true
	c.setProtocolType(g.classic, j.Request.ProtocolType)
	c.arm(&m.session, newMemberPatience)
	j.awaitGeneration(c, call, g, m)
}

func (j *Join) update(c *coordinator, g *group, m *classicMember) {
	c.updateClassic(g, m, j.protocols, j.Request.SessionTimeoutMillis, j.Request.RebalanceTimeoutMillis)
}

func (j *Join) awaitGeneration(c *coordinator, call *Call, g *group, m *classicMember) {
	j.update(c, g, m)
	c.park(call, &m.join)
	setCounted(&m.joined, &g.classic.joined, true)
	c.rebalance(g)
}

// rejoin repeats the last answer to a member that has changed nothing. A leader's join asks for a rebalance.
func (j *Join) rejoin(c *coordinator, call *Call, g *group) *Refusal {
	cg := g.classic
	switch m, code := cg.member(j.Request.MemberID, j.Request.InstanceID); {
	case code != nil:
		return j.refuseAs(j.Request.MemberID, code)
	case cg.state == preparing, cg.state == stable && m == cg.leader, !sameProtocols(m.protocols, j.protocols):
		j.awaitGeneration(c, call, g, m)
	default:
		j.Response = cg.joinResponse(m, m == cg.leader)
	}
	return nil
}

// takeOver gives a static member's place to its new instance. A stable group goes on without a rebalance.
func (j *Join) takeOver(c *coordinator, call *Call, g *group, m *classicMember) {
	cg, formerLeader := g.classic, g.classic.leader.id
	c.turnAwayJoin(m, kerr.FencedInstanceID)
	c.turnAway(&m.sync, kerr.FencedInstanceID)
	cg.members.remove(m.id)
	m.id, m.isNew = j.newID(c, call), false
	cg.members.put(m.id, m)
	j.update(c, g, m)
	c.keepAlive(m)
	if cg.state != stable || cg.elect() != *cg.protocol {
		j.awaitGeneration(c, call, g, m)
		return
	}
	k, r := g.key(kindClassic, ""), cg.record(cg.changedAt, currentAssignment)
	if c.checkRecord(k, r) != nil {
		j.awaitGeneration(c, call, g, m)
		return
	}
	c.write(k, r)
	// A leader must not assign, for that would be ignored. One too old to be told so is led to think it follows.
	skips := m == cg.leader && j.Request.Version >= firstJoinWithSkipping
	if j.Response = cg.joinResponse(m, skips); skips {
		j.Response.SkipAssignment = true
	} else {
		j.Response.LeaderID = formerLeader
	}
}

// turnAwayJoin refuses m's parked join, if it has one, and tells the client the id that it has.
func (c *coordinator) turnAwayJoin(m *classicMember, code *kerr.Error) {
	if call := c.unpark(&m.join); call != nil {
		c.answer(call, call.Operation.(*Join).refuseAs(m.id, code))
	}
}
