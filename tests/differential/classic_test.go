package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
)

const firstStaticJoin = 5

func (s *sequence) someProtocols(c *client) []kmsg.JoinGroupRequestProtocol {
	subscription := kmsg.ConsumerMemberMetadata{Version: int16(s.IntN(4)), Topics: c.topics, Generation: -1, Rack: s.mostly(nil, new("rack"))}
	if c.joined != nil && s.chance(50) {
		subscription.OwnedPartitions = mapped(c.topics, func(name string) kmsg.ConsumerMemberMetadataOwnedPartition {
			return kmsg.ConsumerMemberMetadataOwnedPartition{Topic: name, Partitions: []int32{int32(c.slot)}}
		})
	}
	// All prefer the same, because Kafka breaks a tie by hash.
	return mapped(s.mostly([]string{"range", "sticky"}, []string{"range"}, []string{"sticky"}), func(name string) kmsg.JoinGroupRequestProtocol {
		return kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)}
	})
}

func (s *sequence) joinGroup() {
	g, c := s.someClient(func(g *group, c *client) bool {
		return !c.modern && (!g.waiting(c) || c.instance != nil && !g.waitingSilently(c) && s.chance(20))
	})
	if c == nil {
		return
	}
	q := s.request[*kmsg.JoinGroupRequest](kmsg.JoinGroup)
	q.Group, q.MemberID, q.InstanceID, q.Reason = g.name, c.id, c.instance, s.pick(nil, new("reason"))
	q.SessionTimeoutMillis, q.RebalanceTimeoutMillis = longTimeout, longTimeout
	if c.instance != nil {
		q.Version = max(q.Version, firstStaticJoin)
	}
	if restarted := c.instance != nil && (g.waiting(c) || s.chance(20)); restarted || !g.has(c.id) && s.chance(90) {
		q.MemberID = ""
	}
	silent := g.state == preparing && g.has(q.MemberID)
	if silent || g.has(c.id) && s.chance(60) {
		q.ProtocolType, q.Protocols = c.joined.ProtocolType, c.joined.Protocols
	} else {
		if s.chance(30) {
			s.subscribe(g, c)
		}
		q.ProtocolType, q.Protocols = "consumer", s.someProtocols(c)
		s.spoilJoin(g, q)
	}
	s.join(g, c, q, silent)
	if c.id == "" || g.has(c.id) || c.epoch != pendingEpoch {
		return
	}
	// A rebalance would wait for a member that has been given an id, so it joins or leaves at once.
	if q.MemberID, c.epoch = c.id, -1; s.chance(90) {
		s.join(g, c, q, false)
	} else {
		s.leave(g, kmsg.LeaveGroupRequestMember{MemberID: c.id})
	}
}

func (s *sequence) spoilJoin(g *group, q *kmsg.JoinGroupRequest) {
	s.spoil(20,
		func() { q.Group = "" },
		func() { q.SessionTimeoutMillis = s.pick[int32](-1, 5999, 1_800_001) },
		func() { q.ProtocolType = s.pick("", "connect") },
		func() { q.Protocols = nil },
		func() {
			q.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "other", Metadata: q.Protocols[0].Metadata}}
		},
		func() { q.Protocols[0].Metadata = []byte("?") },
		func() {
			if g.kind != "consumer" { // where it would be one member more
				q.MemberID = nobody
			}
		})
}

func (s *sequence) join(g *group, c *client, q *kmsg.JoinGroupRequest, silent bool) {
	if s.shutOutOf(q.Group) {
		s.send(q)
		return
	}
	p := &parked{client: c, member: q.MemberID, silent: silent}
	s.park(g, p, q)
	if slices.Contains(g.parked, p) || slices.Equal(harness.ErrorCodes(p.calls[1].reply), []int16{0}) {
		c.joined, g.resubscribed = q, g.state != completing
	}
}

// pendingEpoch marks a client that has been given an id to join with.
const pendingEpoch = -9

func (c *client) learnJoin(r *kmsg.JoinGroupResponse) {
	switch r.ErrorCode {
	case 0:
		c.id, c.epoch, c.protocol = r.MemberID, r.Generation, r.Protocol
	case kerr.MemberIDRequired.Code:
		c.id, c.epoch = r.MemberID, pendingEpoch
	}
}

