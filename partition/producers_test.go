package partition

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/shard"
	"pandad/storage"
	"pandad/storage/record"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const expiry = time.Minute

// table is a partition's state without its log.
type table struct {
	*machine
	world *sim.World
	index uint64
}

func newTable(t testing.TB) *table {
	world := sim.NewWorld(1)
	process := world.NewDisk().Start(1)
	t.Cleanup(process.Kill)
	host := NewHost(shard.Connect(process.Reactors, 1<<20, 2)[0], nil, expiry)
	return &table{machine: &machine{host: host, log: new(storage.Log), producers: producers{host: host}}, world: world}
}

func sent(id int64, epoch int16, sequence int32) record.Batch {
	return raw.NewBatch(1, "v").From(raw.Producer{ID: id, Epoch: epoch, Sequence: sequence}).Encode()
}

func (p *table) reserve(batch record.Batch) uint64 {
	p.index++
	batch.Stamp(int64(p.index), 0)
	p.producers.reserve(p.producers.find(batch.ProducerID()), p.index, batch)
	return p.index
}

func (p *table) store(batch record.Batch) { p.Apply(p.reserve(batch), batch) }

// verdict returns the offset of a duplicate, 0 for a batch that comes next, or else minus the error's code.
func (p *table) verdict(batch record.Batch) int64 {
	from := p.producers.find(batch.ProducerID())
	if earlier := from.duplicateOf(batch); earlier != nil {
		return earlier.baseOffset
	}
	if code, _ := from.check(batch, true); code != nil {
		return -int64(code.Code)
	}
	return 0
}

func (p *table) pass(duration time.Duration) {
	p.host.shard.Arm(&reactor.Timer{Task: reactor.TaskFunc(func() {})}, duration)
	p.world.RunFor(duration + time.Second)
}

var outOfOrder, fenced = -int64(kerr.OutOfOrderSequenceNumber.Code), -int64(kerr.InvalidProducerEpoch.Code)

func TestWindowHoldsTheLastFiveBatchesAppliedOrNot(t *testing.T) {
	p := newTable(t)
	for sequence := range int32(4) {
		p.store(sent(1, 0, sequence))
	}
	p.reserve(sent(1, 0, 4))
	p.reserve(sent(1, 0, 5))
	for sequence, want := range []int64{outOfOrder, 2, 3, 4, 5, 6, 0, outOfOrder} {
		check.Equal(t, "verdict", p.verdict(sent(1, 0, int32(sequence))), want)
	}

	restored := newTable(t)
	check.NoError(t, restored.Restore(p.Snapshot(nil)))
	for sequence, want := range []int64{1, 2, 3, 4, 0, outOfOrder} {
		check.Equal(t, "verdict from the snapshot", restored.verdict(sent(1, 0, int32(sequence))), want)
	}
}

func TestNewEpochStartsAtZeroAndFencesTheOld(t *testing.T) {
	p := newTable(t)
	p.store(sent(1, 3, math.MaxInt32))
	check.Equal(t, "after the last sequence", p.verdict(sent(1, 3, 0)), 0)
	check.Equal(t, "a new epoch from 1", p.verdict(sent(1, 4, 1)), outOfOrder)
	p.store(sent(1, 4, 0))
	check.Equal(t, "a retry in the old epoch", p.verdict(sent(1, 3, math.MaxInt32)), fenced)
}

func TestSilentProducerIsForgotten(t *testing.T) {
	p := newTable(t)
	p.store(sent(1, 0, 0))
	p.pass(expiry / 2)
	p.store(sent(2, 0, 0))
	p.pass(expiry / 2)
	check.Equal(t, "the silent one", p.verdict(sent(1, 0, 9)), 0)
	check.Equal(t, "the recent one", p.verdict(sent(2, 0, 9)), outOfOrder)
}

func TestFullTableForgetsTheLongestSilent(t *testing.T) {
	p := newTable(t)
	for id := range int64(maxProducers + 1) {
		p.store(sent(id, 0, 0))
	}
	check.Equal(t, "the first", p.verdict(sent(0, 0, 0)), 0)
	check.Equal(t, "the second", p.verdict(sent(1, 0, 0)), 2)
	check.Equal(t, "producers", len(p.producers.byID), maxProducers)
}

func TestShardBoundsTheProducersOfAllItsPartitions(t *testing.T) {
	quiet := newTable(t)
	quiet.host.producerLimit = 3
	busy := &table{machine: &machine{host: quiet.host, producers: producers{host: quiet.host}}}
	quiet.reserve(sent(1, 0, 0))
	quiet.store(sent(2, 0, 0))
	for id := range int64(10) {
		busy.store(sent(id, 0, 0))
	}
	check.Equal(t, "the one in flight", quiet.verdict(sent(1, 0, 0)), 1)
	check.Equal(t, "the silent one", quiet.verdict(sent(2, 0, 0)), 0)
	check.Equal(t, "the latest", busy.verdict(sent(9, 0, 0)), 10)
	check.Equal(t, "producers", len(quiet.producers.byID)+len(busy.producers.byID), 3)
}

func TestNewProducerIsRefusedWhileOthersMayRetry(t *testing.T) {
	p := newTable(t)
	p.host.producerLimit, p.host.producerExpiry = 2, time.Hour
	p.store(sent(1, 0, 0))
	p.store(sent(2, 0, 0))
	code, message := p.producers.check(nil, sent(3, 0, 0), true)
	check.Equal(t, message, code, kerr.PolicyViolation)
	p.pass(retryMillis * time.Millisecond)
	code, message = p.producers.check(nil, sent(3, 0, 0), true)
	check.Equal(t, message, code, nil)
}

func TestLoadingAnIdlePartitionSparesActiveProducers(t *testing.T) {
	active := newTable(t)
	active.host.producerLimit, active.host.producerExpiry = 3, time.Hour
	for id := range int64(3) {
		active.store(sent(id, 0, 0))
	}
	old := active.Snapshot(nil)
	active.pass(retryMillis * time.Millisecond)
	active.store(sent(0, 0, 1))
	check.NoError(t, (&machine{host: active.host, producers: producers{host: active.host}}).Restore(old))
	check.Equal(t, "a retry", active.verdict(sent(0, 0, 1)), 4)
	check.Equal(t, "producers", active.host.producers.Len(), 3)
}

func TestRefusedFirstBatchIsNotOvertaken(t *testing.T) {
	p := newTable(t)
	p.producers.expect(nil, sent(1, 0, 7))
	check.Equal(t, "the batch behind it", p.verdict(sent(1, 0, 8)), outOfOrder)
	check.Equal(t, "its retry", p.verdict(sent(1, 0, 7)), 0)
	check.NoError(t, newTable(t).Restore(p.Snapshot(nil)))
}

func FuzzRestore(f *testing.F) {
	seed := newTable(f)
	seed.store(sent(1, 0, 0))
	seed.store(sent(2, 1, 5))
	f.Add(seed.Snapshot(nil))
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		first, second := newTable(t), newTable(t)
		if first.Restore(snapshot) != nil {
			return
		}
		written := first.Snapshot(nil)
		check.NoError(t, second.Restore(written))
		if !bytes.Equal(second.Snapshot(nil), written) {
			t.Fatal("the state changed on its way through a snapshot")
		}
	})
}
