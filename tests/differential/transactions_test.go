package differential

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	absentTransactor = prefix + "absent"
	bereaved         = prefix + "bereaved"
	haunted          = prefix + "haunted"
	ongoing          = "Ongoing"
	// transactionTimeout does not end during a sequence.
	transactionTimeout = 600_000
)

// firstOfVersion2 has the versions at which an API speaks version 2 of the transaction protocol.
var firstOfVersion2 = map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.TxnOffsetCommit: 5, kmsg.EndTxn: 5}

// transactionStates must each be reached.
var transactionStates = []string{
	"version 1 Empty", "version 1 Ongoing", "version 1 CompleteCommit", "version 1 CompleteAbort",
	"version 2 Empty", "version 2 Ongoing", "version 2 CompleteCommit", "version 2 CompleteAbort",
}

// transactor is a transactional id, as its coordinator last described it.
type transactor struct {
	raw.Transactor
	protocol string
	state    string
	// former are its earlier epochs, and requests all that it has sent, any of which may come again.
	former   []raw.Transactor
	requests []kmsg.Request
	// sequences has each partition's next in this epoch.
	sequences map[raw.Partition]int32
	// written are the partitions that have batches of the open transaction.
	written map[raw.Partition]bool
	// lowest has the least sequence that each partition has been sent in vain since its last batch.
	lowest map[raw.Partition]int32
}

func newTransactor(name, protocol string) *transactor {
	return &transactor{
		Transactor: raw.NewTransactor(name), protocol: protocol,
		sequences: map[raw.Partition]int32{}, written: map[raw.Partition]bool{}, lowest: map[raw.Partition]int32{},
	}
}

// transactorFor mostly returns the one whose protocol has that version of an API.
func (s *sequence) transactorFor(key kmsg.Key, version int16) *transactor {
	x, other := s.transactors[0], s.transactors[1]
	if first, ok := firstOfVersion2[key]; ok && version >= first {
		x, other = other, x
	}
	if x = s.mostly(x, other); x.state == "" {
		defer s.as(false)()
		s.transact(x, x.Init(raw.InitProducerIDVersion, transactionTimeout))
	}
	return x
}

// someInstance is mostly the current one.
func (s *sequence) someInstance(x *transactor) raw.Transactor {
	who := x.Transactor
	s.spoil(20,
		func() { who = cmp.Or(append(slices.Clone(x.former[max(0, len(x.former)-1):]), who)...) },
		func() { who = s.pick(append(slices.Clone(x.former), who)...) },
		func() { who.Epoch++ },
		func() { who.ID = 3 * firstProducer },
		func() { who.Name = s.pick(absentTransactor, "") })
	return who
}

// transact sends a request of x's, and sometimes one of its earlier ones after it.
func (s *sequence) transact(x *transactor, q kmsg.Request) {
	x.requests = append(x.requests, q)
	for _, q := range []kmsg.Request{q, s.pick(q, s.pick(x.requests[max(0, len(x.requests)-6):]...))} {
		if !x.isZombieInit(q) && !s.followsALateBatch(x, q) {
			s.transactOnce(x, q)
		}
		if s.chance(80) {
			return
		}
	}
}

// isZombieInit reports whether q is a fenced instance's InitProducerId in an open transaction. That is a last step.
func (x *transactor) isZombieInit(q kmsg.Request) bool {
	init, ok := asReceived(q).(*kmsg.InitProducerIDRequest)
	return ok && x.state == ongoing && init.ProducerID == x.ID && init.ProducerEpoch != x.Epoch
}

// endTransactions is for before a topic is deleted, which is a last step in an open transaction.
func (s *sequence) endTransactions() {
	defer s.as(false)()
	for _, x := range s.transactors {
		if x.state == ongoing {
			s.transactOnce(x, raw.NewTransactor(x.Name).Init(raw.InitProducerIDVersion, transactionTimeout))
		}
	}
}

func (s *sequence) transactOnce(x *transactor, q kmsg.Request) {
	awaitNextMillisecond()
	q = s.note(q)
	pandad := s.sendTo(s.pandad, q)
	kafka := s.askKafkaAlone(q)
	if r, ok := s.compare(len(s.steps), s.pandad.retryFencing(pandad), s.kafka.retryFencing(kafka)).(*kmsg.ProduceResponse); ok {
		s.learnEnds(r)
		s.learnSequence(x, q.(*kmsg.ProduceRequest), r)
	}
	s.observeTransactor(x)
}

