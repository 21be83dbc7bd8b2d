package differential

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// partitionSets are lists of topics that only group partitions. A broker may name a topic in them twice.
var partitionSets = strings.Fields(`
	ProduceResponse.Topics FetchResponse.Topics ListOffsetsResponse.Topics DeleteRecordsResponse.Topics
	OffsetCommitResponse.Topics OffsetDeleteResponse.Topics OffsetFetchResponse.Topics OffsetFetchResponseGroup.Topics
	DescribeLogDirsResponseDir.Topics ElectLeadersResponse.Topics DescribeProducersResponse.Topics
	AddPartitionsToTxnResponse.Topics TxnOffsetCommitResponse.Topics
	ConsumerGroupHeartbeatResponseAssignment.Topics Assignment.TopicPartitions ConsumerMemberAssignment.Topics`)

// unordered are the lists whose elements name themselves, and which Kafka sends in the order of a hash table, shuffled,
// or with the errors apart. Every other list must be in Kafka's order.
var unordered = slices.Concat(partitionSets, strings.Fields(`
	ProduceResponseTopic.Partitions FetchResponseTopic.Partitions ListOffsetsResponseTopic.Partitions
	DeleteRecordsResponseTopic.Partitions DescribeProducersResponseTopicPartition.ActiveProducers
	DescribeProducersResponseTopic.Partitions DescribeLogDirsResponseDirTopic.Partitions ElectLeadersResponseTopic.Partitions
	ApiVersionsResponse.ApiKeys ApiVersionsResponse.SupportedFeatures ApiVersionsResponse.FinalizedFeatures
	MetadataResponse.Topics MetadataResponseTopic.Partitions
	CreateTopicsResponse.Topics DeleteTopicsResponse.Topics CreatePartitionsResponse.Topics
	DescribeConfigsResponseResource.Configs ListConfigResourcesResponse.ConfigResources
	OffsetCommitResponseTopic.Partitions OffsetDeleteResponseTopic.Partitions
	OffsetFetchResponseTopic.Partitions OffsetFetchResponseGroupTopic.Partitions
	JoinGroupResponse.Members DescribeGroupsResponse.Groups DescribeGroupsResponseGroup.Members
	AddPartitionsToTxnResponseTopic.Partitions TxnOffsetCommitResponseTopic.Partitions
	DescribeTransactionsResponseTransactionState.Topics DescribeTransactionsResponseTransactionStateTopic.Partitions
	ListTransactionsResponse.TransactionStates ListTransactionsResponse.UnknownStateFilters
	DescribeACLsResponse.Resources DescribeACLsResponseResource.ACLs DeleteACLsResponseResult.MatchingACLs
	DescribeUserSCRAMCredentialsResponse.Results DescribeUserSCRAMCredentialsResponseResult.CredentialInfos AlterUserSCRAMCredentialsResponse.Results
	DescribeClientQuotasResponse.Entries DescribeClientQuotasResponseEntry.Entity DescribeClientQuotasResponseEntry.Values
	AlterClientQuotasResponse.Entries AlterClientQuotasResponseEntry.Entity
	ListGroupsResponse.Groups DeleteGroupsResponse.Groups
	ConsumerGroupDescribeResponse.Groups ConsumerGroupDescribeResponseGroup.Members
	ConsumerGroupDescribeResponseGroupMember.SubscribedTopics ConsumerGroupHeartbeatResponseAssignmentTopic.Partitions
	AssignmentTopicPartition.Partitions ConsumerMemberAssignmentTopic.Partitions`))

var namingFields = strings.Fields("Topic TopicID Partition Group MemberID Name ResourceName Type ApiKey TransactionalID ProducerID Key Entity User ResourceType ResourcePatternType")

// nameOf returns what tells an element of a list from the others, or "".
func nameOf(element reflect.Value) string {
	if element.Kind() != reflect.Struct {
		return show(element)
	}
	var parts []string
	for i, name := range fieldNames(element.Type()) {
		if value := element.Field(i); slices.Contains(namingFields, name) && (!value.IsZero() || value.CanInt()) {
			parts = append(parts, show(value))
		}
	}
	return strings.Join(parts, " ")
}

func elements(list reflect.Value) []reflect.Value {
	items := make([]reflect.Value, list.Len())
	for i := range items {
		items[i] = list.Index(i)
	}
	return items
}

func setElements(list reflect.Value, items []reflect.Value) {
	if list.Len() > 0 {
		list.Set(reflect.Append(reflect.Zero(list.Type()), items...))
	}
}

func sortUnordered(message any) {
	visit(message, func(f field) {
		switch {
		case f.name == "MemberAssignment":
			replace(f, sortedAssignment)
		case f.Kind() == reflect.Slice && f.Len() > 1 && slices.Contains(unordered, f.fullName()):
			items := elements(f.Value)
			slices.SortStableFunc(items, func(a, b reflect.Value) int {
				if order := cmp.Compare(nameOf(a), nameOf(b)); order != 0 {
					return order
				}
				return cmp.Compare(show(a), show(b))
			})
			if slices.Contains(partitionSets, f.fullName()) {
				items = mergeTopics(items)
			}
			setElements(f.Value, items)
		}
	})
}

func mergeTopics(sorted []reflect.Value) []reflect.Value {
	merged := sorted[:1]
	for _, topic := range sorted[1:] {
		if last := merged[len(merged)-1]; nameOf(last) == nameOf(topic) {
			partitions := last.FieldByName("Partitions")
			partitions.Set(reflect.AppendSlice(partitions, topic.FieldByName("Partitions")))
		} else {
			merged = append(merged, topic)
		}
	}
	return merged
}

// sortedAssignment orders the partitions that a coordinator has encoded for a classic member.
func sortedAssignment(encoded []byte) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(encoded) != nil || len(assignment.AppendTo(nil)) != len(encoded) {
		return encoded
	}
	sortUnordered(&assignment)
	return assignment.AppendTo(nil)
}

// sortRefused is for the lists that are in order until ACLs are on. Kafka then puts the refused elements last.
func sortRefused(reply kmsg.Response) {
	switch r := reply.(type) {
	case *kmsg.DescribeConfigsResponse:
		slices.SortStableFunc(r.Resources, func(a, b describedResource) int {
			return cmp.Or(cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.ResourceName, b.ResourceName))
		})
	case *kmsg.OffsetForLeaderEpochResponse:
		slices.SortStableFunc(r.Topics, func(a, b kmsg.OffsetForLeaderEpochResponseTopic) int { return cmp.Compare(a.Topic, b.Topic) })
	case *kmsg.DescribeTopicPartitionsResponse:
		type described = kmsg.DescribeTopicPartitionsResponseTopic
		if first := slices.IndexFunc(r.Topics, func(t described) bool { return t.ErrorCode == kerr.TopicAuthorizationFailed.Code }); first >= 0 {
			slices.SortFunc(r.Topics[first:], func(a, b described) int { return cmp.Compare(*a.Topic, *b.Topic) })
		}
	}
}
