package protocol

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	budgetMiB = 64
	// overheadMiB is the room for code, stacks and the Go heap.
	overheadMiB = 64
)

// eachBackEnd runs test on a broker of its own for each back end.
func eachBackEnd(t *testing.T, memory string, test func(t *testing.T, b *harness.Broker)) {
	t.Helper()
	harness.PandadOnly(t)
	for _, io := range []string{harness.Uring, harness.Epoll} {
		t.Run(io, func(t *testing.T) { test(t, harness.Start(t, harness.Options{Shards: 2, IO: io, Memory: memory})) })
	}
}

// expectServedWithin checks new clients, enough to land on every shard, and
// the broker's peak memory.
func expectServedWithin(t *testing.T, b *harness.Broker, limitMiB int) {
	t.Helper()
	for range 4 {
		expectServed(t, b.Dial(t))
	}
	if harness.Race {
		limitMiB *= 3 // for the detector's shadow memory
	}
	if peak := b.PeakRSS() >> 20; peak > limitMiB {
		t.Errorf("peak RSS is %d MiB, want at most %d", peak, limitMiB)
	}
}

func TestClaimingAHugeFrameCostsLittle(t *testing.T) {
	eachBackEnd(t, "", func(t *testing.T, b *harness.Broker) {
		claim := slices.Concat(int32Bytes(90_000_000), requestHeader(kmsg.Produce, 3), make([]byte, 1000))
		for range 200 {
			check.NoError(t, b.Dial(t).Conn.SendBytes(claim))
		}
		expectServedWithin(t, b, overheadMiB+16)
	})
}

func TestClientsThatNeverReadDelayNobodyElse(t *testing.T) {
	eachBackEnd(t, fmt.Sprint(budgetMiB, "MiB"), func(t *testing.T, b *harness.Broker) {
		c := b.Dial(t)
		positions := fromStart(c.CreateTopic(4), 4)
		large := batch(filler(900_000))
		for _, at := range slices.Repeat(positions, 25) {
			c.Produce(at.Partition, large)
		}
		for i := range 20 {
			var fetches []kmsg.Request
			for j := range 10 {
				for k := range positions {
					positions[k].Offset = int64((i + j) % 20)
				}
				fetches = append(fetches, limited(raw.Fetch(raw.FetchVersion, positions...), 50<<20, 10<<20))
			}
			b.Dial(t).Send(fetches...)
		}
		expectServedWithin(t, b, budgetMiB+overheadMiB)
		check.Equal(t, "a large produce", c.Produce(positions[0].Partition, large), 25)
		check.Len(t, c.Values(positions[0].Partition), 26)
		expectServedWithin(t, b, budgetMiB+overheadMiB)
	})
}

func TestFloodOfUnacknowledgedProducesIsHeldBack(t *testing.T) {
	const requests, batchesEach = 1000, 4 // 400 MB, several times the budget
	eachBackEnd(t, fmt.Sprint(budgetMiB, "MiB"), func(t *testing.T, b *harness.Broker) {
		c, flooder := b.Dial(t), b.Dial(t)
		topic := c.CreateTopic(batchesEach)
		var appends []raw.Append
		for i := range batchesEach {
			appends = append(appends, topic.Partition(i).With(batch(filler(100_000))))
		}
		frame := raw.AppendRequest(nil, raw.Produce(raw.ProduceVersion, 0, appends...), 1)
		underWay, done := make(chan struct{}), make(chan error, 1)
		go func() {
			var err error
			for i := range requests {
				if i == requests/10 {
					close(underWay)
				}
				if err == nil {
					err = flooder.Conn.SendBytes(frame)
				}
			}
			done <- err
		}()
		<-underWay
		expectServedWithin(t, b, budgetMiB+overheadMiB)
		check.NoError(t, <-done)
		for _, a := range appends {
			harness.Eventually(t, "every batch is stored", func() bool { return lookUp(t, c, a.Partition, raw.Latest).offset == requests })
		}
		expectServedWithin(t, b, budgetMiB+overheadMiB)
	})
}
