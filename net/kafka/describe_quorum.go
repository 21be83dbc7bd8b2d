package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// DescribeQuorum, versions 0 to 2.

const metadataTopic = "__cluster_metadata"

func (s *Server) describeQuorum(op *controlOp, q *kmsg.DescribeQuorumRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeQuorumResponse()
	if !op.mayOnCluster(toDescribe) {
		response.ErrorCode, response.ErrorMessage = errorOf(clusterDenied)
		return response
	}
	if len(q.Topics) != 1 || q.Topics[0].Topic != metadataTopic || len(q.Topics[0].Partitions) != 1 || q.Topics[0].Partitions[0].Partition != 0 {
		code, message := errorOf(cluster.Refuse(kerr.UnknownTopicOrPartition, "Only partition 0 of %s has a quorum to describe.", metadataTopic))
		for _, t := range q.Topics {
			answers := make([]kmsg.DescribeQuorumResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				answers[i].Partition, answers[i].ErrorCode, answers[i].ErrorMessage = p.Partition, code, message
			}
			response.Topics = append(response.Topics, kmsg.DescribeQuorumResponseTopic{Topic: t.Topic, Partitions: answers})
		}
		return response
	}
	quorum, image := s.node.AwaitQuorum(op.Flow), s.node.Image()
	if quorum == nil {
		response.ErrorCode, response.ErrorMessage = errorOf(cluster.Refuse(kerr.RequestTimedOut, "The metadata has no leader."))
		return response
	}
	answer := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: quorum.Leader, LeaderEpoch: quorum.Epoch, HighWatermark: quorum.Committed}
	for _, member := range quorum.Members {
		b := image.Broker(member.ID.Broker())
		if b == nil {
			continue
		}
		heard := s.shard.WallMillis() - member.Silence.Milliseconds()
		state := kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: b.ID, ReplicaDirectoryID: b.Directory, LogEndOffset: member.Offset, LastFetchTimestamp: heard, LastCaughtUpTimestamp: -1,
		}
		if member.Offset >= quorum.Committed {
			state.LastCaughtUpTimestamp = heard
		}
		if !member.Voter {
			answer.Observers = append(answer.Observers, state)
			continue
		}
		answer.CurrentVoters = append(answer.CurrentVoters, state)
		response.Nodes = append(response.Nodes, kmsg.DescribeQuorumResponseNode{
			NodeID: b.ID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "PLAINTEXT", Host: b.Host, Port: uint16(b.Port)}},
		})
	}
	response.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadataTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{answer}}}
	return response
}
