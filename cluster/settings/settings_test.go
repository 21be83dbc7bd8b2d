package settings

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pandad/storage/record"
	"pandad/tests/harness/check"
)

func overrides(pairs ...string) (o Overrides) {
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		o = append(o, Setting{name, text})
	}
	return o
}

func brokerWith(t *testing.T, pairs ...string) *Broker {
	t.Helper()
	b := Default()
	for _, s := range overrides(pairs...) {
		check.NoError(t, b.Set(s.Name, s.Value))
	}
	return &b
}

func expectRefusal(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestBrokerSet(t *testing.T) {
	b := brokerWith(t, "auto.create.topics.enable= FALSE\r", "connections.max.idle.ms=1500", "default.replication.factor=3",
		"delete.topic.enable=false", "fetch.max.bytes=1024", "max.connections=+9", "max.incremental.fetch.session.cache.slots=0",
		"node.id=0", "num.partitions=012", "producer.id.expiration.ms=2000", "socket.request.max.bytes=77", "log.retention.check.interval.ms=8",
		"message.max.bytes=5", "log.segment.bytes=1048576", "log.message.timestamp.type=LogAppendTime", "compression.type=lz4",
		"log.message.timestamp.before.max.ms=6", "log.message.timestamp.after.max.ms=7", "log.cleanup.policy=compact, delete",
		"group.consumer.migration.policy=Upgrade", "group.consumer.heartbeat.interval.ms=40", "group.consumer.assignors=range")
	const day = 24 * 60 * 60 * 1000
	check.Equal(t, "broker", *b, Broker{
		Transactions: Transactions{MaxTimeout: 15 * time.Minute, IDExpiration: 7 * day * time.Millisecond, Partitions: 50, SegmentBytes: 100 << 20},
		Mechanisms:   mechanisms, LoginTimeout: 5 * time.Second, FailedLoginDelay: 100 * time.Millisecond, perAddress: math.MaxInt32,
		RebalanceLeaders: true,
		NumPartitions:    12, DefaultReplicationFactor: 3, MaxRequestBytes: 77, FetchMaxBytes: 1024, RetentionGraceMillis: 8,
		ConnectionMaxIdle: 1500 * time.Millisecond, MaxConnections: 9, ProducerIDExpiration: 2 * time.Second, layers: b.layers,
		Topic: Topic{
			Rules: record.Rules{
				MaxBytes: 5, LogAppendTime: true, BeforeMaxMillis: 6, AfterMaxMillis: 7, RequireKeys: true, MaxRecordBytes: math.MaxInt32 - 8,
				Recompress: true, Codec: record.LZ4, Levels: record.Levels{Gzip: -1, LZ4: record.FastLZ4, Zstd: 3},
			},
			SegmentBytes: 1 << 20, SegmentMillis: 7 * day, Delete: true, Compact: true, RetentionMillis: 7 * day, RetentionBytes: -1,
			TombstoneMillis: day, MaxLagMillis: math.MaxInt64, DirtyRatio: 0.5, MinInSync: 1,
		},
		Group: Group{
			MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: 30 * time.Minute, InitialRebalanceDelay: 3 * time.Second, MaxSize: math.MaxInt32,
			ConsumerProtocol: true, ConsumerSessionTimeout: 45 * time.Second, ConsumerHeartbeatInterval: 40 * time.Millisecond,
			ConsumerAssignmentInterval: time.Second, ConsumerMaxSize: math.MaxInt32, Assignors: []string{"range"}, Upgrade: true,
			OffsetsPartitions: 50, OffsetsSegmentBytes: 100 << 20, OffsetRetention: 7 * 24 * time.Hour,
			OffsetRetentionCheck: 10 * time.Minute, MaxOffsetMetadata: 4096,
		},
	})
}

func TestNeverIdleLeavesRoomForAClock(t *testing.T) {
	for _, text := range []string{"-1", maxLong} {
		check.Equal(t, text, brokerWith(t, "connections.max.idle.ms="+text).ConnectionMaxIdle, century)
	}
}

func TestTheFinestUnitWinsInAnyOrder(t *testing.T) {
	for pairs, want := range map[string]int64{
		"log.retention.hours=2":                         7_200_000,
		"log.retention.hours=-1":                        -1,
		"log.retention.minutes=2 log.retention.hours=2": 120_000,
		"log.retention.minutes=2 log.retention.ms=2":    2,
	} {
		check.Equal(t, pairs, brokerWith(t, strings.Fields(pairs)...).Topic.RetentionMillis, want)
	}
}

func TestBrokerRefusals(t *testing.T) {
	expectRefusal(t, "no retention", brokerWith(t, "log.retention.hours=0").Check(), "would delete every record")
	for _, c := range [][3]string{
		{"num.partitons", "3", "did you mean num.partitions?"},
		{"NUM_PARTITIONS", "3", "did you mean num.partitions?"},
		{"max.message.bytes", "3", "use message.max.bytes"},
		{"log.dirs", "/data", "use --data-dir"},
		{"num.io.threads", "8", "use --cpus"},
		{"zookeeper.connect", "x", "remove it"},
		{"", "1", `unknown broker property ""`},
		{"num.partitions", "0", "Invalid value 0 for configuration num.partitions: Value must be at least 1"},
		{"default.replication.factor", "32768", "Value must be no more than 32767"},
		{"delete.topic.enable", "yes", "Expected value to be either true or false"},
		{"connections.max.idle.ms", "0", "or -1"},
		{"group.consumer.assignors", "com.example.Mine", "uniform, range"},
	} {
		b := Default()
		expectRefusal(t, c[0], b.Set(c[0], c[1]), c[2])
		check.Equal(t, "after "+c[0], b, Default())
	}
}

func TestTopicRefusals(t *testing.T) {
	b := brokerWith(t)
	for pair, want := range map[string]string{
		"cleanup.policy=delete , delete":                "",
		"cleanup.policy=":                               "",
		"min.insync.replicas=2":                         "",
		"leader.replication.throttled.replicas=0:1,1:1": "",
		"leader.replication.throttled.replicas=*,1:1":   "only item",
		"retention.msec=1":                              "Unknown topic config name: retention.msec",
		"Retention.ms=-1":                               "Unknown topic config name: Retention.ms",
		"cleanup.policy=Delete":                         "String must be one of",
		"retention.ms=-2":                               "Value must be at least -1",
		"remote.storage.enable=true":                    "remote.storage.enable: pandad has no remote storage",
		"segment.bytes=1048575":                         "Value must be at least 1048576",
		"segment.bytes=2147483648":                      "Not a number of type INT",
		"max.message.bytes=1_000":                       "Not a number of type INT",
		"min.cleanable.dirty.ratio=NaN":                 "from 0 to 1",
		"compression.gzip.level=0":                      "from 1 to 9",
		"message.timestamp.type=logappendtime":          "String must be one of: CreateTime, LogAppendTime",
	} {
		_, err := b.ForTopic(overrides(pair))
		expectRefusal(t, pair, err, want)
	}
}

func TestGroupRefusals(t *testing.T) {
	b := brokerWith(t, "group.consumer.min.session.timeout.ms=1000")
	for pair, want := range map[string]string{
		"consumer.session.timeout.ms=50000":   "",
		"consumer.session.timeout.ms=4000":    "must be above consumer.heartbeat.interval.ms",
		"consumer.heartbeat.interval.ms=100":  "allows 5000 to 15000",
		"share.auto.offset.reset=earliest":    "share groups, which pandad does not have",
		"consumer.heartbeat.interval.msec=10": "Unknown group config name",
	} {
		expectRefusal(t, pair, b.CheckGroup(overrides(pair)), want)
	}
}

// outline gives an entry's value and source, and then those of its synonyms.
func outline(entries []Entry, name string) string {
	entry := entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })]
	text := fmt.Sprintf("%s/%d", *entry.Value, entry.Source)
	for _, s := range entry.ConfigSynonyms {
		text += fmt.Sprintf(" %s=%s/%d", s.Name, *s.Value, s.Source)
	}
	return text
}

