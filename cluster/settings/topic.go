package settings

import (
	"math"
	"slices"
	"strconv"
)

// Topic holds the topic settings that change what a partition does.
type Topic struct {
	MaxMessageBytes          int   // max.message.bytes
	SegmentBytes             int64 // segment.bytes
	LogAppendTime            bool  // message.timestamp.type
	TimestampBeforeMaxMillis int64 // message.timestamp.before.max.ms
	TimestampAfterMaxMillis  int64 // message.timestamp.after.max.ms
}

// Set applies one topic-level setting. Its error is the message for an
// INVALID_CONFIG reply, and leaves t unchanged.
func (t *Topic) Set(name, value string) error {
	i := slices.IndexFunc(topicSettings[:], func(s topicSetting) bool { return s.name == name })
	if i < 0 {
		return refusal("Unknown topic config name: " + oneLine(name))
	}
	return topicSettings[i].set(t, name, value)
}

// topicSetting is a row of topicSettings. With get and put it is honoured; with
// fixed, pandad behaves that way whatever parse lets through; with neither it
// has no effect and is never described.
type topicSetting struct {
	name       string
	brokerName string // the broker property that gives its default
	parse      parser
	get        func(*Topic) string
	put        func(*Topic, int64)
	fixed      string
}

func (s *topicSetting) set(t *Topic, name, value string) error {
	n, err := s.parse.parse(name, value)
	if err == nil && s.put != nil {
		s.put(t, n)
	}
	return err
}

// fact is a setting that accepts only the value that is true of pandad.
func fact(name, brokerName string, p parser, truth, reason string) topicSetting {
	return topicSetting{name: name, brokerName: brokerName, parse: p.only(truth, reason), fixed: truth}
}

const (
	noRetention     = "keeps every record until its topic is deleted"
	noCompaction    = "does not compact topics"
	noRecompression = "stores batches as the producer compressed them"
	noReplication   = "keeps one replica of each partition"
	noRemoteStorage = "has no remote storage"
	noTimedRoll     = "rolls segments by size only (segment.bytes)"
)

var timestampTypes = [...]string{"CreateTime", "LogAppendTime"}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

// topicSettings lists every topic setting of Kafka 4.4, sorted by name.
var topicSettings = [...]topicSetting{
	fact("cleanup.policy", "log.cleanup.policy", cleanupPolicy, "delete", noCompaction),
	{name: "compression.gzip.level", parse: unsupported(noRecompression)},
	{name: "compression.lz4.level", parse: unsupported(noRecompression)},
	fact("compression.type", "compression.type", oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"), "producer", noRecompression),
	{name: "compression.zstd.level", parse: unsupported(noRecompression)},
	{name: "delete.retention.ms", parse: unsupported(noCompaction)},
	{name: "errors.deadletterqueue.group.enable", parse: parser(boolean).only("false", "has no share groups")},
	{name: "file.delete.delay.ms", parse: unsupported("removes a deleted topic's files without a delay")},
	// Flushing before every acknowledgement meets any limit on unflushed data.
	{name: "flush.messages", brokerName: "log.flush.interval.messages", parse: longFrom(1), fixed: "1"},
	{name: "flush.ms", brokerName: "log.flush.interval.ms", parse: longFrom(0), fixed: "0"},
	{name: "follower.replication.throttled.replicas", parse: unsupported(noReplication)},
	{name: "index.interval.bytes", brokerName: "log.index.interval.bytes", parse: intFrom(0)},
	{name: "leader.replication.throttled.replicas", parse: unsupported(noReplication)},
	{name: "local.retention.bytes", parse: unsupported(noRemoteStorage)},
	{name: "local.retention.ms", parse: unsupported(noRemoteStorage)},
	{name: "max.compaction.lag.ms", parse: unsupported(noCompaction)},
	{name: "max.decompressed.message.bytes", parse: unsupported("has a fixed limit on decompressed size")},
	{
		name: "max.message.bytes", brokerName: "message.max.bytes", parse: intFrom(0),
		get: func(t *Topic) string { return strconv.Itoa(t.MaxMessageBytes) },
		put: func(t *Topic, n int64) { t.MaxMessageBytes = int(n) },
	},
	{
		name: "message.timestamp.after.max.ms", brokerName: "log.message.timestamp.after.max.ms", parse: longFrom(0),
		get: func(t *Topic) string { return decimal(t.TimestampAfterMaxMillis) },
		put: func(t *Topic, n int64) { t.TimestampAfterMaxMillis = n },
	},
	{
		name: "message.timestamp.before.max.ms", brokerName: "log.message.timestamp.before.max.ms", parse: longFrom(0),
		get: func(t *Topic) string { return decimal(t.TimestampBeforeMaxMillis) },
		put: func(t *Topic, n int64) { t.TimestampBeforeMaxMillis = n },
	},
	{
		name: "message.timestamp.type", brokerName: "log.message.timestamp.type", parse: oneOf(timestampTypes[:]...),
		get: func(t *Topic) string {
			if t.LogAppendTime {
				return timestampTypes[1]
			}
			return timestampTypes[0]
		},
		put: func(t *Topic, n int64) { t.LogAppendTime = n == 1 },
	},
	{name: "min.cleanable.dirty.ratio", parse: unsupported(noCompaction)},
	{name: "min.compaction.lag.ms", parse: unsupported(noCompaction)},
	fact("min.insync.replicas", "min.insync.replicas", intFrom(1), "1", noReplication),
	{name: "preallocate", brokerName: "log.preallocate", parse: boolean},
	{name: "remote.copy.lag.bytes", parse: unsupported(noRemoteStorage)},
	{name: "remote.copy.lag.ms", parse: unsupported(noRemoteStorage)},
	{name: "remote.log.copy.disable", parse: unsupported(noRemoteStorage)},
	{name: "remote.log.delete.on.disable", parse: unsupported(noRemoteStorage)},
	fact("remote.storage.enable", "", boolean, "false", noRemoteStorage),
	fact("retention.bytes", "log.retention.bytes", longFrom(math.MinInt64), "-1", noRetention),
	fact("retention.ms", "log.retention.ms", longFrom(-1), "-1", noRetention),
	{
		name: "segment.bytes", brokerName: "log.segment.bytes", parse: intFrom(1 << 20),
		get: func(t *Topic) string { return decimal(t.SegmentBytes) },
		put: func(t *Topic, n int64) { t.SegmentBytes = n },
	},
	{name: "segment.index.bytes", brokerName: "log.index.size.max.bytes", parse: intFrom(4)},
	{name: "segment.jitter.ms", parse: unsupported(noTimedRoll)},
	{name: "segment.ms", brokerName: "log.roll.ms", parse: unsupported(noTimedRoll)},
	fact("unclean.leader.election.enable", "unclean.leader.election.enable", boolean, "false", noReplication),
}
