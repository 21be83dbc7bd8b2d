package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
)

// alter takes edits such as "name=value", "name+=item", "name-=item" and, to delete, "name".
func alter(c *harness.Client, kind kmsg.ConfigResourceType, name string, edits ...string) kmsg.IncrementalAlterConfigsResponseResource {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, edit := range edits {
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: edit, Op: kmsg.IncrementalAlterConfigOpDelete}
		for op, sign := range []string{kmsg.IncrementalAlterConfigOpSet: "=", kmsg.IncrementalAlterConfigOpAppend: "+=", kmsg.IncrementalAlterConfigOpSubtract: "-="} {
			if key, value, found := strings.Cut(edit, sign); found && sign != "" {
				config.Name, config.Op, config.Value = key, kmsg.IncrementalAlterConfigOp(op), &value
			}
		}
		resource.Configs = append(resource.Configs, config)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	return c.Call[*kmsg.IncrementalAlterConfigsResponse](request).Resources[0]
}

// expectSetting checks a setting's value and source.
func expectSetting(t *testing.T, c *harness.Client, kind kmsg.ConfigResourceType, name, key, value string, source kmsg.ConfigSource) {
	t.Helper()
	current := func() string {
		request := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: []string{key}}}}
		entry := check.One(t, c.Call[*kmsg.DescribeConfigsResponse](request).Resources[0].Configs)
		return fmt.Sprint(*entry.Value, " from ", entry.Source)
	}
	want := fmt.Sprint(value, " from ", source)
	c.Settle(key+" is "+want, func() bool { return current() == want })
	check.Equal(t, key, current(), want)
}

func producersOf(t *testing.T, c *harness.Client, p raw.Partition) []kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	t.Helper()
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.Topic.Name, Partitions: []int32{p.Index}}}}
	answer := c.Call[*kmsg.DescribeProducersResponse](request).Topics[0].Partitions[0]
	check.Code(t, "describe producers", answer.ErrorCode, nil)
	return answer.ActiveProducers
}

func TestAlteredSettingsTakeEffectAndLast(t *testing.T) {
	b, c := start(t)
	topic := c.CreateTopic(2, "segment.ms=500000")
	c.Produce(topic.Partition(0), batch(filler(2000)))
	check.Code(t, "alter", alter(c, topicResource, topic.Name, "max.message.bytes=1000", "cleanup.policy+=compact", "segment.ms").ErrorCode, nil)
	for restarted := range 2 {
		expectSetting(t, c, topicResource, topic.Name, "cleanup.policy", "delete,compact", kmsg.ConfigSourceDynamicTopicConfig)
		expectSetting(t, c, topicResource, topic.Name, "segment.ms", "604800000", kmsg.ConfigSourceDefaultConfig)
		for i := range 2 {
			check.Code(t, "produce", c.TryProduce(topic.Partition(i).With(harness.Keyed("k", filler(2000)))).ErrorCode, kerr.MessageTooLarge)
		}
		if restarted == 0 {
			c = restart(t, b, b.Kill)
		}
	}
}

func TestAlterConfigsReplacesAllOverrides(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(1, "segment.ms=500000")
	request := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: topicResource, ResourceName: topic.Name, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("9000")}},
	}}}
	for _, dryRun := range []bool{true, false} {
		expectSetting(t, c, topicResource, topic.Name, "segment.ms", "500000", kmsg.ConfigSourceDynamicTopicConfig)
		request.ValidateOnly = dryRun
		check.Code(t, "alter", c.Call[*kmsg.AlterConfigsResponse](request).Resources[0].ErrorCode, nil)
	}
	expectSetting(t, c, topicResource, topic.Name, "segment.ms", "604800000", kmsg.ConfigSourceDefaultConfig)
	expectSetting(t, c, topicResource, topic.Name, "retention.ms", "9000", kmsg.ConfigSourceDynamicTopicConfig)
}

