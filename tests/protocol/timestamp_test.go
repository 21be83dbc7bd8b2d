package protocol

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func fromNow(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }

func TestRecordsMayBeOldButAtMostAnHourAhead(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *harness.Client, codec raw.Codec) {
		p := c.CreateTopic(1).Partition(0)
		answer := c.TryProduce(p.With(timed(fromNow(0), fromNow(2*time.Hour), fromNow(0)).Compressed(codec)))
		expectFailed(t, "two hours ahead", answer, kerr.InvalidTimestamp)
		check.Equal(t, "record blamed", check.One(t, answer.ErrorRecords).RelativeOffset, 1)
		check.Equal(t, "offset", c.Produce(p, timed(fromNow(30*time.Minute), 0).Compressed(codec)), 0)
	})
}

func TestTopicSetsItsOwnTimestampBounds(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1, "message.timestamp.before.max.ms=3600000", "message.timestamp.after.max.ms=36000000").Partition(0)
	expectFailed(t, "too old", c.TryProduce(p.With(timed(fromNow(-2*time.Hour)))), kerr.InvalidTimestamp)
	expectFailed(t, "too new", c.TryProduce(p.With(timed(fromNow(11*time.Hour)))), kerr.InvalidTimestamp)
	check.Equal(t, "within bounds", c.Produce(p, timed(fromNow(-30*time.Minute), fromNow(9*time.Hour))), 0)
	check.Equal(t, "no timestamp", c.Produce(p, timed(-1)), 2)
}

func TestLogAppendTimeReplacesTheClientsTimes(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *harness.Client, codec raw.Codec) {
		p := c.CreateTopic(1, "message.timestamp.type=LogAppendTime").Partition(0)
		before := fromNow(0)
		answer := c.TryProduce(p.With(timed(5, fromNow(48*time.Hour)).Compressed(codec)))
		check.Code(t, "produce", answer.ErrorCode, nil)
		// A broker may read its clock once for many requests.
		if at := answer.LogAppendTime; at < before-1000 || at > fromNow(time.Second) {
			t.Errorf("append time %d is not the time of the request, %d", at, before)
		}
		stored := check.One(t, harness.Batches(t, check.One(t, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(0))))))
		check.Equal(t, "marked", stored.LogAppendTime, true)
		check.Equal(t, "time", stored.Records[1].Timestamp, answer.LogAppendTime)
		check.Equal(t, "lookup", lookUp(t, c, p, 6), found{0, answer.LogAppendTime})
		check.Equal(t, "lookup", lookUp(t, c, p, answer.LogAppendTime+1), notFound)
	})
}

func TestClientsClaimOfLogAppendTimeDoesNotStand(t *testing.T) {
	_, c := start(t)
	claimed := batch("a")
	claimed.LogAppendTime = true
	stamped := c.CreateTopic(1, "message.timestamp.type=LogAppendTime").Partition(0)
	expectFailed(t, "where the broker stamps", c.TryProduce(stamped.With(claimed)), kerr.InvalidTimestamp)

	p := c.CreateTopic(1).Partition(0)
	c.Produce(p, claimed)
	check.Equal(t, "still marked", check.One(t, slices.Collect(c.Read(p.At(0)))).LogAppendTime, false)
}

func TestWrongMaxTimestampIsCorrected(t *testing.T) {
	eachCodec(t, func(t *testing.T, c *harness.Client, codec raw.Codec) {
		for _, claimed := range []int64{-1, 9000} {
			p := c.CreateTopic(1).Partition(0)
			fields := timed(10, 30, 20).Compressed(codec).Fields()
			fields.MaxTimestamp = claimed
			check.Code(t, "produce", c.TryProduce(raw.Append{Partition: p, Records: raw.Seal(fields)}).ErrorCode, nil)
			check.Equal(t, "newest", lookUp(t, c, p, maxTimestamp), found{1, 30})
			check.Equal(t, "lookup", lookUp(t, c, p, 25), found{1, 30})
			check.Len(t, c.Values(p), 3)
		}
	})
}
