package protocol

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// produceAll returns the answers in the order of appends; the protocol allows any.
func produceAll(t *testing.T, c *harness.Client, version, acks int16, appends ...raw.Append) []kmsg.ProduceResponseTopicPartition {
	t.Helper()
	byPartition := map[raw.Partition]kmsg.ProduceResponseTopicPartition{}
	for _, topic := range c.Call[*kmsg.ProduceResponse](raw.Produce(version, acks, appends...)).Topics {
		for _, answer := range topic.Partitions {
			byPartition[raw.Partition{Topic: raw.Topic{Name: topic.Topic, ID: topic.TopicID}, Index: answer.Partition}] = answer
		}
	}
	check.Equal(t, "partitions answered", len(byPartition), len(appends))
	answers := make([]kmsg.ProduceResponseTopicPartition, len(appends))
	for i, a := range appends {
		a.Topic = since(version, 13, raw.Topic{ID: a.Topic.ID}, raw.Topic{Name: a.Topic.Name})
		answer, ok := byPartition[a.Partition]
		if !ok {
			t.Fatalf("no answer for %v", a.Partition)
		}
		answers[i] = answer
	}
	return answers
}

func expectFailed(t *testing.T, what string, answer kmsg.ProduceResponseTopicPartition, want *kerr.Error) {
	t.Helper()
	check.Code(t, what, answer.ErrorCode, want)
	check.Equal(t, "base offset of a failure", answer.BaseOffset, -1)
}

func TestProduceAssignsOffsetsPerPartition(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, c *harness.Client, version int16) {
		one, other := c.CreateTopic(2), c.CreateTopic(1)
		for round, acks := range []int16{1, acksAll} {
			answers := produceAll(t, c, version, acks,
				one.Partition(1).With(batch("a")), one.Partition(0).With(batch("b", "c")), other.Partition(0).With(batch("d", "e", "f")))
			for i, answer := range answers {
				check.Code(t, "produce", answer.ErrorCode, nil)
				check.Equal(t, "base offset", answer.BaseOffset, int64(round*(i+1)))
				check.Equal(t, "append time", answer.LogAppendTime, -1)
				check.Equal(t, "log start", answer.LogStartOffset, since[int64](version, 5, 0, -1))
				check.Equal(t, "message", answer.ErrorMessage, nil)
				check.Len(t, answer.ErrorRecords, 0)
			}
		}
		check.Equal(t, "values", c.Values(one.Partition(1)), []string{"a", "a"})
		check.Equal(t, "values", c.Values(one.Partition(0)), []string{"b", "c", "b", "c"})
		check.Equal(t, "values", c.Values(other.Partition(0)), []string{"d", "e", "f", "d", "e", "f"})
	})
}

func TestProduceToUnknownPartitionsFailsOnlyThose(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, c *harness.Client, version int16) {
		topic, b := c.CreateTopic(1), batch("a")
		answers := produceAll(t, c, version, acksAll,
			absent.Partition(0).With(b), topic.Partition(1).With(b), topic.Partition(-1).With(b), topic.Partition(0).With(b))
		expectFailed(t, "unknown topic", answers[0], since(version, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
		expectFailed(t, "unknown partition", answers[1], kerr.UnknownTopicOrPartition)
		expectFailed(t, "negative partition", answers[2], kerr.UnknownTopicOrPartition)
		check.Code(t, "known partition", answers[3].ErrorCode, nil)
		expectNoTopic(t, c, absent.Name)
	})
}

func TestRecordsComeBackAsTheyWereSent(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *harness.Client, codec raw.Codec) {
		p := c.CreateTopic(1).Partition(0)
		sent := batch("plain", "", "tombstone", filler(100_000)).Compressed(codec)
		sent.Records[0].Key = []byte("key")
		sent.Records[0].Headers = []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}
		sent.Records[1].Key = []byte{}
		sent.Records[2].Value = nil
		sent.Records[3].Timestamp -= 5000
		c.Produce(p, sent)

		sent.LeaderEpoch = 0
		got := check.One(t, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(0))))
		check.Equal(t, "stored bytes equal", slices.Equal(got.RecordBatches, sent.Encode()), true)
	})
}

