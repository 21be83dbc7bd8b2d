package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/group"
)

// OffsetFetch, versions 1 to 10.

const (
	firstFetchWithGroupError = 2
	firstFetchOfManyGroups   = 8
)

func (s *Server) offsetFetch(op *controlOp, q *kmsg.OffsetFetchRequest) kmsg.Response {
	if q.Version < firstFetchOfManyGroups {
		op.compute(func() { q.Groups = []kmsg.OffsetFetchRequestGroup{soleGroup(q)} })
	}
	ids := make([]string, len(q.Groups))
	for i, asked := range q.Groups {
		if ids[i] = asked.Group; asked.Topics == nil {
			op.awaitLargeTurn()
		}
	}
	response := kmsg.NewPtrOffsetFetchResponse()
	awaitGroups(s, op, ids, func(i int) *group.FetchOffsets {
		return &group.FetchOffsets{Version: q.Version, OnlyStable: q.RequireStable, Request: q.Groups[i]}
	},
		func(f *group.FetchOffsets) { response.Groups = append(response.Groups, f.Response) })
	if q.Version < firstFetchOfManyGroups {
		op.compute(func() { flatten(q, response) })
	}
	return response
}

func soleGroup(q *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	sole := kmsg.NewOffsetFetchRequestGroup()
	if sole.Group = q.Group; q.Topics != nil {
		sole.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(q.Topics))
	}
	for i, t := range q.Topics {
		sole.Topics[i].Topic, sole.Topics[i].Partitions = t.Topic, t.Partitions
	}
	return sole
}

// flatten moves the answer for the only group to where older versions have it.
func flatten(q *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	sole := &response.Groups[0]
	if response.ErrorCode = sole.ErrorCode; sole.ErrorCode != 0 && q.Version < firstFetchWithGroupError {
		for _, t := range q.Topics {
			failed := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
			for i, index := range t.Partitions {
				failed.Partitions = append(failed.Partitions, group.NoOffset(index))
				failed.Partitions[i].ErrorCode = sole.ErrorCode
			}
			sole.Topics = append(sole.Topics, failed)
		}
	}
	for _, t := range sole.Topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(p)
		}
		response.Topics = append(response.Topics, kmsg.OffsetFetchResponseTopic{Topic: t.Topic, Partitions: partitions})
	}
}
