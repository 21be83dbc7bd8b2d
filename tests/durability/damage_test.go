package durability

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var namesPosition = regexp.MustCompile(`(?i)(position|offset|byte)\W{1,4}\d+`)

// readUntilRefused fetches from the start, and expects the true records and
// then a storage error.
func readUntilRefused(t *testing.T, c *harness.Client, l *ledger) {
	t.Helper()
	for offset := int64(0); ; {
		answer := check.One(t, c.Fetch(raw.Fetch(raw.FetchVersion, l.At(offset))))
		if answer.ErrorCode != 0 {
			check.Code(t, "fetch", answer.ErrorCode, kerr.KafkaStorageError)
			check.Len(t, answer.RecordBatches, 0)
			return
		}
		batches := harness.Batches(t, answer)
		if len(batches) == 0 {
			t.Fatalf("the log ends at offset %d with no error", offset)
		}
		for _, batch := range batches {
			check.Equal(t, "record served", entryOf(check.One(t, batch.Records)), l.history.acked[offset])
			offset++
		}
	}
}

// expectContained starts the broker on damaged data, twice, since a start that
// quietly dropped the damage would make the next one look healthy.
func expectContained(t *testing.T, b *harness.Broker, d harness.Damage, damaged *ledger, healthy ...*ledger) {
	t.Helper()
	name, err := filepath.Rel(b.DataDir, d.Path)
	check.NoError(t, err)
	for range 2 {
		b.Start()
		c := b.Dial(t)
		readUntilRefused(t, c, damaged)
		check.Code(t, "produce", damaged.tryProduce(c, []byte("more")), kerr.KafkaStorageError)
		for _, l := range healthy {
			l.produce(t, c, []byte("more"))
		}
		verify(t, c, healthy...)
		b.Stop()

		reported := false
		for line := range strings.Lines(b.Stderr()) {
			reported = reported || strings.Contains(line, name) && namesPosition.MatchString(line)
		}
		if !reported {
			t.Fatalf("no line of the log names %s and a position", name)
		}
		info, err := os.Stat(d.Path)
		check.NoError(t, err)
		if info.Size() < int64(d.Size) {
			t.Fatalf("%s was cut from %d to %d bytes", name, d.Size, info.Size())
		}
	}
}

func TestFlippedBitInASealedSegmentIsReportedAndNotServed(t *testing.T) {
	harness.PandadOnly(t)
	const recordSize, records, victim = 100_000, 400, 13 // the victim is in the second segment
	b := harness.Start(t, harness.Options{Shards: 2})
	c := b.Dial(t)
	ledgers, noise := newLedgers(c, 3, "segment.bytes=1048576"), newNoise(2)
	for _, l := range ledgers[1:] {
		l.produce(t, c, noise.bytes(recordSize))
	}
	damaged := ledgers[0]
	var value []byte
	for i := range records {
		next := noise.bytes(recordSize)
		damaged.produce(t, c, next)
		if i == victim {
			value = next[recordSize/2:]
		}
	}
	segments := b.AwaitSegment(damaged.Partition, value)
	b.Stop()

	expectContained(t, b, harness.FlipBit(t, segments, value), damaged, ledgers[1:]...)
}

func TestFlippedBitInTheJournalIsReportedAndNotServed(t *testing.T) {
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 2})
	c := b.Dial(t)
	// Some of the healthy partitions share the victim's journal, before and after it.
	ledgers, noise := newLedgers(c, 4), newNoise(3)
	var value []byte
	for round := range 3 {
		for i, l := range ledgers {
			next := noise.bytes(200)
			l.produce(t, c, next)
			if round == 1 && i == 0 {
				value = next
			}
		}
	}
	b.Stop()

	expectContained(t, b, harness.FlipBit(t, filepath.Join(b.DataDir, "journal", "*"), value), ledgers[0], ledgers[1:]...)
}
