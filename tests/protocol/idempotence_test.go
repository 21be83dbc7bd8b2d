package protocol

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// pair returns a producer's batch of two records.
func pair(id int64, epoch int16, sequence int32) raw.Batch {
	return batch(fmt.Sprint(sequence), "second").From(raw.Producer{ID: id, Epoch: epoch, Sequence: sequence})
}

func TestInitProducerIDGivesANewIDEachTime(t *testing.T) {
	seen := map[int64]bool{}
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, c *harness.Client, version int16) {
		previous := c.NewProducer()
		seen[previous.ID] = true
		again := raw.InitProducerID(version)
		again.ProducerID, again.ProducerEpoch = previous.ID, previous.Epoch
		for _, req := range []kmsg.Request{raw.InitProducerID(version), again} {
			resp := c.Call[*kmsg.InitProducerIDResponse](req)
			check.Code(t, "InitProducerId", resp.ErrorCode, nil)
			check.Equal(t, "epoch", resp.ProducerEpoch, 0)
			check.Equal(t, "id is new", resp.ProducerID >= 0 && !seen[resp.ProducerID], true)
			seen[resp.ProducerID] = true
		}
	})
}

func TestInitProducerIDRefusesHalfAnIdentity(t *testing.T) {
	eachVersionFrom(t, kmsg.InitProducerID, 3, func(t *testing.T, c *harness.Client, version int16) {
		noEpoch, noID, emptyName := raw.InitProducerID(version), raw.InitProducerID(version), raw.InitProducerID(version)
		noEpoch.ProducerID, noID.ProducerEpoch, emptyName.TransactionalID = 5, 0, new("")
		for what, req := range map[string]kmsg.Request{"no epoch": noEpoch, "no id": noID, "empty transactional id": emptyName} {
			resp := c.Call[*kmsg.InitProducerIDResponse](req)
			check.Code(t, what, resp.ErrorCode, kerr.InvalidRequest)
			check.Equal(t, "id", resp.ProducerID, -1)
		}
	})
}

func TestProducerIDsAreNotReusedAfterACrash(t *testing.T) {
	b, c := start(t)
	seen := map[int64]bool{}
	for range 3 {
		for _, client := range []*harness.Client{c, b.Dial(t), b.Dial(t)} {
			id := client.NewProducer().ID
			check.Equal(t, "id reused", seen[id], false)
			seen[id] = true
		}
		c = restart(t, b, b.Kill)
	}
}

// After a restart Kafka remembers only the last of the five.
func TestLastFiveBatchesAreDeduplicated(t *testing.T) {
	b, c := start(t)
	p, id := c.CreateTopic(1).Partition(0), c.NewProducer().ID
	c.Produce(p, batch("offsets are not sequences"))
	for i := range int32(6) {
		c.Produce(p, pair(id, 0, 2*i))
	}
	c = b.Dial(t)
	for _, stop := range []func(){nil, b.Kill, b.Stop} {
		if stop != nil {
			c = restart(t, b, stop)
		}
		for _, sequence := range []int32{10, 2, 4, 6, 8} {
			check.Equal(t, "offset of a retry", c.Produce(p, pair(id, 0, sequence)), int64(sequence+1))
		}
		for what, sequence := range map[string]int32{"sixth from last": 0, "overlap": 11, "gap": 13} {
			expectFailed(t, what, c.TryProduce(p.With(pair(id, 0, sequence))), kerr.OutOfOrderSequenceNumber)
		}
		check.Len(t, c.Values(p), 13)
	}
	check.Equal(t, "next in sequence", c.Produce(p, pair(id, 0, 12)), 13)
}

