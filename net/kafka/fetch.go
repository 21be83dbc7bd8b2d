package kafka

import (
	"bytes"
	"errors"
	"time"

	"pandad/cluster/access"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/net/conn"
	"pandad/net/wire"
	"pandad/partition"
	"pandad/reactor"
	"pandad/storage"
)

// Fetch, versions 4 to 18. Records are sent from the buffers of the shards that own them, without a copy.

const (
	firstStorageErrorFetch = 6
	readCommitted          = 1
	// minFetchBytes is what a fetch may return however short of memory the shard is.
	minFetchBytes = 64 << 10
	// replyOverhead is roughly what a reply, and each partition in it, takes besides records. It counts against a quota.
	replyOverhead = 40
)

// fetchOp is one request: fetch, then onReturn for each leg until there is enough, then respond and Finish.
type fetchOp struct {
	conn.Exchange
	server  *Server
	client  *client
	header  wire.Header
	request wire.FetchRequest
	// session is nil for a fetch without one. An incremental fetch answers only for partitions that have changed.
	session     *session
	incremental bool

	// items are in order of precedence. Each is written by the shard that owns it, while its leg is away.
	items []fetchItem
	legs  []*fetchLeg
	away  int
	// absent counts the items that have no leg.
	absent int
	// budget is the most bytes to return, and found the sum of what the legs last brought back.
	budget, found int
	// enough says that the legs have been recalled.
	enough  bool
	timeout reactor.Timer
	times   ownerTimes

	reply []byte
	parts []conn.Part
}

// fetchTarget is a partition as a consumer names it, and what it wants from there.
type fetchTarget struct {
	name     []byte
	id       wire.TopicID
	index    int32
	maxBytes int32
	query    partition.Fetch
}

type fetchItem struct {
	fetchTarget
	entry *sessionEntry
	topic *cluster.Topic
	leg   *fetchLeg

	partition *partition.Partition
	watch     partition.Watch
	result    partition.Fetched
	// nearer is one more than the broker to which the consumer is sent instead, or 0.
	nearer int32
	// counted is how many of its bytes the partition has counted as fetched.
	counted int
	// The records are the leg's pieces from firstPiece to endPiece.
	firstPiece, endPiece int
	// omitted leaves the item out of the reply, and recordsAt is where in the reply its records belong.
	omitted   bool
	recordsAt int
}

func (item *fetchItem) pieces() []storage.Piece {
	return item.leg.pieces[item.firstPiece:item.endPiece]
}

func targetOf(q *wire.FetchRequest, p *wire.FetchPartition) fetchTarget {
	topic := &q.Topics[p.Topic]
	return fetchTarget{
		name: topic.Name, id: topic.ID, index: p.Index, maxBytes: p.MaxBytes,
		query: partition.Fetch{Offset: p.FetchOffset, LeaderEpoch: max(p.CurrentLeaderEpoch, partition.NoEpoch), LastEpoch: p.LastFetchedEpoch, AnyReplica: len(q.Rack) > 0},
	}
}

func (t *fetchTarget) sameTopic(other *fetchTarget) bool {
	return t.id == other.id && bytes.Equal(t.name, other.name)
}

var errIsolationLevel = errors.New("unknown isolation level")

func (s *Server) fetch(c *client, header *wire.Header, body []byte) error {
	op := s.fetches.Get()
	op.server, op.client, op.header, op.timeout.Task = s, c, *header, (*fetchTimeout)(op)
	q := &op.request
	err := q.Decode(body, header.Version)
	if err == nil && q.IsolationLevel != 0 && q.IsolationLevel != readCommitted {
		err = errIsolationLevel
	}
	if err != nil {
		op.recycle()
		return err
	}
	c.Begin(&op.Exchange, op)
	if code := op.selectItems(); code != nil {
		op.respond(code)
		return nil
	}

	op.Charge(heapPerPartition * (len(q.Topics) + len(q.ForgottenTopics) + len(op.items)))
	op.budget = c.fetchShare(min(int(q.MaxBytes), s.node.Settings.FetchMaxBytes, max(minFetchBytes, s.shard.Memory.Replies.Room()/4)))
	op.enough = q.MaxWaitMillis <= 0 || q.MinBytes <= 0
	op.start()
	return nil
}

func (op *fetchOp) start() {
	s, permit := op.server, op.client.permit()
	op.enough = !op.split(&permit) || op.enough
	op.client.noteDenials(op.header.Key, &permit)
	for _, leg := range op.legs {
		s.fetchLegs.filling[leg.owner.Shard.ID] = nil
		op.dispatch(leg)
	}
	if len(op.legs) == 0 {
		op.respond(nil)
	} else if !op.enough {
		s.shard.Arm(&op.timeout, time.Duration(op.request.MaxWaitMillis)*time.Millisecond)
	}
}

