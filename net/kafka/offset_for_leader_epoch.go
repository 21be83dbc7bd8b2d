package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/partition"
	"pandad/reactor"
)

// OffsetForLeaderEpoch, versions 2 to 4.

func (s *Server) offsetForLeaderEpoch(op *controlOp, q *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	var questions []question
	image := s.node.Image()
	op.compute(func() {
		for _, t := range q.Topics {
			topic := found(image.ByName(t.Topic))
			if !op.mayOnAll(kmsg.ACLOperationClusterAction) {
				topic = op.target(image, toDescribe, t.Topic)
			}
			answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(t.Partitions))
			for i, asked := range t.Partitions {
				answer := &answers[i]
				answer.Partition, answer.LeaderEpoch, answer.EndOffset = asked.Partition, partition.NoEpoch, -1
				questions = append(questions, question{topic, asked.Partition, func(f *reactor.Flow, p *partition.Partition) *kerr.Error {
					end, err := p.AwaitEpochEnd(f, asked.CurrentLeaderEpoch, asked.LeaderEpoch)
					answer.LeaderEpoch, answer.EndOffset = end.Epoch, end.Offset
					return err
				}, &answer.ErrorCode})
			}
			response.Topics = append(response.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: answers})
		}
	})
	s.awaitAnswers(op, questions)
	return response
}
