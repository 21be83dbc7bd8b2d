package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// Delete is one group of a DeleteGroups.
type Delete struct {
	Group    string
	Response kmsg.DeleteGroupsResponseGroup
}

// Refuse makes Delete an Operation.
func (d *Delete) Refuse(why *Refusal) {
	d.Response = kmsg.DeleteGroupsResponseGroup{Group: d.Group, ErrorCode: why.Code.Code}
}

func (d *Delete) partition(partitions int32) int32 { return cluster.PartitionOf(d.Group, partitions) }

func (d *Delete) run(c *coordinator, _ *Call) *Refusal {
	switch g := c.groups.get(d.Group); {
	case g == nil:
		return plainly(kerr.GroupIDNotFound)
	case !g.empty():
		return plainly(kerr.NonEmptyGroup)
	default:
		c.erase(g)
		d.Response = kmsg.DeleteGroupsResponseGroup{Group: d.Group}
		return nil
	}
}

// DeleteOffsets is an OffsetDelete.
type DeleteOffsets struct {
	Request  kmsg.OffsetDeleteRequest
	Response kmsg.OffsetDeleteResponse
	// Deleted counts the offsets that were there.
	Deleted int
}

// Messages makes DeleteOffsets an Exchange.
func (d *DeleteOffsets) Messages() (kmsg.Request, kmsg.Response) { return &d.Request, &d.Response }

// Refuse makes DeleteOffsets an Operation.
func (d *DeleteOffsets) Refuse(why *Refusal) {
	d.Response, d.Deleted = kmsg.OffsetDeleteResponse{ErrorCode: why.Code.Code}, 0
}

func (d *DeleteOffsets) partition(partitions int32) int32 {
	return cluster.PartitionOf(d.Request.Group, partitions)
}

func (d *DeleteOffsets) run(c *coordinator, call *Call) *Refusal {
	g := c.groups.get(d.Request.Group)
	switch {
	case d.Request.Group == "":
		return plainly(kerr.InvalidGroupID)
	case g == nil:
		return plainly(kerr.GroupIDNotFound)
	case g.classic != nil && !g.empty() && g.classic.protocolType != consumerType:
		return plainly(kerr.NonEmptyGroup)
	}
	d.Response = kmsg.OffsetDeleteResponse{}
	subscribes := g.subscribes()
	for _, asked := range d.Request.Topics {
		t, answered := c.image().ByName(asked.Topic), kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic}
		allowed := call.mayUse(kmsg.ACLOperationRead, t, asked.Topic)
		for _, p := range asked.Partitions {
			answer := kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition}
			switch {
			case !allowed:
				answer.ErrorCode = kerr.TopicAuthorizationFailed.Code
			case !t.Has(p.Partition):
				answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
			case subscribes(t.Name):
				answer.ErrorCode = kerr.GroupSubscribedToTopic.Code
			case g.stored(t.Name, p.Partition) != nil || c.unstable(key{kindOffset, g.id, t.Name, p.Partition}):
				c.write(key{kindOffset, g.id, t.Name, p.Partition}, nil)
				d.Deleted++
			}
			answered.Partitions = append(answered.Partitions, answer)
		}
		if t == nil || !allowed || len(answered.Partitions) > 0 {
			d.Response.Topics = append(d.Response.Topics, answered)
		}
	}
	return nil
}
