package durability

import (
	"encoding/binary"
	"testing"
	"time"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// It defers its flushes, since that is where a broker could be tempted to keep the batches.
func TestTransactionFarLargerThanMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 2 GB")
	}
	const batches, batchBytes, memory = 2000, 1_000_000, 256 << 20
	b := harness.Start(t, harness.Options{Shards: 2, Memory: "256MiB", Set: []string{"transaction.flush=commit"}})
	c := b.Dial(t)
	p, x := c.CreateTopic(1).Partition(0), harness.NewTransactor(t, c.Ask, harness.Version2, "import", 10*time.Minute)
	value := newNoise(1).bytes(batchBytes)
	for i := range uint64(batches) {
		binary.BigEndian.PutUint64(value, i)
		x.Write(p, raw.NewBatch(time.Now().UnixMilli(), value))
	}
	check.Equal(t, "values before the commit", harness.CommittedValues(t, c.Ask, p), nil)
	check.Code(t, "commit", x.TryEnd(true), nil)
	if peak := b.PeakRSS(); peak > memory && !harness.Race {
		t.Errorf("the broker had %d MiB resident", peak>>20)
	}

	b.Kill()
	b.Start()
	x.Send = b.Dial(t).Ask
	x.AwaitState("CompleteCommit")
	read := uint64(0)
	for r := range harness.ReadCommitted(t, x.Send, p.At(0)) {
		if binary.BigEndian.PutUint64(value, read); string(r.Value) != string(value) {
			t.Fatalf("record %d is not as it was written", read)
		}
		read++
	}
	check.Equal(t, "records", read, batches)
}