func TestRefusedAlterationNamesTheCauseAndChangesNothing(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(1)
	for _, refused := range []struct {
		edit, named string
		want        *kerr.Error
	}{
		{"retention.ms=soon", "soon", kerr.InvalidConfig},
		{"retention.msec=1", "retention.msec", kerr.InvalidConfig},
		{"retention.ms+=1", "retention.ms", kerr.InvalidConfig},
		{"cleanup.policy+=shred", "shred", kerr.InvalidConfig},
		{"max.compaction.lag.ms=5", "min.compaction.lag.ms", kerr.InvalidConfig},
		{"remote.storage.enable=true", "remote", kerr.InvalidConfig},
		{"min.compaction.lag.ms=7", "", kerr.InvalidRequest},
	} {
		answer := alter(c, topicResource, topic.Name, "min.compaction.lag.ms=6", refused.edit)
		check.Code(t, refused.edit, answer.ErrorCode, refused.want)
		check.Equal(t, *answer.ErrorMessage, strings.Contains(*answer.ErrorMessage, refused.named), true)
	}
	expectSetting(t, c, topicResource, topic.Name, "min.compaction.lag.ms", "0", kmsg.ConfigSourceDefaultConfig)
	check.Code(t, "no topic", alter(c, topicResource, absent.Name, "retention.ms=1").ErrorCode, kerr.UnknownTopicOrPartition)
	check.Code(t, "another broker", alter(c, brokerResource, "9", "log.retention.ms=1").ErrorCode, kerr.InvalidRequest)
	check.Code(t, "a static property", alter(c, brokerResource, "1", "num.partitions=2").ErrorCode, kerr.InvalidRequest)
	check.Code(t, "out of bounds", alter(c, groupResource, topic.Name, "consumer.session.timeout.ms=1").ErrorCode, kerr.InvalidConfig)
}

func TestBrokerAndGroupSettingsChangeWhileItRuns(t *testing.T) {
	harness.PandadOnly(t) // it would change a shared Kafka
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	c.Produce(p, batch(filler(2000)))
	check.Code(t, "cluster", alter(c, brokerResource, "", "message.max.bytes=1000").ErrorCode, nil)
	check.Code(t, "produce", c.TryProduce(p.With(batch(filler(2000)))).ErrorCode, kerr.MessageTooLarge)
	check.Code(t, "broker", alter(c, brokerResource, "1", "message.max.bytes=3000").ErrorCode, nil)
	check.Code(t, "group", alter(c, groupResource, "g", "consumer.session.timeout.ms=50000").ErrorCode, nil)

	c = restart(t, b, func() {
		b.Kill()
		renamed := b.Options
		renamed.Set = []string{"node.id=2"}
		check.Equal(t, "a new id is refused", strings.Contains(harness.FailToStart(t, renamed), "settings for broker 1"), true)
	})
	c.Produce(p, batch(filler(2000)))
	expectSetting(t, c, topicResource, p.Topic.Name, "max.message.bytes", "3000", kmsg.ConfigSourceDynamicBrokerConfig)
	expectSetting(t, c, brokerResource, "", "message.max.bytes", "1000", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	expectSetting(t, c, groupResource, "g", "consumer.session.timeout.ms", "50000", kmsg.ConfigSourceGroupConfig)
	check.Equal(t, "resources", c.Call[*kmsg.ListConfigResourcesResponse](&kmsg.ListConfigResourcesRequest{Version: 1}).ConfigResources,
		[]kmsg.ListConfigResourcesResponseConfigResource{{Name: "g", Type: 32}, {Name: "1", Type: 4}, {Name: p.Topic.Name, Type: 2}})
}

func TestDescribingOneTopicOverAndOverIsRefused(t *testing.T) {
	harness.PandadOnly(t)
	_, c := start(t)
	one := []kmsg.DescribeConfigsRequestResource{{ResourceType: topicResource, ResourceName: c.CreateTopic(1).Name}}
	reply := c.Call[*kmsg.DescribeConfigsResponse](&kmsg.DescribeConfigsRequest{Version: 4, Resources: slices.Repeat(one, 40_000)})
	check.Code(t, "describe", reply.Resources[0].ErrorCode, kerr.PolicyViolation)
}

func TestCreatePartitions(t *testing.T) {
	b, c := start(t)
	topic := c.CreateTopic(2)
	c.Produce(topic.Partition(1), batch("before"))
	grow := func(name string, count int32, dryRun bool, replicas ...int32) int16 {
		asked := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
		for _, id := range replicas {
			asked.Assignment = append(asked.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: []int32{id}})
		}
		request := &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: 10_000, ValidateOnly: dryRun, Topics: []kmsg.CreatePartitionsRequestTopic{asked}}
		return c.Call[*kmsg.CreatePartitionsResponse](request).Topics[0].ErrorCode
	}
	check.Code(t, "no topic", grow(absent.Name, 3, false), kerr.UnknownTopicOrPartition)
	check.Code(t, "no increase", grow(topic.Name, 2, false), kerr.InvalidPartitions)
	check.Code(t, "too few assignments", grow(topic.Name, 4, false, nodeID), kerr.InvalidReplicaAssignment)
	check.Code(t, "another broker", grow(topic.Name, 3, false, 9), kerr.InvalidReplicaAssignment)
	check.Code(t, "dry run", grow(topic.Name, 9, true), nil)
	check.Code(t, "grow", grow(topic.Name, 7, false), nil)
	c.Settle("the partitions exist", func() bool { return c.Fetch(raw.Fetch(raw.FetchVersion, topic.Partition(6).At(0)))[0].ErrorCode == 0 })
	c.Produce(topic.Partition(6), batch("after"))

	c = restart(t, b, b.Kill)
	check.Code(t, "beyond the limit", grow(topic.Name, 1<<31-1, false), kerr.PolicyViolation)
	check.Len(t, describe(t, c, topic.Name).Partitions, 7)
	check.Equal(t, "values", slices.Concat(c.Values(topic.Partition(1)), c.Values(topic.Partition(6))), []string{"before", "after"})
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	_, c := start(t)
	stem := harness.TopicName()
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2}
	for _, name := range []string{stem + "b", stem + "a"} {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: c.Create(raw.NewTopic(name, 3)).Name})
	}
	var pages []string
	for more := true; more; {
		reply, page := c.Call[*kmsg.DescribeTopicPartitionsResponse](request), ""
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				page += fmt.Sprint(strings.TrimPrefix(*topic.Topic, stem), p.Partition)
			}
		}
		if pages, more = append(pages, page), reply.NextCursor != nil; more {
			request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: reply.NextCursor.Topic, Partition: reply.NextCursor.Partition}
		}
	}
	check.Equal(t, "pages", pages, []string{"a0a1", "a2b0", "b1b2"})
}

