package kafka

import (
	"slices"
	"time"

	"pandad/cluster/access"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/net/conn"
	"pandad/net/wire"
	"pandad/partition"
	"pandad/shard"
	"pandad/storage/record"
)

// Produce, versions 3 to 13. Whatever acks is, a batch is answered, and visible, only once it is flushed on a majority.

const (
	firstZstdProduce         = 7
	firstStorageErrorProduce = 4
	firstAbortableProduce    = 11
	firstProduceThatJoins    = 12
)

// Two looks at the clock are over 1% of the work of a trivial request. So after a trivial leg that was
// as quick as usual, the next untimedLegs are taken to be the same.
const (
	trivialBytes = 4 << 10
	trivialWork  = 5 * time.Microsecond
	untimedLegs  = 15
)

// produceOp is one request: produce, then on each owner append and OnAppended, then reply and Finish.
type produceOp struct {
	conn.Exchange
	server  *Server
	client  *client
	header  wire.Header
	request wire.ProduceRequest
	// items has one element for each of the request's partitions. Each is written by the shard that owns it.
	items []produceItem
	legs  []*produceLeg
	away  int
	times ownerTimes
	reply [1]conn.Part
}

type produceItem struct {
	partition.Append
	topic *cluster.Topic
	index int32
}

// produceLeg is the part of a request that one shard owns.
type produceLeg struct {
	op         *produceOp
	owner      *cluster.Node
	items      []*produceItem
	waiting    int
	appendedAt time.Duration
	times      ownerTimes
	// untimed counts down the uses that keep the last times.work.
	untimed int
}

const (
	stepAppend shard.Step = iota
	stepAppended
)

func (s *Server) produce(c *client, header *wire.Header, body []byte) error {
	op := s.produces.Get()
	op.server, op.client, op.header = s, c, *header
	if err := op.request.Decode(body, header.Version); err != nil {
		op.recycle()
		return err
	}
	c.Begin(&op.Exchange, op)
	op.Charge(heapPerPartition * (len(op.request.Topics) + len(op.request.Partitions)))
	c.count(access.Produce, op.FrameSize())
	permit := c.permit()
	op.split(&permit)
	c.noteDenials(header.Key, &permit)
	op.away = len(op.legs)
	for _, leg := range op.legs {
		s.produceLegs.filling[leg.owner.Shard.ID] = nil
		s.shard.Send(leg.owner.Shard.ID, leg, stepAppend)
	}
	if len(op.legs) == 0 {
		op.respond()
	}
	return nil
}

// refusal returns the error for a request that is wrong as a whole.
func (op *produceOp) refusal(permit *access.Permit) *kerr.Error {
	q := &op.request
	if slices.ContainsFunc(q.Partitions, func(p wire.ProducePartition) bool {
		batch, ok := record.Next(p.Records)
		return ok && batch.Transactional()
	}) && (q.TransactionalID == nil || !permit.Demand(toWrite, aTransaction, q.TransactionalID)) {
		return kerr.TransactionalIDAuthorizationFailed
	}
	return nil
}

func (op *produceOp) split(permit *access.Permit) {
	s, q := op.server, &op.request
	op.items = slices.Grow(op.items, len(q.Partitions))[:len(q.Partitions)]
	refusal, next := op.refusal(permit), 0
	var owner partition.Owner
	if q.TransactionalID != nil {
		owner = partition.OwnerOf(q.TransactionalID)
	}
	for _, named := range q.Topics {
		topic, unknown := s.topic(permit, toWrite, op.header.Version, named.Name, named.ID)
		for range named.Partitions {
			item, sent := &op.items[next], &q.Partitions[next]
			next++
			switch {
			case refusal != nil:
				item.Reject(refusal, "")
			case !topic.Has(sent.Index):
				item.Reject(unknown, "")
			case q.Acks < -1 || q.Acks > 1:
				item.Reject(kerr.InvalidRequiredAcks, "")
			case topic.Internal():
				item.Reject(kerr.InvalidTopicException, "only the broker writes to "+topic.Name)
			default:
				leg := op.legTo(topic.ShardOf(sent.Index, s.shard.Count))
				item.topic, item.index, item.AllInSync = topic, sent.Index, q.Acks == -1
				item.Records, item.AllowZstd, item.Waiter = sent.Records, op.header.Version >= firstZstdProduce, leg
				if batch, ok := record.Next(sent.Records); ok && op.client.inside() && topic.Name == cluster.SchemasTopic {
					item.Conditional, item.Expected = true, batch.BaseOffset()
					batch.Stamp(0, -1)
				}
				if item.Owner = owner; op.header.Version >= firstProduceThatJoins {
					item.Intent = partition.Join
				}
				leg.items = append(leg.items, item)
			}
		}
	}
}

