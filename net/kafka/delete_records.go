package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/partition"
	"pandad/reactor"
)

// DeleteRecords, versions 0 to 2. The reply follows the flush of the new start offset. The space is freed just after.

func (s *Server) deleteRecords(op *controlOp, q *kmsg.DeleteRecordsRequest) kmsg.Response {
	response, image := kmsg.NewPtrDeleteRecordsResponse(), s.node.Image()
	var questions []question
	op.compute(func() {
		var asked askedPartitions[int64]
		for _, t := range q.Topics {
			topic := asked.topic(t.Topic)
			for _, p := range t.Partitions {
				topic.add(p.Offset, p.Partition)
			}
		}
		for _, t := range asked.topics {
			topic, answers := op.target(image, toDelete, t.name), make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.indexes))
			for i, index := range t.indexes {
				answer := &answers[i]
				answer.Partition, answer.LowWatermark = index, -1
				questions = append(questions, question{topic, index, func(f *reactor.Flow, p *partition.Partition) (err *kerr.Error) {
					if topic.topic.Internal() {
						return kerr.InvalidTopicException
					}
					answer.LowWatermark, err = p.AwaitDeleteRecords(f, t.values[index])
					return err
				}, &answer.ErrorCode})
			}
			if len(answers) > 0 {
				response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.name, Partitions: answers})
			}
		}
	})
	// Each partition takes several flushes, which other large requests must not wait for.
	if op.Charge(heapPerPartition * len(questions)); op.large {
		op.leaveLargeTurn()
	}
	s.awaitAnswers(op, questions)
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if op.AwaitTurn(); p.ErrorCode == 0 {
				op.changed("deleted the records before %d in partition %d of the topic %q", p.LowWatermark, p.Partition, t.Topic)
			}
		}
	}
	return response
}
