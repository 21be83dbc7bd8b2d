package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/reactor"
)

// CreatePartitions, versions 0 to 3. The reply follows the flush, and every shard serves the partitions by then.

func (s *Server) createPartitions(op *controlOp, q *kmsg.CreatePartitionsRequest) kmsg.Response {
	var growths []cluster.Growth
	op.compute(func() {
		growths = growthsIn(q)
		for i := range growths {
			if g := &growths[i]; g.Refusal == nil && !op.permit.Demand(toAlter, aTopic, g.Topic) {
				g.Refusal = topicDenied
			}
		}
	})
	if slices.ContainsFunc(growths, func(g cluster.Growth) bool { return g.Refusal == nil }) {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitGrow(f, growths, q.ValidateOnly) })
	}
	for _, g := range growths {
		if g.Refusal == nil && !q.ValidateOnly {
			op.changed("gave the topic %q %d partitions", g.Topic, g.Partitions)
			s.node.AwaitReady(op.Flow, g.Topic)
		}
	}
	response := &kmsg.CreatePartitionsResponse{Topics: make([]kmsg.CreatePartitionsResponseTopic, len(growths))}
	op.compute(func() {
		for i, g := range growths {
			answer := &response.Topics[i]
			answer.Topic = g.Topic
			answer.ErrorCode, answer.ErrorMessage = errorOf(g.Refusal)
		}
	})
	return response
}

// growthsIn lists each topic once.
func growthsIn(q *kmsg.CreatePartitionsRequest) (growths []cluster.Growth) {
	positions := map[string]int{}
	for _, asked := range q.Topics {
		if at, seen := positions[asked.Topic]; seen {
			growths[at].Refusal = duplicateTopic
			continue
		}
		g := cluster.Growth{Topic: asked.Topic, Partitions: asked.Count}
		if asked.Assignment != nil {
			g.Replicas = make([][]int32, len(asked.Assignment))
		}
		for i, a := range asked.Assignment {
			g.Replicas[i] = a.Replicas
		}
		positions[asked.Topic], growths = len(growths), append(growths, g)
	}
	return growths
}
