package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/partition"
	"pandad/reactor"
)

// ListOffsets, versions 1 to 11. Nothing is tiered, so the questions about remote storage find no offset.

// firstVersionFor gives the version that introduced each special timestamp.
var firstVersionFor = map[int64]int16{
	partition.Latest: 1, partition.Earliest: 1, partition.MaxTimestamp: 7,
	partition.EarliestLocal: 8, partition.LatestTiered: 9, partition.EarliestPendingUpload: 11,
}

type topicPartition struct {
	topic string
	index int32
}

func (s *Server) listOffsets(op *controlOp, q *kmsg.ListOffsetsRequest) kmsg.Response {
	response := kmsg.NewPtrListOffsetsResponse()
	var questions []question
	op.compute(func() { questions = offsetQuestions(q, response) })
	s.awaitAnswers(op, questions)
	return response
}

func offsetQuestions(q *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) []question {
	mentions := map[topicPartition]int{}
	for _, t := range q.Topics {
		for _, p := range t.Partitions {
			mentions[topicPartition{t.Topic, p.Partition}]++
		}
	}
	var questions []question
	for _, t := range q.Topics {
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(t.Partitions))
		for _, asked := range t.Partitions {
			key := topicPartition{t.Topic, asked.Partition}
			if mentions[key] == 0 {
				continue
			}
			answers = append(answers, kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Timestamp: -1, Offset: -1, LeaderEpoch: -1})
			answer := &answers[len(answers)-1]
			first, known := firstVersionFor[asked.Timestamp]
			switch {
			case mentions[key] > 1:
				answer.ErrorCode, mentions[key] = kerr.InvalidRequest.Code, 0
			case asked.Timestamp < 0 && (!known || q.Version < first):
				answer.ErrorCode = kerr.UnsupportedVersion.Code
			default:
				questions = append(questions, question{t.Topic, asked.Partition, func(f *reactor.Flow, p *partition.Partition) *kerr.Error {
					found, err := p.AwaitOffset(f, asked.CurrentLeaderEpoch, asked.Timestamp)
					answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.Timestamp, found.Epoch
					return err
				}, &answer.ErrorCode})
			}
		}
		response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return questions
}