// selectItems lists the partitions to read: the request's, or those of its session.
func (op *fetchOp) selectItems() *kerr.Error {
	q := &op.request
	var code *kerr.Error
	if op.session, op.incremental, code = op.server.sessions.resolve(q, op.header.Version); code != nil {
		return code
	}
	if op.session == nil {
		for i := range q.Partitions {
			op.items = append(op.items, fetchItem{fetchTarget: targetOf(q, &q.Partitions[i])})
		}
		return nil
	}
	for entry := op.session.entries.Front(); entry != nil; entry = entry.link.Next() {
		op.items = append(op.items, fetchItem{fetchTarget: entry.fetchTarget, entry: entry})
	}
	return nil
}

// split gives each item to a leg, and reports whether all of them exist.
func (op *fetchOp) split(permit *access.Permit) bool {
	s := op.server
	op.absent = 0
	var topic *cluster.Topic
	var unknown *kerr.Error
	for i := range op.items {
		item := &op.items[i]
		if i == 0 || !item.sameTopic(&op.items[i-1].fetchTarget) {
			topic, unknown = s.topic(permit, toRead, op.header.Version, item.name, item.id)
		}
		if !topic.Has(item.index) {
			item.result, item.leg, op.absent = partition.FetchError(unknown), nil, op.absent+1
			continue
		}
		id := topic.ShardOf(item.index, s.shard.Count)
		leg, isNew := s.fetchLegs.to(id)
		if isNew {
			if leg.owner == nil {
				leg.owner = s.node.Peer(id)
			}
			leg.op, leg.reported, leg.times = op, 0, ownerTimes{}
			op.legs = append(op.legs, leg)
		}
		item.topic, item.leg, item.query.OnlyCommitted = topic, leg, op.request.IsolationLevel == readCommitted
		leg.items = append(leg.items, item)
	}
	return op.absent == 0
}

// dispatch sends a leg to read, and to wait there until it has more than it reported last.
func (op *fetchOp) dispatch(leg *fetchLeg) {
	switch {
	case op.enough:
		leg.wanted = 0
	case len(op.legs) == 1:
		leg.wanted = int(op.request.MinBytes)
	default:
		leg.wanted = leg.reported + 1
	}
	leg.isAway = true
	op.away++
	op.server.shard.Send(leg.owner.Shard.ID, leg, stepRead)
}

func (op *fetchOp) onReturn(leg *fetchLeg) {
	leg.isAway = false
	op.away--
	op.found += leg.bytes - leg.reported
	leg.reported = leg.bytes
	if leg.urgent || op.found >= int(op.request.MinBytes) {
		op.Hurry()
	}
	switch {
	case !op.enough:
		op.dispatch(leg)
	case op.away > 0:
	case op.missedAMove():
		op.recycleLegs()
		op.start()
	default:
		op.times = leg.times
		op.respond(nil)
	}
}

func (op *fetchOp) missedAMove() bool {
	for i := range op.items {
		if item := &op.items[i]; item.leg != nil && op.server.movedSince(item.topic, errorCode(item.result.Err)) != nil {
			return true
		}
	}
	return false
}

// Hurry recalls the legs that are waiting.
func (op *fetchOp) Hurry() {
	if op.enough {
		return
	}
	op.enough = true
	op.server.shard.Disarm(&op.timeout)
	for _, leg := range op.legs {
		if leg.isAway {
			op.server.shard.Send(leg.owner.Shard.ID, leg, stepRecall)
		}
	}
}

type fetchTimeout fetchOp

func (t *fetchTimeout) Run() { (*fetchOp)(t).Hurry() }

// trim applies the request's limit across legs, each of which read as if it were alone.
// Only the first partition with records may exceed a limit. It returns the size of the records that are left.
func (op *fetchOp) trim() (bytes int) {
	left, first := op.budget, true
	for i := range op.items {
		item := &op.items[i]
		if limit := min(left, int(item.maxBytes)); item.result.Bytes > max(0, limit) {
			item.result.Bytes = storage.WholeBatches(item.pieces(), storage.ReadLimit{Bytes: limit, AtLeastOne: first})
		}
		left, first = left-item.result.Bytes, first && item.result.Bytes == 0
		if item.entry != nil {
			item.omitted = !op.session.record(item.entry, &item.result, op.incremental) && item.nearer == 0
		}
	}
	return op.budget - left
}

