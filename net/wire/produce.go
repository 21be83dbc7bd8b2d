package wire

import (
	"pandad/storage/record"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The versions of Produce that this package reads and answers.
const (
	MinProduceVersion = 3
	MaxProduceVersion = 13
)

// ProduceRequest is a decoded Produce. Its zero value is ready, and reusing it reuses its slices.
type ProduceRequest struct {
	TransactionalID []byte // nil when null
	Acks            int16
	TimeoutMillis   int32
	Topics          []Topic
	Partitions      []ProducePartition // in the request's order
}

// ProducePartition is what a request sends to one partition.
type ProducePartition struct {
	Topic   int32 // an index into Topics
	Index   int32
	Records []byte // nil when null
}

// Decode replaces every field of q with those in body. After an error the fields mean nothing.
func (q *ProduceRequest) Decode(body []byte, version int16) error {
	*q = ProduceRequest{Topics: emptied(q.Topics), Partitions: emptied(q.Partitions)}
	if version < MinProduceVersion || version > MaxProduceVersion {
		return ErrUnsupportedVersion
	}
	r := reader{data: body, flexible: isFlexible(kmsg.Produce.Int16(), version)}
	q.TransactionalID = r.nullableString()
	q.Acks = r.int16()
	q.TimeoutMillis = r.int32()
	q.Topics = r.topics(q.Topics, version, func(topic int32) {
		q.Partitions = append(q.Partitions, ProducePartition{Topic: topic, Index: r.int32(), Records: r.nullableBytes()})
		r.skipTags()
	})
	r.skipTags()
	return r.err
}

// Reset readies q to wait in a pool: it forgets the frame and drops unusually large slices.
func (q *ProduceRequest) Reset() {
	*q = ProduceRequest{Topics: released(q.Topics), Partitions: released(q.Partitions)}
}

// ProduceResult is the answer for one partition. Kafka sends -1 for an offset or time that does not apply.
type ProduceResult struct {
	Index          int32
	Err            *kerr.Error
	BaseOffset     int64
	LogAppendTime  int64
	LogStartOffset int64
	RecordErrors   []record.RecordError
	Message        string // sent as null when empty
	Leader         *Leader
}

// ProduceResponse encodes one response: Begin, then Topic and its Partition calls for each topic, then End.
type ProduceResponse struct {
	ThrottleMillis int32
	topicWriter
}

// Begin starts, at the end of dst, the frame that answers h with that many topics.
func (w *ProduceResponse) Begin(dst []byte, h *Header, topics int) {
	w.beginFrame(dst, h)
	w.beginTopics(topics)
}

// Partition adds a result to the current topic, less the fields that the version lacks.
func (w *ProduceResponse) Partition(p *ProduceResult) {
	w.int32(p.Index)
	w.errorCode(p.Err)
	w.int64(p.BaseOffset)
	w.int64(p.LogAppendTime)
	if w.version >= 5 {
		w.int64(p.LogStartOffset)
	}
	if w.version >= 8 {
		w.length(len(p.RecordErrors))
		for _, recordError := range p.RecordErrors {
			w.int32(recordError.Index)
			w.message(recordError.Message)
			w.noTags()
		}
		w.message(p.Message)
	}
	if p.Leader != nil && w.version >= firstProduceWithLeaders {
		w.uvarint(1)
		w.leaderTag(0, p.Leader)
	} else {
		w.noTags()
	}
	w.endPartition()
}

// End returns dst extended by the whole frame, its size included.
func (w *ProduceResponse) End() []byte {
	w.int32(w.ThrottleMillis)
	return w.endFrame(0, firstProduceWithLeaders)
}
