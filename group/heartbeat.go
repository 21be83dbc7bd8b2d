package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// Heartbeat is that of the classic protocol.
type Heartbeat struct {
	Request  kmsg.HeartbeatRequest
	Response kmsg.HeartbeatResponse
}

// Messages makes Heartbeat an Exchange.
func (h *Heartbeat) Messages() (kmsg.Request, kmsg.Response) { return &h.Request, &h.Response }

// Refuse makes Heartbeat an Operation.
func (h *Heartbeat) Refuse(why *Refusal) { h.Response.ErrorCode = why.Code.Code }

func (h *Heartbeat) partition(partitions int32) int32 {
	return cluster.PartitionOf(h.Request.Group, partitions)
}

func (h *Heartbeat) run(c *coordinator, _ *Call) *Refusal {
	h.Response.ErrorCode = 0
	q, g := &h.Request, c.groups.get(h.Request.Group)
	switch {
	case q.Group == "":
		return plainly(kerr.InvalidGroupID)
	case g == nil:
		return plainly(kerr.UnknownMemberID)
	case g.classic == nil:
		return plainly(h.fromConsumer(c, g))
	}
	m, code := g.classic.memberAt(q.Generation, q.MemberID, q.InstanceID)
	if code != nil {
		return plainly(code)
	}
	if c.keepAlive(m); g.classic.state == preparing {
		return plainly(kerr.RebalanceInProgress)
	}
	return nil
}
