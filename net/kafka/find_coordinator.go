package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FindCoordinator, versions 0 to 6. There is none, but librdkafka uses lz4 only with a broker that has this API.

func (*Server) findCoordinator(op *controlOp, q *kmsg.FindCoordinatorRequest) kmsg.Response {
	code, message := kerr.CoordinatorNotAvailable.Code, new("This broker has no consumer groups or transactions.")
	response := &kmsg.FindCoordinatorResponse{ErrorCode: code, ErrorMessage: message, NodeID: -1, Port: -1}
	op.compute(func() {
		for _, key := range q.CoordinatorKeys {
			response.Coordinators = append(response.Coordinators,
				kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: code, ErrorMessage: message, NodeID: -1, Port: -1})
		}
	})
	return response
}
