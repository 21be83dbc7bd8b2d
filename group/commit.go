package group

import (
	"cmp"
	"math"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

const (
	firstCommitForConsumers = 9
	// FirstOffsetsByID is the version of OffsetCommit and OffsetFetch that names topics by their ids.
	FirstOffsetsByID = 10
	// offsetRecordBytes is the most that an offset adds to a batch, besides its names and metadata.
	offsetRecordBytes = 88
)

// Commit is an OffsetCommit.
type Commit struct {
	Request  kmsg.OffsetCommitRequest
	Response kmsg.OffsetCommitResponse
	// The offsets of a transaction are not written, but left in pending.
	transaction *TxnCommit
	pending     []pendingOffset
}

// Messages makes Commit an Exchange.
func (o *Commit) Messages() (kmsg.Request, kmsg.Response) { return &o.Request, &o.Response }

// Refuse makes Commit an Operation.
func (o *Commit) Refuse(why *Refusal) {
	o.answerEach(func(*kmsg.OffsetCommitRequestTopic, int32) int16 { return why.Code.Code })
}

func (o *Commit) partition(partitions int32) int32 {
	return cluster.PartitionOf(o.Request.Group, partitions)
}

// answerEach gives the response the shape of the request.
func (o *Commit) answerEach(code func(t *kmsg.OffsetCommitRequestTopic, index int32) int16) {
	o.Response.Topics = make([]kmsg.OffsetCommitResponseTopic, len(o.Request.Topics))
	for i := range o.Request.Topics {
		t := &o.Request.Topics[i]
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		for n := range answers {
			answers[n].Partition, answers[n].ErrorCode = t.Partitions[n].Partition, code(t, t.Partitions[n].Partition)
		}
		o.Response.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers}
	}
}

func (o *Commit) topic(image *cluster.Image, t *kmsg.OffsetCommitRequestTopic) *cluster.Topic {
	if o.Request.Version >= FirstOffsetsByID {
		return image.ByID(t.TopicID)
	}
	return image.ByName(t.Topic)
}

