package protocol

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMetadataDescribesBrokerAndPartitions(t *testing.T) {
	eachVersion(t, kmsg.Metadata, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(3)
		resp := c.Call[*kmsg.MetadataResponse](raw.Metadata(version, topic.Name, topic.Name))
		check.Code(t, "reply", resp.ErrorCode, nil)
		broker := check.One(t, resp.Brokers)
		check.Equal(t, "node", broker.NodeID, nodeID)
		check.Equal(t, "address", fmt.Sprint(broker.Host, ":", broker.Port), c.Conn.RemoteAddr().String())
		check.Equal(t, "rack", broker.Rack, nil)
		check.Equal(t, "controller", resp.ControllerID, since[int32](version, 1, nodeID, -1))
		check.Equal(t, "has a cluster id", resp.ClusterID != nil && *resp.ClusterID != "", version >= 2)
		check.Equal(t, "cluster operations", resp.AuthorizedOperations, math.MinInt32)

		got := check.One(t, resp.Topics)
		check.Code(t, "topic", got.ErrorCode, nil)
		check.Equal(t, "name", got.Topic, &topic.Name)
		check.Equal(t, "id", got.TopicID, since(version, 10, topic.ID, [16]byte{}))
		check.Equal(t, "internal", got.IsInternal, false)
		check.Equal(t, "topic operations", got.AuthorizedOperations, math.MinInt32)
		slices.SortFunc(got.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		for i, partition := range check.Len(t, got.Partitions, 3) {
			check.Equal(t, "partition", partition, kmsg.MetadataResponseTopicPartition{
				Partition: int32(i), Leader: nodeID, LeaderEpoch: since[int32](version, 7, 0, -1),
				Replicas: []int32{nodeID}, ISR: []int32{nodeID},
			})
		}
	})
}

func TestMetadataTellsAllTopicsFromNone(t *testing.T) {
	eachVersion(t, kmsg.Metadata, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(1)
		req := raw.Metadata(version)
		all := c.Call[*kmsg.MetadataResponse](req).Topics
		listed := slices.ContainsFunc(all, func(got kmsg.MetadataResponseTopic) bool { return *got.Topic == topic.Name })
		check.Equal(t, "listed", listed, true)

		// Version 0 has no null list, so there the empty one means all.
		req.Topics = []kmsg.MetadataRequestTopic{}
		check.Equal(t, "empty list gives none", len(c.Call[*kmsg.MetadataResponse](req).Topics) == 0, version >= 1)
	})
}

func TestMetadataFindsTopicsByID(t *testing.T) {
	eachVersionFrom(t, kmsg.Metadata, 12, func(t *testing.T, c *harness.Client, version int16) {
		lookUp := func(id [16]byte) kmsg.MetadataResponseTopic {
			req := raw.Metadata(version)
			req.Topics = []kmsg.MetadataRequestTopic{{TopicID: id}}
			got := check.One(t, c.Call[*kmsg.MetadataResponse](req).Topics)
			check.Equal(t, "id", got.TopicID, id)
			return got
		}
		topic := c.CreateTopic(2)
		known := lookUp(topic.ID)
		check.Code(t, "known id", known.ErrorCode, nil)
		check.Equal(t, "name", known.Topic, &topic.Name)
		check.Len(t, known.Partitions, 2)

		unknown := lookUp(absent.ID)
		check.Code(t, "unknown id", unknown.ErrorCode, kerr.UnknownTopicID)
		check.Equal(t, "name", unknown.Topic, nil)
	})
}