func (s *sequence) askKafkaAlone(q kmsg.Request) *call {
	if key := kmsg.Key(q.Key()); key == kmsg.Produce || key == kmsg.TxnOffsetCommit {
		s.rig.verifying.Lock()
		defer s.rig.verifying.Unlock()
	}
	c := s.sendTo(s.kafka, q)
	<-c.done
	return c
}

// retryFencing repeats an InitProducerId that Kafka has refused in order to abort first. pandad must not need this.
func (s *side) retryFencing(c *call) *call {
	if s.isKafka && c.request.Key() == kmsg.InitProducerID.Int16() {
		harness.Eventually(s.t, "Kafka has aborted the open transaction", func() bool {
			if <-c.done; !harness.HasError(c.reply, kerr.ConcurrentTransactions) {
				return true
			}
			c = s.start(c.conn, c.request)
			return false
		})
	}
	return c
}

// observeTransactor waits for the markers, which both brokers write after their reply, and compares the outcome.
func (s *sequence) observeTransactor(x *transactor) {
	defer s.as(false)()
	for _, side := range s.sides() {
		harness.Eventually(s.t, side.String()+" has written the markers", func() bool {
			return !strings.HasPrefix(side.ask[*kmsg.DescribeTransactionsResponse](x.Describe()).TransactionStates[0].State, "Prepare")
		})
	}
	now := s.send(x.Describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0]
	if now.ErrorCode != 0 {
		return
	}
	if who := (raw.Transactor{Name: x.Name, ID: now.ProducerID, Epoch: now.ProducerEpoch}); who != x.Transactor {
		if x.state != "" {
			x.former = append(x.former, x.Transactor)
		}
		x.Transactor = who
		clear(x.sequences)
	}
	if x.state = now.State; x.state != ongoing {
		clear(x.written)
	}
	for _, member := range now.Topics {
		s.marked[member.Topic] = true
	}
	s.rig.reach(x.protocol + " " + x.state)
}

// batchOf returns the only one of a transactional produce, and its partition.
func (s *sequence) batchOf(q *kmsg.ProduceRequest) (raw.Batch, raw.Partition) {
	asked, p := q.Topics[0], absentTopic.Partition(0)
	for _, t := range s.topics {
		if t.Name == asked.Topic || t.ID == asked.TopicID {
			p = t.Partition(int(asked.Partitions[0].Partition))
		}
	}
	batches, err := raw.DecodeBatches(asked.Partitions[0].Records)
	check.NoError(s.t, err)
	return batches[0], p
}

func (s *sequence) learnSequence(x *transactor, q *kmsg.ProduceRequest, r *kmsg.ProduceResponse) {
	b, p := s.batchOf(q)
	current := b.Producer.Epoch == x.Epoch
	if lowest, known := x.lowest[p]; r.Topics[0].Partitions[0].ErrorCode == 0 && current && b.Producer.Sequence >= x.sequences[p] {
		x.written[p], x.sequences[p] = true, b.Producer.Sequence+int32(len(b.Records))
		delete(x.lowest, p)
	} else if (!x.written[p] || !current) && (!known || b.Producer.Sequence < lowest) {
		x.lowest[p] = b.Producer.Sequence
	}
}

// followsALateBatch reports whether Kafka might refuse q for the sequence of a batch that it did not append.
func (s *sequence) followsALateBatch(x *transactor, q kmsg.Request) bool {
	produce, ok := asReceived(q).(*kmsg.ProduceRequest)
	if !ok {
		return false
	}
	b, p := s.batchOf(produce)
	lowest, known := x.lowest[p]
	return known && b.Producer.Sequence > lowest
}

func (s *sequence) initTransactor() {
	x := s.pick(s.transactors[:]...)
	who := s.pick(raw.NewTransactor(x.Name), s.someInstance(x))
	if who.Name == absentTransactor || (who.ID < 0) != (who.Epoch < 0) {
		who = x.Transactor
	}
	s.transact(x, who.Init(s.version(kmsg.InitProducerID), s.mostly[int32](transactionTimeout, transactionTimeout+1, 0, -1, 900_001)))
}

func (s *sequence) addPartitionsToTxn() {
	q := s.request[*kmsg.AddPartitionsToTxnRequest](kmsg.AddPartitionsToTxn)
	x := s.transactorFor(kmsg.AddPartitionsToTxn, q.Version)
	q = s.someInstance(x).AddPartitions(q.Version)
	for _, t := range s.someTopics() {
		q.Topics = append(q.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: t.Name, Partitions: s.repeating(s.somePartitions(t))})
	}
	s.transact(x, q)
}