func TestLayers(t *testing.T) {
	b, err := brokerWith(t, "message.max.bytes=4", "log.retention.hours=1").WithDynamic(
		overrides("message.max.bytes=3", "log.roll.ms=30"), overrides("message.max.bytes=2", "num.io.threads=9"))
	check.NoError(t, err)
	check.Equal(t, "default", b.Topic.Rules.MaxBytes, 2)
	described := b.DescribeTopic(overrides("max.message.bytes= 01", "min.cleanable.dirty.ratio=1"))
	for name, want := range map[string]string{
		"max.message.bytes":         "1/1 max.message.bytes=1/1 message.max.bytes=2/2 message.max.bytes=3/3 message.max.bytes=4/4 message.max.bytes=1048588/5",
		"segment.ms":                "30/3 log.roll.ms=30/3 log.roll.hours=168/5",
		"retention.ms":              "3600000/5",
		"min.cleanable.dirty.ratio": "1.0/1 min.cleanable.dirty.ratio=1.0/1 log.cleaner.min.cleanable.ratio=0.5/5",
	} {
		check.Equal(t, name, outline(described, name), want)
	}
	check.Equal(t, "broker", outline(b.Describe(), "log.retention.hours"), "1/4 log.retention.hours=1/4 log.retention.hours=168/5")
	check.Len(t, b.DescribeCluster(), 2)

	_, err = b.WithDynamic(overrides("node.id=2"), nil)
	expectRefusal(t, "a static property", err, "Cannot update node.id dynamically")
}

