// Package protocol checks a running broker's answers on the wire. What these
// tests expect is what Apache Kafka 4.4 answers, except after a call to
// harness.PandadOnly or a restart.
package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	nodeID  = 1
	acksAll = -1
	// forever is a fetch wait that outlasts raw.Patience, so a reply proves
	// that something other than the timer ended it.
	forever = 120_000
)

// served has the versions that Kafka 4.4 serves.
var served = map[kmsg.Key]struct{ oldest, newest int16 }{
	kmsg.Produce:              {3, raw.ProduceVersion},
	kmsg.Fetch:                {4, raw.FetchVersion},
	kmsg.ListOffsets:          {1, raw.ListOffsetsVersion},
	kmsg.Metadata:             {0, raw.MetadataVersion},
	kmsg.FindCoordinator:      {0, raw.FindCoordinatorVersion},
	kmsg.ApiVersions:          {0, 5},
	kmsg.CreateTopics:         {2, raw.CreateTopicsVersion},
	kmsg.DeleteTopics:         {1, raw.DeleteTopicsVersion},
	kmsg.InitProducerID:       {0, raw.InitProducerIDVersion},
	kmsg.OffsetForLeaderEpoch: {2, 4},

	kmsg.JoinGroup:              {0, raw.JoinGroupVersion},
	kmsg.SyncGroup:              {0, raw.SyncGroupVersion},
	kmsg.Heartbeat:              {0, raw.HeartbeatVersion},
	kmsg.LeaveGroup:             {0, raw.LeaveGroupVersion},
	kmsg.ConsumerGroupHeartbeat: {0, 1},
	kmsg.ConsumerGroupDescribe:  {0, 1},
	kmsg.OffsetCommit:           {2, raw.OffsetsVersion},
	kmsg.OffsetFetch:            {1, raw.OffsetsVersion},
	kmsg.OffsetDelete:           {0, 0},
	kmsg.DescribeGroups:         {0, 6},
	kmsg.ListGroups:             {0, 5},
	kmsg.DeleteGroups:           {0, 3},
}

// quickGroups spares the tests two waits.
var quickGroups = []string{"group.initial.rebalance.delay.ms=0", "group.consumer.assignment.interval.ms=0"}

// absent is a topic that no test creates.
var absent = raw.Topic{Name: "absent", ID: [16]byte{0xab, 0x5e, 15: 1}}

func start(t *testing.T) (*harness.Broker, *harness.Client) {
	t.Helper()
	b := harness.Start(t, harness.Options{Shards: 2, Set: quickGroups})
	return b, b.Dial(t)
}

// restart ends the broker with stop and brings it back with another shard count.
func restart(t *testing.T, b *harness.Broker, stop func()) *harness.Client {
	t.Helper()
	stop()
	b.Shards = b.Shards%3 + 1
	b.Start()
	return b.Dial(t)
}

// eachVersion runs test at each version of an API that the broker advertises and serves, on one broker.
func eachVersion(t *testing.T, key kmsg.Key, test func(t *testing.T, c *harness.Client, version int16)) {
	t.Helper()
	eachVersionFrom(t, key, served[key].oldest, test)
}

func eachVersionFrom(t *testing.T, key kmsg.Key, oldest int16, test func(t *testing.T, c *harness.Client, version int16)) {
	t.Helper()
	b, c := start(t)
	versions, found := advertised(c.Call[*kmsg.ApiVersionsResponse](apiVersions(3)))[key]
	if !found {
		t.Fatalf("%s is not advertised", key.Name())
	}
	for version := max(oldest, versions[0]); version <= versions[1]; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, b.Dial(t), version) })
	}
}

// eachCodec runs test with each codec, on one broker.
func eachCodec(t *testing.T, test func(t *testing.T, c *harness.Client, codec raw.Codec)) {
	t.Helper()
	b, _ := start(t)
	for _, codec := range raw.Codecs {
		t.Run(codec.String(), func(t *testing.T) { test(t, b.Dial(t), codec) })
	}
}

// since returns value if version has the field, and otherwise its default.
func since[T any](version, first int16, value, otherwise T) T {
	if version >= first {
		return value
	}
	return otherwise
}

func batch(values ...string) raw.Batch { return raw.NewBatch(time.Now().UnixMilli(), values...) }

// timed returns a batch with a record at each time.
func timed(times ...int64) raw.Batch {
	b := batch(slices.Repeat([]string{"timed"}, len(times))...)
	for i, at := range times {
		b.Records[i].Timestamp = at
	}
	return b
}

func filler(size int) string { return strings.Repeat("x", size) }

// fromStart returns offset 0 of a topic's first n partitions.
func fromStart(topic raw.Topic, n int) []raw.Position {
	positions := make([]raw.Position, n)
	for i := range positions {
		positions[i] = topic.Partition(i).At(0)
	}
	return positions
}

// fetchedValues returns the values in a partition's successful answer.
func fetchedValues(t *testing.T, answer kmsg.FetchResponseTopicPartition) []string {
	t.Helper()
	var values []string
	for _, b := range harness.Batches(t, answer) {
		for _, record := range b.Records {
			values = append(values, string(record.Value))
		}
	}
	return values
}

func describe(t *testing.T, c *harness.Client, name string) kmsg.MetadataResponseTopic {
	t.Helper()
	return check.One(t, c.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, name)).Topics)
}

// describeCreated describes a topic whose creation the broker has confirmed.
func describeCreated(t *testing.T, c *harness.Client, name string) kmsg.MetadataResponseTopic {
	t.Helper()
	c.Settle("the topic exists", func() bool { return describe(t, c, name).ErrorCode == 0 })
	topic := describe(t, c, name)
	check.Code(t, "metadata", topic.ErrorCode, nil)
	return topic
}

func expectNoTopic(t *testing.T, c *harness.Client, name string) {
	t.Helper()
	check.Code(t, "metadata of "+name, describe(t, c, name).ErrorCode, kerr.UnknownTopicOrPartition)
}

// expectServed checks that a produce and a fetch work on every shard.
func expectServed(t *testing.T, c *harness.Client) {
	t.Helper()
	topic := c.CreateTopic(2)
	for i := range 2 {
		c.Produce(topic.Partition(i), batch("served"))
		check.Equal(t, "values", c.Values(topic.Partition(i)), []string{"served"})
	}
}
