package differential

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const (
	oldestProduce    = 3
	firstZstdProduce = 7
	magicAt          = 16
)

type producer struct {
	id    int64
	epoch int16
	// sent has each partition's batches in this epoch, whatever became of them.
	sent map[raw.Partition][]raw.Batch
}

// inTransaction decides between the two uses of an API.
func (s *sequence) inTransaction() bool { return s.chance(10) != (s.focus == transactions) }

func (s *sequence) initProducerID() {
	if s.inTransaction() {
		s.initTransactor()
	} else {
		s.initIdempotent()
	}
}

func (s *sequence) initIdempotent() {
	q := s.request[*kmsg.InitProducerIDRequest](kmsg.InitProducerID)
	q.TransactionTimeoutMillis = s.pick[int32](-1, 0, 60_000)
	s.spoil(40,
		func() { q.TransactionalID = new("") },
		func() { q.ProducerID = firstProducer + 1 },
		func() { q.ProducerEpoch = 0 },
		func() { q.ProducerID, q.ProducerEpoch = firstProducer+1, 0 })
	if r := s.send(q).(*kmsg.InitProducerIDResponse); r.ErrorCode == 0 {
		s.producers = append(s.producers, &producer{r.ProducerID, r.ProducerEpoch, map[raw.Partition][]raw.Batch{}})
	}
}

func (s *sequence) pastTime() int64 { return s.began - time.Minute.Milliseconds() }

// someTime is far from the brokers' clocks, and from every bound that a topic may have.
func (s *sequence) someTime() int64 {
	offset := s.mostly(-10*time.Minute, -10*time.Minute, 30*time.Minute, 2*time.Hour, -3*time.Hour)
	return s.began + offset.Milliseconds() + s.Int64N(20)
}

func (s *sequence) someRecords() raw.Batch {
	b := raw.NewBatch(0, make([]string, 1+s.IntN(4))...).Compressed(s.pick(raw.None, s.pick(raw.Codecs...)))
	b.LeaderEpoch = s.mostly[int32](-1, 0, 77)
	keyed, at := s.chance(80), s.someTime()
	for i := range b.Records {
		r := &b.Records[i]
		r.Timestamp, r.Value = at+s.Int64N(20), s.mostly(fmt.Append(nil, "value ", s.IntN(1000)), nil, []byte{})
		if keyed || s.chance(50) {
			r.Key = s.mostly(fmt.Append(nil, "key ", s.IntN(3)), []byte{})
		}
		r.Headers = s.mostly(nil, []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: ""}})
	}
	last := &b.Records[len(b.Records)-1]
	s.spoil(10,
		func() { last.Timestamp = -1 },
		func() { last.Timestamp = s.someTime() },
		func() {
			last.Value = make([]byte, 2*smallMessageLimit) // and no codec shrinks it
			for i := range last.Value {
				last.Value[i] = byte(s.Uint32())
			}
		})
	return b
}

// someBatch may continue, repeat, skip or restart the sequence of a producer.
func (s *sequence) someBatch(p raw.Partition) raw.Batch {
	b := s.someRecords()
	if len(s.producers) == 0 || s.chance(50) {
		return b
	}
	from := s.pick(s.producers...)
	if s.chance(5) {
		from.epoch++
		clear(from.sent)
	}
	b.Producer = raw.Producer{ID: from.id, Epoch: from.epoch}
	if sent := from.sent[p]; len(sent) > 0 {
		if s.chance(30) {
			return s.pick(sent...)
		}
		last := sent[len(sent)-1]
		b.Producer.Sequence = last.Producer.Sequence + int32(len(last.Records))
	}
	if !s.spoil(15, func() { b.Producer.Sequence += 2 }, func() { b.Producer.Epoch = max(0, from.epoch-1) }) {
		from.sent[p] = append(from.sent[p], b)
	}
	return b
}

