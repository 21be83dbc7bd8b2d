package protocol

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

type epochEnd struct {
	code   int16
	epoch  int32
	offset int64
}

func endOfEpoch(t *testing.T, c *harness.Client, version int16, p raw.Partition, current, epoch int32) epochEnd {
	t.Helper()
	topic := check.One(t, c.Call[*kmsg.OffsetForLeaderEpochResponse](raw.EndOfEpoch(version, p, current, epoch)).Topics)
	got := check.One(t, topic.Partitions)
	check.Equal(t, "topic", topic.Topic, p.Topic.Name)
	check.Equal(t, "partition", got.Partition, p.Index)
	return epochEnd{got.ErrorCode, got.LeaderEpoch, got.EndOffset}
}

// expectEpochVerdict checks all APIs in which a client states the epoch it knows.
func expectEpochVerdict(t *testing.T, c *harness.Client, p raw.Partition, current int32, want *kerr.Error) {
	t.Helper()
	for version := int16(9); version <= raw.FetchVersion; version++ {
		req := raw.Fetch(version, p.At(0))
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = current
		check.Code(t, fmt.Sprintf("Fetch v%d in epoch %d", version, current), check.One(t, c.Fetch(req)).ErrorCode, want)
	}
	for version := int16(4); version <= raw.ListOffsetsVersion; version++ {
		req := raw.ListOffsets(version, p, raw.Latest)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = current
		check.Code(t, fmt.Sprintf("ListOffsets v%d in epoch %d", version, current), listOffsets(t, c, req).ErrorCode, want)
	}
	for version := int16(2); version <= 4; version++ {
		check.Code(t, fmt.Sprintf("OffsetForLeaderEpoch v%d in epoch %d", version, current), endOfEpoch(t, c, version, p, current, 0).code, want)
	}
}

func TestCurrentEpochEndsAtTheLogEnd(t *testing.T) {
	eachVersion(t, kmsg.OffsetForLeaderEpoch, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(2)
		p := topic.Partition(1)
		check.Equal(t, "empty log", endOfEpoch(t, c, version, p, -1, 0), epochEnd{0, 0, 0})
		c.Produce(p, batch("a", "b", "c"))
		check.Equal(t, "current epoch", endOfEpoch(t, c, version, p, 0, 0), epochEnd{0, 0, 3})
		check.Equal(t, "future epoch", endOfEpoch(t, c, version, p, 0, 1), epochEnd{0, -1, -1})
		check.Equal(t, "no epoch", endOfEpoch(t, c, version, p, 0, -1), epochEnd{0, -1, -1})
		for _, unknown := range []raw.Partition{absent.Partition(0), topic.Partition(2)} {
			check.Equal(t, "unknown", endOfEpoch(t, c, version, unknown, -1, 0), epochEnd{kerr.UnknownTopicOrPartition.Code, -1, -1})
		}
	})
}

func TestOldEpochEndsWhereTheNextBegins(t *testing.T) {
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	c.Produce(p, timed(10, 20, 30))
	c = restart(t, b, b.Stop)
	c.Produce(p, timed(40, 50))
	c = restart(t, b, b.Kill)
	check.Equal(t, "leader epoch", check.One(t, describe(t, c, p.Topic.Name).Partitions).LeaderEpoch, 2)
	check.Equal(t, "epoch without records", endOfEpoch(t, c, 4, p, 2, 2), epochEnd{0, 2, 5})
	c.Produce(p, timed(60))
	for epoch, want := range []epochEnd{{0, 0, 3}, {0, 1, 5}, {0, 2, 6}, {0, -1, -1}} {
		check.Equal(t, fmt.Sprint("end of epoch ", epoch), endOfEpoch(t, c, 4, p, 2, int32(epoch)), want)
	}
	for timestamp, want := range map[int64]int32{raw.Earliest: 0, 30: 0, 40: 1, raw.Latest: 2} {
		got := listOffsets(t, c, raw.ListOffsets(raw.ListOffsetsVersion, p, timestamp))
		check.Equal(t, fmt.Sprint("epoch at time ", timestamp), got.LeaderEpoch, want)
	}
	check.Equal(t, "a new topic's epoch", check.One(t, describe(t, c, c.CreateTopic(1).Name).Partitions).LeaderEpoch, 0)
}

func TestClientInAnotherEpochIsTurnedAway(t *testing.T) {
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	expectEpochVerdict(t, c, p, -1, nil)
	expectEpochVerdict(t, c, p, 0, nil)
	expectEpochVerdict(t, c, p, 1, kerr.UnknownLeaderEpoch)

	c = restart(t, b, b.Stop)
	expectEpochVerdict(t, c, p, 0, kerr.FencedLeaderEpoch)
	expectEpochVerdict(t, c, p, 1, nil)
	expectEpochVerdict(t, c, p, 2, kerr.UnknownLeaderEpoch)
}

func TestFetchBeyondItsLastEpochIsToldWhereLogsDiverge(t *testing.T) {
	eachVersionFrom(t, kmsg.Fetch, 12, func(t *testing.T, c *harness.Client, version int16) {
		p := c.CreateTopic(1).Partition(0)
		c.Produce(p, batch("a", "b"))
		fetch := func(offset int64, lastEpoch int32) kmsg.FetchResponseTopicPartition {
			req := raw.Fetch(version, p.At(offset))
			req.Topics[0].Partitions[0].LastFetchedEpoch = lastEpoch
			return check.One(t, c.Fetch(req))
		}
		check.Equal(t, "no divergence", fetch(2, 0).DivergingEpoch.EndOffset, -1)
		diverged := fetch(5, 0)
		check.Code(t, "diverged", diverged.ErrorCode, nil)
		check.Equal(t, "divergence", diverged.DivergingEpoch, kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: 0, EndOffset: 2})
		check.Code(t, "unknown last epoch", fetch(1, 3).ErrorCode, kerr.OffsetOutOfRange)
	})
}
