package group

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/partition"
	"pandad/storage/record"
)

// A transaction's offsets are a batch in its producer's name, so the partition takes part in the transaction as any
// other does. They are pending until their marker, and then count as of their place in the log.

const (
	firstTxnCommitThatJoins = 5
	firstTxnCommitByID      = 6
)

// TxnCommit is a TxnOffsetCommit.
type TxnCommit struct {
	Request  kmsg.TxnOffsetCommitRequest
	Response kmsg.TxnOffsetCommitResponse
	commit   Commit
	// admitted says that the transaction's coordinator has agreed.
	admitted bool
}

// Messages makes TxnCommit an Exchange.
func (o *TxnCommit) Messages() (kmsg.Request, kmsg.Response) { return &o.Request, &o.Response }

func (o *TxnCommit) partition(partitions int32) int32 {
	return cluster.PartitionOf(o.Request.Group, partitions)
}

// Refuse makes TxnCommit an Operation.
func (o *TxnCommit) Refuse(why *Refusal) {
	o.translate()
	o.commit.Refuse(why)
	o.respond()
}

// translate makes the OffsetCommit that has the same checks.
func (o *TxnCommit) translate() {
	q := &o.Request
	o.commit = Commit{transaction: o, Request: kmsg.OffsetCommitRequest{
		Version: firstCommitForConsumers, Group: q.Group, Generation: q.Generation, MemberID: q.MemberID, InstanceID: q.InstanceID, RetentionTimeMillis: -1,
	}}
	if q.Version >= firstTxnCommitByID {
		o.commit.Request.Version = FirstOffsetsByID
	}
	for _, t := range q.Topics {
		partitions := make([]kmsg.OffsetCommitRequestTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			partitions[i] = kmsg.OffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata}
		}
		o.commit.Request.Topics = append(o.commit.Request.Topics, kmsg.OffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: partitions})
	}
}

func (o *TxnCommit) respond() {
	o.Response.Topics = nil
	for _, t := range o.commit.Response.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition, answers[i].ErrorCode = p.Partition, p.ErrorCode
			if o.Request.Version < firstTxnCommitByID && (p.ErrorCode == kerr.GroupIDNotFound.Code || p.ErrorCode == kerr.StaleMemberEpoch.Code) {
				answers[i].ErrorCode = kerr.IllegalGeneration.Code
			}
		}
		o.Response.Topics = append(o.Response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers})
	}
}

func (o *TxnCommit) run(c *coordinator, call *Call) *Refusal {
	// As in Kafka, the producer is checked before the member, so one that is fenced is told so and leaves no trace.
	if o.translate(); !o.admitted && o.commit.findPartitions(c, call) {
		a := &admission{coordinator: c, call: call}
		a.Append = o.appendOf(a, c.shard.WallMillis(), record.Record{})
		if a.AskOnly = true; !c.log.Append(&a.Append) {
			call.answered = true
			return nil
		}
		if code := a.Rejection.Code; code != nil {
			o.fail(c, call, code)
			return nil
		}
	}
	_ = o.commit.run(c, call) // it puts its errors in the response
	if o.respond(); len(o.commit.pending) == 0 {
		return nil
	}
	// They are unstable from now, or a new member could be given older ones before the batch is in the log.
	b := &pendingBatch{coordinator: c, producerID: o.Request.ProducerID, offsets: o.commit.pending, call: call}
	c.hold(b)
	records, arena := make([]record.Record, len(b.offsets)), []byte(nil)
	for i := range b.offsets {
		records[i], arena = encode(arena, b.offsets[i].key, &b.offsets[i].offset)
	}
	b.Append = o.appendOf(b, c.shard.WallMillis(), records...)
	if call.answered = true; c.log.Append(&b.Append) {
		b.OnAppended()
	}
	return nil
}

func (o *TxnCommit) appendOf(waiter partition.AppendWaiter, now int64, records ...record.Record) partition.Append {
	q := &o.Request
	a := partition.Append{Records: record.AppendBatch(nil, now, records...), Waiter: waiter, Owner: partition.OwnerOf([]byte(q.TransactionalID)), Unsequenced: true}
	if record.Batch(a.Records).MakeTransactional(q.ProducerID, q.ProducerEpoch, 0); q.Version >= firstTxnCommitThatJoins {
		a.Intent = partition.Join
	}
	return a
}

// fail answers with what a partition's error means to a group's client.
func (o *TxnCommit) fail(c *coordinator, call *Call, code *kerr.Error) {
	switch {
	case code == kerr.NotLeaderForPartition || code == kerr.RequestTimedOut:
		code = kerr.NotCoordinator
	case code.Retriable:
		code = kerr.CoordinatorNotAvailable
	case code == kerr.TransactionAbortable && o.Request.Version < 4:
		code = kerr.InvalidTxnState
	}
	o.commit.failOpen(code)
	o.commit.dropEmptyTopics(c, call)
	o.respond()
}

