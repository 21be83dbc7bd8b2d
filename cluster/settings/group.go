package settings

import "time"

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
