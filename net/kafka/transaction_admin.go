package kafka

import (
	"slices"

	"pandad/group"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/partition"
	"pandad/reactor"
	"pandad/txn"
)

// DescribeTransactions, version 0. ListTransactions, versions 0 to 2. WriteTxnMarkers, versions 1 and 2, which only
// aborts, and then does so in all of the transaction's partitions.

func (s *Server) describeTransactions(op *controlOp, q *kmsg.DescribeTransactionsRequest) kmsg.Response {
	const maxPartitions = 1 << 20
	response, listed := kmsg.NewPtrDescribeTransactionsResponse(), 0
	for _, id := range q.TransactionalIDs {
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		d, why := txn.Description{}, kerr.TransactionalIDAuthorizationFailed
		if op.AwaitTurn(); op.permit.Demand(toDescribe, aTransaction, id) {
			d, why = s.transactions.AwaitDescribe(op.Flow, id)
		}
		if listed += len(d.Partitions); listed > maxPartitions {
			why = kerr.PolicyViolation
		}
		if answer.ErrorCode = errorCode(why); why == nil {
			answer.State, answer.TimeoutMillis, answer.StartTimestamp = d.State, d.TimeoutMillis, d.StartedAt
			answer.ProducerID, answer.ProducerEpoch = d.Producer.ID, d.Producer.Epoch
			answer.Topics = s.topicsOf(op, &d)
		}
		response.TransactionStates = append(response.TransactionStates, answer)
	}
	return response
}

func (s *Server) topicsOf(op *controlOp, d *txn.Description) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	for _, at := range d.Partitions {
		t := s.node.Image().ByID(at.Topic)
		if t == nil || !op.permit.May(toDescribe, aTopic, t.Name) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != t.Name {
			topics = append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: t.Name})
		}
		topics[len(topics)-1].Partitions = append(topics[len(topics)-1].Partitions, at.Partition)
	}
	return topics
}

func (s *Server) listTransactions(op *controlOp, q *kmsg.ListTransactionsRequest) kmsg.Response {
	response := kmsg.NewPtrListTransactionsResponse()
	op.awaitLargeTurn()
	all, now := s.transactions.AwaitList(op.Flow), s.shard.WallMillis()
	op.compute(func() {
		matches := func(string) bool { return true }
		if pattern := q.TransactionalIDPattern; pattern != nil && *pattern != "" {
			compiled, why := group.CompileRegex(*pattern)
			if why != nil {
				response.ErrorCode = why.Code.Code
				return
			}
			matches = func(id string) bool { return slices.Equal(compiled.FindStringIndex(id), []int{0, len(id)}) }
		}
		states := slices.Compact(slices.Sorted(slices.Values(q.StateFilters)))
		response.UnknownStateFilters = slices.DeleteFunc(slices.Clone(states), func(state string) bool { return slices.Contains(txn.States, state) })
		slices.Sort(q.ProducerIDFilters)
		for _, d := range all {
			_, inState := slices.BinarySearch(states, d.State)
			_, ofProducer := slices.BinarySearch(q.ProducerIDFilters, d.Producer.ID)
			if (inState || len(states) == 0) && (ofProducer || len(q.ProducerIDFilters) == 0) &&
				(q.DurationFilterMillis < 0 || now-d.StartedAt > q.DurationFilterMillis) && op.permit.May(toDescribe, aTransaction, d.ID) && matches(d.ID) {
				response.TransactionStates = append(response.TransactionStates,
					kmsg.ListTransactionsResponseTransactionState{TransactionalID: d.ID, ProducerID: d.Producer.ID, TransactionState: d.State})
			}
		}
	})
	return response
}

func (s *Server) writeTxnMarkers(op *controlOp, q *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	response, image := kmsg.NewPtrWriteTxnMarkersResponse(), s.node.Image()
	var questions []question
	allowed := op.mayOnAll(kmsg.ACLOperationClusterAction) || op.mayOnCluster(toAlter)
	op.compute(func() {
		for _, m := range q.Markers {
			abort := func(f *reactor.Flow, p *partition.Partition) *kerr.Error {
				if m.Committed { // only its coordinator knows whether a transaction is whole
					return kerr.InvalidRequest
				}
				return p.AwaitAbort(f, m.ProducerID, m.ProducerEpoch)
			}
			marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
			for _, t := range m.Topics {
				answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
				topic := target{nil, clusterDenied.Code}
				if allowed {
					topic = found(image.ByName(t.Topic))
				}
				for i, index := range t.Partitions {
					answers[i].Partition = index
					questions = append(questions, question{topic, index, abort, &answers[i].ErrorCode})
				}
				marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: answers})
			}
			response.Markers = append(response.Markers, marker)
		}
	})
	if op.large {
		op.leaveLargeTurn()
	}
	s.awaitAnswers(op, questions)
	for _, m := range response.Markers {
		for _, t := range m.Topics {
			if slices.ContainsFunc(t.Partitions, func(p kmsg.WriteTxnMarkersResponseMarkerTopicPartition) bool { return p.ErrorCode == 0 }) {
				op.changed("aborted the transaction of producer %d in the topic %q", m.ProducerID, t.Topic)
			}
		}
	}
	return response
}