// identity is how a request says who sends it.
type identity struct {
	member   string
	instance *string
	epoch    int32
}

func (c *client) identity() identity { return identity{c.id, c.instance, c.epoch} }

// someIdentity is c's, or slightly wrong.
func (s *sequence) someIdentity(g *group, c *client) identity {
	who := c.identity()
	s.spoil(25,
		func() { who.epoch += s.pick[int32](-1, 1) },
		func() { who.epoch = s.pick[int32](-1, 0) },
		func() { who.member = s.pick("", nobody) },
		func() { who.instance = s.pick(nil, new(nobody), s.pick(g.clients...).instance) })
	return who
}

func (s *sequence) syncGroup() {
	g, c := s.someClient(func(g *group, c *client) bool {
		return !g.waiting(c) && (!c.modern && g.has(c.id) && g.state != preparing || s.chance(10))
	})
	if c == nil {
		return
	}
	q := s.request[*kmsg.SyncGroupRequest](kmsg.SyncGroup)
	q.Group, q.ProtocolType, q.Protocol = g.name, new("consumer"), new("range")
	if c.joined != nil && c.protocol != nil {
		q.ProtocolType, q.Protocol = &c.joined.ProtocolType, c.protocol
	}
	if g.state == completing && g.has(c.id) && c != g.leader && !s.shutOutOf(g.name) {
		q.MemberID, q.InstanceID, q.Generation = c.id, c.instance, c.epoch
		s.park(g, &parked{client: c, member: c.id, silent: true}, q)
		return
	}
	who := s.someIdentity(g, c)
	q.MemberID, q.InstanceID, q.Generation = who.member, who.instance, who.epoch
	for _, member := range g.clients {
		assignment := kmsg.ConsumerMemberAssignment{Version: int16(s.IntN(4)), Topics: mapped(member.topics, func(name string) kmsg.ConsumerMemberAssignmentTopic {
			return kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: []int32{int32(member.slot)}}
		})}
		if s.chance(90) {
			q.GroupAssignment = append(q.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.id, MemberAssignment: assignment.AppendTo(nil)})
		}
	}
	s.spoil(12,
		func() { q.Group = s.pick("", absentGroup) },
		func() { q.ProtocolType = s.pick(nil, new("other")) },
		func() { q.Protocol = s.pick(nil, new("other")) })
	s.send(q)
	s.observe(g)
}

func (s *sequence) heartbeat() {
	g, c := s.someClient(func(g *group, c *client) bool { return !c.modern && g.has(c.id) || s.chance(10) })
	if c == nil {
		return
	}
	q, who := s.request[*kmsg.HeartbeatRequest](kmsg.Heartbeat), s.someIdentity(g, c)
	q.Group, q.MemberID, q.InstanceID, q.Generation = s.mostly(g.name, "", absentGroup), who.member, who.instance, who.epoch
	s.send(q)
}

func (s *sequence) leaveGroup() {
	g, c := s.someClient(func(g *group, c *client) bool {
		return g.mayLeave(c) && !g.waitingSilently(c) && (!c.modern && g.has(c.id) || s.chance(20))
	})
	if c == nil {
		return
	}
	leaving := []kmsg.LeaveGroupRequestMember{{MemberID: s.pick(c.id, c.id, c.id, "", nobody), InstanceID: s.mostly(c.instance, nil, new(nobody))}}
	leaving = append(leaving, s.mostly(nil, leaving, []kmsg.LeaveGroupRequestMember{{MemberID: nobody, Reason: new("reason")}})...)
	s.leave(g, leaving...)
}

func (s *sequence) leave(g *group, members ...kmsg.LeaveGroupRequestMember) {
	q := s.request[*kmsg.LeaveGroupRequest](kmsg.LeaveGroup)
	q.Group, q.MemberID, q.Members = g.name, members[0].MemberID, members
	if len(members) > 1 {
		s.spoil(30, func() { q.Group = s.pick("", absentGroup) }, func() { q.Members = nil })
	}
	s.send(q)
	s.observe(g)
}
