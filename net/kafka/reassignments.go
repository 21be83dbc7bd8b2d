package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/reactor"
)

// AlterPartitionReassignments, versions 0 and 1, ListPartitionReassignments and UnregisterBroker, version 0.
// Unlike Kafka's, UnregisterBroker first moves the broker's replicas away.

func (s *Server) alterPartitionReassignments(op *controlOp, q *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	response := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	var asked askedPartitions[[]int32]
	var moves []cluster.Reassignment
	op.compute(func() {
		for _, t := range q.Topics {
			topic := asked.topic(t.Topic)
			for _, p := range t.Partitions {
				topic.add(p.Replicas, p.Partition)
			}
		}
		for _, t := range asked.topics {
			for _, index := range t.indexes {
				moves = append(moves, cluster.Reassignment{Topic: t.name, Partition: index, Replicas: t.values[index]})
			}
		}
	})
	if op.mayOnCluster(toAlter) {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) {
			c.AwaitReassign(f, moves, !q.AllowReplicationFactorChange)
		})
		response.AllowReplicationFactorChange = q.AllowReplicationFactorChange || len(q.Topics) == 0
	} else {
		response.ErrorCode, response.ErrorMessage = errorOf(clusterDenied)
		for i := range moves {
			moves[i].Refusal = clusterDenied
		}
	}
	op.compute(func() {
		for _, t := range asked.topics {
			answers := make([]kmsg.AlterPartitionAssignmentsResponseTopicPartition, len(t.indexes))
			for i := range answers {
				answers[i].Partition = moves[i].Partition
				if answers[i].ErrorCode, answers[i].ErrorMessage = errorOf(moves[i].Refusal); moves[i].Refusal == nil {
					op.changed("reassigned partition %d of the topic %q to %v", moves[i].Partition, t.name, moves[i].Replicas)
				}
			}
			moves = moves[len(answers):]
			response.Topics = append(response.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.name, Partitions: answers})
		}
	})
	return response
}

func (s *Server) listPartitionReassignments(op *controlOp, q *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	response, image := kmsg.NewPtrListPartitionReassignmentsResponse(), s.node.Image()
	if !op.mayOnCluster(toDescribe) {
		response.ErrorCode, response.ErrorMessage = errorOf(clusterDenied)
		op.compute(func() {
			for _, t := range q.Topics { // as in Kafka, the refusal repeats the question
				echo := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
				for _, index := range t.Partitions {
					echo.Partitions = append(echo.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index})
				}
				response.Topics = append(response.Topics, echo)
			}
		})
		return response
	}
	op.large = op.large || q.Topics == nil && image.Partitions > largeImage
	op.compute(func() {
		for _, t := range existingPartitions(image, q.Topics) {
			topic, answer := image.ByName(t.name), kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.name}
			for _, index := range t.indexes {
				p := image.Placement(topic, index)
				if adding, removing, underWay := p.Change(); underWay {
					answer.Partitions = append(answer.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
						Partition: index, Replicas: p.Replicas, AddingReplicas: adding, RemovingReplicas: removing,
					})
				}
			}
			if len(answer.Partitions) > 0 {
				response.Topics = append(response.Topics, answer)
			}
		}
	})
	return response
}

func (s *Server) unregisterBroker(op *controlOp, q *kmsg.UnregisterBrokerRequest) kmsg.Response {
	response, why := kmsg.NewPtrUnregisterBrokerResponse(), clusterDenied
	if op.mayOnCluster(toAlter) {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { why = c.AwaitDecommission(f, q.BrokerID) })
	}
	if response.ErrorCode, response.ErrorMessage = errorOf(why); why == nil {
		op.changed("decommissioned broker %d", q.BrokerID)
	}
	return response
}
