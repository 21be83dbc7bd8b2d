package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ElectLeaders, versions 0 to 2. Every partition already has its preferred leader.

func (s *Server) electLeaders(op *controlOp, q *kmsg.ElectLeadersRequest) kmsg.Response {
	const preferred, unclean = 0, 1
	response, image := kmsg.NewPtrElectLeadersResponse(), s.node.Image()
	if q.ElectionType != preferred && q.ElectionType != unclean {
		response.ErrorCode = kerr.InvalidRequest.Code
	}
	op.large = op.large || q.Topics == nil && len(image.Topics) > largeImage
	op.compute(func() {
		if q.Topics == nil && response.ErrorCode == 0 {
			for _, t := range image.Topics {
				response.Topics = append(response.Topics, kmsg.ElectLeadersResponseTopic{Topic: t.Name})
			}
		}
		for _, asked := range q.Topics {
			answer, topic := kmsg.ElectLeadersResponseTopic{Topic: asked.Topic}, image.ByName(asked.Topic)
			for _, index := range asked.Partitions {
				err := kerr.ElectionNotNeeded
				if response.ErrorCode != 0 {
					err = kerr.InvalidRequest
				} else if !topic.Has(index) {
					err = kerr.UnknownTopicOrPartition
				}
				answer.Partitions = append(answer.Partitions, kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: err.Code, ErrorMessage: &err.Message})
			}
			response.Topics = append(response.Topics, answer)
		}
	})
	return response
}
