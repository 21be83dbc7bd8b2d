package protocol

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func longPoll(minBytes, waitMillis int32, positions ...raw.Position) *kmsg.FetchRequest {
	req := raw.Fetch(raw.FetchVersion, positions...)
	req.MinBytes, req.MaxWaitMillis = minBytes, waitMillis
	return req
}

func TestFetchWaitsOutItsTimeAndReturnsWhatThereIs(t *testing.T) {
	const wait = 250 * time.Millisecond
	_, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	c.Produce(p, batch("little"))
	for offset, want := range [][]string{{"little"}, nil} {
		began := time.Now()
		got := check.One(t, c.Fetch(longPoll(10_000, int32(wait.Milliseconds()), p.At(int64(offset)))))
		// Only a lower bound: a slow machine cannot break it.
		if waited := time.Since(began); waited < wait*4/5 {
			t.Errorf("answered after %v of %v", waited, wait)
		}
		check.Equal(t, "values", fetchedValues(t, got), want)
	}
}

func TestProduceWakesEveryWaitingFetch(t *testing.T) {
	b, c := start(t)
	topic := c.CreateTopic(4)
	positions := fromStart(topic, 4)
	for i := range positions {
		first, second := b.Dial(t), b.Dial(t)
		first.Send(longPoll(1, forever, positions...))
		second.Send(longPoll(1, forever, positions[i]))
		c.Produce(topic.Partition(i), batch("wake"))
		check.Equal(t, "values", fetchedValues(t, check.Len(t, first.Fetched(), 4)[i]), []string{"wake"})
		check.Equal(t, "values", fetchedValues(t, check.One(t, second.Fetched())), []string{"wake"})
		positions[i].Offset++
	}
}

func TestMinBytesAddsUpOverPartitions(t *testing.T) {
	b, c := start(t)
	positions := fromStart(c.CreateTopic(4), 4)
	waiter := b.Dial(t)
	waiter.Send(longPoll(4000, forever, positions...))
	for _, at := range positions {
		c.Produce(at.Partition, batch(filler(1000)))
	}
	// An early reply would lack the last batch.
	for _, answer := range check.Len(t, waiter.Fetched(), 4) {
		check.Len(t, fetchedValues(t, answer), 1)
	}
}

func TestFetchDoesNotWaitWithoutReason(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(2)
	idle, other := topic.Partition(0).At(0), topic.Partition(1)
	check.Equal(t, "no minimum", fetchedValues(t, check.One(t, c.Fetch(longPoll(0, forever, idle)))), nil)
	check.Code(t, "an error to report", byIndex(c.Fetch(longPoll(1, forever, idle, other.At(9))))[1].ErrorCode, kerr.OffsetOutOfRange)
	c.Produce(other, batch("ready"))
	check.Equal(t, "enough data", fetchedValues(t, byIndex(c.Fetch(longPoll(1, forever, idle, other.At(0))))[1]), []string{"ready"})
}

func TestClientMayLeaveWhileItsFetchWaits(t *testing.T) {
	b, c := start(t)
	positions := fromStart(c.CreateTopic(2), 2)
	for range 20 {
		leaver := b.Dial(t)
		leaver.Send(longPoll(1, forever, positions...))
		describe(t, c, absent.Name) // lets the fetch arrive
		check.NoError(t, leaver.Conn.Close())
	}
	for _, at := range positions {
		c.Produce(at.Partition, batch("a"))
		check.Equal(t, "values", c.Values(at.Partition), []string{"a"})
	}
}

func TestWaitingFetchDoesNotHoldUpShutdown(t *testing.T) {
	b, c := start(t)
	c.Send(longPoll(1, forever, c.CreateTopic(1).Partition(0).At(0)))
	expectServed(t, b.Dial(t))
	b.Stop()
}