// damagedBatch is wrong in one way. It is not null, because Kafka would never answer.
func (s *sequence) damagedBatch() []byte {
	b := s.someRecords()
	good, fields := b.Encode(), b.Fields()
	var data []byte
	header := func(spoil func()) func() {
		return func() { spoil(); data = raw.Seal(fields) }
	}
	s.spoil(100,
		func() { data = s.pick([]byte{}, good[:10], good[:30], good[:len(good)-1]) },
		func() { data = slices.Concat(good, s.pick(good, good[:5], good[:30])) },
		func() { data = good; data[len(data)-1] ^= 1 },
		func() { data = good; data[magicAt] = s.pick[byte](0, 1, 3) },
		header(func() { fields.FirstOffset = 5 }),
		header(func() { fields.LastOffsetDelta += s.pick[int32](-1, 1) }),
		header(func() { fields.NumRecords, fields.LastOffsetDelta = fields.NumRecords+1, fields.LastOffsetDelta+1 }),
		header(func() { fields.NumRecords, fields.LastOffsetDelta = fields.NumRecords-1, fields.LastOffsetDelta-1 }),
		header(func() { fields.Attributes |= s.pick[int16](raw.ControlBit, raw.LogAppendTimeBit, raw.TransactionalBit) }),
		header(func() { fields.Attributes = s.pick[int16](1, 2, 3, 4, 7); fields.Records = []byte("not compressed") }),
		header(func() { fields.ProducerID, fields.ProducerEpoch = 2*firstProducer, 0 }),
		header(func() { fields.MaxTimestamp += s.pick[int64](-30, 30) }))
	return data
}

func (s *sequence) produce() {
	if s.inTransaction() {
		// Most versions are of the old protocol, and the oldest close the connection.
		s.produceInTransaction(s.pick(max(oldestProduce, s.version(kmsg.Produce)), firstOfVersion2[kmsg.Produce]+s.pick[int16](0, 1)))
		return
	}
	if len(s.producers) == 0 {
		s.initIdempotent()
	}
	var appends []raw.Append
	for _, t := range s.someTopics() {
		for _, index := range s.somePartitions(t) {
			appends = append(appends, t.Partition(int(index)).With(s.someBatch(t.Partition(int(index)))))
		}
	}
	version, acks := s.version(kmsg.Produce), s.mostly(s.pick[int16](-1, 1), 0)
	if len(appends) > 0 && s.exists(appends[0].Partition) && s.chance(25) {
		// Alone, since Kafka fails the whole request for some kinds of damage, before it looks at permissions.
		defer s.as(false)()
		appends = []raw.Append{{Partition: appends[0].Partition, Records: s.damagedBatch()}}
	} else if version >= firstZstdProduce {
		acks = s.mostly(acks, 2, -2)
	}
	if s.chance(2) {
		appends = append(appends, raw.Topic{Name: offsetsTopic, ID: absentTopic.ID}.Partition(0).With(raw.NewBatch(s.pastTime(), "value")))
	}
	q := raw.Produce(version, acks, appends...)
	awaitNextMillisecond()
	r, _ := s.send(q).(*kmsg.ProduceResponse)
	if r != nil {
		s.learnEnds(r)
	}
}

// Were two batches stamped in one millisecond by only one of the brokers, a search by time would differ.
func awaitNextMillisecond() {
	for last := time.Now().UnixMilli(); time.Now().UnixMilli() == last; {
		runtime.Gosched()
	}
}

// learnEnds is roughly right, which is all that choosing offsets needs.
func (s *sequence) learnEnds(r *kmsg.ProduceResponse) {
	for _, answered := range r.Topics {
		for _, t := range s.topics {
			for _, p := range answered.Partitions {
				if p.ErrorCode == 0 && (t.Name == answered.Topic || t.ID == answered.TopicID) {
					t.ends[p.Partition] = max(t.ends[p.Partition], p.BaseOffset+1)
				}
			}
		}
	}
}
