package simulation

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const (
	transactionalBit  = 0x10
	readCommitted     = 1
	transactionsTopic = "__transaction_state"

	// Version 2 of the transaction protocol begins with these versions of its requests.
	firstProduceThatJoins = 12
	firstCommitThatJoins  = 5
	firstEndThatRaises    = 5
)

var noProducer = raw.Producer{ID: noProducerID, Epoch: -1}

// drawVersion picks among a request's versions those of the transactor's protocol.
func (x *transactor) drawVersion(oldest, firstOfVersion2, newest int16) int16 {
	if x.version2 {
		return x.between(firstOfVersion2, newest)
	}
	return x.between(oldest, firstOfVersion2-1)
}

func (x *transactor) initRequest() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		Version: x.between[int16](3, raw.InitProducerIDVersion), TransactionalID: &x.id, TransactionTimeoutMillis: int32(x.timeout.Milliseconds()),
		ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch,
	}
}

func (x *transactor) addPartitionRequest(j *journal) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		Version: x.between[int16](0, 3), TransactionalID: x.id, ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: j.topic.name, Partitions: []int32{j.index}}},
	}
}

func encodeTransactional(batch raw.Batch) []byte {
	fields := batch.Fields()
	fields.Attributes |= transactionalBit
	return raw.Seal(fields)
}

// produceRequest takes the next sequence numbers.
func (x *transactor) produceRequest(entries []*entry) *kmsg.ProduceRequest {
	j, batch := entries[0].journal, raw.Batch{LeaderEpoch: -1, Producer: x.producer}
	batch.Producer.Sequence = x.sequences[j]
	x.sequences[j] += int32(len(entries))
	for i, e := range entries {
		e.Offset, e.Timestamp = int64(i), x.world.WallTime().UnixMilli()
		batch.Records = append(batch.Records, e.Record)
	}
	request := raw.Produce(x.drawVersion(3, firstProduceThatJoins, raw.ProduceVersion), -1, raw.Append{Partition: j.wireName(), Records: encodeTransactional(batch)})
	request.TransactionID = &x.id
	return request
}

func (x *transactor) addOffsetsRequest() *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{
		Version: x.between[int16](0, 4), TransactionalID: x.id, ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch, Group: x.group(),
	}
}

func (x *transactor) offsetRequest(offset int64) *kmsg.TxnOffsetCommitRequest {
	input := x.journals[0]
	return &kmsg.TxnOffsetCommitRequest{
		Version: x.drawVersion(0, firstCommitThatJoins, 6), TransactionalID: x.id, ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch,
		Group: x.group(), Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: input.topic.name, TopicID: input.topic.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: input.index, Offset: offset, LeaderEpoch: -1},
		}}},
	}
}

func (x *transactor) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{
		Version: x.drawVersion(0, firstEndThatRaises, firstEndThatRaises), TransactionalID: x.id, ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch, Commit: commit,
	}
}

// forcedAbortRequest is an operator's, for the transaction's first partition.
func (x *transactor) forcedAbortRequest() *kmsg.WriteTxnMarkersRequest {
	j := x.members[0]
	return &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: j.topic.name, Partitions: []int32{j.index}}},
	}}}
}

// codeOf returns the error in the reply to any of these requests.
func codeOf(reply kmsg.Response) int16 {
	switch r := reply.(type) {
	case *kmsg.InitProducerIDResponse:
		return r.ErrorCode
	case *kmsg.AddPartitionsToTxnResponse:
		return r.Topics[0].Partitions[0].ErrorCode
	case *kmsg.ProduceResponse:
		return r.Topics[0].Partitions[0].ErrorCode
	case *kmsg.AddOffsetsToTxnResponse:
		return r.ErrorCode
	case *kmsg.TxnOffsetCommitResponse:
		return r.Topics[0].Partitions[0].ErrorCode
	}
	return reply.(*kmsg.EndTxnResponse).ErrorCode
}
