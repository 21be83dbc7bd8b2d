package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/group"
	"pandad/replica"
	"pandad/txn"
)

// AddPartitionsToTxn, versions 0 to 3; its later ones are for Kafka's brokers. AddOffsetsToTxn, versions 0 to 4.
// EndTxn, versions 0 to 5, of which the last is that of version 2 of the protocol (KIP-890).

const (
	firstWithProducerFenced = 2
	firstEndOfVersion2      = 5
)

func transactionAPIs() []api {
	return []api{
		{kmsg.AddPartitionsToTxn, 0, 3, topicsFrame, control((*Server).addPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, keysFrame, control((*Server).addOffsetsToTxn)},
		{kmsg.EndTxn, 0, 5, smallFrame, control((*Server).endTxn)},
		{kmsg.TxnOffsetCommit, 0, 6, partitionFrame, coordinated[group.TxnCommit]},
		{kmsg.WriteTxnMarkers, 1, 2, keysFrame, control((*Server).writeTxnMarkers)},
		{kmsg.DescribeTransactions, 0, 0, keysFrame, control((*Server).describeTransactions)},
		{kmsg.ListTransactions, 0, 2, keysFrame, control((*Server).listTransactions)},
	}
}

// fencedCode gives old clients the error that they know.
func fencedCode(err *kerr.Error, old bool) int16 {
	if old && err == kerr.ProducerFenced {
		return kerr.InvalidProducerEpoch.Code
	}
	return errorCode(err)
}

func (s *Server) addPartitionsToTxn(op *controlOp, q *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	response, image := kmsg.NewPtrAddPartitionsToTxnResponse(), s.node.Image()
	var partitions []replica.Address
	var why *kerr.Error
	allowed := op.permit.Demand(toWrite, aTransaction, q.TransactionalID)
	op.compute(func() {
		var asked askedPartitions[struct{}]
		for _, t := range q.Topics {
			asked.topic(t.Topic).add(struct{}{}, t.Partitions...)
		}
		for _, t := range asked.topics {
			named, answers := target{nil, kerr.TransactionalIDAuthorizationFailed}, make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(t.indexes))
			if allowed {
				named = op.target(image, toWrite, t.name)
			}
			topic := named.topic
			for i, index := range t.indexes {
				if answers[i].Partition = index; topic.Has(index) {
					partitions = append(partitions, replica.Address{Topic: topic.ID, Partition: index})
				} else {
					answers[i].ErrorCode, why = named.absent.Code, kerr.OperationNotAttempted
				}
			}
			response.Topics = append(response.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: t.name, Partitions: answers})
		}
		if why != nil && allowed {
			response.Topics = slices.DeleteFunc(response.Topics, func(t kmsg.AddPartitionsToTxnResponseTopic) bool { return len(t.Partitions) == 0 })
		}
	})
	if op.large {
		op.leaveLargeTurn()
	}
	if why == nil && allowed {
		why = s.transactions.AwaitAdd(op.Flow, q.TransactionalID, txn.Producer{ID: q.ProducerID, Epoch: q.ProducerEpoch}, partitions)
	}
	for _, t := range response.Topics {
		for i := range t.Partitions {
			t.Partitions[i].ErrorCode = cmp.Or(t.Partitions[i].ErrorCode, fencedCode(why, q.Version < firstWithProducerFenced))
		}
	}
	return response
}

func (s *Server) addOffsetsToTxn(op *controlOp, q *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	why := kerr.CoordinatorNotAvailable
	switch {
	case !op.permit.Demand(toWrite, aTransaction, q.TransactionalID):
		why = kerr.TransactionalIDAuthorizationFailed
	case !op.permit.Demand(toRead, aGroup, q.Group):
		why = kerr.GroupAuthorizationFailed
	case s.awaitInternalTopic(op.Flow, cluster.OffsetsTopic) == nil:
		if t := s.node.Image().ByName(cluster.OffsetsTopic); t != nil {
			at := replica.Address{Topic: t.ID, Partition: cluster.PartitionOf(q.Group, t.Partitions)}
			why = s.transactions.AwaitAdd(op.Flow, q.TransactionalID, txn.Producer{ID: q.ProducerID, Epoch: q.ProducerEpoch}, []replica.Address{at})
		}
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencedCode(why, q.Version < firstWithProducerFenced)}
}

func (s *Server) endTxn(op *controlOp, q *kmsg.EndTxnRequest) kmsg.Response {
	if !op.permit.Demand(toWrite, aTransaction, q.TransactionalID) {
		return &kmsg.EndTxnResponse{ErrorCode: kerr.TransactionalIDAuthorizationFailed.Code, ProducerID: -1, ProducerEpoch: -1}
	}
	next, why := s.transactions.AwaitEnd(op.Flow, q.TransactionalID, txn.Producer{ID: q.ProducerID, Epoch: q.ProducerEpoch}, q.Commit, q.Version >= firstEndOfVersion2)
	return &kmsg.EndTxnResponse{ErrorCode: fencedCode(why, q.Version < firstWithProducerFenced), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
