package protocol

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// On Kafka these need a short log.retention.check.interval.ms and log.cleaner.backoff.ms.

func awaitStart(t *testing.T, c *harness.Client, p raw.Partition, want int64) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the partition starts at ", want), func() bool { return c.OffsetAt(p, raw.Earliest).Offset == want })
}

func deleteRecords(c *harness.Client, version int16, p raw.Partition, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	return c.Call[*kmsg.DeleteRecordsResponse](&kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: 10_000, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.Topic.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.Index, Offset: offset}},
	}}}).Topics[0].Partitions[0]
}

func TestRetentionEmptiesAPartitionWhoseOffsetsCarryOn(t *testing.T) {
	b, c := start(t)
	p, healthy := c.CreateTopic(1, "retention.ms=1000", "segment.ms=1000").Partition(0), c.CreateTopic(1).Partition(0)
	c.Produce(healthy, batch("kept"))
	for range 15 {
		c.Produce(p, batch(make([]string, 100)...))
	}
	awaitStart(t, c, p, 1500)
	for offset, want := range map[int64]*kerr.Error{0: kerr.OffsetOutOfRange, 1499: kerr.OffsetOutOfRange, 1500: nil} {
		answers := check.Len(t, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(offset), healthy.At(0))), 2)
		check.Code(t, fmt.Sprint("fetch at ", offset), answers[0].ErrorCode, want)
		check.Equal(t, "the other topic", fetchedValues(t, answers[1]), []string{"kept"})
	}
	none := c.OffsetAt(p, 0)
	check.Equal(t, "lookup by time", [2]int64{none.Offset, none.Timestamp}, [2]int64{-1, -1})

	c = restart(t, b, b.Kill)
	awaitStart(t, c, p, 1500)
	check.Equal(t, "next offset", c.Produce(p, batch("next")), 1500)
}

func TestRecordsExpireByTheirOwnTime(t *testing.T) {
	b := harness.Start(t, harness.Options{Set: []string{"log.retention.check.interval.ms=200"}})
	c, year := b.Dial(t), (365 * 24 * time.Hour).Milliseconds()
	old, fresh := c.CreateTopic(1, "retention.ms=3600000").Partition(0), c.CreateTopic(1, "retention.ms=3600000").Partition(0)
	check.Code(t, "a year ahead", c.TryProduce(old.With(timed(time.Now().UnixMilli()+year))).ErrorCode, kerr.InvalidTimestamp)
	c.Produce(fresh, batch("fresh"))
	c.Produce(old, timed(time.Now().UnixMilli()-year))
	awaitStart(t, c, old, 1)
	check.Equal(t, "values", c.Values(fresh), []string{"fresh"})
}

func TestRetentionBySizeKeepsAtLeastThatMuch(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1, "segment.bytes=1048576", "retention.bytes=2000000").Partition(0)
	for range 11 {
		c.Produce(p, batch(filler(400_000))) // two to a segment
	}
	awaitStart(t, c, p, 6)
}

func TestDeleteRecords(t *testing.T) {
	b, c := start(t)
	topic, now := c.CreateTopic(1), time.Now().UnixMilli()
	p := topic.Partition(0)
	c.Produce(p, timed(now+9, now+1, now+2, now+3))
	for version, step := range []struct {
		offset, start int64
		err           *kerr.Error
	}{{2, 2, nil}, {1, 2, nil}, {5, -1, kerr.OffsetOutOfRange}, {-2, -1, kerr.OffsetOutOfRange}} {
		answer := deleteRecords(c, int16(version%3), p, step.offset)
		check.Code(t, fmt.Sprint("before ", step.offset), answer.ErrorCode, step.err)
		check.Equal(t, "start", answer.LowWatermark, step.start)
	}
	check.Code(t, "no partition", deleteRecords(c, 2, topic.Partition(1), 0).ErrorCode, kerr.UnknownTopicOrPartition)
	check.Code(t, "compacted", deleteRecords(c, 2, c.CreateTopic(1, "cleanup.policy=compact").Partition(0), 0).ErrorCode, kerr.PolicyViolation)
	check.Equal(t, "first by time", c.OffsetAt(p, now).Offset, 2)

	c = restart(t, b, b.Kill)
	check.Code(t, "fetch", check.One(t, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(1)))).ErrorCode, kerr.OffsetOutOfRange)
	check.Equal(t, "greatest time that is left", c.OffsetAt(p, -3).Offset, 3)
	check.Equal(t, "all", deleteRecords(c, 2, p, -1).LowWatermark, 4)
}

