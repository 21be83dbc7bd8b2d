package cluster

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

func TestNewLeaderKnowsWhereTheLogEnds(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("a", "b", "c", "d", "e"))
	c.leader(p).Kill()

	// From its first moment, whoever takes over must not call an acknowledged offset out of range.
	leader := c.awaitOne("a new leader serves", func(b *harness.Broker) bool {
		answer := c.fetchAt(b, raw.Fetch(raw.FetchVersion, p.At(5)))
		if among(answer.ErrorCode, kerr.NotLeaderForPartition, kerr.OffsetNotAvailable, kerr.LeaderNotAvailable) {
			return false
		}
		check.Len(t, harness.Batches(t, answer), 0)
		check.Equal(t, "high watermark", answer.HighWatermark, 5)
		return true
	})
	for _, offset := range []int64{6, 1000} {
		check.Code(t, fmt.Sprint("fetch at ", offset), c.fetchAt(leader, raw.Fetch(raw.FetchVersion, p.At(offset))).ErrorCode, kerr.OffsetOutOfRange)
	}
	check.Equal(t, "next offset", c.produce(p, batch("f")), 5)
}

func TestEpochEndsWhereTheNextLeaderBegan(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("a", "b", "c"))
	c.leader(p).Kill()
	c.produce(p, batch("d", "e"))

	leader := c.leader(p)
	batches := check.Len(t, slices.Collect(leader.Dial(t).Read(p.At(0))), 2)
	old, current := batches[0].LeaderEpoch, batches[1].LeaderEpoch
	if current <= old {
		t.Fatalf("the epoch went from %d to %d", old, current)
	}
	c.awaitAll("metadata has the epoch", func(b *harness.Broker) bool { return c.describe(b, p).LeaderEpoch == current })
	endOf := func(b *harness.Broker, known, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
		return c.ask[*kmsg.OffsetForLeaderEpochResponse](b, raw.EndOfEpoch(4, p, known, epoch)).Topics[0].Partitions[0]
	}
	for epoch, want := range map[int32][2]int64{old: {int64(old), 3}, current: {int64(current), 5}, current + 1: {-1, -1}} {
		end := endOf(leader, current, epoch)
		check.Code(t, "OffsetForLeaderEpoch", end.ErrorCode, nil)
		check.Equal(t, fmt.Sprint("end of epoch ", epoch), [2]int64{int64(end.LeaderEpoch), end.EndOffset}, want)
	}
	check.Code(t, "a client in the old epoch", endOf(leader, old, old).ErrorCode, kerr.FencedLeaderEpoch)
	check.Code(t, "a client in a future epoch", endOf(leader, current+1, old).ErrorCode, kerr.UnknownLeaderEpoch)
	check.Code(t, "a follower", endOf(c.follower(p), -1, old).ErrorCode, kerr.NotLeaderForPartition)
}

func TestRetriedBatchesSurviveTheirLeader(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	producer := c.Brokers[0].Dial(t).NewProducer()
	values := []string{"a", "b", "c", "d", "e", "f"}
	nth := func(sequence int) raw.Batch {
		producer.Sequence = int32(sequence)
		return batch(values[sequence%len(values)]).From(producer)
	}
	send := func(from, to int) {
		t.Helper()
		for i := from; i < to; i++ {
			check.Equal(t, "offset", c.produce(p, nth(i)), int64(i))
		}
	}
	for i := range 5 {
		c.leader(p).Dial(t).Send(raw.Produce(raw.ProduceVersion, -1, p.With(nth(i))))
		send(i, i+1) // races the first copy
	}
	first := c.leader(p)
	first.Kill()
	send(0, 5)
	check.Code(t, "a gap", c.tryProduce(-1, p, nth(6)).ErrorCode, kerr.OutOfOrderSequenceNumber)

	// This one is in flight when its leader dies, and may or may not have reached the others.
	first.Start()
	c.awaitISR(p, c.Brokers...)
	second := c.leader(p)
	second.Dial(t).Send(raw.Produce(raw.ProduceVersion, -1, p.With(nth(5))))
	second.Kill()
	send(1, 6)
	second.Start()
	c.expectCopies(p, values...)
}

func TestNewTopicIsUsableAtOnce(t *testing.T) {
	c := start(t)
	createAndUse := func() {
		conns := map[int32]*harness.Client{}
		for _, b := range c.Brokers {
			conns[b.ID] = b.Dial(t)
		}
		for i := range 50 {
			asked := c.Brokers[i%len(c.Brokers)]
			p := conns[asked.ID].Create(replicated(1)).Partition(0)
			described := c.describe(asked, p)
			check.Code(t, "metadata", described.ErrorCode, nil)
			check.Len(t, described.Replicas, 3)
			leader := conns[described.Leader]
			leader.Produce(p, batch("first"))
			check.Equal(t, "values", leader.Values(p), []string{"first"})
		}
	}
	createAndUse()
	old := c.controller()
	old.Kill()
	c.controller()
	old.Start()
	c.awaitHealth()
	createAndUse()
}

func TestCompactionDoesNotOutrunAnAbsentReplica(t *testing.T) {
	c := start(t)
	eager := []string{"cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0"}
	p := c.create(replicated(1, eager...)).Partition(0)
	c.produce(p, harness.Keyed("doomed", "1", "kept", "1"))
	c.expectCopies(p, "1", "1")
	x := c.newTransactor(harness.Version2)
	x.Write(p, harness.Keyed("aborted", "1"))
	absent := c.follower(p)
	harness.Eventually(t, "the follower has the open transaction", func() bool {
		_, end := c.boundsAt(absent, p)
		return end == 3
	})
	absent.Stop()
	c.produce(p, harness.Keyed("doomed", ""))
	x.Finish(abort)
	c.produce(p, harness.Keyed("kept", "2"))

	// A sole replica, written later, shows when the leader's cleaner has had its chance.
	leader := c.leader(p)
	witness, conn := c.createOn(ids(leader), eager...), leader.Dial(t)
	c.produce(witness, harness.Keyed("doomed", "1"))
	c.produce(witness, harness.Keyed("doomed", ""))
	harness.Eventually(t, "a tombstone is removed", func() bool { return len(conn.ReadKeyed(witness)) == 0 })

	absent.Start()
	c.awaitISR(p, c.Brokers...)
	for _, b := range append([]*harness.Broker{absent}, c.running(absent)...) {
		c.elect(p, b)
		conn := b.Dial(t)
		harness.Eventually(t, "only the last value of the kept key is left", func() bool {
			return slices.Equal(conn.ReadKeyed(p), []string{"5 kept=2 " + raw.None.String()})
		})
	}
	c.expectCommittedCopies(p, "2")
}

func TestRollingRestartUnderLoad(t *testing.T) {
	c := start(t)
	load := c.startLoad(c.create(replicated(6)), 6)
	for _, b := range c.Brokers {
		b.Stop()
		load.advance()
		b.Start()
		c.awaitHealth()
	}
	load.verify()
}
