package settings

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Broker holds the broker properties. They do not change after the start.
type Broker struct {
	NodeID                   int32         // node.id
	NumPartitions            int32         // num.partitions
	DefaultReplicationFactor int16         // default.replication.factor
	AutoCreateTopics         bool          // auto.create.topics.enable
	DeleteTopics             bool          // delete.topic.enable
	MaxRequestBytes          int           // socket.request.max.bytes
	FetchMaxBytes            int           // fetch.max.bytes
	FetchSessionSlots        int           // max.incremental.fetch.session.cache.slots
	ConnectionMaxIdle        time.Duration // connections.max.idle.ms; always positive
	MaxConnections           int           // max.connections
	ProducerIDExpiration     time.Duration // producer.id.expiration.ms
	Topic                    Topic         // for topics without an override

	topicDefaultGiven [len(topicSettings)]bool
}

// Default returns Kafka's defaults, with node id 1.
func Default() Broker {
	return Broker{
		NodeID:                   1,
		NumPartitions:            1,
		DefaultReplicationFactor: 1,
		AutoCreateTopics:         true,
		DeleteTopics:             true,
		MaxRequestBytes:          100 << 20,
		FetchMaxBytes:            55 << 20,
		FetchSessionSlots:        1000,
		ConnectionMaxIdle:        10 * time.Minute,
		MaxConnections:           math.MaxInt32,
		ProducerIDExpiration:     24 * time.Hour,
		Topic: Topic{
			MaxMessageBytes:          1<<20 + 12,
			SegmentBytes:             1 << 30,
			TimestampBeforeMaxMillis: math.MaxInt64,
			TimestampAfterMaxMillis:  time.Hour.Milliseconds(),
		},
	}
}

var brokerSettings = [...]struct {
	name  string
	parse parser
	put   func(*Broker, int64)
}{
	{"auto.create.topics.enable", boolean, func(b *Broker, n int64) { b.AutoCreateTopics = n == 1 }},
	{"connections.max.idle.ms", idleMillis, func(b *Broker, n int64) { b.ConnectionMaxIdle = time.Duration(n) * time.Millisecond }},
	{"default.replication.factor", integer("INT", 32, 1, math.MaxInt16), func(b *Broker, n int64) { b.DefaultReplicationFactor = int16(n) }},
	{"delete.topic.enable", boolean, func(b *Broker, n int64) { b.DeleteTopics = n == 1 }},
	{"fetch.max.bytes", intFrom(1024), func(b *Broker, n int64) { b.FetchMaxBytes = int(n) }},
	{"max.connections", intFrom(0), func(b *Broker, n int64) { b.MaxConnections = int(n) }},
	{"max.incremental.fetch.session.cache.slots", intFrom(0), func(b *Broker, n int64) { b.FetchSessionSlots = int(n) }},
	{"node.id", intFrom(0), func(b *Broker, n int64) { b.NodeID = int32(n) }},
	{"num.partitions", intFrom(1), func(b *Broker, n int64) { b.NumPartitions = int32(n) }},
	{"producer.id.expiration.ms", intFrom(1), func(b *Broker, n int64) { b.ProducerIDExpiration = time.Duration(n) * time.Millisecond }},
	{"socket.request.max.bytes", intFrom(1), func(b *Broker, n int64) { b.MaxRequestBytes = int(n) }},
}

// idleMillis turns Kafka's "negative means never" into a century, so that the
// result can be added to a clock without a special case or an overflow.
func idleMillis(text string) (int64, string) {
	const century = int64(100 * 365 * 24 * time.Hour / time.Millisecond)
	n, problem := longFrom(math.MinInt64)(text)
	switch {
	case problem != "":
		return 0, problem
	case n == 0:
		return 0, "Value must be positive, or -1 to keep idle connections open"
	case n < 0:
		return century, ""
	}
	return min(n, century), ""
}

// elsewhere answers the Kafka properties that people bring along most often and
// that pandad takes in another form.
var elsewhere = map[string]string{
	"advertised.listeners":  "use --advertised-address",
	"broker.id":             "use node.id",
	"listeners":             "use --host and --kafka-port",
	"log.dir":               "use --data-dir",
	"log.dirs":              "use --data-dir",
	"log.retention.hours":   "pandad " + noRetention + "; leave it out",
	"log.retention.minutes": "pandad " + noRetention + "; leave it out",
	"num.io.threads":        "use --cpus or --shards",
	"num.network.threads":   "use --cpus or --shards",
}

// Set applies one broker property. Its error is one line that names the cause
// and the remedy, and leaves b unchanged.
func (b *Broker) Set(name, value string) error {
	for _, s := range &brokerSettings {
		if s.name == name {
			n, err := s.parse.parse(name, value)
			if err == nil {
				s.put(b, n)
			}
			return err
		}
	}
	remedy := elsewhere[name]
	for i := range topicSettings {
		switch s := &topicSettings[i]; {
		case s.brokerName == "":
		case s.brokerName == name:
			err := s.set(&b.Topic, name, value)
			if err == nil {
				b.topicDefaultGiven[i] = true
			}
			return err
		case s.name == name:
			remedy = "that is the topic's name for it; use " + s.brokerName
		}
	}
	if remedy == "" {
		remedy = "remove it; docs/configuration.md lists the properties"
		if nearest := Nearest(name, BrokerNames()); nearest != "" {
			remedy = "did you mean " + nearest + "?"
		}
	}
	return fmt.Errorf("unknown broker property %q: %s", name, remedy)
}

// BrokerNames returns the names that Broker.Set knows, sorted.
func BrokerNames() []string {
	var names []string
	for _, s := range &brokerSettings {
		names = append(names, s.name)
	}
	for i := range topicSettings {
		if name := topicSettings[i].brokerName; name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
