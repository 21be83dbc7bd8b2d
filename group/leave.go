package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

const firstLeaveWithMembers = 3

// Leave is a LeaveGroup. It may remove members of either protocol.
type Leave struct {
	Request  kmsg.LeaveGroupRequest
	Response kmsg.LeaveGroupResponse
}

// Messages makes Leave an Exchange.
func (l *Leave) Messages() (kmsg.Request, kmsg.Response) { return &l.Request, &l.Response }

// Refuse makes Leave an Operation.
func (l *Leave) Refuse(why *Refusal) { l.Response = kmsg.LeaveGroupResponse{ErrorCode: why.Code.Code} }

func (l *Leave) partition(partitions int32) int32 {
	return cluster.PartitionOf(l.Request.Group, partitions)
}

func (l *Leave) run(c *coordinator, _ *Call) *Refusal {
	switch g := c.groups.get(l.Request.Group); {
	case l.Request.Group == "":
		return plainly(kerr.InvalidGroupID)
	case g == nil:
		l.each(func(string, *string) *kerr.Error { return kerr.UnknownMemberID })
	case g.classic == nil:
		l.leaveConsumers(c, g)
	default:
		l.leaveClassic(c, g)
	}
	return nil
}

// each answers for each member what leave returns.
func (l *Leave) each(leave func(id string, instanceID *string) *kerr.Error) {
	members := l.Request.Members
	if l.Request.Version < firstLeaveWithMembers {
		members = []kmsg.LeaveGroupRequestMember{{MemberID: l.Request.MemberID}}
	}
	l.Response = kmsg.LeaveGroupResponse{Members: make([]kmsg.LeaveGroupResponseMember, len(members))}
	for i, m := range members {
		l.Response.Members[i] = kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID}
		if code := leave(m.MemberID, m.InstanceID); code != nil {
			l.Response.Members[i].ErrorCode = code.Code
		}
	}
	if l.Request.Version < firstLeaveWithMembers {
		l.Response.ErrorCode = l.Response.Members[0].ErrorCode
	}
}

func (l *Leave) leaveClassic(c *coordinator, g *group) {
	cg, changed := g.classic, false
	l.each(func(id string, instanceID *string) *kerr.Error {
		if id == "" && instanceID != nil && cg.static[*instanceID] != nil {
			id = cg.static[*instanceID].id // an operator knows only the instance
		}
		if !c.uninvite(cg, id) {
			m, code := cg.member(id, instanceID)
			if code != nil {
				return code
			}
			c.removeClassic(g, m)
		}
		changed = true
		return nil
	})
	if changed && cg.state != empty {
		c.rebalance(g)
	}
}

func (l *Leave) leaveConsumers(c *coordinator, g *group) {
	var leaving table[string, *consumer]
	l.each(func(id string, instanceID *string) *kerr.Error {
		if id == "" && instanceID != nil && g.consumer.static[*instanceID] != nil {
			id = g.consumer.static[*instanceID].id
		}
		m, why := g.member(id, instanceID)
		if why != nil {
			return why.Code
		}
		leaving.put(id, m)
		return nil
	})
	if leaving.len() > 0 {
		c.removeConsumers(g, &leaving)
	}
}
