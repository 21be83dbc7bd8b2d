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

func (s *sequence) someACLs() []kmsg.CreateACLsRequestCreation {
	return mapped(s.someTopicNames(), func(name string) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			ResourceType: s.pick(kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup), ResourceName: name,
			ResourcePatternType: s.pick(kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed),
			Principal:           s.mostly("User:a", "a"), Host: "*",
			Operation:      s.pick(kmsg.ACLOperationRead, kmsg.ACLOperationAll),
			PermissionType: s.pick(kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny),
		}
	})
}

func (s *sequence) createACLs() {
	q := s.request[*kmsg.CreateACLsRequest](kmsg.CreateACLs)
	q.Creations = s.someACLs()
	s.send(q)
}

func (s *sequence) deleteACLs() {
	q := s.request[*kmsg.DeleteACLsRequest](kmsg.DeleteACLs)
	q.Filters = mapped(s.someACLs(), func(acl kmsg.CreateACLsRequestCreation) kmsg.DeleteACLsRequestFilter {
		return kmsg.DeleteACLsRequestFilter{
			ResourceType: acl.ResourceType, ResourceName: &acl.ResourceName, ResourcePatternType: acl.ResourcePatternType,
			Principal: s.pick(nil, &acl.Principal), Operation: acl.Operation, PermissionType: acl.PermissionType,
		}
	})
	s.send(q)
}

func (s *sequence) describeACLs() {
	q := s.request[*kmsg.DescribeACLsRequest](kmsg.DescribeACLs)
	q.ResourceType, q.ResourceName = s.pick(kmsg.ACLResourceTypeAny, kmsg.ACLResourceTypeTopic), s.pick(nil, &plainTopics[0])
	q.ResourcePatternType, q.Operation, q.PermissionType = kmsg.ACLResourcePatternTypeAny, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	s.send(q)
}

func (s *sequence) describeClientQuotas() {
	q := s.request[*kmsg.DescribeClientQuotasRequest](kmsg.DescribeClientQuotas)
	q.Strict = s.chance(50)
	for _, entity := range s.repeating(s.some(2, s.mostly([]string{"user", "client-id"}, []string{"ip", "user"}, []string{"", "planet"})...)) {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: entity, MatchType: kmsg.QuotasMatchType(s.mostly(s.IntN(3), 3))}
		if exact := c.MatchType == kmsg.QuotasMatchTypeExact; s.mostly(exact, !exact) {
			c.Match = new("a")
		}
		q.Components = append(q.Components, c)
	}
	s.send(q)
}
