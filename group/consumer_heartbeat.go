package group

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// The epochs with which a member joins, leaves, and leaves its partitions to the next instance of its name.
const (
	joiningEpoch = 0
	leavingEpoch = -1
	pausingEpoch = -2
)

const firstHeartbeatWithOwnID = 1

// ConsumerHeartbeat is a ConsumerGroupHeartbeat.
type ConsumerHeartbeat struct {
	Request  kmsg.ConsumerGroupHeartbeatRequest
	Response kmsg.ConsumerGroupHeartbeatResponse

	badRegex *Refusal
}

// Messages makes ConsumerHeartbeat an Exchange.
func (h *ConsumerHeartbeat) Messages() (kmsg.Request, kmsg.Response) { return &h.Request, &h.Response }

// Refuse makes ConsumerHeartbeat an Operation.
func (h *ConsumerHeartbeat) Refuse(why *Refusal) {
	h.Response = kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: why.Code.Code, ErrorMessage: &why.Message}
}

// HasRegex reports whether CheckRegex must run before the operation is submitted.
func (h *ConsumerHeartbeat) HasRegex() bool { return orEmpty(h.Request.SubscribedTopicRegex) != "" }

// CheckRegex can take too long for a shard.
func (h *ConsumerHeartbeat) CheckRegex() {
	_, h.badRegex = CompileRegex(*h.Request.SubscribedTopicRegex)
}

func (h *ConsumerHeartbeat) partition(partitions int32) int32 {
	return cluster.PartitionOf(h.Request.Group, partitions)
}

func blank(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }

func (h *ConsumerHeartbeat) check(c *coordinator) *Refusal {
	q, config := &h.Request, &c.node.Settings.Group
	joins := q.MemberEpoch == joiningEpoch
	var problem string
	switch {
	case !config.ConsumerProtocol:
		return protocolDisabled()
	case blank(&q.MemberID) && (q.Version >= firstHeartbeatWithOwnID || q.MemberEpoch > 0 || q.MemberEpoch == leavingEpoch):
		problem = "The member id is empty."
	case blank(&q.Group):
		problem = "The group id is empty."
	case blank(q.InstanceID):
		problem = "The instance id is empty."
	case blank(q.RackID):
		problem = "The rack id is empty."
	case joins && q.RebalanceTimeoutMillis == -1:
		problem = "A member that joins must give its rebalance timeout."
	case joins && (q.Topics == nil || len(q.Topics) > 0):
		problem = "A member that joins must give an empty list of partitions."
	case joins && q.SubscribedTopicNames == nil && q.SubscribedTopicRegex == nil:
		problem = "A member that joins must give topics or a regular expression."
	case q.MemberEpoch == pausingEpoch && q.InstanceID == nil:
		problem = "Only a member with an instance id may leave with epoch -2."
	case q.MemberEpoch < pausingEpoch:
		return cluster.Refuse(kerr.InvalidRequest, "The member epoch %d is below -2.", q.MemberEpoch)
	case q.ServerAssignor != nil && !slices.Contains(config.Assignors, *q.ServerAssignor):
		return cluster.Refuse(kerr.UnsupportedAssignor, "The assignor %.100q is not one of %s.", *q.ServerAssignor, strings.Join(config.Assignors, ", "))
	default:
		return nil
	}
	return &Refusal{Code: kerr.InvalidRequest, Message: problem}
}

func protocolDisabled() *Refusal {
	return cluster.Refuse(kerr.UnsupportedVersion, `group.coordinator.rebalance.protocols does not have "consumer".`)
}

func (h *ConsumerHeartbeat) run(c *coordinator, call *Call) *Refusal {
	if why := h.check(c); why != nil {
		return why
	}
	q, g := &h.Request, c.groups.get(h.Request.Group)
	id := q.MemberID
	if id == "" {
		id = c.newConsumerID()
	}
	switch {
	case q.MemberEpoch == joiningEpoch && (g == nil || g.classic != nil):
		next := h.profileAfter(nil, call)
		if why := c.becomeConsumers(key{kind: kindProfile, group: q.Group, name: id}, &next, h.badRegex); why != nil {
			return why
		}
		g = c.groups.get(q.Group)
	case g == nil:
		return groupNotFound(q.Group)
	case g.classic != nil:
		return notOfType(q.Group, "consumer")
	case q.MemberEpoch < joiningEpoch:
		return h.leave(c, g)
	}

	m, replaces, why := h.sender(c, g, id)
	if why != nil {
		return why
	}
	next := h.profileAfter(m, call)
	if why = cmp.Or(h.badRegex, c.checkProfile(g.consumer, g.key(kindProfile, id), m, &next)); why != nil {
		return why
	}
	if m != nil && m.classic() {
		c.disarm(&m.rejoin, &m.sync)
	}
	if next.regex != "" {
		g.consumer.subscriber = call.Permit.Caller
	}
	m, resubscribed := c.admit(g, id, m, replaces, &next)
	c.renewSession(g, m)
	return c.retarget(g, call, func() *Refusal { return h.respond(c, g, m, resubscribed) })
}

