package group

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

const firstSyncWithProtocol = 5

// Sync is a SyncGroup.
type Sync struct {
	Request  kmsg.SyncGroupRequest
	Response kmsg.SyncGroupResponse
}

// Messages makes Sync an Exchange.
func (s *Sync) Messages() (kmsg.Request, kmsg.Response) { return &s.Request, &s.Response }

// Refuse makes Sync an Operation.
func (s *Sync) Refuse(why *Refusal) { s.Response = kmsg.SyncGroupResponse{ErrorCode: why.Code.Code} }

func (s *Sync) partition(partitions int32) int32 {
	return cluster.PartitionOf(s.Request.Group, partitions)
}

func (s *Sync) run(c *coordinator, call *Call) *Refusal {
	switch q, g := &s.Request, c.groups.get(s.Request.Group); {
	case q.Version >= firstSyncWithProtocol && (q.ProtocolType == nil || q.Protocol == nil):
		return plainly(kerr.InconsistentGroupProtocol)
	case q.Group == "":
		return plainly(kerr.InvalidGroupID)
	case g == nil:
		return plainly(kerr.UnknownMemberID)
	case g.classic == nil:
		return plainly(s.syncConsumer(c, g))
	default:
		return plainly(s.syncClassic(c, call, g))
	}
}

// contradicts reports whether the request names another protocol than these. Nil agrees with any.
func (s *Sync) contradicts(protocolType string, protocol *string) bool {
	q := &s.Request
	return q.ProtocolType != nil && *q.ProtocolType != protocolType || q.Protocol != nil && protocol != nil && *q.Protocol != *protocol
}

func (s *Sync) syncClassic(c *coordinator, call *Call, g *group) *kerr.Error {
	q, cg := &s.Request, g.classic
	m, code := cg.memberAt(q.Generation, q.MemberID, q.InstanceID)
	switch {
	case code != nil:
		return code
	case s.contradicts(cg.protocolType, cg.protocol):
		return kerr.InconsistentGroupProtocol
	case cg.state == preparing:
		return kerr.RebalanceInProgress
	}
	if setCounted(&m.unsynced, &cg.unsynced, false); cg.unsynced == 0 {
		c.disarm(&cg.deadline)
	}
	if cg.state == stable {
		s.Response = cg.syncResponse(m)
	} else if c.park(call, &m.sync); m == cg.leader {
		s.assign(c, g)
	}
	return nil
}

func (s *Sync) assign(c *coordinator, g *group) {
	cg, growth := g.classic, 0
	assignments := make(map[string][]byte, cg.members.len())
	for _, given := range s.Request.GroupAssignment {
		assignments[given.MemberID] = given.MemberAssignment
	}
	k, r := g.key(kindClassic, ""), cg.record(c.shard.WallMillis(), func(m *classicMember) []byte {
		growth += len(assignments[m.id]) - len(m.assignment)
		return assignments[m.id]
	})
	if why := cmp.Or(c.checkRecord(k, r), c.checkRoom(g.id, growth)); why != nil {
		c.cancelSyncs(cg, why.Code)
		c.rebalance(g)
		return
	}
	c.write(k, r)
	for _, m := range cg.members.all() {
		if call := c.unpark(&m.sync); call != nil {
			call.Operation.(*Sync).Response = cg.syncResponse(m)
			c.answer(call, nil)
			c.keepAlive(m)
		}
	}
}

func (cg *classicGroup) syncResponse(m *classicMember) kmsg.SyncGroupResponse {
	return kmsg.SyncGroupResponse{ProtocolType: new(cg.protocolType), Protocol: cg.protocol, MemberAssignment: m.assignment}
}
