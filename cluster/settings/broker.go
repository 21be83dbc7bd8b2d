package settings

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker holds the broker properties. Only the defaults of topics can change after the start, in a copy.
type Broker struct {
	NodeID                   int32         // node.id
	NumPartitions            int32         // num.partitions
	DefaultReplicationFactor int16         // default.replication.factor
	AutoCreateTopics         bool          // auto.create.topics.enable
	RebalanceLeaders         bool          // auto.leader.rebalance.enable
	DeleteTopics             bool          // delete.topic.enable
	MaxRequestBytes          int           // socket.request.max.bytes
	FetchMaxBytes            int           // fetch.max.bytes
	FetchSessionSlots        int           // max.incremental.fetch.session.cache.slots
	ConnectionMaxIdle        time.Duration // connections.max.idle.ms; always positive
	MaxConnections           int           // max.connections
	ProducerIDExpiration     time.Duration // producer.id.expiration.ms
	RetentionGraceMillis     int64         // log.retention.check.interval.ms
	Topic                    Topic         // for topics without an override
	Group                    Group         // likewise for groups
	Transactions             Transactions
	Security
	Connections

	// DataDir and DiskBytes, the size of its volume, are only for describing the broker.
	DataDir   string
	DiskBytes int64

	// layers are the properties that were given, in the order of layerSources.
	layers [3]Overrides
}

const (
	ownLayer = iota
	clusterLayer
	staticLayer
)

var layerSources = [...]kmsg.ConfigSource{
	kmsg.ConfigSourceDynamicBrokerConfig, kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceStaticBrokerConfig,
}

// century stands for never, and can be added to a clock without an overflow.
const century = 100 * 365 * 24 * time.Hour

const maxInt = "2147483647"

func property(name string, s syntax, fallback string, put func(*Broker, value)) definition[Broker] {
	return definition[Broker]{name: name, syntax: s, fallback: fallback, put: put}
}

var brokerProperties = newTable(slices.Concat(groupProperties, transactionProperties, securityProperties, connectionProperties, topicDefaults(), tuningProperties(), []definition[Broker]{
	property("auto.create.topics.enable", boolean, "true", func(b *Broker, v value) { b.AutoCreateTopics = v.n == 1 }),
	property("auto.leader.rebalance.enable", boolean, "true", func(b *Broker, v value) { b.RebalanceLeaders = v.n == 1 }),
	property("connections.max.idle.ms", anyLong.where(func(v value) bool { return v.n != 0 }, "Value must be positive, or -1 to keep idle connections open"),
		"600000", func(b *Broker, v value) {
			if b.ConnectionMaxIdle = v.millis(); v.n < 0 {
				b.ConnectionMaxIdle = century
			}
		}),
	property("default.replication.factor", intBetween(1, math.MaxInt16), "1", func(b *Broker, v value) { b.DefaultReplicationFactor = int16(v.n) }),
	property("delete.topic.enable", boolean, "true", func(b *Broker, v value) { b.DeleteTopics = v.n == 1 }),
	property("fetch.max.bytes", intFrom(1024), "57671680", func(b *Broker, v value) { b.FetchMaxBytes = int(v.n) }),
	property("log.retention.check.interval.ms", longFrom(1), "300000", func(b *Broker, v value) { b.RetentionGraceMillis = v.n }),
	property("max.connections", intFrom(0), maxInt, func(b *Broker, v value) { b.MaxConnections = int(v.n) }),
	property("max.incremental.fetch.session.cache.slots", intFrom(0), "1000", func(b *Broker, v value) { b.FetchSessionSlots = int(v.n) }),
	property("node.id", intFrom(0), "1", func(b *Broker, v value) { b.NodeID = int32(v.n) }),
	property("num.partitions", intFrom(1), "1", func(b *Broker, v value) { b.NumPartitions = int32(v.n) }),
	property("producer.id.expiration.ms", intFrom(1), dayMillis, func(b *Broker, v value) { b.ProducerIDExpiration = v.millis() }),
	property("socket.request.max.bytes", intFrom(1), "104857600", func(b *Broker, v value) { b.MaxRequestBytes = int(v.n) }),

	{name: "log.flush.scheduler.interval.ms", syntax: anyLong, fallback: maxLong},
	{name: "log.retention.hours", syntax: intFrom(math.MinInt32), fallback: "168", unit: time.Hour},
	{name: "log.retention.minutes", syntax: intFrom(math.MinInt32), fallback: none, unit: time.Minute},
	{name: "log.roll.hours", syntax: intFrom(1), fallback: "168", unit: time.Hour},
	{name: "log.roll.jitter.hours", syntax: intFrom(0), fallback: "0", unit: time.Hour},
})...)

// topicDefaults defines the strongest broker property of each topic setting.
func topicDefaults() (properties []definition[Broker]) {
	for _, d := range topicSettings {
		if len(d.inherits) > 0 {
			properties = append(properties, definition[Broker]{name: d.inherits[0], syntax: d.syntax, fallback: d.fallback, dynamic: true})
		}
	}
	return properties
}

