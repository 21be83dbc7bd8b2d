package kafka

import (
	"slices"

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
	topic, resource, denied := cluster.OffsetsTopic, aGroup, kerr.GroupAuthorizationFailed
	if q.CoordinatorType == transactionCoordinator {
		topic, resource, denied = cluster.TransactionsTopic, aTransaction, kerr.TransactionalIDAuthorizationFailed
	}
	keys, anyAllowed := q.CoordinatorKeys, false
	if q.Version < firstFindWithManyKeys {
		keys = []string{q.CoordinatorKey}
	}
	op.compute(func() {
		anyAllowed = slices.ContainsFunc(keys, func(key string) bool { return op.permit.May(toDescribe, resource, key) })
	})
	known := q.CoordinatorType == groupCoordinator || q.CoordinatorType == transactionCoordinator
	switch kind := q.CoordinatorType; {
	case kind == shareCoordinator && q.Version >= firstFindOfShares && !op.mayOnCluster(kmsg.ACLOperationClusterAction):
		fail(kerr.ClusterAuthorizationFailed, clusterDenied.Message)
	case kind == shareCoordinator && q.Version >= firstFindOfShares:
		fail(kerr.CoordinatorNotAvailable, "This broker has no share groups.")
	case !known:
		fail(kerr.InvalidRequest, "This version has no such type of coordinator.")
	case anyAllowed:
		if why := s.awaitInternalTopic(op.Flow, topic); why != nil {
			fail(kerr.CoordinatorNotAvailable, "Cannot create "+topic+": "+why.Message)
		}
	}
	m, response := s.node.Map(), kmsg.NewPtrFindCoordinatorResponse()
	op.compute(func() {
		for _, key := range keys {
			var answer kmsg.FindCoordinatorResponseCoordinator
			switch {
			case known && !op.permit.Demand(toDescribe, resource, key):
				answer = noCoordinator(denied, denied.Description)
			case failure != nil:
				answer = *failure
			default:
				answer = coordinatorOf(m, op.client.listener.Name, topic, key)
			}
			answer.Key = key
			response.Coordinators = append(response.Coordinators, answer)
		}
	})
	if q.Version < firstFindWithManyKeys {
		sole := &response.Coordinators[0]
		response.ErrorCode, response.ErrorMessage, response.NodeID, response.Host, response.Port = sole.ErrorCode, sole.ErrorMessage, sole.NodeID, sole.Host, sole.Port
	}
	return response
}

func noCoordinator(code *kerr.Error, message string) kmsg.FindCoordinatorResponseCoordinator {
	return kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: code.Code, ErrorMessage: &message}
}

func coordinatorOf(m cluster.Map, listener, topic, key string) kmsg.FindCoordinatorResponseCoordinator {
	if t := m.ByName(topic); t != nil {
		if b := m.Broker(m.Standing(t, cluster.PartitionOf(key, t.Partitions)).Leader); b != nil {
			if at, listens := b.At(listener); listens {
				return kmsg.FindCoordinatorResponseCoordinator{NodeID: b.ID, Host: at.Host, Port: at.Port, ErrorMessage: new("")}
			}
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