// nextTopic returns the first item from start on that is not omitted, and the run of its topic that it begins.
func (op *fetchOp) nextTopic(start int) (first, end, included int) {
	for first = start; first < len(op.items) && op.items[first].omitted; {
		first++
	}
	for end = first; end < len(op.items) && (op.items[end].omitted || op.items[end].sameTopic(&op.items[first].fetchTarget)); end++ {
		if !op.items[end].omitted {
			included++
		}
	}
	return first, end, included
}

func (op *fetchOp) respond(code *kerr.Error) {
	size, topics := op.trim()+replyOverhead, 0
	for _, end, included := op.nextTopic(0); included > 0; _, end, included = op.nextTopic(end) {
		size, topics = size+included*replyOverhead, topics+1
	}
	var sessionID int32
	if op.session != nil && op.absent > maxAbsentInSession {
		op.server.sessions.remove(op.session)
	} else if op.session != nil {
		sessionID = op.session.id
	}
	op.client.count(access.Fetch, size)
	w := wire.FetchResponse{ThrottleMillis: op.client.throttle(access.Fetch)}
	w.Begin(op.reply, &op.header, code, sessionID, topics)
	for first, end, included := op.nextTopic(0); included > 0; first, end, included = op.nextTopic(end) {
		w.Topic(op.items[first].name, op.items[first].id, included)
		for i := first; i < end; i++ {
			if item := &op.items[i]; !item.omitted {
				item.recordsAt = op.encodeItem(&w, item)
			}
		}
	}
	op.reply = w.End()

	sent := 0
	for i := range op.items {
		if item := &op.items[i]; item.result.Bytes > 0 {
			op.parts = append(op.parts, conn.Part{Bytes: op.reply[sent:item.recordsAt]})
			sent = item.recordsAt
			for pieces, left := item.pieces(), item.result.Bytes; left > 0; pieces = pieces[1:] {
				size := min(left, len(pieces[0].Bytes))
				op.parts = append(op.parts, conn.Part{Bytes: pieces[0].Bytes[:size], Pinned: len(pieces[0].Buffer.Bytes())})
				left -= size
			}
		}
	}
	if sent < len(op.reply) {
		op.parts = append(op.parts, conn.Part{Bytes: op.reply[sent:]})
	}
	op.Reply(op.parts)
}

func (op *fetchOp) encodeItem(w *wire.FetchResponse, item *fetchItem) (recordsAt int) {
	got := &item.result
	var aborted []wire.AbortedTransaction
	for i := 0; i < len(got.Aborted) && got.Bytes > 0; i++ {
		aborted = append(aborted, wire.AbortedTransaction{ProducerID: got.Aborted[i].ProducerID, FirstOffset: got.Aborted[i].First})
	}
	return w.Partition(&wire.FetchResult{
		Index: item.index, Err: forOldClients(got.Err, op.header.Version < firstStorageErrorFetch),
		HighWatermark: got.HighWatermark, LastStableOffset: got.StableOffset, LogStartOffset: got.LogStartOffset,
		PreferredReplica: item.nearer - 1, Leader: op.client.leaderHint(got.Err, got.Hint, item.topic, item.index, &w.Endpoints),
		RecordsLength: got.Bytes, Aborted: aborted,
		ListAborted: item.leg == nil || got.Err == nil && !got.Diverged && op.request.IsolationLevel == readCommitted,
		Diverged:    got.Diverged, DivergingEpoch: wire.EpochEnd{Epoch: got.DivergedAt.Epoch, EndOffset: got.DivergedAt.Offset},
	})
}

func (op *fetchOp) Finish() {
	op.server.observe(op.header.Key, &op.Exchange, op.times)
	op.recycle()
}

func (op *fetchOp) recycleLegs() {
	s := op.server
	for _, leg := range op.legs {
		if len(leg.pieces) > 0 {
			s.shard.Send(leg.owner.Shard.ID, leg, stepRelease)
		}
		leg.items = recycled(leg.items)
		s.fetchLegs.spares[leg.owner.Shard.ID].Put(leg)
	}
	op.legs, op.found = op.legs[:0], 0
}

func (op *fetchOp) recycle() {
	op.recycleLegs()
	op.request.Reset()
	op.items, op.parts, op.reply = recycled(op.items), recycled(op.parts), recycledBytes(op.reply)
	op.client, op.session, op.times = nil, nil, ownerTimes{}
	op.server.fetches.Put(op)
}