func TestRetryThatRacesTheOriginalIsStoredOnce(t *testing.T) {
	const rounds, inFlight = 20, 5
	b, c := start(t)
	p, id := c.CreateTopic(1).Partition(0), c.NewProducer().ID
	clients := []*harness.Client{c, b.Dial(t), b.Dial(t)}
	for round := range int32(rounds) {
		var reqs []kmsg.Request
		for i := range int32(inFlight) {
			reqs = append(reqs, raw.Produce(raw.ProduceVersion, acksAll, p.With(pair(id, 0, 2*(round*inFlight+i)))))
		}
		for _, c := range clients {
			c.Send(reqs...)
		}
		for _, c := range clients {
			for i := range int32(inFlight) {
				answer := c.Produced()
				check.Code(t, "produce", answer.ErrorCode, nil)
				check.Equal(t, "offset", answer.BaseOffset, int64(2*(round*inFlight+i)))
			}
		}
	}
	check.Len(t, c.Values(p), 2*rounds*inFlight)
}

func TestSequencesArePerProducerAndPartition(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(2)
	for i, id := range []int64{c.NewProducer().ID, c.NewProducer().ID} {
		for index := range 2 {
			check.Equal(t, "offset", c.Produce(topic.Partition(index), pair(id, 0, 0)), int64(2*i))
		}
	}
}

func TestRefusedBatchDoesNotUseUpItsSequence(t *testing.T) {
	_, c := start(t)
	p, id := c.CreateTopic(1, "max.message.bytes=1000").Partition(0), c.NewProducer().ID
	c.Produce(p, pair(id, 0, 0))
	tooLarge := batch(filler(1000), "second").From(raw.Producer{ID: id, Sequence: 2})
	expectFailed(t, "too large", c.TryProduce(p.With(tooLarge)), kerr.MessageTooLarge)
	expectFailed(t, "its successor", c.TryProduce(p.With(pair(id, 0, 4))), kerr.OutOfOrderSequenceNumber)
	check.Equal(t, "its replacement", c.Produce(p, pair(id, 0, 2)), 2)
}

func TestNewProducerEpochRestartsTheSequenceAndFencesTheOld(t *testing.T) {
	b, c := start(t)
	p, id := c.CreateTopic(1).Partition(0), c.NewProducer().ID
	c.Produce(p, pair(id, 0, 0))
	expectFailed(t, "new epoch in mid-sequence", c.TryProduce(p.With(pair(id, 1, 2))), kerr.OutOfOrderSequenceNumber)
	check.Equal(t, "new epoch", c.Produce(p, pair(id, 1, 0)), 2)
	for _, sequence := range []int32{0, 2} {
		expectFailed(t, "old epoch", c.TryProduce(p.With(pair(id, 0, sequence))), kerr.InvalidProducerEpoch)
	}
	c = restart(t, b, b.Kill)
	expectFailed(t, "old epoch after a crash", c.TryProduce(p.With(pair(id, 0, 2))), kerr.InvalidProducerEpoch)
	check.Equal(t, "new epoch after a crash", c.Produce(p, pair(id, 1, 2)), 4)
}

func TestSequenceWrapsToZero(t *testing.T) {
	_, c := start(t)
	for first, next := range map[int32]int32{math.MaxInt32 - 1: 0, math.MaxInt32: 1} {
		p, id := c.CreateTopic(1).Partition(0), c.NewProducer().ID
		check.Equal(t, "before the wrap", c.Produce(p, pair(id, 0, first)), 0)
		expectFailed(t, "gap", c.TryProduce(p.With(pair(id, 0, next+1))), kerr.OutOfOrderSequenceNumber)
		check.Equal(t, "after the wrap", c.Produce(p, pair(id, 0, next)), 2)
		check.Equal(t, "retry across the wrap", c.Produce(p, pair(id, 0, first)), 0)
	}
}

func TestUnknownProducerMayStartAtAnySequence(t *testing.T) {
	_, c := start(t)
	p, id := c.CreateTopic(1).Partition(0), c.NewProducer().ID
	check.Equal(t, "offset", c.Produce(p, pair(id, 3, 7)), 0)
	expectFailed(t, "known from then on", c.TryProduce(p.With(pair(id, 3, 0))), kerr.OutOfOrderSequenceNumber)
}