// sender returns the member that the request is from, or nil for a new one, or the static member that it replaces.
func (h *ConsumerHeartbeat) sender(c *coordinator, g *group, id string) (m *consumer, replaces bool, why *Refusal) {
	q := &h.Request
	if why = c.checkPlace(g, id, q.InstanceID); why != nil {
		return nil, false, why
	}
	if q.MemberEpoch != joiningEpoch {
		if m, why = g.member(id, q.InstanceID); why != nil {
			return nil, false, why
		}
		// A member that has missed the reply with its new epoch may go on, if it holds nothing that it should not.
		missedReply := q.MemberEpoch < m.epoch && q.MemberEpoch == m.previousEpoch && claim(q.Topics).within(m.assigned)
		if q.MemberEpoch != m.epoch && !missedReply {
			why = cluster.Refuse(kerr.FencedMemberEpoch, "The member has epoch %d, not %d: it must give up its partitions and join again.", m.epoch, q.MemberEpoch)
		}
		return m, false, why
	}
	if q.InstanceID == nil || g.consumer.static[*q.InstanceID] == nil {
		return g.consumer.members.get(id), false, nil
	}
	if m = g.consumer.static[*q.InstanceID]; m.epoch != pausingEpoch && !m.classic() {
		why = cluster.Refuse(kerr.UnreleasedInstanceID, "Instance %.100q is still member %.100q, which has not left.", *q.InstanceID, m.id)
	}
	return m, true, why
}

// profileAfter returns that of m, which may be nil, with what the request changes.
func (h *ConsumerHeartbeat) profileAfter(m *consumer, call *Call) profile {
	q, p := &h.Request, profileOf(m)
	p.instanceID, p.rackID, p.assignor = cmp.Or(q.InstanceID, p.instanceID), cmp.Or(q.RackID, p.rackID), cmp.Or(q.ServerAssignor, p.assignor)
	p.clientID, p.clientHost, p.sessionTimeout, p.protocols = string(call.ClientID), call.ClientHost, 0, nil
	if q.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = q.RebalanceTimeoutMillis
	}
	if q.SubscribedTopicNames != nil {
		q.SubscribedTopicNames = sortedSet(q.SubscribedTopicNames)
		p.topics = q.SubscribedTopicNames
	}
	if q.SubscribedTopicRegex != nil {
		p.regex = *q.SubscribedTopicRegex
	}
	return p
}

func (h *ConsumerHeartbeat) respond(c *coordinator, g *group, m *consumer, resubscribed bool) *Refusal {
	q, before := &h.Request, m.assigned
	if g.consumer == nil || g.consumer.members.get(m.id) != m {
		return cluster.Refuse(kerr.UnknownMemberID, "Member %.100q has just been removed.", m.id)
	}
	if e := g.consumer.expressions.get(m.regex); e != nil && e.matches == nil && e.refusal != nil {
		return e.refusal
	}
	// A limit costs those who asked for more their place. The other members keep what they have.
	if why := c.obstacle(g.consumer); why != nil && m.unplaced {
		c.removeConsumer(g, m)
		return why
	}
	if why := c.reconcile(g, m, q.Topics, resubscribed); why != nil {
		return why
	}
	h.Response = kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: new(m.id), MemberEpoch: m.epoch, HeartbeatIntervalMillis: int32(c.settingsOf(g).ConsumerHeartbeatInterval.Milliseconds()),
	}
	// A client sends everything after an error, when it may have missed an assignment.
	sentAll := q.RebalanceTimeoutMillis != -1 && (q.SubscribedTopicNames != nil || q.SubscribedTopicRegex != nil) && q.Topics != nil
	if sentAll || !slices.Equal(before, m.assigned) {
		h.Response.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for run := range m.assigned.byTopic() {
			h.Response.Assignment.Topics = append(h.Response.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: run[0].topic, Partitions: run.indexes()})
		}
	}
	return nil
}

func (h *ConsumerHeartbeat) leave(c *coordinator, g *group) *Refusal {
	q := &h.Request
	m, why := g.member(q.MemberID, q.InstanceID)
	if why != nil {
		return why
	}
	h.Response = kmsg.ConsumerGroupHeartbeatResponse{MemberID: &q.MemberID, MemberEpoch: q.MemberEpoch}
	if q.MemberEpoch == leavingEpoch {
		c.removeConsumer(g, m)
		return nil
	}
	c.disarm(&m.rejoin)
	c.write(g.key(kindProgress, m.id), &progress{pausingEpoch, m.previousEpoch, m.stage, m.assigned.since(joiningEpoch), nil})
	return nil
}
