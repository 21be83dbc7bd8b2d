package load

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The Java consumer's session time-out, and a rebalance time-out that is no shorter.
const sessionMillis, rebalanceMillis = 45_000, 60_000

// group speaks the classic protocol. Its members react at once: from the start of a rebalance they send
// heartbeats without a pause, so each learns of it as soon as the coordinator will tell.
type group struct {
	engine  *engine
	name    string
	members []*member
	byID    map[string]*member
	// shares are assignments that cover the topic once. They go round the members with the generations.
	shares [][]byte

	// Of the rebalance in progress:
	whole      int32 // the generation whose leader saw every member, or null
	unassigned int
	finished   time.Duration
}

type member struct {
	*caller
	group        *group
	number       int
	id           string
	generation   int32
	subscription []byte
}

func newGroup(e *engine, name string) *group {
	g := &group{engine: e, name: name, byID: map[string]*member{}}
	s := e.scenario
	for i := range s.Members {
		share := kmsg.ConsumerMemberAssignmentTopic{Topic: e.topic.name}
		for p := i; p < s.Partitions; p += s.Members {
			share.Partitions = append(share.Partitions, int32(p))
		}
		g.shares = append(g.shares, (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{share}}).AppendTo(nil))
	}
	return g
}

func (g *group) share(m *member, generation int32) []byte {
	return g.shares[(m.number+int(uint32(generation)))%len(g.shares)]
}

// grow returns once the group has so many members, each with its assignment.
func (g *group) grow(size int, coordinator string) error {
	old := len(g.members)
	for len(g.members) < size {
		c, err := g.engine.connectCaller(coordinator)
		if err != nil {
			return err
		}
		g.members = append(g.members, &member{caller: c, group: g, number: len(g.members), generation: null})
	}
	if size == old {
		return nil
	}
	return g.rebalance(g.members[old:]...)
}

// rebalance has some members join with a new subscription, and returns once all have their assignments.
func (g *group) rebalance(movers ...*member) error {
	e := g.engine
	g.whole, g.unassigned = null, len(g.members)
	start := e.now()
	for _, m := range movers {
		news := binary.BigEndian.AppendUint64(nil, uint64(start)+uint64(m.number))
		m.subscription = (&kmsg.ConsumerMemberMetadata{Topics: []string{e.topic.name}, UserData: news}).AppendTo(nil)
		if err := m.join(); err != nil {
			return m.blame(err)
		}
	}
	for _, m := range g.members {
		if m.unanswered() == 0 {
			if err := m.heartbeat(); err != nil {
				return m.blame(err)
			}
		}
	}
	if err := e.runUntil(start+e.options.Timeout, func() bool { return g.unassigned == 0 }); err != nil {
		return err
	}
	if g.unassigned > 0 {
		return fmt.Errorf("%d members of %d have no assignment after %s", g.unassigned, len(g.members), e.options.Timeout)
	}
	e.meter.operated(start, g.finished)
	return nil
}

// unlessRebalancing goes on with next after a success, and joins again if the coordinator asks for that.
func (m *member) unlessRebalancing(api kmsg.Key, code int16, next func() error) error {
	switch code {
	case 0:
		return next()
	case kerr.RebalanceInProgress.Code:
		return m.join()
	}
	return fmt.Errorf("%s of member %d: %w", api.Name(), m.number, kerr.ErrorForCode(code))
}

func (m *member) heartbeat() error {
	request := &kmsg.HeartbeatRequest{Version: heartbeatVersion, Group: m.group.name, Generation: m.generation, MemberID: m.id}
	return m.call(request, func(reply *kmsg.HeartbeatResponse, _ time.Duration) error {
		return m.unlessRebalancing(kmsg.Heartbeat, reply.ErrorCode, m.heartbeat)
	})
}

func (m *member) join() error {
	request := &kmsg.JoinGroupRequest{
		Version: joinGroupVersion, Group: m.group.name, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: rebalanceMillis,
		MemberID: m.id, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "rotating", Metadata: m.subscription}},
	}
	return m.call(request, func(reply *kmsg.JoinGroupResponse, _ time.Duration) error {
		if m.id == "" && reply.MemberID != "" {
			m.id, m.group.byID[reply.MemberID] = reply.MemberID, m
			if reply.ErrorCode == kerr.MemberIDRequired.Code {
				return m.join()
			}
		}
		return m.unlessRebalancing(kmsg.JoinGroup, reply.ErrorCode, func() error { return m.sync(reply) })
	})
}

func (m *member) sync(joined *kmsg.JoinGroupResponse) (err error) {
	g := m.group
	if joined.Generation <= m.generation {
		return fmt.Errorf("%w: member %d went from generation %d to %d", ErrVerification, m.number, m.generation, joined.Generation)
	}
	m.generation = joined.Generation
	request := &kmsg.SyncGroupRequest{Version: syncGroupVersion, Group: g.name, Generation: m.generation, MemberID: m.id}
	if joined.LeaderID == m.id {
		if request.GroupAssignment, err = g.assign(joined); err != nil {
			return err
		}
	}
	return m.call(request, func(reply *kmsg.SyncGroupResponse, now time.Duration) error {
		return m.unlessRebalancing(kmsg.SyncGroup, reply.ErrorCode, func() error { return m.take(reply.MemberAssignment, now) })
	})
}

// assign is the leader's part.
func (g *group) assign(joined *kmsg.JoinGroupResponse) (assignments []kmsg.SyncGroupRequestGroupAssignment, err error) {
	listed := make([]bool, len(g.members))
	for _, other := range joined.Members {
		m := g.byID[other.MemberID]
		if m == nil || listed[m.number] || !bytes.Equal(other.ProtocolMetadata, m.subscription) {
			return nil, fmt.Errorf("%w: the leader was sent member %q twice, or not as it had joined", ErrVerification, other.MemberID)
		}
		listed[m.number] = true
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: g.share(m, joined.Generation)})
	}
	if !slices.Contains(listed, false) {
		g.whole = joined.Generation
	}
	return assignments, nil
}

func (m *member) take(assignment []byte, now time.Duration) error {
	g := m.group
	if !bytes.Equal(assignment, g.share(m, m.generation)) {
		return fmt.Errorf("%w: member %d did not get what the leader assigned it in generation %d", ErrVerification, m.number, m.generation)
	}
	if m.generation != g.whole {
		return m.heartbeat() // others are still joining
	}
	g.unassigned, g.finished = g.unassigned-1, now
	return nil
}

// leave empties the group, so that it can be deleted.
func (g *group) leave() error {
	request := &kmsg.LeaveGroupRequest{Group: g.name}
	for id := range g.byID {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: id})
	}
	c := g.engine.cluster
	ctx, cancel := c.uninterrupted(g.engine.ctx)
	defer cancel()
	_, err := request.RequestWith(ctx, c.client)
	return err
}

// measureRebalances forms a group, whose members then take turns to change their subscription.
func (e *engine) measureRebalances() (err error) {
	coordinators, err := e.cluster.nameGroups(e.ctx, 1)
	if err != nil {
		return err
	}
	g := newGroup(e, e.cluster.groups[0])
	defer func() { err = cmp.Or(err, g.leave()) }()
	// A coordinator renews its initial delay for as long as members arrive, so the first comes alone.
	for _, size := range []int{1, e.scenario.Members} {
		if err := g.grow(size, coordinators[0]); err != nil {
			return err
		}
	}
	turn := 0
	return e.repeat(func(time.Duration) error {
		turn++
		return g.rebalance(g.members[turn%len(g.members)])
	})
}
