package security

import (
	"crypto/rand"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

const (
	read, write, create, remove = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
	describe, alter             = kmsg.ACLOperationDescribe, kmsg.ACLOperationAlter
	readConfigs, writeConfigs   = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	clusterAction               = kmsg.ACLOperationClusterAction

	aTopic, aGroup           = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	aTransaction, theCluster = kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeCluster
)

// permission is for the scene's resource of that kind.
type permission struct {
	op   kmsg.ACLOperation
	kind kmsg.ACLResourceType
}

func (p permission) String() string { return fmt.Sprint(p.op, " on ", p.kind) }

type all = []permission

// apiCase is one use of an API, with the permissions that Kafka's documentation gives for it.
type apiCase struct {
	name  string
	since int16 // the first version that has this use
	needs all
	or    all // would do as well
	// request sets the scene. The test sets the version.
	request func(s *scene) kmsg.Request

	changes bool                 // what scene.state sees
	lists   kmsg.ACLResourceType // a refusal leaves this resource out, and is no error
	answer  *kerr.Error          // for a caller who is served
}

// beforeLogin are the APIs that need none. The login tests cover them.
var beforeLogin = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}

var apiCases = map[kmsg.Key][]apiCase{
	kmsg.Produce: {
		// Versions 0 to 2 are advertised for librdkafka's sake, and served to nobody.
		{since: 3, needs: all{{write, aTopic}}, changes: true, request: func(s *scene) kmsg.Request { return raw.Produce(s.version, -1, s.p.With(s.batch())) }},
		{name: "transactional", since: 3, needs: all{{write, aTopic}, {write, aTransaction}}, changes: true, request: func(s *scene) kmsg.Request {
			return s.writing().Writing(s.p, s.batch())
		}},
	},
	kmsg.Fetch:       {{needs: all{{read, aTopic}}, request: func(s *scene) kmsg.Request { return raw.Fetch(s.version, s.p.At(0)) }}},
	kmsg.ListOffsets: {{needs: all{{describe, aTopic}}, request: func(s *scene) kmsg.Request { return raw.ListOffsets(s.version, s.p, raw.Latest) }}},
	kmsg.OffsetForLeaderEpoch: {{needs: all{{describe, aTopic}}, or: all{{clusterAction, theCluster}}, request: func(s *scene) kmsg.Request {
		return raw.EndOfEpoch(s.version, s.p, -1, 0)
	}}},
	kmsg.Metadata: {
		{needs: all{{describe, aTopic}}, request: func(s *scene) kmsg.Request { return raw.Metadata(s.version, s.topic.Name) }},
		{name: "all", needs: all{{describe, aTopic}}, lists: aTopic, request: func(s *scene) kmsg.Request { return raw.Metadata(s.version) }},
		{name: "by id", since: 12, needs: all{{describe, aTopic}}, request: func(s *scene) kmsg.Request {
			return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topic.ID}}}
		}},
		{name: "creating", needs: all{{describe, aTopic}, {create, aTopic}}, or: all{{describe, aTopic}, {create, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
			request := raw.Metadata(s.version, s.absentTopic())
			request.AllowAutoTopicCreation = true
			return request
		}},
	},
	kmsg.DescribeTopicPartitions: {
		{needs: all{{describe, aTopic}}, request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1000, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.topic.Name}}}
		}},
		{name: "all", needs: all{{describe, aTopic}}, lists: aTopic, request: func(*scene) kmsg.Request {
			return &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1000}
		}},
	},
	kmsg.CreateTopics: {{needs: all{{create, aTopic}}, or: all{{create, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
		return raw.CreateTopics(s.version, raw.NewTopic(s.absentTopic(), 1))
	}}},
	kmsg.DeleteTopics: {
		{needs: all{{remove, aTopic}}, or: all{{remove, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
			return raw.DeleteTopics(s.version, raw.Topic{Name: s.topic.Name})
		}},
		{name: "by id", since: 6, needs: all{{remove, aTopic}}, or: all{{remove, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
			return raw.DeleteTopics(s.version, raw.Topic{ID: s.topic.ID})
		}},
	},
	kmsg.CreatePartitions: {{needs: all{{alter, aTopic}}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.CreatePartitionsRequest{TimeoutMillis: patienceMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic.Name, Count: 2}}}
	}}},
	kmsg.DeleteRecords: {{needs: all{{remove, aTopic}}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteRecordsRequest{TimeoutMillis: patienceMillis, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: s.topic.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
		}}
	}}},
	kmsg.DescribeProducers: {{needs: all{{read, aTopic}}, request: func(s *scene) kmsg.Request { return s.describeProducers() }}},

	kmsg.FindCoordinator: {
		{needs: all{{describe, aGroup}}, request: func(s *scene) kmsg.Request { return raw.FindCoordinator(s.version, s.group) }},
		{name: "transactional", since: 1, needs: all{{describe, aTransaction}}, request: func(s *scene) kmsg.Request {
			return raw.NewTransactor(s.transactionalID).FindCoordinator(s.version)
		}},
		{name: "share", since: 6, needs: all{{clusterAction, theCluster}}, answer: kerr.CoordinatorNotAvailable, request: func(s *scene) kmsg.Request {
			return &kmsg.FindCoordinatorRequest{CoordinatorType: 2, CoordinatorKeys: []string{s.group}}
		}},
	},
	// From version 5 a static member, who needs no first round. Version 4 has neither way.
	kmsg.JoinGroup: {{needs: all{{read, aGroup}}, changes: true, request: func(s *scene) kmsg.Request {
		m := raw.Member{Group: s.group, Instance: &s.who}
		if s.version == 4 {
			m.ID = s.Call[*kmsg.JoinGroupResponse](m.Join(4, nil)).MemberID
		}
		return m.Join(s.version, raw.Subscription([]string{s.topic.Name}))
	}}},
	kmsg.SyncGroup:              {{needs: all{{read, aGroup}}, changes: true, request: func(s *scene) kmsg.Request { return s.member().Sync(s.version) }}},
	kmsg.Heartbeat:              {{needs: all{{read, aGroup}}, request: func(s *scene) kmsg.Request { return s.member().Heartbeat(s.version) }}},
	kmsg.LeaveGroup:             {{needs: all{{read, aGroup}}, changes: true, request: func(s *scene) kmsg.Request { return s.member().Leave(s.version) }}},
	kmsg.ConsumerGroupHeartbeat: {{needs: all{{read, aGroup}, {describe, aTopic}}, changes: true, request: func(s *scene) kmsg.Request { return s.consumer() }}},
	kmsg.OffsetCommit: {{needs: all{{read, aGroup}, {read, aTopic}}, changes: true, request: func(s *scene) kmsg.Request {
		return raw.Outsider(s.committed()).Commit(s.version, s.p.At(0))
	}}},
	kmsg.OffsetFetch: {
		{needs: all{{describe, aGroup}, {describe, aTopic}}, request: func(s *scene) kmsg.Request { return raw.FetchOffsets(s.version, s.committed(), s.p) }},
		{name: "all", since: 2, needs: all{{describe, aGroup}, {describe, aTopic}}, lists: aTopic, request: func(s *scene) kmsg.Request {
			return raw.FetchOffsets(s.version, s.committed())
		}},
	},
	kmsg.OffsetDelete: {{needs: all{{remove, aGroup}, {read, aTopic}}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.OffsetDeleteRequest{Group: s.committed(), Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: s.topic.Name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
		}}
	}}},
	kmsg.DescribeGroups: {{needs: all{{describe, aGroup}}, request: func(s *scene) kmsg.Request {
		return &kmsg.DescribeGroupsRequest{Groups: []string{s.member().Group}}
	}}},
	kmsg.ConsumerGroupDescribe: {{needs: all{{describe, aGroup}, {describe, aTopic}}, request: func(s *scene) kmsg.Request {
		s.Change(s.consumer())
		return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.group}}
	}}},
	kmsg.ListGroups: {{needs: all{{describe, aGroup}}, or: all{{describe, theCluster}}, lists: aGroup, request: func(s *scene) kmsg.Request {
		s.committed()
		return &kmsg.ListGroupsRequest{}
	}}},
	kmsg.DeleteGroups: {{needs: all{{remove, aGroup}}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.DeleteGroupsRequest{Groups: []string{s.committed()}}
	}}},

	kmsg.InitProducerID: {
		{needs: all{{write, aTopic}}, or: all{{kmsg.ACLOperationIdempotentWrite, theCluster}}, request: func(s *scene) kmsg.Request { return raw.InitProducerID(s.version) }},
		{name: "transactional", needs: all{{write, aTransaction}}, changes: true, request: func(s *scene) kmsg.Request {
			return raw.NewTransactor(s.transactor().Name).Init(s.version, patienceMillis)
		}},
	},
	kmsg.AddPartitionsToTxn: {{needs: all{{write, aTransaction}, {write, aTopic}}, changes: true, request: func(s *scene) kmsg.Request {
		return s.transactor().AddPartitions(s.version, s.p)
	}}},
	kmsg.AddOffsetsToTxn: {{needs: all{{write, aTransaction}, {read, aGroup}}, changes: true, request: func(s *scene) kmsg.Request {
		return s.transactor().AddOffsets(s.version, s.group)
	}}},
	kmsg.TxnOffsetCommit: {{needs: all{{write, aTransaction}, {read, aGroup}, {read, aTopic}}, changes: true, request: func(s *scene) kmsg.Request {
		x := s.transactor()
		s.Change(x.AddOffsets(0, s.committed()))
		return x.CommitOffsets(s.version, raw.Outsider(s.group).Commit(0, s.p.At(0)))
	}}},
	kmsg.EndTxn: {{needs: all{{write, aTransaction}}, changes: true, request: func(s *scene) kmsg.Request { return s.writing().Ending(true) }}},
	kmsg.WriteTxnMarkers: {{needs: all{{alter, theCluster}}, or: all{{clusterAction, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
		return s.writing().Abort(s.version, s.p)
	}}},
	kmsg.DescribeTransactions: {
		{needs: all{{describe, aTransaction}}, request: func(s *scene) kmsg.Request { return s.writing().Describe() }},
		{name: "its topics", needs: all{{describe, aTransaction}, {describe, aTopic}}, lists: aTopic, request: func(s *scene) kmsg.Request { return s.writing().Describe() }},
	},
	kmsg.ListTransactions: {{needs: all{{describe, aTransaction}}, lists: aTransaction, request: func(s *scene) kmsg.Request {
		s.writing()
		return kmsg.NewPtrListTransactionsRequest()
	}}},

	kmsg.DescribeConfigs: forSettings(readConfigs, false, func(kind kmsg.ConfigResourceType, name, _ string, _ *string) kmsg.Request {
		return describeConfigs(kind, name)
	}),
	kmsg.AlterConfigs: forSettings(writeConfigs, true, func(kind kmsg.ConfigResourceType, name, key string, value *string) kmsg.Request {
		return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
			{ResourceType: kind, ResourceName: name, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: key, Value: value}}},
		}}
	}),
	kmsg.IncrementalAlterConfigs: forSettings(writeConfigs, true, func(kind kmsg.ConfigResourceType, name, key string, value *string) kmsg.Request {
		return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: value}}},
		}}
	}),
	kmsg.ListConfigResources: {{needs: all{{readConfigs, theCluster}}, request: fixed(&kmsg.ListConfigResourcesRequest{})}},

	kmsg.DescribeCluster: {{request: fixed(kmsg.NewPtrDescribeClusterRequest())}},
	kmsg.DescribeLogDirs: {{needs: all{{describe, theCluster}}, lists: aTopic, request: fixed(&kmsg.DescribeLogDirsRequest{})}},
	kmsg.DescribeQuorum: {{needs: all{{describe, theCluster}}, request: fixed(&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}})}},
	kmsg.UnregisterBroker: {{needs: all{{alter, theCluster}}, answer: kerr.BrokerIDNotRegistered, request: fixed(&kmsg.UnregisterBrokerRequest{BrokerID: 9})}},
	kmsg.ElectLeaders: {{needs: all{{alter, theCluster}}, answer: kerr.ElectionNotNeeded, request: func(s *scene) kmsg.Request {
		return &kmsg.ElectLeadersRequest{TimeoutMillis: patienceMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.topic.Name, Partitions: []int32{0}}}}
	}}},
	kmsg.AlterPartitionAssignments: {{needs: all{{alter, theCluster}}, request: func(s *scene) kmsg.Request {
		return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: patienceMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: s.topic.Name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}}},
		}}
	}}},
	kmsg.ListPartitionReassignments: {{needs: all{{describe, theCluster}}, request: fixed(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: patienceMillis})}},

	kmsg.DescribeACLs: {{needs: all{{describe, theCluster}}, request: func(s *scene) kmsg.Request {
		s.AddACLs(s.acl())
		return s.describeACLs()
	}}},
	kmsg.CreateACLs: {{needs: all{{alter, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.CreateACLsRequest{Creations: []harness.ACL{s.acl()}}
	}}},
	kmsg.DeleteACLs: {{needs: all{{alter, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
		s.AddACLs(s.acl())
		return deleteACL(s.acl())
	}}},
	kmsg.DescribeUserSCRAMCredentials: {{needs: all{{describe, theCluster}}, request: func(s *scene) kmsg.Request {
		s.AddUser(s.who)
		return &kmsg.DescribeUserSCRAMCredentialsRequest{}
	}}},
	kmsg.AlterUserSCRAMCredentials: {
		{needs: all{{alter, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
			return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
				{Name: s.who, Mechanism: 1, Iterations: 4096, Salt: []byte(rand.Text()), SaltedPassword: make([]byte, 32)},
			}}
		}},
		{name: "deleting", needs: all{{alter, theCluster}}, changes: true, request: func(s *scene) kmsg.Request { return deleteCredential(s.AddUser(s.who), 1) }},
	},
	kmsg.DescribeClientQuotas: {{needs: all{{readConfigs, theCluster}}, request: func(s *scene) kmsg.Request {
		s.SetQuota("producer_byte_rate", 1e6, "user", s.who)
		return &kmsg.DescribeClientQuotasRequest{}
	}}},
	kmsg.AlterClientQuotas: {{needs: all{{writeConfigs, theCluster}}, changes: true, request: func(s *scene) kmsg.Request {
		return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.who}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1e6}},
		}}}
	}}},
}

