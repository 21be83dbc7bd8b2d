package settings

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/storage/record"
)

// Topic holds the topic settings that change what a partition does. Times are in milliseconds.
type Topic struct {
	Rules record.Rules

	SegmentBytes, SegmentMillis, SegmentJitterMillis int64
	// InternalSegmentBytes replaces SegmentBytes unless it is zero. It may be smaller, for tests.
	InternalSegmentBytes int64

	Delete, Compact                 bool
	RetentionMillis, RetentionBytes int64

	TombstoneMillis, MinLagMillis, MaxLagMillis int64
	MinInSync                                   int
	DeferredFlush                               bool
	DirtyRatio                                  float64
	// These are the positions of none, magic, id and payload.
	KeyValidation, ValueValidation int8
}

// ForTopic returns the settings of a topic with overrides. Its error is the message for an INVALID_CONFIG reply.
func (b *Broker) ForTopic(overrides Overrides) (Topic, error) {
	t := b.Topic
	err := topicSettings.apply(&t, overrides, func(name string) error { return refusal("Unknown topic config name: " + oneLine(name)) })
	return t, err
}

// Check refuses settings that contradict each other. A topic can still get such by a change of the defaults.
func (t *Topic) Check() error {
	if t.MinLagMillis > t.MaxLagMillis {
		return refusal(fmt.Sprintf("min.compaction.lag.ms (%d) is above max.compaction.lag.ms (%d).", t.MinLagMillis, t.MaxLagMillis))
	}
	return nil
}

const (
	maxLong   = "9223372036854775807"
	dayMillis = "86400000"
)

var (
	// The codecs are in the order of their numbers.
	compressionType = oneOf("uncompressed", "gzip", "snappy", "lz4", "zstd", "producer")
	validation      = oneOf("none", "magic", "id", "payload")
	gzipLevel       = intBetween(-1, 9).where(func(v value) bool { return v.n != 0 }, "Value must be from 1 to 9, or -1")

	replica           = regexp.MustCompile(`^(\*|\d+:\d+|)$`)
	throttledReplicas = listOf(syntax{kmsg.ConfigTypeString, func(text string) (value, string) {
		if !replica.MatchString(text) {
			return value{}, "Each item must be PARTITION:BROKER, or the only one *"
		}
		return value{text: text}, ""
	}}).where(func(v value) bool { return len(v.items) < 2 || !slices.Contains(v.items, "*") }, "* must be the only item")
)

// topicSetting defines one whose broker properties are named in inherits, between spaces.
func topicSetting(name, inherits string, s syntax, fallback string, put func(*Topic, value)) definition[Topic] {
	return definition[Topic]{name: name, inherits: strings.Fields(inherits), syntax: s, fallback: fallback, put: put}
}

