package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// answerRowBytes is roughly what a partition, member or group adds to a reply, besides its names and other bytes.
const answerRowBytes = 24

// FetchOffsets is one group of an OffsetFetch. Nil topics ask for all.
type FetchOffsets struct {
	Version int16
	// OnlyStable refuses the offsets that an open transaction may change.
	OnlyStable bool
	Request    kmsg.OffsetFetchRequestGroup
	Response   kmsg.OffsetFetchResponseGroup
}

// Refuse makes FetchOffsets an Operation.
func (o *FetchOffsets) Refuse(why *Refusal) {
	o.Response = kmsg.OffsetFetchResponseGroup{Group: o.Request.Group, ErrorCode: why.Code.Code}
}

func (o *FetchOffsets) partition(partitions int32) int32 {
	return cluster.PartitionOf(o.Request.Group, partitions)
}

func (o *FetchOffsets) run(c *coordinator, call *Call) *Refusal {
	q, g := &o.Request, c.groups.get(o.Request.Group)
	if g != nil && g.classic == nil && (q.MemberID != nil || q.MemberEpoch >= 0) {
		if m := g.consumer.members.get(orEmpty(q.MemberID)); m == nil {
			return plainly(kerr.UnknownMemberID)
		} else if m.epoch != q.MemberEpoch {
			return plainly(m.staleness())
		}
	}
	o.Response = kmsg.OffsetFetchResponseGroup{Group: q.Group}
	if q.Topics == nil && g != nil {
		o.fetchAll(c, call, g)
	}
	for _, asked := range q.Topics {
		t := c.image().ByName(asked.Topic)
		if o.Version >= FirstOffsetsByID {
			t = c.image().ByID(asked.TopicID)
		}
		answers := make([]kmsg.OffsetFetchResponseGroupTopicPartition, len(asked.Partitions))
		unknownID := t == nil && o.Version >= FirstOffsetsByID
		denied := !unknownID && !call.mayUse(kmsg.ACLOperationDescribe, t, asked.Topic)
		for i, index := range asked.Partitions {
			switch answers[i] = NoOffset(index); {
			case unknownID:
				answers[i].ErrorCode = kerr.UnknownTopicID.Code
			case denied:
				answers[i].ErrorCode = kerr.TopicAuthorizationFailed.Code
			case t != nil && o.unstable(c, t.Name, index):
				answers[i].ErrorCode = kerr.UnstableOffsetCommit.Code
			case t != nil && g.stored(t.Name, index).isFor(t):
				answers[i] = g.stored(t.Name, index).answer(index, call)
			}
		}
		o.Response.Topics = append(o.Response.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
	}
	return nil
}

func (o *FetchOffsets) unstable(c *coordinator, topic string, index int32) bool {
	return o.OnlyStable && c.unstable(key{kindOffset, o.Request.Group, topic, index})
}

func (o *FetchOffsets) fetchAll(c *coordinator, call *Call, g *group) {
	for name, offsets := range g.offsets.all() {
		if !maySee(&call.Permit, name) {
			continue
		}
		t := c.image().ByName(name)
		answers := make([]kmsg.OffsetFetchResponseGroupTopicPartition, 0, offsets.len())
		for index, committed := range offsets.all() {
			if committed.isFor(t) && o.unstable(c, name, index) {
				answers = append(answers, NoOffset(index))
				answers[len(answers)-1].ErrorCode = kerr.UnstableOffsetCommit.Code
			} else if committed.isFor(t) {
				answers = append(answers, committed.answer(index, call))
			}
		}
		if len(answers) > 0 {
			call.AnswerBytes += answerRowBytes + len(name)
			o.Response.Topics = append(o.Response.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: name, TopicID: t.ID, Partitions: answers})
		}
	}
}

var noMetadata = new("")

// NoOffset returns the answer for a partition without one.
func NoOffset(index int32) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: noMetadata}
}

func (o *offset) answer(index int32, call *Call) kmsg.OffsetFetchResponseGroupTopicPartition {
	call.AnswerBytes += answerRowBytes + len(o.metadata)
	answer := NoOffset(index)
	if answer.Offset, answer.LeaderEpoch = o.offset, o.leaderEpoch; o.metadata != "" {
		answer.Metadata = new(o.metadata)
	}
	return answer
}
