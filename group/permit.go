package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/access"
)

// What each operation needs before it goes to its coordinator. Those that name topics check them there, one by one.

var (
	groupDenied = cluster.Refuse(kerr.GroupAuthorizationFailed, "Group authorization failed.")
	topicDenied = cluster.Refuse(kerr.TopicAuthorizationFailed, "Topic authorization failed.")
)

func demand(p *access.Permit, operation kmsg.ACLOperation, group string) *Refusal {
	if p.Demand(operation, kmsg.ACLResourceTypeGroup, group) {
		return nil
	}
	return groupDenied
}

func toRead(p *access.Permit, group string) *Refusal { return demand(p, kmsg.ACLOperationRead, group) }

func toDescribe(p *access.Permit, group string) *Refusal {
	return demand(p, kmsg.ACLOperationDescribe, group)
}

func toDelete(p *access.Permit, group string) *Refusal {
	return demand(p, kmsg.ACLOperationDelete, group)
}

// mayUse checks a topic that a request names: t if it exists, and else the name that was given.
func (call *Call) mayUse(operation kmsg.ACLOperation, t *cluster.Topic, name string) bool {
	if t != nil {
		name = t.Name
	}
	return call.Permit.Demand(operation, kmsg.ACLResourceTypeTopic, name)
}

func maySee(p *access.Permit, topic string) bool {
	return p.May(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic)
}

func (j *Join) authorize(p *access.Permit) *Refusal          { return toRead(p, j.Request.Group) }
func (s *Sync) authorize(p *access.Permit) *Refusal          { return toRead(p, s.Request.Group) }
func (h *Heartbeat) authorize(p *access.Permit) *Refusal     { return toRead(p, h.Request.Group) }
func (l *Leave) authorize(p *access.Permit) *Refusal         { return toRead(p, l.Request.Group) }
func (o *Commit) authorize(p *access.Permit) *Refusal        { return toRead(p, o.Request.Group) }
func (o *FetchOffsets) authorize(p *access.Permit) *Refusal  { return toDescribe(p, o.Request.Group) }
func (d *Describe) authorize(p *access.Permit) *Refusal      { return toDescribe(p, d.Group) }
func (d *Delete) authorize(p *access.Permit) *Refusal        { return toDelete(p, d.Group) }
func (d *DeleteOffsets) authorize(p *access.Permit) *Refusal { return toDelete(p, d.Request.Group) }

func (d *DescribeConsumers) authorize(p *access.Permit) *Refusal { return toDescribe(p, d.Group) }

// The list's reader leaves out what the caller may not see.
func (*List) authorize(*access.Permit) *Refusal { return nil }

func (o *TxnCommit) authorize(p *access.Permit) *Refusal {
	if !p.Demand(kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTransactionalId, o.Request.TransactionalID) {
		return plainly(kerr.TransactionalIDAuthorizationFailed)
	}
	return toRead(p, o.Request.Group)
}

func (h *ConsumerHeartbeat) authorize(p *access.Permit) *Refusal {
	if why := toRead(p, h.Request.Group); why != nil {
		return why
	}
	for _, name := range h.Request.SubscribedTopicNames {
		if !p.Demand(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name) {
			return topicDenied
		}
	}
	return nil
}