func TestForgottenProducerMayReturn(t *testing.T) {
	harness.PandadOnly(t)
	c := harness.Start(t, harness.Options{Set: []string{"producer.id.expiration.ms=300"}}).Dial(t)
	p, from := c.CreateTopic(1).Partition(0), c.NewProducer()
	c.Produce(p, batch("first").From(from))
	deleteRecords(c, 2, p, -1)
	harness.Eventually(t, "the producer is forgotten", func() bool { return len(producersOf(t, c, p)) == 0 })
	from.Sequence = 7
	check.Equal(t, "at sequence 7", c.Produce(p, batch("second").From(from)), 1)
	from.Epoch, from.Sequence = from.Epoch+1, 0
	check.Equal(t, "in the next epoch", c.Produce(p, batch("third").From(from)), 2)
}

func TestCompactionRewritesEveryCodec(t *testing.T) {
	harness.PandadOnly(t) // Kafka ends a segment only for a further record
	eachCodec(t, func(t *testing.T, c *harness.Client, codec raw.Codec) {
		t.Parallel()
		p := c.CreateTopic(1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0").Partition(0)
		c.Produce(p, harness.Keyed("a", "1", "b", "1", "a", "2", "c", "1").Compressed(codec))
		c.Produce(p, harness.Keyed("c", "").Compressed(codec))
		// The last batch is emptied, and a consumer must still reach the end.
		harness.Eventually(t, "compaction", func() bool { return len(c.ReadKeyed(p)) == 2 })
		if codec == raw.Xerial {
			codec = raw.Snappy
		}
		check.Equal(t, "records", c.ReadKeyed(p), []string{fmt.Sprint("1 b=1 ", codec), fmt.Sprint("2 a=2 ", codec)})
	})
}

func TestCompactedTopicNeedsKeys(t *testing.T) {
	_, c := start(t)
	b := harness.Keyed("a", "1", "b", "2")
	b.Records[1].Key = nil
	answer := c.TryProduce(c.CreateTopic(1, "cleanup.policy=compact").Partition(0).With(b))
	check.Code(t, "produce", answer.ErrorCode, kerr.InvalidRecord)
	check.Equal(t, "blamed", check.One(t, answer.ErrorRecords).RelativeOffset, 1)
}

func TestTopicChoosesItsCodec(t *testing.T) {
	_, c := start(t)
	for name, want := range map[string]raw.Codec{"uncompressed": raw.None, "gzip": raw.Gzip, "snappy": raw.Snappy, "lz4": raw.LZ4, "zstd": raw.Zstd} {
		p := c.CreateTopic(1, "compression.type="+name).Partition(0)
		var records []string
		for i, codec := range raw.Codecs {
			c.Produce(p, harness.Keyed("k", codec.String()).Compressed(codec))
			records = append(records, fmt.Sprintf("%d k=%v %v", i, codec, want))
		}
		check.Equal(t, name, c.ReadKeyed(p), records)
	}
}

func TestBrokersSnappyHasXerialsBigEndianFraming(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1, "compression.type=snappy").Partition(0)
	c.Produce(p, batch("v"))
	var stored kmsg.RecordBatch
	check.NoError(t, stored.ReadFrom(check.One(t, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(0)))).RecordBatches))
	check.Equal(t, "framing", string(stored.Records[:20]), "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00"+string(rune(len(stored.Records)-20)))
}
