package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// sessionTimeout is that of the consumer protocol. A cluster's is short, since it has more ghosts to wait for.
func (s *scenario) sessionTimeout() time.Duration {
	if s.clustered {
		return 10 * time.Second
	}
	return raw.SessionTimeoutMillis * time.Millisecond
}

// classicTimeoutMillis is short, because a crash leaves ghosts to wait for.
const classicTimeoutMillis = 6000

// member is a client in a group. It comes and goes while there is something to produce.
type member struct {
	*client
	raw.Member
	// holder is nil in the classic group.
	holder *holder
	// settled says that its last heartbeat found nothing to do.
	settled bool
}

func (s *scenario) spawnMember(name string, m *member, step func()) {
	m.client = s.spawn(name, func(c *client) {
		for c.findCoordinator(); ; c.rest(5*time.Millisecond, 500*time.Millisecond) {
			step()
		}
	})
	s.members = append(s.members, m)
}

func (m *member) restless() bool { return m.quota > 0 && m.oneIn(10) }

func (s *scenario) spawnClassicMember(name string) {
	m := &member{Group: "classic", Generation: nowhere}
	s.spawnMember(name, m, func() {
		m.settled = m.settled && m.heartbeat()
		if m.settled && m.restless() {
			m.settled = false
			if reply := call[*kmsg.LeaveGroupResponse](m.client, m.Leave(2)); reply != nil {
				m.accepts("LeaveGroup", reply.ErrorCode)
			}
		}
		if !m.settled {
			m.settled = m.join()
		}
	})
}

// accepts judges a classic reply.
func (m *member) accepts(api string, code int16) bool {
	m.logf("%s: %s at generation %d: %s", m.name, api, m.Generation, codeName(code))
	switch code {
	case 0, kerr.RebalanceInProgress.Code, kerr.IllegalGeneration.Code, kerr.MemberIDRequired.Code:
	case kerr.UnknownMemberID.Code:
		m.ID = ""
	default:
		if !m.unavailable(api, code) {
			m.unexpected(api, m.Group, code)
		}
	}
	return code == 0
}

func (m *member) heartbeat() bool {
	reply := call[*kmsg.HeartbeatResponse](m.client, m.Heartbeat(m.between[int16](0, raw.HeartbeatVersion)))
	return reply == nil || m.accepts("Heartbeat", reply.ErrorCode)
}

// join reports whether it got an assignment, which is the name of the leader's plan.
func (m *member) join() bool {
	request := m.Join(m.between[int16](4, raw.JoinGroupVersion), m.filler(m.spread(1, 30<<10)))
	request.SessionTimeoutMillis, request.RebalanceTimeoutMillis = classicTimeoutMillis, classicTimeoutMillis
	joined := call[*kmsg.JoinGroupResponse](m.client, request)
	if joined != nil && joined.MemberID != "" {
		m.ID, m.Generation = joined.MemberID, joined.Generation
	}
	if joined == nil || !m.accepts("JoinGroup", joined.ErrorCode) {
		return false
	}
	var given []raw.Given
	for _, other := range joined.Members {
		given = append(given, raw.Given{MemberID: other.MemberID, MemberAssignment: fmt.Append(nil, m.name, " at ", m.world.Now())})
	}
	synced := call[*kmsg.SyncGroupResponse](m.client, m.Sync(m.between[int16](0, raw.SyncGroupVersion), given...))
	if synced == nil || !m.accepts("SyncGroup", synced.ErrorCode) {
		return false
	}
	m.seen[classicSynced]++
	m.synced(m.Generation, string(synced.MemberAssignment))
	return true
}

func (s *scenario) spawnConsumerMember(name string) {
	m := &member{Group: "consumers", ID: name, holder: &holder{name: name}}
	s.holders = append(s.holders, m.holder)
	// A request that was given up on may take effect at any later time.
	missedReply, haunted := false, false
	s.spawnMember(name, m, func() {
		sentAt := m.world.Now()
		if m.Generation > 0 && m.restless() {
			m.Generation, m.holder.owned = -1, nil
		}
		reply := call[*kmsg.ConsumerGroupHeartbeatResponse](m.client, m.consumerHeartbeat())
		if m.settled = false; reply == nil || m.unavailable("ConsumerGroupHeartbeat", reply.ErrorCode) {
			missedReply, haunted = true, haunted || m.gaveUp
			if m.gaveUp && m.Generation <= 0 { // a late join or leave must not hit the member that follows
				m.ID, m.Generation = fmt.Sprint(name, "-", m.connections), 0
			}
			return
		}
		m.logf("%s: heartbeat at epoch %d: %s, epoch %d, %v", name, m.Generation, codeName(reply.ErrorCode), reply.MemberEpoch, reply.Assignment)
		switch code := reply.ErrorCode; {
		case m.peer.mayBeDeposed() && (code == 0 || code == kerr.FencedMemberEpoch.Code || code == kerr.UnknownMemberID.Code):
			m.takeOnTrust(reply)
			missedReply = true
			return
		case code == 0 && m.Generation >= 0:
			m.holder.safeUntil = sentAt + m.sessionTimeout()
			m.take(reply)
		case code == 0, code == kerr.FencedMemberEpoch.Code && (missedReply || haunted),
			code == kerr.UnknownMemberID.Code && (m.Generation < 0 && missedReply || m.world.Now() >= m.holder.safeUntil):
			m.Generation, m.holder.owned = 0, nil
		default:
			m.failf("a member's state was lost: %s at epoch %d was answered with %s", name, m.Generation, codeName(code))
		}
		missedReply = false
	})
}

func (m *member) consumerHeartbeat() *kmsg.ConsumerGroupHeartbeatRequest {
	var owned []raw.Partition
	for _, p := range m.holder.owned {
		owned = append(owned, p.wireName())
	}
	var topics []string
	for _, t := range m.topics[:m.permanentTopics] {
		topics = append(topics, t.name)
	}
	return m.FullBeat(topics, owned...)
}

// takeOnTrust follows a coordinator that may have been deposed, whose word guarantees nothing.
func (m *member) takeOnTrust(reply *kmsg.ConsumerGroupHeartbeatResponse) {
	m.holder.safeUntil = 0
	if reply.ErrorCode != 0 || m.Generation < 0 {
		m.Generation, m.holder.owned = 0, nil
	} else if reply.MemberEpoch >= m.Generation {
		m.take(reply)
	}
}

func (m *member) take(reply *kmsg.ConsumerGroupHeartbeatResponse) {
	if reply.MemberEpoch < m.Generation {
		m.failf("a member's state was lost: %s went from epoch %d to %d", m.name, m.Generation, reply.MemberEpoch)
	}
	assigned := raw.Assigned(reply.Assignment)
	owned := slices.DeleteFunc(m.livePartitions(false), func(p *partition) bool {
		return !slices.Contains(assigned, raw.Topic{ID: p.topic.id}.Partition(int(p.index)))
	})
	if m.settled = slices.Equal(owned, m.holder.owned); !m.settled {
		m.seen[partitionsReassigned]++
	}
	m.Generation = reply.MemberEpoch
	m.given(m.holder, owned, m.world.Now())
}

// groupsSettled reports whether each group's members agree on a generation, and the consumers have all partitions.
func (s *scenario) groupsSettled() bool {
	generations, held := map[string]int32{}, 0
	for _, m := range s.members {
		if earlier, seen := generations[m.Group]; !m.settled || seen && earlier != m.Generation {
			return false
		}
		if generations[m.Group] = m.Generation; m.holder != nil {
			held += len(m.holder.owned)
		}
	}
	return len(s.holders) == 0 || held == len(s.livePartitions(false))
}
