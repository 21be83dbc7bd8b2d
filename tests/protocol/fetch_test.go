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

func limited(req *kmsg.FetchRequest, total, perPartition int) *kmsg.FetchRequest {
	req.MaxBytes = int32(total)
	for _, topic := range req.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].PartitionMaxBytes = int32(perPartition)
		}
	}
	return req
}

func TestFetchReturnsWholeBatchesAndTheLogsBounds(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(2)
		for _, b := range []raw.Batch{batch("a"), batch("b", "c"), batch("d")} {
			c.Produce(topic.Partition(1), b)
		}
		for isolation := range int8(2) {
			req := raw.Fetch(version, topic.Partition(1).At(2), topic.Partition(0).At(0))
			req.IsolationLevel = isolation
			resp := c.Call[*kmsg.FetchResponse](req)
			check.Code(t, "fetch", resp.ErrorCode, nil)
			check.Equal(t, "session", resp.SessionID, 0)
			got := check.One(t, resp.Topics)
			check.Equal(t, "topic", raw.Topic{Name: got.Topic, ID: got.TopicID}, since(version, 13, raw.Topic{ID: topic.ID}, raw.Topic{Name: topic.Name}))
			check.Len(t, got.Partitions, 2)
			for i, end := range []int64{4, 0} {
				answer := got.Partitions[i]
				check.Equal(t, "partition", answer.Partition, int32(1-i))
				check.Equal(t, "high watermark", answer.HighWatermark, end)
				check.Equal(t, "stable offset", answer.LastStableOffset, end)
				check.Equal(t, "log start", answer.LogStartOffset, since[int64](version, 5, 0, -1))
				check.Equal(t, "preferred replica", answer.PreferredReadReplica, -1)
				check.Equal(t, "records are null", answer.RecordBatches == nil, false)
				check.Len(t, answer.AbortedTransactions, 0)
			}
			check.Equal(t, "values", fetchedValues(t, got.Partitions[0]), []string{"b", "c", "d"})
			check.Equal(t, "values", fetchedValues(t, got.Partitions[1]), nil)
		}
	})
}

func TestFetchOutsideTheLogIsOutOfRange(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, c *harness.Client, version int16) {
		p := c.CreateTopic(1).Partition(0)
		c.Produce(p, batch("a", "b", "c", "d", "e"))
		atEnd := check.One(t, c.Fetch(raw.Fetch(version, p.At(5))))
		check.Equal(t, "values at the end", fetchedValues(t, atEnd), nil)
		check.Equal(t, "high watermark", atEnd.HighWatermark, 5)
		for _, offset := range []int64{6, 1000, -1} {
			got := check.One(t, c.Fetch(raw.Fetch(version, p.At(offset))))
			check.Code(t, fmt.Sprint("offset ", offset), got.ErrorCode, kerr.OffsetOutOfRange)
			check.Equal(t, "high watermark", got.HighWatermark, -1)
			check.Len(t, got.RecordBatches, 0)
		}
	})
}

func TestFetchOfUnknownPartitionsFailsOnlyThose(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(1)
		c.Produce(topic.Partition(0), batch("a"))
		answers := byIndex(c.Fetch(raw.Fetch(version,
			absent.Partition(7).At(0), topic.Partition(1).At(0), topic.Partition(-1).At(0), topic.Partition(0).At(0))))
		check.Code(t, "unknown topic", answers[7].ErrorCode, since(version, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
		check.Code(t, "unknown partition", answers[1].ErrorCode, kerr.UnknownTopicOrPartition)
		check.Code(t, "negative partition", answers[-1].ErrorCode, kerr.UnknownTopicOrPartition)
		check.Equal(t, "high watermark", answers[1].HighWatermark, -1)
		check.Equal(t, "values", fetchedValues(t, answers[0]), []string{"a"})
	})
}

func byIndex(answers []kmsg.FetchResponseTopicPartition) map[int32]kmsg.FetchResponseTopicPartition {
	indexed := map[int32]kmsg.FetchResponseTopicPartition{}
	for _, answer := range answers {
		indexed[answer.Partition] = answer
	}
	return indexed
}

func TestFetchOfNothingIsAnsweredAtOnce(t *testing.T) {
	_, c := start(t)
	check.Len(t, c.Fetch(longPoll(1, forever)), 0)
}

func TestOnlyTheFirstBatchMayExceedTheSizeLimits(t *testing.T) {
	const partitions, limit = 20, 1024
	_, c := start(t)
	topic := c.CreateTopic(partitions)
	positions := fromStart(topic, partitions)
	for _, at := range positions {
		c.Produce(at.Partition, batch(filler(500_000)))
	}
	for next := range partitions {
		answers := check.Len(t, c.Fetch(limited(raw.Fetch(raw.FetchVersion, positions...), limit, limit)), partitions)
		for i, answer := range answers {
			check.Equal(t, "high watermark", answer.HighWatermark, 1)
			if i == next {
				check.Len(t, fetchedValues(t, answer), 1)
			} else {
				check.Len(t, answer.RecordBatches, 0)
			}
		}
		positions[next].Offset++
	}
}

func TestFetchFillsItsLimitsInRequestOrder(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(4)
	positions := fromStart(topic, 4)
	unit := batch(filler(1000))
	size := len(unit.Encode())
	for _, at := range slices.Repeat(positions, 5) {
		c.Produce(at.Partition, unit)
	}
	slices.Reverse(positions)
	for name, tc := range map[string]struct {
		total, perPartition int
		batches             []int
	}{
		"partition limit": {100 * size, 2*size + 100, []int{2, 2, 2, 2}},
		"total limit":     {7 * size, 100 * size, []int{5, 2, 0, 0}},
		"both":            {7 * size, 3 * size, []int{3, 3, 1, 0}},
		"no room at all":  {0, 0, []int{1, 0, 0, 0}},
	} {
		var batches []int
		total := 0
		for _, answer := range c.Fetch(limited(raw.Fetch(raw.FetchVersion, positions...), tc.total, tc.perPartition)) {
			batches = append(batches, len(harness.Batches(t, answer)))
			total += len(answer.RecordBatches)
		}
		check.Equal(t, name, batches, tc.batches)
		check.Equal(t, name+": within the total", total <= max(tc.total, size), true)
	}
}

// Kafka looks only at the topic's compression.type, never into the batches.
func TestOldFetchVersionsGetZstdBatchesAsProduced(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, c *harness.Client, version int16) {
		p := c.CreateTopic(1).Partition(0)
		c.Produce(p, batch("a").Compressed(raw.Zstd))
		got := check.One(t, harness.Batches(t, check.One(t, c.Fetch(raw.Fetch(version, p.At(0))))))
		check.Equal(t, "codec", got.Codec, raw.Zstd)
	})
}
