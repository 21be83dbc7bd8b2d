package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// DescribeTopicPartitions, version 0.

// maxPage is the most partitions in one reply, as with Kafka's default max.request.partition.size.limit.
const maxPage = 2000

func (s *Server) describeTopicPartitions(op *controlOp, q *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	response, image := kmsg.NewPtrDescribeTopicPartitionsResponse(), s.node.Map()
	op.large = op.large || image.Partitions > largeImage
	op.compute(func() {
		cursor := cmp.Or(q.Cursor, new(kmsg.DescribeTopicPartitionsRequestCursor))
		names, denied := namesFrom(cursor.Topic, q, image.Image), []string(nil)
		if cursor.Partition >= 0 && (q.Cursor == nil || len(q.Topics) == 0 || slices.Contains(names, cursor.Topic)) {
			names = slices.DeleteFunc(names, func(name string) bool {
				if len(q.Topics) > 0 && !op.permit.Demand(toDescribe, aTopic, name) {
					denied = append(denied, name)
				}
				return !op.permit.May(toDescribe, aTopic, name)
			})
			op.describePage(response, image, names, cursor, min(max(q.ResponsePartitionLimit, 1), maxPage))
			for _, name := range denied {
				response.Topics = append(response.Topics, undescribed(name, kerr.TopicAuthorizationFailed))
			}
			return
		}
		for _, t := range q.Topics {
			response.Topics = append(response.Topics, undescribed(t.Topic, kerr.InvalidRequest))
		}
	})
	return response
}

func undescribed(name string, why *kerr.Error) kmsg.DescribeTopicPartitionsResponseTopic {
	refused := kmsg.NewDescribeTopicPartitionsResponseTopic()
	refused.Topic, refused.ErrorCode = &name, why.Code
	return refused
}

// namesFrom returns, in order, the asked names that are not before first.
func namesFrom(first string, q *kmsg.DescribeTopicPartitionsRequest, image *cluster.Image) (names []string) {
	for _, t := range q.Topics {
		names = append(names, t.Topic)
	}
	if len(names) == 0 {
		for _, t := range image.Topics {
			names = append(names, t.Name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name < first })
	slices.Sort(names)
	return slices.Compact(names)
}

func (op *controlOp) describePage(response *kmsg.DescribeTopicPartitionsResponse, image cluster.Map, names []string, cursor *kmsg.DescribeTopicPartitionsRequestCursor, room int32) {
	for _, name := range names {
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			return
		}
		response.Topics = append(response.Topics, kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, AuthorizedOperations: op.permit.Operations(aTopic, name)})
		answer, t := &response.Topics[len(response.Topics)-1], image.ByName(name)
		if t == nil {
			answer.ErrorCode = cmp.Or(cluster.CheckName(name), cluster.UnknownTopic(name)).Code.Code
			continue
		}
		answer.TopicID, answer.IsInternal = t.ID, t.Internal()
		var index int32
		if name == cursor.Topic {
			index = cursor.Partition
		}
		for ; index < t.Partitions; index, room = index+1, room-1 {
			if room == 0 {
				response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: index}
				return
			}
			now := image.Standing(t, index)
			answer.Partitions = append(answer.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
				Partition: index, LeaderID: now.Leader, LeaderEpoch: now.Epoch, Replicas: now.Replicas, ISR: now.InSync, OfflineReplicas: image.Offline(now.Replicas),
				EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
			})
		}
	}
}
