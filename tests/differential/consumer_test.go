package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	leaveEpoch       = -1
	staticLeaveEpoch = -2
)

func (s *sequence) consumerGroupHeartbeat() {
	g, c := s.someClient(func(g *group, c *client) bool { return c.modern && g.mayUpgrade() })
	if c == nil {
		return
	}
	q := s.request[*kmsg.ConsumerGroupHeartbeatRequest](kmsg.ConsumerGroupHeartbeat)
	q.Group, q.MemberID, q.MemberEpoch, q.InstanceID = g.name, c.id, c.epoch, c.instance
	if g.has(c.id) && c.epoch != staticLeaveEpoch || c.id != "" && s.chance(15) {
		s.carryOn(g, c, q)
	} else {
		s.joinAnew(g, c, q)
	}
	s.spoil(12,
		func() { q.Group = s.pick("", absentGroup); q.MemberEpoch = max(1, q.MemberEpoch) },
		func() { q.MemberID, q.MemberEpoch = s.pick("", nobody), s.pick[int32](1, leaveEpoch) },
		func() { q.MemberEpoch = s.pick(-3, max(1, c.epoch-1), c.epoch+5) },
		func() { q.InstanceID = new("") },
		func() { q.RackID = new("") },
		func() { q.ServerAssignor = new("other") },
		func() { q.Version, q.SubscribedTopicRegex = 1, new("(") },
		func() { q.MemberEpoch, q.RebalanceTimeoutMillis = 0, -1 },
		func() { q.MemberEpoch, q.Topics = 0, nil },
		func() { q.MemberEpoch, q.SubscribedTopicNames = 0, nil })
	if r := s.send(q).(*kmsg.ConsumerGroupHeartbeatResponse); r.ErrorCode == 0 {
		c.id, c.epoch = *r.MemberID, r.MemberEpoch
		if r.Assignment != nil {
			c.assigned = mapped(r.Assignment.Topics, func(t kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic) kmsg.ConsumerGroupHeartbeatRequestTopic {
				return kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions}
			})
		}
	}
	s.observe(g)
}

func (s *sequence) fillHeartbeat(g *group, c *client, q *kmsg.ConsumerGroupHeartbeatRequest) {
	q.RebalanceTimeoutMillis, q.SubscribedTopicNames, q.RackID = longTimeout, c.topics, s.mostly(nil, new("rack"))
	q.ServerAssignor = new("range")
	if g.disjoint {
		q.ServerAssignor = s.pick(nil, new("uniform"))
	}
}

func (s *sequence) joinAnew(g *group, c *client, q *kmsg.ConsumerGroupHeartbeatRequest) {
	s.fillHeartbeat(g, c, q)
	// The id sorts before any that a broker makes up.
	q.MemberID, q.MemberEpoch, q.Topics = fmt.Sprintf("!%d-%d", c.slot, len(s.steps)), 0, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	if g.disjoint && s.chance(30) {
		q.MemberID = ""
	}
}

func (s *sequence) carryOn(g *group, c *client, q *kmsg.ConsumerGroupHeartbeatRequest) {
	q.Topics = s.pick(c.assigned, c.assigned, nil)
	s.spoil(45,
		func() { s.fillHeartbeat(g, c, q) },
		func() { s.subscribe(g, c); q.SubscribedTopicNames = c.topics },
		func() {
			s.joinAnew(g, c, q)
			if c.instance == nil || s.chance(50) {
				q.MemberID = c.id
			}
		},
		func() {
			if g.mayLeave(c) {
				q.MemberEpoch = leaveEpoch
			}
		},
		func() {
			if g.mayLeave(c) {
				q.MemberEpoch = s.pick[int32](leaveEpoch, staticLeaveEpoch)
			}
		})
}

// mayUpgrade is false while a newcomer may lack the last generation's protocol, on which Kafka's conversion fails.
func (g *group) mayUpgrade() bool {
	return g.kind != "classic" || !slices.ContainsFunc(g.clients, func(c *client) bool {
		return g.waitingSilently(c) || g.state == preparing && g.has(c.id) && len(c.joined.Protocols) < 2
	})
}