// Tools copy a topic by creating one from its description.
func TestADescriptionMakesTheSameTopic(t *testing.T) {
	source, given := brokerWith(t, "log.retention.minutes=5", "compression.type=zstd"), overrides("cleanup.policy=compact", "segment.ms=9")
	var copied Overrides
	for _, entry := range source.DescribeTopic(given) {
		copied = copied.With(entry.Name, *entry.Value)
	}
	want, _ := source.ForTopic(given)
	got, err := brokerWith(t).ForTopic(copied)
	check.NoError(t, err)
	check.Equal(t, "the copy", got, want)
}

func TestWithItems(t *testing.T) {
	both, err := Overrides(nil).WithItems("cleanup.policy", "compact,delete", true)
	check.NoError(t, err)
	check.Equal(t, "appended", both, overrides("cleanup.policy=delete,compact"))
	one, _ := both.WithItems("cleanup.policy", "delete", false)
	check.Equal(t, "subtracted", one, overrides("cleanup.policy=compact"))
	_, err = one.WithItems("retention.ms", "1", true)
	expectRefusal(t, "a number", err, "not a list")
}

func FuzzSet(f *testing.F) {
	for _, d := range topicSettings {
		f.Add(d.name, "1\n2")
	}
	for _, name := range BrokerNames() {
		f.Add(name, "2000000")
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		b, given := Default(), Overrides{{name, text}}
		_, topicErr := b.ForTopic(given)
		_, dynamicErr := b.WithDynamic(given, nil)
		for _, err := range []error{topicErr, dynamicErr, b.CheckGroup(given)} {
			if err != nil && strings.Contains(err.Error(), "\n") {
				t.Errorf("%q is not one line", err)
			}
		}
		if err := b.Set(name, text); err != nil && !reflect.DeepEqual(b, Default()) {
			t.Errorf("%q left %+v", err, b)
		}
		if len(b.DescribeTopic(nil)) != len(topicSettings)-1 || len(b.Describe()) < len(BrokerNames()) {
			t.Errorf("%s=%q hides a setting", name, text)
		}
	})
}