// topicSettings lists every topic setting of Kafka 4.4, and pandad's own: transaction.flush and the two of validation.
var topicSettings = newTable(
	topicSetting("max.message.bytes", "message.max.bytes", intFrom(0), "1048588", func(t *Topic, v value) { t.Rules.MaxBytes = int(v.n) }),
	topicSetting("max.decompressed.message.bytes", "max.decompressed.message.bytes", intBetween(1, math.MaxInt32-8), "2147483639",
		func(t *Topic, v value) { t.Rules.MaxRecordBytes = int(v.n) }),
	topicSetting("message.timestamp.type", "log.message.timestamp.type", oneOf("CreateTime", "LogAppendTime"), "CreateTime",
		func(t *Topic, v value) { t.Rules.LogAppendTime = v.n == 1 }),
	topicSetting("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", longFrom(0), maxLong,
		func(t *Topic, v value) { t.Rules.BeforeMaxMillis = v.n }),
	topicSetting("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", longFrom(0), "3600000",
		func(t *Topic, v value) { t.Rules.AfterMaxMillis = v.n }),

	topicSetting("compression.type", "compression.type", compressionType, "producer",
		func(t *Topic, v value) { t.Rules.Recompress, t.Rules.Codec = v.text != "producer", record.Codec(v.n) }),
	topicSetting("compression.gzip.level", "compression.gzip.level", gzipLevel, "-1", func(t *Topic, v value) { t.Rules.Levels.Gzip = int(v.n) }),
	topicSetting("compression.lz4.level", "compression.lz4.level", intBetween(1, 17), "9", func(t *Topic, v value) { t.Rules.Levels.LZ4 = int(v.n) }),
	topicSetting("compression.zstd.level", "compression.zstd.level", intBetween(-131072, 22), "3", func(t *Topic, v value) { t.Rules.Levels.Zstd = int(v.n) }),

	topicSetting("segment.bytes", "log.segment.bytes", intFrom(1<<20), "1073741824", func(t *Topic, v value) { t.SegmentBytes = v.n }),
	topicSetting("internal.segment.bytes", "", intFrom(1), none, func(t *Topic, v value) { t.InternalSegmentBytes = v.n }),
	topicSetting("segment.ms", "log.roll.ms log.roll.hours", longFrom(1), none, func(t *Topic, v value) { t.SegmentMillis = v.n }),
	topicSetting("segment.jitter.ms", "log.roll.jitter.ms log.roll.jitter.hours", longFrom(0), none, func(t *Topic, v value) { t.SegmentJitterMillis = v.n }),

	topicSetting("cleanup.policy", "log.cleanup.policy", listOf(oneOf("compact", "delete")), "delete", func(t *Topic, v value) {
		t.Delete, t.Compact = slices.Contains(v.items, "delete"), slices.Contains(v.items, "compact")
		t.Rules.RequireKeys = t.Compact
	}),
	topicSetting("retention.ms", "log.retention.ms log.retention.minutes log.retention.hours", longFrom(-1), none,
		func(t *Topic, v value) { t.RetentionMillis = v.n }),
	topicSetting("retention.bytes", "log.retention.bytes", anyLong, "-1", func(t *Topic, v value) { t.RetentionBytes = v.n }),
	topicSetting("delete.retention.ms", "log.cleaner.delete.retention.ms", longFrom(0), dayMillis, func(t *Topic, v value) { t.TombstoneMillis = v.n }),
	topicSetting("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", longFrom(0), "0", func(t *Topic, v value) { t.MinLagMillis = v.n }),
	topicSetting("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", longFrom(1), maxLong, func(t *Topic, v value) { t.MaxLagMillis = v.n }),
	topicSetting("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", fraction, "0.5", func(t *Topic, v value) { t.DirtyRatio = v.ratio }),

	topicSetting("min.insync.replicas", "min.insync.replicas", intFrom(1), "1", func(t *Topic, v value) { t.MinInSync = int(v.n) }),

	topicSetting("transaction.flush", "transaction.flush", oneOf("produce", "commit"), "produce", func(t *Topic, v value) { t.DeferredFlush = v.n == 1 }),

	topicSetting("key.validation", "", validation, "none", func(t *Topic, v value) { t.KeyValidation = int8(v.n) }),
	topicSetting("value.validation", "", validation, "none", func(t *Topic, v value) { t.ValueValidation = int8(v.n) }),

	// Flushing before every acknowledgement meets any limit on unflushed data.
	topicSetting("flush.messages", "log.flush.interval.messages", longFrom(1), maxLong, nil),
	topicSetting("flush.ms", "log.flush.interval.ms log.flush.scheduler.interval.ms", longFrom(0), none, nil),

	// These tune Kafka's own files.
	topicSetting("file.delete.delay.ms", "log.segment.delete.delay.ms", longFrom(0), "60000", nil),
	topicSetting("index.interval.bytes", "log.index.interval.bytes", intFrom(0), "4096", nil),
	topicSetting("segment.index.bytes", "log.index.size.max.bytes", intFrom(4), "10485760", nil),
	topicSetting("preallocate", "log.preallocate", boolean, "false", nil),

	// Only an operator gives up a majority, and catch-up throttles itself.
	topicSetting("unclean.leader.election.enable", "unclean.leader.election.enable", boolean, "false", nil),
	topicSetting("leader.replication.throttled.replicas", "", throttledReplicas, "", nil),
	topicSetting("follower.replication.throttled.replicas", "", throttledReplicas, "", nil),

	topicSetting("errors.deadletterqueue.group.enable", "", absent("share groups"), "false", nil),
	topicSetting("remote.storage.enable", "", absent("remote storage"), "false", nil),
	// These mean nothing without remote storage.
	topicSetting("local.retention.bytes", "log.local.retention.bytes", longFrom(-2), "-2", nil),
	topicSetting("local.retention.ms", "log.local.retention.ms", longFrom(-2), "-2", nil),
	topicSetting("remote.copy.lag.bytes", "log.remote.copy.lag.bytes", longFrom(-1), "-1", nil),
	topicSetting("remote.copy.lag.ms", "log.remote.copy.lag.ms", longFrom(-1), "0", nil),
	topicSetting("remote.log.copy.disable", "", boolean, "false", nil),
	topicSetting("remote.log.delete.on.disable", "", boolean, "false", nil),
)
