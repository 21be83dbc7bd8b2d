package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/partition"
	"pandad/reactor"
)

// ListOffsets, versions 1 to 11. Nothing is tiered, so the questions about remote storage find no offset.

// firstVersionFor gives the version that introduced each special timestamp.
var firstVersionFor = map[int64]int16{
	partition.Latest: 1, partition.Earliest: 1, partition.MaxTimestamp: 7,
	partition.EarliestLocal: 8, partition.LatestTiered: 9, partition.EarliestPendingUpload: 11,
}

func (s *Server) listOffsets(op *controlOp, q *kmsg.ListOffsetsRequest) kmsg.Response {
	response := kmsg.NewPtrListOffsetsResponse()
	var questions []question
	image := s.node.Image()
	op.compute(func() { questions = op.offsetQuestions(image, q, response) })
	s.awaitAnswers(op, questions)
	return response
}

func (op *controlOp) offsetQuestions(image *cluster.Image, q *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) []question {
	// A name may be megabytes long, so it is not hashed for each partition.
	byTopic := map[string]map[int32]int{}
	for _, t := range q.Topics {
		mentions := byTopic[t.Topic]
		if mentions == nil && len(t.Partitions) > 0 {
			mentions = map[int32]int{}
			byTopic[t.Topic] = mentions
		}
		for _, p := range t.Partitions {
			mentions[p.Partition]++
		}
	}
	var questions []question
	for _, t := range q.Topics {
		topic, mentions := op.target(image, toDescribe, t.Topic), byTopic[t.Topic]
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(t.Partitions))
		for _, asked := range t.Partitions {
			if mentions[asked.Partition] == 0 {
				continue
			}
			answers = append(answers, kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Timestamp: -1, Offset: -1, LeaderEpoch: -1})
			answer := &answers[len(answers)-1]
			first, known := firstVersionFor[asked.Timestamp]
			switch {
			case topic.absent == topicDenied.Code:
				answer.ErrorCode = topicDenied.Code.Code
			case mentions[asked.Partition] > 1:
				answer.ErrorCode, mentions[asked.Partition] = kerr.InvalidRequest.Code, 0
			case asked.Timestamp < 0 && (!known || q.Version < first):
				answer.ErrorCode = kerr.UnsupportedVersion.Code
			default:
				questions = append(questions, question{topic, asked.Partition, func(f *reactor.Flow, p *partition.Partition) *kerr.Error {
					if op.client.inside() && !p.AwaitConfirmed(f) {
						return kerr.NotLeaderForPartition
					}
					found, err := p.AwaitOffset(f, asked.CurrentLeaderEpoch, asked.Timestamp, q.IsolationLevel == readCommitted)
					answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.Timestamp, found.Epoch
					return err
				}, &answer.ErrorCode})
			}
		}
		if len(answers) > 0 || topic.absent == topicDenied.Code {
			response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: answers})
		}
	}
	return questions
}
