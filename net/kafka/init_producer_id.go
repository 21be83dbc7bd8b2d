package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/txn"
)

// InitProducerId, versions 0 to 5.

const firstInitWithProducerFenced = 4

func (s *Server) initProducerID(op *controlOp, q *kmsg.InitProducerIDRequest) kmsg.Response {
	response := &kmsg.InitProducerIDResponse{ProducerID: -1, ProducerEpoch: -1}
	switch {
	case q.TransactionalID != nil && !op.permit.Demand(toWrite, aTransaction, *q.TransactionalID):
		response.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
	case q.TransactionalID == nil && !op.permit.MayAny(toWrite, aTopic) && !op.mayOnCluster(kmsg.ACLOperationIdempotentWrite):
		response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
	case (q.ProducerID == -1) != (q.ProducerEpoch == -1), q.TransactionalID != nil && *q.TransactionalID == "":
		response.ErrorCode = kerr.InvalidRequest.Code
	case q.TransactionalID != nil:
		given, why := s.transactions.AwaitInit(op.Flow, *q.TransactionalID, q.TransactionTimeoutMillis, txn.Producer{ID: q.ProducerID, Epoch: q.ProducerEpoch})
		response.ProducerID, response.ProducerEpoch, response.ErrorCode = given.ID, given.Epoch, fencedCode(why, q.Version < firstInitWithProducerFenced)
	default:
		if response.ProducerID = s.node.AwaitProducerID(op.Flow); response.ProducerID >= 0 {
			response.ProducerEpoch = 0
		} else {
			response.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		}
	}
	return response
}
