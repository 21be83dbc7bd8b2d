package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

func (s *sequence) apiVersions() {
	q := s.request[*kmsg.ApiVersionsRequest](kmsg.ApiVersions)
	q.ClientSoftwareName, q.ClientSoftwareVersion = s.mostly("client", "", "a b", "-a"), s.mostly("1.0-b", "", "1.")
	if s.chance(60) {
		q.ClusterID, q.NodeID = s.pick(new(commonCluster), new("another"), nil), s.pick[int32](nodeID, nodeID, 2, -1)
	}
	s.send(q)
}

func (s *sequence) describeCluster() {
	q := s.request[*kmsg.DescribeClusterRequest](kmsg.DescribeCluster)
	q.IncludeClusterAuthorizedOperations, q.IncludeFencedBrokers = s.chance(50), s.chance(50)
	q.EndpointType = s.pick[int8](1, 1, 1, 0, 2, 3)
	s.send(q)
}

func (s *sequence) listPartitionReassignments() {
	q := s.request[*kmsg.ListPartitionReassignmentsRequest](kmsg.ListPartitionReassignments)
	q.Topics = s.pick(nil, s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.ListPartitionReassignmentsRequestTopic {
		return kmsg.ListPartitionReassignmentsRequestTopic{Topic: t.Name, Partitions: partitions}
	}))
	s.send(q)
}

func (s *sequence) alterPartitionReassignments() {
	q := s.request[*kmsg.AlterPartitionAssignmentsRequest](kmsg.AlterPartitionAssignments)
	q.AllowReplicationFactorChange = s.pick(true, false)
	topic := s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.AlterPartitionAssignmentsRequestTopic {
		asked := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: t.Name}
		for _, index := range slices.Compact(slices.Sorted(slices.Values(partitions))) {
			replicas := s.pick([]int32{1}, nil, []int32{}, []int32{2}, []int32{1, 1}, []int32{1, 2})
			asked.Partitions = append(asked.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: index, Replicas: replicas})
		}
		return asked
	})
	q.Topics = topic[:min(len(topic), 1)]
	s.send(q)
}

func (s *sequence) describeQuorum() {
	q := s.request[*kmsg.DescribeQuorumRequest](kmsg.DescribeQuorum)
	q.Topics = []kmsg.DescribeQuorumRequestTopic{{
		Topic: s.mostly("__cluster_metadata", "other"), Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: s.mostly[int32](0, 1)}},
	}}
	s.send(q)
}

// unregisterBroker spares the only one.
func (s *sequence) unregisterBroker() {
	q := s.request[*kmsg.UnregisterBrokerRequest](kmsg.UnregisterBroker)
	q.BrokerID = s.pick[int32](2, -1)
	s.send(q)
}

// ownQuorum leaves out how far the metadata has come, and the addresses of Kafka's controllers.
func ownQuorum(_ *kmsg.DescribeQuorumRequest, pandad, kafka *kmsg.DescribeQuorumResponse) {
	for _, r := range []*kmsg.DescribeQuorumResponse{pandad, kafka} {
		for i := range r.Nodes {
			r.Nodes[i].Listeners = nil
		}
		for _, t := range r.Topics {
			for i := range t.Partitions {
				p := &t.Partitions[i]
				p.LeaderEpoch, p.HighWatermark = 0, 0
				for j, voter := range p.CurrentVoters {
					p.CurrentVoters[j] = kmsg.DescribeQuorumResponseTopicPartitionReplicaState{ReplicaID: voter.ReplicaID}
				}
			}
		}
	}
}

func (s *sequence) electLeaders() {
	q := s.request[*kmsg.ElectLeadersRequest](kmsg.ElectLeaders)
	q.ElectionType = s.mostly(s.pick[int8](0, 1), 2, -1)
	q.Topics = s.mostly(s.eachTopic(func(t raw.Topic, partitions []int32) kmsg.ElectLeadersRequestTopic {
		return kmsg.ElectLeadersRequestTopic{Topic: t.Name, Partitions: partitions}
	}), nil)
	s.send(q)
}