func TestDescribeClusterLogDirsAndProducers(t *testing.T) {
	_, c := start(t)
	p, from := c.CreateTopic(2).Partition(1), c.NewProducer()
	sent := batch("a", "b").From(from)
	c.Produce(p, sent)

	cluster := c.Call[*kmsg.DescribeClusterResponse](&kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1})
	check.Equal(t, "cluster", cluster.ClusterID, *c.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, p.Topic.Name)).ClusterID)
	check.Equal(t, "broker", check.One(t, cluster.Brokers).NodeID, nodeID)

	request := &kmsg.DescribeLogDirsRequest{Version: 5, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: p.Topic.Name, Partitions: []int32{1, 1, 5}}}}
	dir := check.One(t, c.Call[*kmsg.DescribeLogDirsResponse](request).Dirs)
	check.Equal(t, "size", check.One(t, check.One(t, dir.Topics).Partitions).Size, int64(len(sent.Encode())))
	check.Equal(t, "volume", strings.HasPrefix(dir.Dir, "/") && 0 < dir.UsableBytes && dir.UsableBytes <= dir.TotalBytes, true)

	check.Equal(t, "producers", producersOf(t, c, p), []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{{
		ProducerID: from.ID, LastSequence: 1, LastTimestamp: sent.Records[1].Timestamp, CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
	}})
}

func TestToolsGetAnswersAboutAbsentFeatures(t *testing.T) {
	_, c := start(t)
	const anything = 1
	acls := &kmsg.DescribeACLsRequest{Version: 3, ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}
	check.Code(t, "ACLs", c.Call[*kmsg.DescribeACLsResponse](acls).ErrorCode, kerr.SecurityDisabled)
	check.Len(t, c.Call[*kmsg.DescribeClientQuotasResponse](&kmsg.DescribeClientQuotasRequest{Version: 1}).Entries, 0)
	check.Len(t, c.Call[*kmsg.ListPartitionReassignmentsResponse](kmsg.NewPtrListPartitionReassignmentsRequest()).Topics, 0)
	elect := &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: 10_000, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: c.CreateTopic(1).Name, Partitions: []int32{0}}}}
	check.Code(t, "election", c.Call[*kmsg.ElectLeadersResponse](elect).Topics[0].Partitions[0].ErrorCode, kerr.ElectionNotNeeded)
}