// tuning has the properties that scripts change on a running Kafka, and that mean nothing here.
var tuning = strings.Fields(`background.threads num.io.threads num.network.threads num.recovery.threads.per.data.dir num.replica.fetchers
	log.cleaner.backoff.ms log.cleaner.dedupe.buffer.size log.cleaner.io.buffer.size log.cleaner.threads
	follower.replication.throttled.rate leader.replication.throttled.rate replica.alter.log.dirs.io.max.bytes.per.second`)

func tuningProperties() (properties []definition[Broker]) {
	for _, name := range tuning {
		properties = append(properties, definition[Broker]{name: name, syntax: longFrom(0), fallback: none, dynamic: true})
	}
	return properties
}

// Default returns Kafka's defaults, with node id 1.
func Default() Broker {
	var b Broker
	for i := range brokerProperties {
		if d := &brokerProperties[i]; d.put != nil {
			v, _ := d.given(d.fallback)
			d.put(&b, v)
		}
	}
	topicSettings.putInherited(&b.Topic, &b)
	groupSettings.putInherited(&b.Group, &b)
	return b
}

// property returns the value in effect, in milliseconds if it is a time.
func (b *Broker) property(name string) (v value, ok bool) {
	d := brokerProperties.find(name)
	if v, ok = d.given(b.text(d)); ok && d.unit > 0 {
		v.n = max(-1, v.n*d.unit.Milliseconds())
		v.text = strconv.FormatInt(v.n, 10)
	}
	return v, ok
}

func (b *Broker) text(d *definition[Broker]) string {
	for _, layer := range b.layers {
		if text, given := layer.Get(d.name); given {
			return text
		}
	}
	return d.fallback
}

// elsewhere answers the Kafka properties that people bring along most often and
// that pandad takes in another form.
var elsewhere = map[string]string{
	"advertised.listeners": "use --advertised-address",
	"broker.id":            "use node.id",
	"broker.rack":          "use --rack",
	"listeners":            "use --host and --kafka-port, or --listener",
	"log.dir":              "use --data-dir",
	"log.dirs":             "use --data-dir",
	"num.io.threads":       "use --cpus or --shards",
	"num.network.threads":  "use --cpus or --shards",
}

func unknownProperty(name string) error {
	remedy := elsewhere[name]
	if d := topicSettings.find(name); d != nil && len(d.inherits) > 0 {
		remedy = "that is the topic's name for it; use " + d.inherits[0]
	}
	if remedy == "" {
		remedy = "remove it; docs/configuration.md lists the properties"
		if nearest := Nearest(oneLine(name), BrokerNames()); nearest != "" {
			remedy = "did you mean " + nearest + "?"
		}
	}
	return fmt.Errorf("unknown broker property %.200q: %s", name, remedy)
}

// Set applies one property for the start. Its error is one line that names the cause and the remedy, and leaves b unchanged.
func (b *Broker) Set(name, text string) error {
	if slices.Contains(tuning, name) {
		return unknownProperty(name)
	}
	if err := brokerProperties.apply(b, Overrides{{name, text}}, unknownProperty); err != nil {
		return err
	}
	b.layers[staticLayer] = b.layers[staticLayer].With(name, text)
	topicSettings.putInherited(&b.Topic, b)
	groupSettings.putInherited(&b.Group, b)
	return nil
}

// Given reports whether a property was set for the start.
func (b *Broker) Given(name string) bool {
	_, given := b.layers[staticLayer].Get(name)
	return given
}

// Check refuses properties that contradict each other, or would empty every topic.
func (b *Broker) Check() error {
	if b.Topic.RetentionMillis == 0 {
		return refusal("A log.retention.ms, .minutes or .hours of 0 would delete every record; use -1 for no limit.")
	}
	return cmp.Or(b.Topic.Check(), b.Group.check())
}

// WithDynamic returns b under the properties that were changed while it ran: for the whole cluster, and for it alone.
func (b *Broker) WithDynamic(cluster, own Overrides) (*Broker, error) {
	changed := *b
	if len(cluster)+len(own) == 0 {
		return &changed, nil
	}
	all := slices.Concat(cluster, own)
	for _, s := range all {
		if d := brokerProperties.find(s.Name); d != nil && !d.dynamic {
			return nil, refusal("Cannot update " + s.Name + " dynamically: set it at the start.")
		}
	}
	changed.layers[clusterLayer], changed.layers[ownLayer] = cluster, own
	err := brokerProperties.apply(&changed, all, unknownProperty)
	topicSettings.putInherited(&changed.Topic, &changed)
	return &changed, err
}

// BrokerNames returns the names that Broker.Set knows, sorted.
func BrokerNames() (names []string) {
	for _, d := range brokerProperties {
		if !slices.Contains(tuning, d.name) {
			names = append(names, d.name)
		}
	}
	return names
}
