package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/reactor"
)

// FindCoordinator, versions 0 to 6. Unlike Kafka's, the reply that creates an internal topic already names a broker.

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
	var failure *kmsg.FindCoordinatorResponseCoordinator
	fail := func(code *kerr.Error, message string) { failure = new(noCoordinator(code, message)) }
	topic := cluster.OffsetsTopic
	if q.CoordinatorType == transactionCoordinator {
		topic = cluster.TransactionsTopic
	}
	switch kind := q.CoordinatorType; {
	case kind == shareCoordinator && q.Version >= firstFindOfShares:
		fail(kerr.CoordinatorNotAvailable, "This broker has no share groups.")
	case kind != groupCoordinator && kind != transactionCoordinator:
		fail(kerr.InvalidRequest, "This version has no such type of coordinator.")
	case q.Version < firstFindWithManyKeys || len(q.CoordinatorKeys) > 0:
		if why := s.awaitInternalTopic(op.Flow, topic); why != nil {
			fail(kerr.CoordinatorNotAvailable, "Cannot create "+topic+": "+why.Message)
		}
	}
	m := s.node.Map()
	find := func(key string) (found kmsg.FindCoordinatorResponseCoordinator) {
		if failure != nil {
			found = *failure
		} else {
			found = coordinatorOf(m, topic, key)
		}
		found.Key = key
		return found
	}
	found := find(q.CoordinatorKey)
	response := &kmsg.FindCoordinatorResponse{
		ErrorCode: found.ErrorCode, ErrorMessage: found.ErrorMessage, NodeID: found.NodeID, Host: found.Host, Port: found.Port,
	}
	op.compute(func() {
		for _, key := range q.CoordinatorKeys {
			response.Coordinators = append(response.Coordinators, find(key))
		}
	})
	return response
}

func noCoordinator(code *kerr.Error, message string) kmsg.FindCoordinatorResponseCoordinator {
	return kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: code.Code, ErrorMessage: &message}
}

func coordinatorOf(m cluster.Map, topic, key string) kmsg.FindCoordinatorResponseCoordinator {
	if t := m.ByName(topic); t != nil {
		if b := m.Broker(m.Standing(t, cluster.PartitionOf(key, t.Partitions)).Leader); b != nil {
			return kmsg.FindCoordinatorResponseCoordinator{NodeID: b.ID, Host: b.Host, Port: b.Port, ErrorMessage: new("")}
		}
	}
	return noCoordinator(kerr.CoordinatorNotAvailable, "Its partition of "+topic+" has no leader.")
}

// awaitInternalTopic creates it if need be, and returns why it does not exist.
func (s *Server) awaitInternalTopic(f *reactor.Flow, name string) *cluster.Refusal {
	if s.node.Image().ByName(name) != nil {
		return nil
	}
	topics := []cluster.NewTopic{s.automaticTopic(name)}
	s.node.AwaitController(f, func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreate(f, topics, false) })
	if why := topics[0].Refusal; why != nil && why.Code != kerr.TopicAlreadyExists {
		return why
	}
	s.node.AwaitReady(f, name)
	return nil
}
