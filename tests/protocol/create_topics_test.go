package protocol

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var illegalNames = []string{"", ".", "..", "a b", "a/b", "../up", "naïve", filler(250)}

type assignment = kmsg.CreateTopicsRequestTopicReplicaAssignment

func create(t *testing.T, c *harness.Client, version int16, spec kmsg.CreateTopicsRequestTopic, validateOnly bool) kmsg.CreateTopicsResponseTopic {
	t.Helper()
	req := raw.CreateTopics(version, spec)
	req.ValidateOnly = validateOnly
	got := check.One(t, c.Call[*kmsg.CreateTopicsResponse](req).Topics)
	check.Equal(t, "name", got.Topic, spec.Topic)
	return got
}

// expectRefused checks that a dry run and a real one fail alike.
func expectRefused(t *testing.T, c *harness.Client, spec kmsg.CreateTopicsRequestTopic, want *kerr.Error) {
	t.Helper()
	for _, validateOnly := range []bool{true, false} {
		got := create(t, c, raw.CreateTopicsVersion, spec, validateOnly)
		check.Code(t, fmt.Sprintf("%q, validate only %v", spec.Topic, validateOnly), got.ErrorCode, want)
		check.Equal(t, "explained", got.ErrorMessage != nil && *got.ErrorMessage != "", true)
		check.Equal(t, "id", got.TopicID, [16]byte{})
		check.Equal(t, "partitions", got.NumPartitions, -1)
		check.Equal(t, "replicas", got.ReplicationFactor, -1)
	}
}

func counted(partitions int, replicas int16, assignments ...assignment) kmsg.CreateTopicsRequestTopic {
	spec := raw.NewTopic(harness.TopicName(), partitions)
	spec.ReplicationFactor, spec.ReplicaAssignment = replicas, assignments
	return spec
}

func on(partition int32, replicas ...int32) assignment {
	return assignment{Partition: partition, Replicas: replicas}
}

func TestCreateTopicsReportsWhatItCreated(t *testing.T) {
	eachVersion(t, kmsg.CreateTopics, func(t *testing.T, c *harness.Client, version int16) {
		spec := raw.NewTopic(harness.TopicName(), 3, "max.message.bytes=5000")
		got := create(t, c, version, spec, false)
		check.Code(t, "create", got.ErrorCode, nil)
		check.Equal(t, "partitions", got.NumPartitions, since[int32](version, 5, 3, -1))
		check.Equal(t, "replicas", got.ReplicationFactor, since[int16](version, 5, 1, -1))
		echoed := slices.ContainsFunc(got.Configs, func(config kmsg.CreateTopicsResponseTopicConfig) bool {
			return config.Name == "max.message.bytes" && *config.Value == "5000" && config.Source == int8(kmsg.ConfigSourceDynamicTopicConfig)
		})
		check.Equal(t, "config echoed", echoed, version >= 5)

		topic := describeCreated(t, c, spec.Topic)
		check.Len(t, topic.Partitions, 3)
		check.Equal(t, "id", got.TopicID, since(version, 7, topic.TopicID, [16]byte{}))
		check.Code(t, "again", create(t, c, version, spec, false).ErrorCode, kerr.TopicAlreadyExists)
	})
}

func TestCreateTopicsFillsInDefaultCounts(t *testing.T) {
	_, c := start(t)
	spec := counted(-1, -1)
	got := create(t, c, raw.CreateTopicsVersion, spec, false)
	check.Code(t, "create", got.ErrorCode, nil)
	check.Equal(t, "partitions", got.NumPartitions, 1)
	check.Equal(t, "replicas", got.ReplicationFactor, 1)
	expectRefused(t, c, spec, kerr.TopicAlreadyExists)
}

func TestValidateOnlyCreatesNothing(t *testing.T) {
	eachVersion(t, kmsg.CreateTopics, func(t *testing.T, c *harness.Client, version int16) {
		spec := counted(4, 1)
		got := create(t, c, version, spec, true)
		check.Code(t, "dry run", got.ErrorCode, nil)
		check.Equal(t, "partitions", got.NumPartitions, since[int32](version, 5, 4, -1))
		expectNoTopic(t, c, spec.Topic)
		check.Code(t, "real run", create(t, c, version, spec, false).ErrorCode, nil)
	})
}

