// Package durability checks that what a running broker acknowledged survives
// crashes, failing and full disks, and that damage is reported and not served.
package durability

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) { harness.Main(m) }

// plainProducer is the producer id in the keys of records sent without one.
const plainProducer = -1

// ledger keeps one partition's history, for any number of producers at once.
type ledger struct {
	raw.Partition

	mu      sync.Mutex
	history *history
	serial  int64
	read    []entry // the log as far as it has been verified
}

func newLedger(p raw.Partition) *ledger { return &ledger{Partition: p, history: newHistory()} }

// newLedgers returns a ledger for each partition of a new topic.
func newLedgers(c *harness.Client, partitions int, configs ...string) []*ledger {
	topic := c.CreateTopic(partitions, configs...)
	ledgers := make([]*ledger, partitions)
	for i := range ledgers {
		ledgers[i] = newLedger(topic.Partition(i))
	}
	return ledgers
}

func entryOf(r raw.Record) entry {
	e := entry{offset: r.Offset, sum: crc32.ChecksumIEEE(r.Value)}
	if len(r.Key) == 16 {
		e.id = recordID{int64(binary.BigEndian.Uint64(r.Key)), int64(binary.BigEndian.Uint64(r.Key[8:]))}
	}
	return e
}

// newBatch returns a batch of values and notes them as sent.
func (l *ledger) newBatch(producer int64, values ...[]byte) raw.Batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := raw.NewBatch(time.Now().UnixMilli(), values...)
	for i := range batch.Records {
		l.serial++
		batch.Records[i].Key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(producer)), uint64(l.serial))
		e := entryOf(batch.Records[i])
		l.history.sent[e.id] = e.sum
	}
	return batch
}

// note records the broker's answer to a batch, if it is an acknowledgement.
func (l *ledger) note(batch raw.Batch, answer kmsg.ProduceResponseTopicPartition) {
	if answer.ErrorCode != 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range batch.Records {
		r.Offset += answer.BaseOffset
		l.history.acked = append(l.history.acked, entryOf(r))
	}
}

// tryProduce produces one record and returns the error code.
func (l *ledger) tryProduce(c *harness.Client, value []byte) int16 {
	batch := l.newBatch(plainProducer, value)
	answer := c.TryProduce(l.With(batch))
	l.note(batch, answer)
	return answer.ErrorCode
}

func (l *ledger) produce(t *testing.T, c *harness.Client, value []byte) {
	t.Helper()
	check.Code(t, "produce", l.tryProduce(c, value), nil)
}

// verifyNew reads what was added since the last call and checks the log
// against the history. No producer may be running.
func (l *ledger) verifyNew(t *testing.T, c *harness.Client) {
	t.Helper()
	known := len(l.read)
	for batch := range c.Read(l.At(int64(known))) {
		for _, r := range batch.Records {
			l.read = append(l.read, entryOf(r))
		}
	}
	if err := l.history.check(l.read); err != nil {
		t.Fatalf("partition %d: %v", l.Index, err)
	}
	l.history.acked = append(l.history.acked, l.read[known:]...)
}

// verify reads partitions from the start and checks them against their histories.
func verify(t *testing.T, c *harness.Client, ledgers ...*ledger) {
	t.Helper()
	for _, l := range ledgers {
		l.read = nil
		l.verifyNew(t, c)
	}
}

// noise is a seeded source of values that occur nowhere else on a disk.
type noise struct {
	*rand.Rand
	source *rand.ChaCha8
}

func newNoise(seed byte) noise {
	source := rand.NewChaCha8([32]byte{seed})
	return noise{rand.New(source), source}
}

func (n noise) bytes(size int) []byte {
	data := make([]byte, size)
	_, _ = n.source.Read(data) // never fails
	return data
}