const patienceMillis = 30_000

func fixed(request kmsg.Request) func(*scene) kmsg.Request {
	return func(*scene) kmsg.Request { return request }
}

// forSettings returns a case for each kind of resource that has settings.
func forSettings(op kmsg.ACLOperation, changes bool, request func(kind kmsg.ConfigResourceType, name, key string, value *string) kmsg.Request) []apiCase {
	return []apiCase{
		{name: "topic", needs: all{{op, aTopic}}, changes: changes, request: func(s *scene) kmsg.Request {
			return request(kmsg.ConfigResourceTypeTopic, s.topic.Name, "retention.ms", new("86400000"))
		}},
		{name: "group", needs: all{{op, aGroup}}, changes: changes, request: func(s *scene) kmsg.Request {
			return request(kmsg.ConfigResourceTypeGroupConfig, s.group, "consumer.session.timeout.ms", new("50000"))
		}},
		{name: "brokers", needs: all{{op, theCluster}}, changes: changes, request: func(s *scene) kmsg.Request {
			return request(kmsg.ConfigResourceTypeBroker, "", "log.retention.ms", new(fmt.Sprint(s.batch().Fields().MaxTimestamp)))
		}},
	}
}

func deleteACL(acl harness.ACL) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: acl.ResourceType, ResourceName: &acl.ResourceName, ResourcePatternType: acl.ResourcePatternType,
		Principal: &acl.Principal, Host: &acl.Host, Operation: acl.Operation, PermissionType: acl.PermissionType,
	}}}
}

func deleteCredential(user harness.User, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user.Name, Mechanism: mechanism}}}
}