// admission is a TxnOffsetCommit that waits for the transaction's coordinator.
type admission struct {
	partition.Append
	coordinator *coordinator
	call        *Call
}

func (a *admission) OnAppended() {
	c, o := a.coordinator, a.call.Operation.(*TxnCommit)
	if o.admitted = a.Rejection.Code == nil && c.phase == leading; o.admitted {
		c.receive(a.call)
		return
	}
	o.fail(c, a.call, cmp.Or(a.Rejection.Code, kerr.NotCoordinator))
	c.reply(a.call)
}

type pendingOffset struct {
	key
	offset
}

// pendingBatch is the offsets of one TxnOffsetCommit.
type pendingBatch struct {
	partition.Append
	coordinator *coordinator
	producerID  int64
	offsets     []pendingOffset
	call        *Call
}

func (b *pendingBatch) OnAppended() {
	c, o := b.coordinator, b.call.Operation.(*TxnCommit)
	if b.Rejection.Code == nil && c.phase == resigned { // the next coordinator may have loaded without the batch
		b.Rejection.Code = kerr.NotLeaderForPartition
	}
	if code := b.Rejection.Code; code != nil {
		if b.End == 0 {
			c.dropPending(b.producerID, func(other *pendingBatch) bool { return other == b })
		}
		o.fail(c, b.call, code)
	}
	c.reply(b.call)
	b.call, b.Records = nil, nil
}

// pendingCount is about the pending offsets of one key, or of a whole group.
type pendingCount struct {
	// live leaves out those that end at or before erasedAt, where a tombstone is.
	all, live int
	erasedAt  int64
}

func (c *coordinator) unstable(k key) bool { return c.pendingCounts[k].live > 0 }

func (c *coordinator) erased(b *pendingBatch, k key) bool {
	return b.End != 0 && b.End <= c.pendingCounts[k].erasedAt
}

func (c *coordinator) hold(b *pendingBatch) {
	c.pending.put(b.producerID, append(c.pending.get(b.producerID), b))
	c.countPending(b, 1)
}

func (c *coordinator) countPending(b *pendingBatch, change int) {
	if c.pendingCounts == nil {
		c.pendingCounts = map[key]pendingCount{}
	}
	for i := range b.offsets {
		p := &b.offsets[i]
		c.bytes += change * offsetWeight(p.group, p.name, p.metadata)
		for _, k := range [...]key{p.key, {group: p.group}} {
			count := c.pendingCounts[k]
			if count.all += change; !c.erased(b, k) {
				count.live = max(0, count.live+change)
			}
			if c.pendingCounts[k] = count; count.all == 0 {
				delete(c.pendingCounts, k)
			}
		}
	}
}

func (c *coordinator) dropPending(producerID int64, doomed func(*pendingBatch) bool) {
	left := slices.DeleteFunc(c.pending.get(producerID), func(b *pendingBatch) bool {
		if !doomed(b) {
			return false
		}
		c.countPending(b, -1)
		return true
	})
	if c.pending.put(producerID, left); len(left) == 0 {
		c.pending.remove(producerID)
	}
}

// onMarker ends the producer's offsets that are in the log before it. Those from before its transaction are left over
// from a load during which compaction removed their own marker, because nothing of them was left.
func (c *coordinator) onMarker(m record.Marker, at int64) {
	c.dropPending(m.ProducerID, func(b *pendingBatch) bool {
		if b.End == 0 || b.End > at {
			return false
		}
		for i := 0; m.Commit && m.First >= 0 && b.End > m.First && i < len(b.offsets); i++ {
			p := &b.offsets[i]
			if old := c.groups.get(p.group).stored(p.name, p.partition); !c.erased(b, p.key) && (old == nil || old.position < b.End) {
				p.position = b.End - 1
				c.apply(p.key, &p.offset)
				if c.phase != loading {
					c.complete(c.groups.get(p.group))
				}
			}
		}
		return true
	})
}

// erasePending follows a tombstone at position, which also deletes the pending offsets before it.
func (c *coordinator) erasePending(k key, position int64) {
	if count, pending := c.pendingCounts[k]; pending {
		c.pendingCounts[k] = pendingCount{all: count.all, erasedAt: position}
	}
}

// pendingKeys returns those of a group, some perhaps twice.
func (c *coordinator) pendingKeys(groupID string) (keys []key) {
	if !c.unstable(key{group: groupID}) {
		return nil
	}
	for _, batches := range c.pending.all() {
		for _, b := range batches {
			for i := range b.offsets {
				if b.offsets[i].group == groupID {
					keys = append(keys, b.offsets[i].key)
				}
			}
		}
	}
	return keys
}