func (s *sequence) addOffsetsToTxn() {
	x := s.transactorFor(kmsg.AddOffsetsToTxn, 0)
	s.transact(x, s.someInstance(x).AddOffsets(s.version(kmsg.AddOffsetsToTxn), s.pick(groupNames...)))
}

// somePartition is mostly one of a few, so that transactions overlap.
func (s *sequence) somePartition() raw.Partition {
	if known := s.topics[s.pick(plainTopics[:2]...)]; known != nil {
		return known.Partition(s.mostly(0, len(known.ends)-1, len(known.ends)))
	}
	return absentTopic.Partition(0)
}

func (s *sequence) produceInTransaction(version int16) {
	x, p := s.transactorFor(kmsg.Produce, version), s.somePartition()
	if version < firstOfVersion2[kmsg.Produce] && s.chance(80) {
		s.transact(x, x.AddPartitions(s.version(kmsg.AddPartitionsToTxn), p))
	}
	who, records := s.someInstance(x), raw.NewBatch(s.pastTime(), "one", "two")
	records.Records[0].Key, records.Records[1].Key = []byte("key"), []byte("key")
	if other := s.mostly(records, s.someRecords()); who == x.Transactor { // of two faults, the brokers may name different ones
		records = other
	}
	b := who.Batch(records, s.mostly(x.sequences[p], x.sequences[p]+1, 0))
	// Outside a transaction nothing would check its epoch, and one that is too high keeps Kafka from ever writing a marker.
	b.Transactional = s.mostly(true, !x.written[p] || who != x.Transactor)
	s.transact(x, who.Produce(version, p.With(b)))
}

func (s *sequence) txnOffsetCommit() {
	version := s.version(kmsg.TxnOffsetCommit)
	x := s.transactorFor(kmsg.TxnOffsetCommit, version)
	g, commit := s.someCommit()
	if version < firstOfVersion2[kmsg.TxnOffsetCommit] && s.chance(80) {
		s.transact(x, x.AddOffsets(s.version(kmsg.AddOffsetsToTxn), g.name))
	}
	s.transact(x, s.someInstance(x).CommitOffsets(version, commit))
	if g.kind == "" {
		s.observe(g)
	}
}

func (s *sequence) endTxn() {
	version := s.version(kmsg.EndTxn)
	if s.chance(40) {
		version = firstOfVersion2[kmsg.EndTxn]
	}
	x := s.transactorFor(kmsg.EndTxn, version)
	s.transact(x, s.someInstance(x).End(version, s.chance(50)))
}

// writeTxnMarkers sends only what must be refused. The brokers differ after an abort, so that is a last step.
func (s *sequence) writeTxnMarkers() {
	x, p := s.transactorFor(kmsg.WriteTxnMarkers, 0), s.somePartition()
	who := x.Transactor
	if who.Epoch--; !s.exists(p) || x.sequences[p] == 0 {
		p.Index = int32(s.partitionCount(p.Topic.Name))
	}
	s.send(who.Abort(s.version(kmsg.WriteTxnMarkers), s.mostly(p, absentTopic.Partition(0))))
}

func (s *sequence) describeTransactions() {
	q := s.request[*kmsg.DescribeTransactionsRequest](kmsg.DescribeTransactions)
	q.TransactionalIDs = s.repeating(s.some(3, s.transactors[0].Name, s.transactors[1].Name, absentTransactor, ""))
	s.send(q)
}

func (s *sequence) listTransactions() {
	q := s.request[*kmsg.ListTransactionsRequest](kmsg.ListTransactions)
	q.StateFilters = s.pick(nil, s.repeating(s.some(4, "Empty", ongoing, "ongoing", "CompleteCommit", "CompleteAbort", "PrepareAbort", "Dead", "asleep")))
	q.ProducerIDFilters = s.pick(nil, s.some(2, s.transactors[0].ID, s.transactors[1].ID, 3*firstProducer))
	q.DurationFilterMillis = s.mostly[int64](-1, transactionTimeout, -2)
	q.TransactionalIDPattern = s.pick(nil, new(s.pick("", prefix+"x1", prefix+"x.", "x1", ".*2", "(")))
	s.send(q)
}
