package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Group holds the settings of consumer groups and their offsets.
type Group struct {
	MinSessionTimeout     time.Duration // group.min.session.timeout.ms
	MaxSessionTimeout     time.Duration // group.max.session.timeout.ms
	InitialRebalanceDelay time.Duration // group.initial.rebalance.delay.ms
	MaxSize               int           // group.max.size

	ConsumerProtocol           bool          // group.coordinator.rebalance.protocols has "consumer"
	ConsumerSessionTimeout     time.Duration // group.consumer.session.timeout.ms
	ConsumerHeartbeatInterval  time.Duration // group.consumer.heartbeat.interval.ms
	ConsumerAssignmentInterval time.Duration // group.consumer.assignment.interval.ms
	ConsumerMaxSize            int           // group.consumer.max.size
	Assignors                  []string      // group.consumer.assignors: "uniform" or "range", the default first
	Upgrade, Downgrade         bool          // group.consumer.migration.policy

	OffsetsPartitions    int32         // offsets.topic.num.partitions
	OffsetsSegmentBytes  int64         // offsets.topic.segment.bytes
	OffsetRetention      time.Duration // offsets.retention.minutes
	OffsetRetentionCheck time.Duration // offsets.retention.check.interval.ms
	MaxOffsetMetadata    int           // offset.metadata.max.bytes
}

// groupProperties are the broker's. Those without put are the defaults and bounds of groupSettings.
var groupProperties = []definition[Broker]{
	property("group.min.session.timeout.ms", intFrom(0), "6000", func(b *Broker, v value) { b.Group.MinSessionTimeout = v.millis() }),
	property("group.max.session.timeout.ms", intFrom(0), "1800000", func(b *Broker, v value) { b.Group.MaxSessionTimeout = v.millis() }),
	property("group.initial.rebalance.delay.ms", intFrom(0), "3000", func(b *Broker, v value) { b.Group.InitialRebalanceDelay = v.millis() }),
	property("group.max.size", intFrom(1), maxInt, func(b *Broker, v value) { b.Group.MaxSize = int(v.n) }),
	property("group.coordinator.rebalance.protocols", rebalanceProtocols, "classic,consumer",
		func(b *Broker, v value) { b.Group.ConsumerProtocol = slices.Contains(v.items, "consumer") }),

	property("group.consumer.session.timeout.ms", intFrom(1), "45000", nil),
	property("group.consumer.min.session.timeout.ms", intFrom(1), "45000", nil),
	property("group.consumer.max.session.timeout.ms", intFrom(1), "60000", nil),
	property("group.consumer.heartbeat.interval.ms", intFrom(1), "5000", nil),
	property("group.consumer.min.heartbeat.interval.ms", intFrom(1), "5000", nil),
	property("group.consumer.max.heartbeat.interval.ms", intFrom(1), "15000", nil),
	property("group.consumer.assignment.interval.ms", intFrom(0), "1000", nil),
	property("group.consumer.min.assignment.interval.ms", intFrom(0), "0", nil),
	property("group.consumer.max.assignment.interval.ms", intFrom(0), "15000", nil),
	property("group.consumer.max.size", intFrom(1), maxInt, func(b *Broker, v value) { b.Group.ConsumerMaxSize = int(v.n) }),
	property("group.consumer.assignors", assignors, "uniform,range", func(b *Broker, v value) { b.Group.Assignors = v.items }),
	property("group.consumer.migration.policy", oneOf("disabled", "upgrade", "downgrade", "bidirectional").anyCase(), "bidirectional",
		func(b *Broker, v value) { b.Group.Upgrade, b.Group.Downgrade = v.n&1 != 0, v.n&2 != 0 }),

	property("offsets.topic.num.partitions", intFrom(1), "50", func(b *Broker, v value) { b.Group.OffsetsPartitions = int32(v.n) }),
	property("offsets.topic.segment.bytes", intFrom(1<<20), "104857600", func(b *Broker, v value) { b.Group.OffsetsSegmentBytes = v.n }),
	property("offsets.retention.minutes", intFrom(1), "10080",
		func(b *Broker, v value) {
			b.Group.OffsetRetention = time.Duration(min(v.n, int64(century/time.Minute))) * time.Minute
		}),
	property("offsets.retention.check.interval.ms", longFrom(1), "600000", func(b *Broker, v value) { b.Group.OffsetRetentionCheck = v.millis() }),
	property("offset.metadata.max.bytes", intFrom(0), "4096", func(b *Broker, v value) { b.Group.MaxOffsetMetadata = int(v.n) }),
}

var (
	assignors = listOf(oneOf("uniform", "range")).where(func(v value) bool { return len(v.items) > 0 }, "It must not be empty")
	// Kafka's default names streams, so a copy of it must pass.
	rebalanceProtocols = listOf(oneOf("classic", "consumer", "share", "streams").anyCase()).
				where(func(v value) bool { return slices.Contains(v.items, "classic") }, "It must include classic")
)

func groupSetting(name string, s syntax, put func(*Group, value)) definition[Group] {
	return definition[Group]{name: name, inherits: []string{"group." + name}, syntax: s, put: put}
}

// groupSettings are those that one group may override.
var groupSettings = newTable(
	groupSetting("consumer.session.timeout.ms", intFrom(1), func(g *Group, v value) { g.ConsumerSessionTimeout = v.millis() }),
	groupSetting("consumer.heartbeat.interval.ms", intFrom(1), func(g *Group, v value) { g.ConsumerHeartbeatInterval = v.millis() }),
	groupSetting("consumer.assignment.interval.ms", intFrom(0), func(g *Group, v value) { g.ConsumerAssignmentInterval = v.millis() }),
)

// ForGroup returns the settings of a group with overrides. Its error is the message for an INVALID_CONFIG reply.
func (b *Broker) ForGroup(overrides Overrides) (*Group, error) {
	g := b.Group
	return &g, groupSettings.apply(&g, overrides, func(name string) error {
		if kind, _, _ := strings.Cut(name, "."); kind == "share" || kind == "streams" {
			return refusal(fmt.Sprintf("%s is for %s groups, which pandad does not have.", oneLine(name), kind))
		}
		return refusal("Unknown group config name: " + oneLine(name))
	})
}

// CheckGroup is ForGroup for new overrides, which must also keep within the broker's bounds.
func (b *Broker) CheckGroup(overrides Overrides) error {
	g, err := b.ForGroup(overrides)
	if err != nil {
		return err
	}
	for _, s := range overrides {
		given, _ := groupSettings.find(s.Name).given(s.Value)
		least, _ := b.property(strings.Replace(s.Name, "consumer.", "group.consumer.min.", 1))
		most, _ := b.property(strings.Replace(s.Name, "consumer.", "group.consumer.max.", 1))
		if given.n < least.n || given.n > most.n {
			return invalid(s.Name, s.Value, fmt.Sprintf("The broker allows %d to %d", least.n, most.n))
		}
	}
	return g.check()
}

func (g *Group) check() error {
	if g.ConsumerSessionTimeout <= g.ConsumerHeartbeatInterval {
		return refusal(fmt.Sprintf("consumer.session.timeout.ms (%d) must be above consumer.heartbeat.interval.ms (%d).",
			g.ConsumerSessionTimeout.Milliseconds(), g.ConsumerHeartbeatInterval.Milliseconds()))
	}
	return nil
}
