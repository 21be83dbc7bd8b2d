package group

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicState is where a classic group is in its cycle. Only empty and stable are ever written: a load goes
// back to the last of those, and members that have joined or left since then cause a new rebalance.
type classicState string

const (
	empty      classicState = "Empty"
	preparing  classicState = "PreparingRebalance"
	completing classicState = "CompletingRebalance"
	stable     classicState = "Stable"
)

// classicGroup is a group whose leader, a client, makes the assignments.
type classicGroup struct {
	state      classicState
	changedAt  int64
	generation int32
	// protocolType is "" if no member has ever joined, and protocol nil in an empty generation.
	protocolType string
	protocol     *string
	leader       *classicMember
	weight       int

	members table[string, *classicMember]
	static  map[string]*classicMember
	support support
	// invited have been given an id to join with.
	invited table[string, *invitation]
	// joined and unsynced count the members with those flags.
	joined, unsynced int

	// deadline ends the wait for joins, or for syncs.
	deadline timer
	// gathering is the first rebalance after empty. It goes on while newcomers arrive, for up to patience.
	gathering, newcomers bool
	patience             time.Duration
}

type invitation struct {
	timer
	weight int
}

type classicMember struct {
	id                               string
	instanceID                       *string
	clientID, clientHost             string
	sessionTimeout, rebalanceTimeout int32
	protocols                        []protocol
	assignment                       []byte
	weight                           int

	session timer
	// joined has asked to be in the next generation, even if it no longer waits in join. unsynced is in this one
	// and has not asked for its assignment. isNew has never been in any.
	joined, unsynced, isNew bool
	join, sync              *Call
}

func (c *coordinator) emptyRecord() *classicRecord {
	return &classicRecord{kmsg.GroupMetadataValue{CurrentStateTimestamp: c.shard.WallMillis()}}
}

// record describes the group as it is, but with assignments.
func (cg *classicGroup) record(at int64, assignment func(*classicMember) []byte) *classicRecord {
	r := &classicRecord{kmsg.GroupMetadataValue{
		ProtocolType: cg.protocolType, Generation: cg.generation, Protocol: cg.protocol, CurrentStateTimestamp: at,
		Members: make([]kmsg.GroupMetadataValueMember, 0, cg.members.len()),
	}}
	if cg.leader != nil {
		r.Leader = new(cg.leader.id)
	}
	for _, m := range cg.members.all() {
		r.Members = append(r.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.clientHost,
			RebalanceTimeoutMillis: m.rebalanceTimeout, SessionTimeoutMillis: m.sessionTimeout,
			Subscription: cg.chosenBy(m).metadata, Assignment: assignment(m),
		})
	}
	return r
}

func currentAssignment(m *classicMember) []byte { return m.assignment }

// chosenBy returns m's offer of the group's protocol. Amid a rebalance it may have none, and its favourite stands in.
func (cg *classicGroup) chosenBy(m *classicMember) *protocol {
	if chosen := findProtocol(m.protocols, orEmpty(cg.protocol)); chosen != nil {
		return chosen
	}
	return &m.protocols[0]
}

// applyClassic makes the group what r says. Members that it has already keep their timers, calls and other protocols.
func (c *coordinator) applyClassic(g *group, r *classicRecord) {
	if r == nil {
		c.dismissClassic(g)
		return
	}
	if g.classic == nil {
		c.newClassic(g)
	}
	cg := g.classic
	cg.generation, cg.protocol, cg.changedAt = r.Generation, r.Protocol, r.CurrentStateTimestamp
	c.setProtocolType(cg, r.ProtocolType)
	listed := make(map[string]*kmsg.GroupMetadataValueMember, len(r.Members))
	for i := range r.Members {
		listed[r.Members[i].MemberID] = &r.Members[i]
	}
	for id, m := range cg.members.backward() {
		if listed[id] == nil || !sameText(listed[id].InstanceID, m.instanceID) {
			c.removeClassic(g, m)
		}
	}
	for _, recorded := range r.Members {
		m := cg.members.get(recorded.MemberID)
		if m == nil {
			m = c.addClassic(g, recorded.MemberID, recorded.InstanceID)
		}
		m.clientID, m.clientHost, m.assignment = recorded.ClientID, recorded.ClientHost, bytes.Clone(recorded.Assignment)
		protocols := m.protocols
		if offered := findProtocol(protocols, *r.Protocol); offered == nil || !bytes.Equal(offered.metadata, recorded.Subscription) {
			protocols = []protocol{{*r.Protocol, bytes.Clone(recorded.Subscription)}}
		}
		c.updateClassic(g, m, protocols, recorded.SessionTimeoutMillis, recorded.RebalanceTimeoutMillis)
	}
	if leader := cg.members.get(orEmpty(r.Leader)); leader != nil {
		cg.leader = leader
	}
	if cg.state = stable; cg.members.len() == 0 {
		cg.state = empty
	}
}