func TestCreateTopicsRefusesBadDescriptions(t *testing.T) {
	configured := func(config string) kmsg.CreateTopicsRequestTopic { return raw.NewTopic(harness.TopicName(), 1, config) }
	nullValue := configured("segment.bytes")
	nullValue.Configs[0].Value = nil
	b, _ := start(t)
	for name, tc := range map[string]struct {
		spec kmsg.CreateTopicsRequestTopic
		want *kerr.Error
	}{
		"no partitions":             {counted(0, 1), kerr.InvalidPartitions},
		"negative partitions":       {counted(-2, 1), kerr.InvalidPartitions},
		"no replicas":               {counted(1, 0), kerr.InvalidReplicationFactor},
		"negative replicas":         {counted(1, -2), kerr.InvalidReplicationFactor},
		"more replicas than nodes":  {counted(1, 3), kerr.InvalidReplicationFactor},
		"assignment and partitions": {counted(1, -1, on(0, nodeID)), kerr.InvalidRequest},
		"assignment and replicas":   {counted(-1, 1, on(0, nodeID)), kerr.InvalidRequest},
		"assigned to unknown node":  {counted(-1, -1, on(0, 9)), kerr.InvalidReplicaAssignment},
		"assigned to no node":       {counted(-1, -1, on(0)), kerr.InvalidReplicaAssignment},
		"assigned to a node twice":  {counted(-1, -1, on(0, nodeID, nodeID)), kerr.InvalidReplicaAssignment},
		"partition assigned twice":  {counted(-1, -1, on(0, nodeID), on(0, nodeID)), kerr.InvalidReplicaAssignment},
		"assignment with a gap":     {counted(-1, -1, on(0, nodeID), on(2, nodeID)), kerr.InvalidReplicaAssignment},
		"unknown config":            {configured("no.such.config=1"), kerr.InvalidConfig},
		"config is not a number":    {configured("segment.bytes=many"), kerr.InvalidConfig},
		"config is out of range":    {configured("segment.bytes=1000"), kerr.InvalidConfig},
		"config is not a choice":    {configured("message.timestamp.type=Never"), kerr.InvalidConfig},
		"config is null":            {nullValue, kerr.InvalidConfig},
	} {
		t.Run(name, func(t *testing.T) {
			c := b.Dial(t)
			expectRefused(t, c, tc.spec, tc.want)
			expectNoTopic(t, c, tc.spec.Topic)
		})
	}
}

func TestAbsurdPartitionCountIsRefused(t *testing.T) {
	_, c := start(t)
	spec := counted(1<<31-1, 1)
	if create(t, c, raw.CreateTopicsVersion, spec, false).ErrorCode == 0 {
		t.Fatal("created")
	}
	expectNoTopic(t, c, spec.Topic)
}

func TestCreateTopicsChecksNames(t *testing.T) {
	_, c := start(t)
	for _, name := range illegalNames {
		expectRefused(t, c, raw.NewTopic(name, 1), kerr.InvalidTopicException)
	}
	stem := harness.TopicName()
	longest := c.Create(raw.NewTopic(stem+filler(249-len(stem)), 1))
	check.Equal(t, "offset", c.Produce(longest.Partition(0), batch("a")), 0)

	// Kafka's metric names cannot tell a dot from an underscore.
	c.Create(raw.NewTopic(stem+".a", 1))
	expectRefused(t, c, raw.NewTopic(stem+"_a", 1), kerr.InvalidTopicException)
}

func TestCreateTopicsTakesAManualAssignment(t *testing.T) {
	_, c := start(t)
	topic := c.Create(counted(-1, -1, on(1, nodeID), on(0, nodeID)))
	check.Len(t, describe(t, c, topic.Name).Partitions, 2)
	check.Equal(t, "offset", c.Produce(topic.Partition(1), batch("a")), 0)
}

func TestCreateTopicsJudgesEachTopicAlone(t *testing.T) {
	_, c := start(t)
	good, bad, twice := counted(1, 1), counted(0, 1), counted(1, 1)
	codes := map[string]int16{}
	for _, got := range c.Call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, twice, bad, good, twice)).Topics {
		codes[got.Topic] = got.ErrorCode
	}
	check.Equal(t, "codes", codes, map[string]int16{
		good.Topic: 0, bad.Topic: kerr.InvalidPartitions.Code, twice.Topic: kerr.InvalidRequest.Code,
	})
	describeCreated(t, c, good.Topic)
	expectNoTopic(t, c, twice.Topic)
}

func TestOnlyOneOfRacingCreationsWins(t *testing.T) {
	b, _ := start(t)
	req := raw.CreateTopics(raw.CreateTopicsVersion, counted(2, 1))
	clients := []*harness.Client{b.Dial(t), b.Dial(t), b.Dial(t), b.Dial(t)}
	for _, c := range clients {
		c.Send(req)
	}
	codes := map[int16]int{}
	for _, c := range clients {
		codes[check.One(t, c.Receive[*kmsg.CreateTopicsResponse]().Topics).ErrorCode]++
	}
	check.Equal(t, "codes", codes, map[int16]int{0: 1, kerr.TopicAlreadyExists.Code: 3})
}

func TestNewTopicIsUsableAtOnceOnEveryConnection(t *testing.T) {
	b, creator := start(t)
	users := []*harness.Client{b.Dial(t), b.Dial(t), creator}
	for i := range 100 {
		topic := creator.CreateTopic(2)
		c, p := users[i%len(users)], topic.Partition(i%2)
		check.Len(t, describe(t, c, topic.Name).Partitions, 2)
		check.Equal(t, "offset", c.Produce(p, batch("first")), 0)
		check.Equal(t, "values", c.Values(p), []string{"first"})
	}
}