func TestBrokerOverwritesTheLeaderEpochOfABatch(t *testing.T) {
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	var want []int32
	for current := range int32(2) {
		if current > 0 {
			c = restart(t, b, b.Stop)
		}
		for _, epoch := range []int32{-1, 0, 77} {
			sent := batch("a")
			sent.LeaderEpoch = epoch
			c.Produce(p, sent)
			want = append(want, current)
		}
		var got []int32
		for stored := range c.Read(p.At(0)) {
			got = append(got, stored.LeaderEpoch)
		}
		check.Equal(t, "epochs", got, want)
	}
}

func TestAcksZeroIsStoredAndNotAnswered(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, c *harness.Client, version int16) {
		p := c.CreateTopic(1).Partition(0)
		var want []string
		for i := range 10 {
			want = append(want, fmt.Sprint(i))
			c.Send(raw.Produce(version, 0, p.With(batch(want[i]))))
		}
		check.Code(t, "the next reply", describe(t, c, p.Topic.Name).ErrorCode, nil)
		harness.Eventually(t, "all records show", func() bool { return len(c.Values(p)) >= len(want) })
		check.Equal(t, "values", c.Values(p), want)
	})
}

func TestFailedAcksZeroClosesTheConnection(t *testing.T) {
	b, c := start(t)
	corrupt := c.CreateTopic(1).Partition(0).With(batch("a"))
	corrupt.Records[len(corrupt.Records)-2] ^= 1
	for _, failing := range []raw.Append{absent.Partition(0).With(batch("a")), corrupt} {
		c := b.Dial(t)
		c.Send(raw.Produce(raw.ProduceVersion, 0, failing))
		c.ExpectClosed()
	}
}

func TestInvalidAcksStoresNothing(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	for _, acks := range []int16{2, -2} {
		expectFailed(t, fmt.Sprint("acks ", acks), produceAll(t, c, raw.ProduceVersion, acks, p.With(batch("a")))[0], kerr.InvalidRequiredAcks)
	}
	check.Equal(t, "next offset", c.Produce(p, batch("b")), 0)
}

func TestZstdNeedsProduceVersion7(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, c *harness.Client, version int16) {
		answer := produceAll(t, c, version, acksAll, c.CreateTopic(1).Partition(0).With(batch("a").Compressed(raw.Zstd)))[0]
		check.Code(t, "zstd", answer.ErrorCode, since(version, 7, nil, kerr.UnsupportedCompressionType))
	})
}

func TestBatchSizeLimitIsExactAndCountsCompressedBytes(t *testing.T) {
	_, c := start(t)
	for limit, topic := range map[int]raw.Topic{1048588: c.CreateTopic(1), 20_000: c.CreateTopic(1, "max.message.bytes=20000")} {
		p := topic.Partition(0)
		overhead := len(batch(filler(limit-100)).Encode()) - (limit - 100)
		expectFailed(t, "one byte over", c.TryProduce(p.With(batch(filler(limit-overhead+1)))), kerr.MessageTooLarge)
		check.Equal(t, "at the limit", c.Produce(p, batch(filler(limit-overhead))), 0)
		check.Equal(t, "compressed below it", c.Produce(p, batch(filler(2*limit)).Compressed(raw.Gzip)), 1)
	}
}

func TestBatchLargerThanASegmentIsRefused(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1, "segment.bytes=1048576", "max.message.bytes=4000000").Partition(0)
	expectFailed(t, "produce", c.TryProduce(p.With(batch(filler(2<<20)))), kerr.RecordListTooLarge)
}

func TestTopicMayAllowBatchesOfSeveralMegabytes(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1, "max.message.bytes=10000000").Partition(0)
	want := []string{"before", filler(8 << 20), "after"}
	for _, value := range want {
		c.Produce(p, batch(value))
	}
	check.Equal(t, "values equal", slices.Equal(c.Values(p), want), true)
}
