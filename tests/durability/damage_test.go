package durability

import (
	"bytes"
	"fmt"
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

// damage is a file with one flipped bit.
type damage struct {
	path string
	size int
}

// locate returns the first file matching pattern that holds the start of value,
// with its content and the place. The path is empty if there is none.
func locate(t *testing.T, pattern string, value []byte) (path string, content []byte, at int) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	check.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check.NoError(t, err)
		if at := bytes.Index(content, value[:32]); at >= 0 {
			return path, content, at
		}
	}
	return "", nil, 0
}

// flipBit spoils value in every file that matches pattern and holds it.
func flipBit(t *testing.T, pattern string, value []byte) (last damage) {
	t.Helper()
	for {
		path, content, at := locate(t, pattern, value)
		if path == "" {
			break
		}
		content[at+16] ^= 4
		check.NoError(t, os.WriteFile(path, content, 0o600))
		last = damage{path, len(content)}
	}
	if last.path == "" {
		t.Fatalf("no file matching %s holds the record", pattern)
	}
	return last
}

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
func expectContained(t *testing.T, b *harness.Broker, d damage, damaged *ledger, healthy ...*ledger) {
	t.Helper()
	name, err := filepath.Rel(b.DataDir, d.path)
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
		info, err := os.Stat(d.path)
		check.NoError(t, err)
		if info.Size() < int64(d.size) {
			t.Fatalf("%s was cut from %d to %d bytes", name, d.size, info.Size())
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
	segments := filepath.Join(b.DataDir, "topics", fmt.Sprintf("%x-%d", damaged.Topic.ID, damaged.Index), "*.log")
	harness.Eventually(t, "the record is in a segment", func() bool {
		path, _, _ := locate(t, segments, value)
		return path != ""
	})
	b.Stop()

	expectContained(t, b, flipBit(t, segments, value), damaged, ledgers[1:]...)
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

	expectContained(t, b, flipBit(t, filepath.Join(b.DataDir, "journal", "*"), value), ledgers[0], ledgers[1:]...)
}
