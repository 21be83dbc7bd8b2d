package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/partition"
	"pandad/reactor"
)

// DescribeProducers, version 0.

func (s *Server) describeProducers(op *controlOp, q *kmsg.DescribeProducersRequest) kmsg.Response {
	response, image := kmsg.NewPtrDescribeProducersResponse(), s.node.Image()
	var questions []question
	op.large = true // a partition may know very many
	op.compute(func() {
		var asked askedPartitions[struct{}]
		for _, t := range q.Topics {
			asked.topic(t.Topic).add(struct{}{}, t.Partitions...)
		}
		for _, t := range asked.topics {
			topic, answers := op.target(image, toRead, t.name), make([]kmsg.DescribeProducersResponseTopicPartition, len(t.indexes))
			refusal := cluster.CheckName(t.name)
			if refusal == nil && topic.absent == topicDenied.Code {
				refusal = topicDenied
			} else if refusal == nil && topic.topic == nil {
				refusal = cluster.UnknownTopic(t.name)
			}
			for i, index := range t.indexes {
				if answers[i].Partition = index; refusal != nil {
					answers[i].ErrorCode, answers[i].ErrorMessage = refusal.Code.Code, &refusal.Code.Message
				} else {
					questions = append(questions, question{topic, index, listProducers(&answers[i]), &answers[i].ErrorCode})
				}
			}
			response.Topics = append(response.Topics, kmsg.DescribeProducersResponseTopic{Topic: t.name, Partitions: answers})
		}
	})
	s.awaitAnswers(op, questions)
	return response
}

func listProducers(answer *kmsg.DescribeProducersResponseTopicPartition) func(*reactor.Flow, *partition.Partition) *kerr.Error {
	return func(f *reactor.Flow, p *partition.Partition) *kerr.Error {
		producers, err := p.AwaitProducers(f)
		for _, from := range producers {
			answer.ActiveProducers = append(answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
				ProducerID: from.ID, ProducerEpoch: int32(from.Epoch), LastSequence: from.LastSequence, LastTimestamp: from.LastTimestamp,
				CoordinatorEpoch: from.CoordinatorEpoch, CurrentTxnStartOffset: from.OpenSince,
			})
			f.AwaitTurn()
		}
		return err
	}
}