func (op *produceOp) legTo(id int) *produceLeg {
	leg, isNew := op.server.produceLegs.to(id)
	if isNew {
		leg.op, leg.owner = op, op.server.node.Peer(id)
		op.legs = append(op.legs, leg)
	}
	return leg
}

func (leg *produceLeg) Deliver(step shard.Step) {
	if step == stepAppend {
		leg.append()
		return
	}
	if leg.op.away--; leg.op.away == 0 {
		leg.op.times = leg.times
		leg.op.respond()
	}
}

// append runs on the owner.
func (leg *produceLeg) append() {
	leg.waiting = 1
	owner, trivial := leg.owner.Shard, leg.trivial()
	if trivial && leg.untimed > 0 {
		leg.untimed--
		leg.appendItems()
	} else {
		start := owner.Backend().Now()
		leg.appendItems()
		leg.times.work, leg.untimed = owner.Backend().Now()-start, 0
		if trivial && leg.times.work < trivialWork {
			leg.untimed = untimedLegs
		}
	}
	leg.appendedAt = owner.Now() + leg.times.work
	leg.OnAppended()
}

// trivial reports whether the leg is one small, uncompressed batch.
func (leg *produceLeg) trivial() bool {
	batch := record.Batch(leg.items[0].Records)
	return len(leg.items) == 1 && len(batch) >= record.HeaderSize && len(batch) <= trivialBytes && batch.Codec() == record.Uncompressed
}

func (leg *produceLeg) appendItems() {
	for _, item := range leg.items {
		if p := leg.owner.Partition(item.topic, item.index); p == nil {
			item.Reject(leg.owner.Absence(item.topic, item.index), "")
		} else if !p.Append(&item.Append) {
			leg.waiting++
		}
	}
}

// OnAppended runs on the owner.
func (leg *produceLeg) OnAppended() {
	if leg.waiting--; leg.waiting == 0 {
		leg.times.wait = max(0, leg.owner.Shard.Now()-leg.appendedAt)
		leg.owner.Shard.Send(leg.op.server.shard.ID, leg, stepAppended)
	}
}

func (op *produceOp) respond() {
	q, pause := &op.request, op.client.throttle(access.Produce)
	if q.Acks == 0 {
		// Closing is the only way to tell such a producer to refresh its metadata.
		if slices.ContainsFunc(op.items, func(item produceItem) bool { return item.Rejection.Code != nil }) {
			op.Conn().CloseAfterReplies()
		}
		op.Reply(nil)
		return
	}
	w := wire.ProduceResponse{ThrottleMillis: pause}
	w.Begin(op.reply[0].Bytes, &op.header, len(q.Topics))
	next := 0
	for _, named := range q.Topics {
		w.Topic(named.Name, named.ID, named.Partitions)
		for range named.Partitions {
			item := &op.items[next]
			if item.Rejection.Code == kerr.TransactionAbortable && op.header.Version < firstAbortableProduce {
				item.Rejection.Code = kerr.InvalidTxnState
			}
			w.Partition(&wire.ProduceResult{
				Index: q.Partitions[next].Index, Err: forOldClients(item.Rejection.Code, op.header.Version < firstStorageErrorProduce),
				BaseOffset: item.BaseOffset, LogAppendTime: item.LogAppendTime, LogStartOffset: item.LogStartOffset,
				RecordErrors: item.Rejection.Records, Message: item.Rejection.Message,
				Leader: op.client.leaderHint(item.Rejection.Code, item.Hint, item.topic, item.index, &w.Endpoints),
			})
			next++
		}
	}
	op.reply[0].Bytes = w.End()
	op.Reply(op.reply[:])
}

// forOldClients replaces the storage error with one that clients from before it know to retry.
func forOldClients(err *kerr.Error, old bool) *kerr.Error {
	if old && err == kerr.KafkaStorageError {
		return kerr.NotLeaderForPartition
	}
	return err
}

// Hurry has nothing to skip: a produce waits only for its flush.
func (*produceOp) Hurry() {}

func (op *produceOp) Finish() {
	op.server.observe(op.header.Key, &op.Exchange, op.times)
	op.recycle()
}

func (op *produceOp) recycle() {
	op.client, op.times = nil, ownerTimes{}
	s := op.server
	for _, leg := range op.legs {
		leg.items = recycled(leg.items)
		s.produceLegs.spares[leg.owner.Shard.ID].Put(leg)
	}
	op.request.Reset()
	op.items, op.legs, op.reply[0].Bytes = recycled(op.items), op.legs[:0], recycledBytes(op.reply[0].Bytes)
	s.produces.Put(op)
}
