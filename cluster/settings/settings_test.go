package settings

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestBrokerSet(t *testing.T) {
	b := Default()
	for name, value := range map[string]string{
		"auto.create.topics.enable": " FALSE\r", "connections.max.idle.ms": "1500", "default.replication.factor": "3",
		"delete.topic.enable": "false", "fetch.max.bytes": "1024", "max.connections": "+9",
		"max.incremental.fetch.session.cache.slots": "0", "node.id": "0", "num.partitions": "012",
		"producer.id.expiration.ms": "2000", "socket.request.max.bytes": "77", "message.max.bytes": "5",
		"log.segment.bytes": "1048576", "log.message.timestamp.type": "LogAppendTime",
		"log.message.timestamp.before.max.ms": "6", "log.message.timestamp.after.max.ms": "7", "log.retention.ms": "-1",
	} {
		if err := b.Set(name, value); err != nil {
			t.Error(err)
		}
	}
	want := Broker{
		NumPartitions: 12, DefaultReplicationFactor: 3, MaxRequestBytes: 77, FetchMaxBytes: 1024,
		ConnectionMaxIdle: 1500 * time.Millisecond, MaxConnections: 9, ProducerIDExpiration: 2 * time.Second,
		Topic: Topic{5, 1 << 20, true, 6, 7}, topicDefaultGiven: b.topicDefaultGiven,
	}
	if b != want {
		t.Errorf("got  %+v\nwant %+v", b, want)
	}
}

func TestNeverIdleLeavesRoomForAClock(t *testing.T) {
	for _, value := range []string{"-1", "9223372036854775807"} {
		b := Default()
		err := b.Set("connections.max.idle.ms", value)
		if err != nil || b.ConnectionMaxIdle < 10*365*24*time.Hour || b.ConnectionMaxIdle > math.MaxInt64/2 {
			t.Errorf("%s: %v, %v", value, b.ConnectionMaxIdle, err)
		}
	}
}

func TestBrokerRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"num.partitons", "3", "did you mean num.partitions?"},
		{"NUM_PARTITIONS", "3", "did you mean num.partitions?"},
		{"max.message.bytes", "3", "use message.max.bytes"},
		{"log.dirs", "/data", "use --data-dir"},
		{"zookeeper.connect", "x", "remove it"},
		{"", "1", `unknown broker property ""`},
		{"num.partitions", "0", "Invalid value 0 for configuration num.partitions: Value must be at least 1"},
		{"default.replication.factor", "32768", "Value must be no more than 32767"},
		{"delete.topic.enable", "yes", "Expected value to be either true or false"},
		{"connections.max.idle.ms", "0", "or -1"},
		{"log.retention.ms", "1000", "log.retention.ms: pandad keeps every record"},
	} {
		b := Default()
		if err := b.Set(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || b != Default() {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestTopicSettingsThatChangeNothing(t *testing.T) {
	for _, c := range [][3]string{
		{"cleanup.policy", "delete , delete", ""},
		{"retention.ms", " -1 ", ""},
		{"compression.type", "producer", ""},
		{"flush.messages", "1000", ""},
		{"index.interval.bytes", "0", ""},
		{"unclean.leader.election.enable", "False", ""},
		{"retention.msec", "1", "Unknown topic config name: retention.msec"},
		{"Retention.ms", "-1", "Unknown topic config name: Retention.ms"},
		{"cleanup.policy", "delete,compact", "does not compact topics; use delete"},
		{"cleanup.policy", "Delete", "String must be one of"},
		{"retention.ms", "86400000", "keeps every record"},
		{"retention.ms", "-2", "Value must be at least -1"},
		{"compression.type", "zstd", "as the producer compressed them"},
		{"min.insync.replicas", "2", "one replica"},
		{"segment.ms", "1000", "by size only"},
		{"segment.bytes", "1048575", "Value must be at least 1048576"},
		{"segment.bytes", "2147483648", "Not a number of type INT"},
		{"max.message.bytes", "1_000", "Not a number of type INT"},
		{"message.timestamp.type", "logappendtime", "String must be one of: CreateTime, LogAppendTime"},
	} {
		topic := Default().Topic
		err := topic.Set(c[0], c[1])
		if (err == nil) != (c[2] == "") || err != nil && !strings.Contains(err.Error(), c[2]) || topic != Default().Topic {
			t.Errorf("%q: %v, leaving %+v", c, err, topic)
		}
	}
}

func TestDescribeTopic(t *testing.T) {
	b := Default()
	for _, name := range []string{"message.max.bytes", "log.segment.bytes"} {
		if err := b.Set(name, "2000000"); err != nil {
			t.Fatal(err)
		}
	}
	before := b
	got := b.DescribeTopic(map[string]string{"segment.bytes": " 3000000", "flush.messages": "50", "retention.ms": "5", "preallocate": "true"})
	for _, want := range []Entry{
		{"segment.bytes", "3000000", SourceTopic},
		{"flush.messages", "1", SourceTopic},
		{"max.message.bytes", "2000000", SourceStaticBroker},
		{"retention.ms", "-1", SourceDefault},
		{"message.timestamp.type", "CreateTime", SourceDefault},
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%v is missing from %v", want, got)
		}
	}
	if !slices.IsSortedFunc(got, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }) || b != before {
		t.Errorf("unsorted, or the broker changed: %v", got)
	}
	// Tools copy a topic by creating one from its description.
	var clone Topic
	for _, entry := range got {
		if err := clone.Set(entry.Name, entry.Value); err != nil {
			t.Error(err)
		}
	}
	if want := (Topic{2000000, 3000000, false, math.MaxInt64, 3600000}); clone != want {
		t.Errorf("the copy is %+v", clone)
	}
}

func FuzzSet(f *testing.F) {
	for i := range topicSettings {
		f.Add(topicSettings[i].name, "1\n2")
	}
	for _, name := range BrokerNames() {
		f.Add(name, "2000000")
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		b := Default()
		for _, set := range []func(name, value string) error{b.Set, b.Topic.Set} {
			before := b
			if err := set(name, value); err != nil && (b != before || strings.Contains(err.Error(), "\n")) {
				t.Errorf("%q left %+v", err, b)
			}
		}
	})
}
