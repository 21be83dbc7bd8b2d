package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/group"
	"pandad/reactor"
)

// FindCoordinator, versions 0 to 6. Unlike Kafka's, the reply that creates the offsets topic already names this broker.

const (
	groupCoordinator = iota
	transactionCoordinator
	shareCoordinator
)

const (
	firstFindWithManyKeys = 4
	firstFindOfShares     = 6
)

func (s *Server) findCoordinator(op *controlOp, q *kmsg.FindCoordinatorRequest) kmsg.Response {
	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: s.node.Settings.NodeID, Host: s.address.Host, Port: s.address.Port, ErrorMessage: new("")}
	fail := func(code *kerr.Error, message string) {
		found = kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: code.Code, ErrorMessage: &message}
	}
	switch kind := q.CoordinatorType; {
	case kind == transactionCoordinator, kind == shareCoordinator && q.Version >= firstFindOfShares:
		fail(kerr.CoordinatorNotAvailable, "This broker has no transactions or share groups.")
	case kind != groupCoordinator:
		fail(kerr.InvalidRequest, "This version has no such type of coordinator.")
	case q.Version < firstFindWithManyKeys || len(q.CoordinatorKeys) > 0:
		if why := s.awaitOffsetsTopic(op.Flow); why != nil {
			fail(kerr.CoordinatorNotAvailable, "Cannot create "+cluster.OffsetsTopic+": "+why.Message)
		}
	}
	response := &kmsg.FindCoordinatorResponse{
		ErrorCode: found.ErrorCode, ErrorMessage: found.ErrorMessage, NodeID: found.NodeID, Host: found.Host, Port: found.Port,
	}
	op.compute(func() {
		for _, found.Key = range q.CoordinatorKeys {
			response.Coordinators = append(response.Coordinators, found)
		}
	})
	return response
}

// awaitOffsetsTopic creates it if need be, and returns why it does not exist.
func (s *Server) awaitOffsetsTopic(f *reactor.Flow) *cluster.Refusal {
	if s.node.Image().ByName(cluster.OffsetsTopic) != nil {
		return nil
	}
	topics := []cluster.NewTopic{group.OffsetsTopic(&s.node.Settings.Group)}
	s.node.AwaitController(f, func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreate(f, topics, false) })
	if why := topics[0].Refusal; why != nil && why.Code != kerr.TopicAlreadyExists {
		return why
	}
	return nil
}