func TestMetadataAllowsEveryOperationWithoutAnAuthorizer(t *testing.T) {
	bits := func(operations ...kmsg.ACLOperation) (set int32) {
		for _, operation := range operations {
			set |= 1 << operation
		}
		return set
	}
	common := bits(kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
	onTopic := common | bits(kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete)
	onCluster := common | bits(kmsg.ACLOperationClusterAction, kmsg.ACLOperationIdempotentWrite)
	eachVersionFrom(t, kmsg.Metadata, 8, func(t *testing.T, c *harness.Client, version int16) {
		req := raw.Metadata(version, c.CreateTopic(1).Name)
		req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = true, true
		resp := c.Call[*kmsg.MetadataResponse](req)
		check.Equal(t, "topic operations", check.One(t, resp.Topics).AuthorizedOperations, onTopic)
		check.Equal(t, "cluster operations", resp.AuthorizedOperations, since(version, 11, math.MinInt32, onCluster))
	})
}

func TestMetadataCreatesATopicWhenAllowed(t *testing.T) {
	eachVersion(t, kmsg.Metadata, func(t *testing.T, c *harness.Client, version int16) {
		name := harness.TopicName()
		req := raw.Metadata(version, name)
		if version >= 4 {
			refused := check.One(t, c.Call[*kmsg.MetadataResponse](req).Topics)
			check.Code(t, "not allowed", refused.ErrorCode, kerr.UnknownTopicOrPartition)
			check.Equal(t, "name", refused.Topic, &name)
			check.Len(t, refused.Partitions, 0)
			expectNoTopic(t, c, name)
		}
		req.AllowAutoTopicCreation = true
		// Kafka answers before the topic exists; answering after is as good.
		if first := check.One(t, c.Call[*kmsg.MetadataResponse](req).Topics); first.ErrorCode != 0 {
			check.Code(t, "while creating", first.ErrorCode, kerr.UnknownTopicOrPartition)
		}
		harness.Eventually(t, "the topic exists", func() bool { return describe(t, c, name).ErrorCode == 0 })
		check.Equal(t, "leader", check.One(t, describe(t, c, name).Partitions).Leader, nodeID)
	})
}

func TestMetadataRefusesIllegalNames(t *testing.T) {
	_, c := start(t)
	for _, name := range illegalNames {
		for _, create := range []bool{false, true} {
			req := raw.Metadata(raw.MetadataVersion, name)
			req.AllowAutoTopicCreation = create
			got := check.One(t, c.Call[*kmsg.MetadataResponse](req).Topics)
			check.Code(t, fmt.Sprintf("%q, create %v", name, create), got.ErrorCode, kerr.InvalidTopicException)
		}
	}
}

func TestAutomaticCreationFollowsTheBrokersSettings(t *testing.T) {
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 2, Set: []string{"auto.create.topics.enable=false"}})
	req := raw.Metadata(raw.MetadataVersion, "wanted")
	req.AllowAutoTopicCreation = true
	got := check.One(t, b.Dial(t).Call[*kmsg.MetadataResponse](req).Topics)
	check.Code(t, "creation is off", got.ErrorCode, kerr.UnknownTopicOrPartition)

	b.Set = []string{"num.partitions=4"}
	c := restart(t, b, b.Stop)
	expectNoTopic(t, c, "wanted")
	harness.Eventually(t, "the topic exists", func() bool {
		got = check.One(t, c.Call[*kmsg.MetadataResponse](req).Topics)
		return got.ErrorCode == 0
	})
	check.Len(t, got.Partitions, 4)
}

func TestMetadataSurvivesACrash(t *testing.T) {
	b, c := start(t)
	kept, deleted := c.CreateTopic(3, "max.message.bytes=1000"), c.CreateTopic(1)
	c.DeleteTopic(deleted)
	req := raw.Metadata(raw.MetadataVersion)
	before := c.Call[*kmsg.MetadataResponse](req)

	c = restart(t, b, b.Kill)
	after := c.Call[*kmsg.MetadataResponse](req)
	check.Equal(t, "cluster id", after.ClusterID, before.ClusterID)
	topic := check.One(t, after.Topics)
	check.Equal(t, "topic", raw.Topic{Name: *topic.Topic, ID: topic.TopicID}, kept)
	check.Len(t, topic.Partitions, 3)
	check.Code(t, "over the topic's limit", c.TryProduce(kept.Partition(2).With(batch(filler(1000)))).ErrorCode, kerr.MessageTooLarge)
}