// eachOpen visits the partitions that have no error so far, and gives them the one that visit returns.
func (o *Commit) eachOpen(image *cluster.Image, visit func(*cluster.Topic, *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error) {
	for i := range o.Request.Topics {
		asked, answers := &o.Request.Topics[i], o.Response.Topics[i].Partitions
		t := o.topic(image, asked)
		for n := range answers {
			if answers[n].ErrorCode != 0 {
				continue
			}
			if code := visit(t, &asked.Partitions[n]); code != nil {
				answers[n].ErrorCode = code.Code
			}
		}
	}
}

// failOpen gives code to the partitions that have no error so far.
func (o *Commit) failOpen(code *kerr.Error) {
	for _, t := range o.Response.Topics {
		for i := range t.Partitions {
			t.Partitions[i].ErrorCode = cmp.Or(t.Partitions[i].ErrorCode, code.Code)
		}
	}
}

// findPartitions starts the response, and reports whether any of them exists.
func (o *Commit) findPartitions(c *coordinator, call *Call) (known bool) {
	var checked *kmsg.OffsetCommitRequestTopic
	var code int16
	o.answerEach(func(asked *kmsg.OffsetCommitRequestTopic, _ int32) int16 {
		if asked != checked {
			checked, code = asked, 0
			if t := o.topic(c.image(), asked); (t != nil || o.Request.Version < FirstOffsetsByID) && !call.mayUse(kmsg.ACLOperationRead, t, asked.Topic) {
				code = kerr.TopicAuthorizationFailed.Code
			}
		}
		return code
	})
	o.eachOpen(c.image(), func(t *cluster.Topic, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error {
		switch {
		case t == nil && o.Request.Version >= FirstOffsetsByID:
			return kerr.UnknownTopicID
		case !t.Has(p.Partition):
			return kerr.UnknownTopicOrPartition
		}
		known = true
		return nil
	})
	return known
}

func (o *Commit) run(c *coordinator, call *Call) *Refusal {
	if o.findPartitions(c, call) {
		if code := o.store(c); code != nil {
			o.failOpen(code)
		}
	}
	o.dropEmptyTopics(c, call)
	return nil
}

// dropEmptyTopics keeps those that the caller may not read, since it would otherwise tell that they exist.
func (o *Commit) dropEmptyTopics(c *coordinator, call *Call) {
	o.Response.Topics = slices.DeleteFunc(o.Response.Topics, func(answer kmsg.OffsetCommitResponseTopic) bool {
		if len(answer.Partitions) > 0 {
			return false
		}
		t := o.topic(c.image(), &kmsg.OffsetCommitRequestTopic{Topic: answer.Topic, TopicID: answer.TopicID})
		return t != nil && call.Permit.May(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, t.Name)
	})
}

// store writes the offsets of the partitions that exist, or returns why it has written none.
func (o *Commit) store(c *coordinator) *kerr.Error {
	q, g := &o.Request, c.groups.get(o.Request.Group)
	behind, code := o.checkSender(c, g)
	if code != nil {
		return code
	}
	limit, size, growth := c.node.Settings.Group.MaxOffsetMetadata, 0, 0
	o.eachOpen(c.image(), func(t *cluster.Topic, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error {
		metadata := orEmpty(p.Metadata)
		if tooLong(metadata, limit) {
			return nil
		}
		if behind != nil && !behind.hadAt(q.Generation, topicPartition{t.ID, p.Partition}) {
			code = behind.staleness()
		}
		size += offsetRecordBytes + len(q.Group) + len(t.Name) + len(metadata)
		if old := g.stored(t.Name, p.Partition); old != nil && o.transaction == nil {
			growth += len(metadata) - len(old.metadata)
		} else {
			growth += offsetWeight(q.Group, t.Name, metadata)
		}
		return nil
	})
	if code != nil {
		return code
	}
	why := cmp.Or(c.checkSize(q.Group, size), c.checkRoom(q.Group, growth))
	if why == nil && g == nil {
		g, why = c.createClassic(q.Group)
	}
	if why != nil {
		return kerr.InvalidCommitOffsetSize
	}

	committed := &offset{committedAt: c.shard.WallMillis(), expiresAt: never, position: c.log.Log().NextOffset()}
	if q.RetentionTimeMillis != -1 {
		committed.expiresAt = committed.committedAt + min(q.RetentionTimeMillis, math.MaxInt64-committed.committedAt)
	}
	o.eachOpen(c.image(), func(t *cluster.Topic, p *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error {
		committed.offset, committed.leaderEpoch, committed.metadata, committed.topic = p.Offset, p.LeaderEpoch, orEmpty(p.Metadata), t.ID
		if tooLong(committed.metadata, limit) {
			return kerr.OffsetMetadataTooLarge
		}
		if k := (key{kindOffset, g.id, t.Name, p.Partition}); o.transaction == nil {
			c.write(k, committed)
		} else {
			o.pending = append(o.pending, pendingOffset{k, *committed})
		}
		return nil
	})
	return nil
}

// tooLong counts as Java does.
func tooLong(text string, limit int) bool {
	return len(text) > limit && len(utf16.Encode([]rune(text))) > limit
}

// checkSender returns the member of a consumer group if it gave an old epoch, which is good only for the partitions
// that it had then. A negative epoch commits for a group without members.
func (o *Commit) checkSender(c *coordinator, g *group) (behind *consumer, code *kerr.Error) {
	q := &o.Request
	switch {
	case q.Generation < 0 && (g == nil || g.empty()):
		return nil, nil
	case o.transaction != nil && q.Generation == -1 && q.MemberID == "" && q.InstanceID == nil:
		return nil, nil
	case g == nil && q.Version >= firstCommitForConsumers:
		return nil, kerr.GroupIDNotFound
	case g == nil:
		return nil, kerr.IllegalGeneration
	case g.classic != nil:
		m, code := g.classic.memberAt(q.Generation, q.MemberID, q.InstanceID)
		if code == nil && g.classic.state == completing && o.transaction == nil {
			code = kerr.RebalanceInProgress
		} else if code == nil {
			c.keepAlive(m)
		}
		return nil, code
	}
	switch m := g.consumer.members.get(q.MemberID); {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case !m.classic() && q.Version < firstCommitForConsumers:
		return nil, kerr.UnsupportedVersion
	case q.Generation > m.epoch:
		return nil, m.staleness()
	case q.Generation < m.epoch:
		return m, nil
	}
	return nil, nil
}

// hadAt reports whether m has held p ever since epoch.
func (m *consumer) hadAt(epoch int32, p topicPartition) bool {
	held := cmp.Or(m.assigned.find(p), m.revoking.find(p))
	return held != nil && held.since <= epoch
}

// staleness is the error for a wrong epoch.
func (m *consumer) staleness() *kerr.Error {
	if m.classic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
