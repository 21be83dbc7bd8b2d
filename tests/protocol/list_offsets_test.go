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

// More special timestamps.
const (
	maxTimestamp          = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

type found struct{ offset, timestamp int64 }

var notFound = found{-1, -1}

func listOffsets(t *testing.T, c *harness.Client, req *kmsg.ListOffsetsRequest) kmsg.ListOffsetsResponseTopicPartition {
	t.Helper()
	topic := check.One(t, c.Call[*kmsg.ListOffsetsResponse](req).Topics)
	answer := check.One(t, topic.Partitions)
	check.Equal(t, "topic", topic.Topic, req.Topics[0].Topic)
	check.Equal(t, "partition", answer.Partition, req.Topics[0].Partitions[0].Partition)
	return answer
}

func lookUp(t *testing.T, c *harness.Client, p raw.Partition, timestamp int64) found {
	t.Helper()
	answer := listOffsets(t, c, raw.ListOffsets(raw.ListOffsetsVersion, p, timestamp))
	check.Code(t, "ListOffsets", answer.ErrorCode, nil)
	return found{answer.Offset, answer.Timestamp}
}

// expectLookups compares the broker with a scan of times, the log's own.
func expectLookups(t *testing.T, c *harness.Client, p raw.Partition, times []int64, step int64) {
	t.Helper()
	newest := slices.Max(times)
	for target := int64(0); target <= newest+step; target += step {
		want := notFound
		if i := slices.IndexFunc(times, func(at int64) bool { return at >= target }); i >= 0 {
			want = found{int64(i), times[i]}
		}
		check.Equal(t, fmt.Sprint("lookup of ", target), lookUp(t, c, p, target), want)
	}
	check.Equal(t, "newest", lookUp(t, c, p, maxTimestamp), found{int64(slices.Index(times, newest)), newest})
}

func TestListOffsetsAnswersEverySpecialTimestamp(t *testing.T) {
	eachVersion(t, kmsg.ListOffsets, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(2)
		empty, filled := topic.Partition(0), topic.Partition(1)
		c.Produce(filled, timed(100, 300, 200))
		for _, tc := range []struct {
			timestamp     int64
			since         int16
			empty, filled found
		}{
			{150, 1, notFound, found{1, 300}},
			{301, 1, notFound, notFound},
			{raw.Latest, 1, found{0, -1}, found{3, -1}},
			{raw.Earliest, 1, found{0, -1}, found{0, -1}},
			{maxTimestamp, 7, notFound, found{1, 300}},
			{earliestLocal, 8, found{0, -1}, found{0, -1}},
			{latestTiered, 9, notFound, notFound},
			{earliestPendingUpload, 11, notFound, notFound},
			{-7, 99, notFound, notFound},
		} {
			for p, want := range map[raw.Partition]found{empty: tc.empty, filled: tc.filled} {
				for isolation := range int8(2) {
					what := fmt.Sprintf("partition %d, timestamp %d, isolation %d", p.Index, tc.timestamp, isolation)
					req := raw.ListOffsets(version, p, tc.timestamp)
					req.IsolationLevel = isolation
					got := listOffsets(t, c, req)
					check.Code(t, what, got.ErrorCode, since(version, tc.since, nil, kerr.UnsupportedVersion))
					want = since(version, tc.since, want, notFound)
					check.Equal(t, what, found{got.Offset, got.Timestamp}, want)
					wantEpoch := int32(-1)
					if version >= 4 && want != notFound {
						wantEpoch = 0
					}
					check.Equal(t, what+": epoch", got.LeaderEpoch, wantEpoch)
				}
			}
		}
	})
}

func TestListOffsetsRefusesUnknownAndRepeatedPartitions(t *testing.T) {
	eachVersion(t, kmsg.ListOffsets, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(2)
		for _, p := range []raw.Partition{absent.Partition(0), topic.Partition(2), topic.Partition(-1)} {
			got := listOffsets(t, c, raw.ListOffsets(version, p, raw.Latest))
			check.Code(t, "unknown", got.ErrorCode, kerr.UnknownTopicOrPartition)
			check.Equal(t, "answer", found{got.Offset, got.Timestamp}, notFound)
		}

		req := raw.ListOffsets(version, topic.Partition(0), raw.Latest)
		req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, 3)
		req.Topics[0].Partitions[1].Partition = 1
		codes := map[int32]int16{}
		for _, got := range check.One(t, c.Call[*kmsg.ListOffsetsResponse](req).Topics).Partitions {
			codes[got.Partition] = got.ErrorCode
		}
		check.Equal(t, "codes", codes, map[int32]int16{0: kerr.InvalidRequest.Code, 1: 0})
	})
}

func TestLookupByTimeFindsTheRecordInsideABatch(t *testing.T) {
	b, c := start(t)
	logs := map[raw.Partition][]int64{}
	for _, batches := range [][][]int64{
		{{20, 40, 60, 80}},
		{{60, 20, 80, 40, 80}},
		{{30, 50}, {10, 20}, {70, 40}, {70, 60}},
	} {
		topic := c.CreateTopic(len(raw.Codecs))
		for i, codec := range raw.Codecs {
			for _, times := range batches {
				c.Produce(topic.Partition(i), timed(times...).Compressed(codec))
			}
			logs[topic.Partition(i)] = slices.Concat(batches...)
		}
	}
	for _, stop := range []func(){nil, b.Kill, b.Stop} {
		if stop != nil {
			c = restart(t, b, stop)
		}
		for p, times := range logs {
			expectLookups(t, c, p, times, 10)
		}
	}
}