func (c *coordinator) setProtocolType(cg *classicGroup, protocolType string) {
	cg.protocolType = protocolType
	c.weigh(&cg.weight, len(protocolType))
}

func (c *coordinator) newClassic(g *group) {
	g.classic = &classicGroup{state: empty, static: map[string]*classicMember{}}
	g.classic.deadline.fire = func() { c.onDeadline(g) }
}

// dismissClassic forgets the classic form of a group, if it has one.
func (c *coordinator) dismissClassic(g *group) {
	cg := g.classic
	if cg == nil {
		return
	}
	for _, m := range cg.members.backward() {
		c.removeClassic(g, m)
	}
	for id := range cg.invited.backward() {
		c.uninvite(cg, id)
	}
	c.disarm(&cg.deadline)
	c.weigh(&cg.weight, 0)
	g.classic = nil
}

// addClassic makes a member, which updateClassic must complete.
func (c *coordinator) addClassic(g *group, id string, instanceID *string) *classicMember {
	cg, m := g.classic, &classicMember{id: id, instanceID: instanceID}
	m.session.fire = func() { c.onSilence(g, m) }
	cg.members.put(id, m)
	if instanceID != nil {
		cg.static[*instanceID] = m
	}
	if cg.leader == nil {
		cg.leader = m
	}
	return m
}

func (c *coordinator) updateClassic(g *group, m *classicMember, protocols []protocol, sessionTimeout, rebalanceTimeout int32) {
	g.classic.support.add(protocols, 1)
	g.classic.support.add(m.protocols, -1)
	m.protocols, m.sessionTimeout, m.rebalanceTimeout = protocols, sessionTimeout, rebalanceTimeout
	c.weighClassic(m)
}

func (c *coordinator) weighClassic(m *classicMember) {
	c.weigh(&m.weight, memberBytes+len(m.id)+len(orEmpty(m.instanceID))+len(m.clientID)+protocolsWeight(m.protocols)+len(m.assignment))
}

func (c *coordinator) removeClassic(g *group, m *classicMember) {
	cg := g.classic
	c.turnAway(&m.join, kerr.UnknownMemberID)
	c.turnAway(&m.sync, kerr.UnknownMemberID)
	c.disarm(&m.session)
	c.weigh(&m.weight, 0)
	setCounted(&m.joined, &cg.joined, false)
	setCounted(&m.unsynced, &cg.unsynced, false)
	cg.support.add(m.protocols, -1)
	cg.members.remove(m.id)
	if m.instanceID != nil {
		delete(cg.static, *m.instanceID)
	}
	if cg.leader == m {
		cg.leader = cg.firstMember(func(*classicMember) bool { return true })
	}
}

func (cg *classicGroup) firstMember(test func(*classicMember) bool) *classicMember {
	for _, m := range cg.members.all() {
		if test(m) {
			return m
		}
	}
	return nil
}

// setCounted sets a flag, and keeps the count of those that are set.
func setCounted(flag *bool, count *int, to bool) {
	if to && !*flag {
		*count++
	} else if !to && *flag {
		*count--
	}
	*flag = to
}

// uninvite reports whether there was an invitation.
func (c *coordinator) uninvite(cg *classicGroup, id string) bool {
	invited := cg.invited.get(id)
	if invited != nil {
		c.disarm(&invited.timer)
		c.weigh(&invited.weight, 0)
		cg.invited.remove(id)
	}
	return invited != nil
}

// member returns the one that a request is from.
func (cg *classicGroup) member(id string, instanceID *string) (*classicMember, *kerr.Error) {
	m := cg.members.get(id)
	switch {
	case instanceID != nil && cg.static[*instanceID] == nil:
		return nil, kerr.UnknownMemberID
	case instanceID != nil && cg.static[*instanceID] != m:
		return nil, kerr.FencedInstanceID
	case m == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// memberAt is member for a request that names a generation.
func (cg *classicGroup) memberAt(generation int32, id string, instanceID *string) (*classicMember, *kerr.Error) {
	m, code := cg.member(id, instanceID)
	if code == nil && generation != cg.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, code
}

// subscribes returns the test for topics that members read. Consumers that cannot be understood may read any.
func (cg *classicGroup) subscribes() func(topic string) bool {
	consumers := cg.protocolType == consumerType
	topics := map[string]bool{}
	for _, m := range cg.members.all() {
		names, ok := cg.chosenBy(m).topics()
		if !ok || !consumers || cg.protocol == nil {
			return func(string) bool { return consumers }
		}
		for _, name := range names {
			topics[name] = true
		}
	}
	return func(topic string) bool { return topics[topic] }
}

func (c *coordinator) resumeClassic(g *group) {
	c.eraseConsumers(g)
	for _, m := range g.classic.members.all() {
		c.keepAlive(m)
	}
	if g.classic.members.len() > c.settingsOf(g).MaxSize {
		c.rebalance(g)
	}
}
