package clients

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// xerialHeader is the magic and two big-endian versions. Few decoders check the versions.
const xerialHeader = "\x82SNAPPY\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"

// Compaction and compression.type make the broker an encoder, whose output
// every client's own decoder must accept.
func TestClientsReadBatchesThatTheBrokerWrote(t *testing.T) {
	needClients(t)
	b := deploy(t, anyBroker)
	in := inspect(t, b)
	all := slices.Concat(compactedUnderEachCodec(t, in), recompressedToEachCodec(t, in))
	want := in.stored(all)
	for _, client := range allClients {
		if client.kip848 {
			continue // it has the decoders of its classic mode
		}
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			g, member := client.newGroup(inspect(t, b), all), client.start(t, b)
			g.join(member)
			g.expectRecords(want)
			g.leave(member)
		})
	}
}

// manyKeys fill several blocks of every codec's framing.
var manyKeys = numbered("key-", 2000)

func compactedUnderEachCodec(t *testing.T, in inspector) (all []raw.Partition) {
	var overwritten, kept []string
	for i, key := range manyKeys {
		if i%3 == 0 {
			overwritten = append(overwritten, key)
		} else {
			kept = append(kept, key)
		}
	}
	for _, codec := range raw.Codecs {
		p := in.CreateTopic(1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0").Partition(0)
		in.Produce(p, keyedBatch(manyKeys...).Compressed(codec))
		in.Produce(p, keyedBatch(overwritten...).Compressed(codec))
		// Kafka rolls a segment only on an append, by that record's time.
		last := keyedBatch("last")
		last.Records[0].Timestamp += 1000
		in.Produce(p, last.Compressed(codec))
		all = append(all, p)
	}
	for i, p := range all {
		harness.Eventually(t, "the first batch is compacted", func() bool { return len(in.batches(p)[0].Records) < len(manyKeys) })
		expectFirstBatch(t, in, p, raw.Codecs[i].Wire(), kept)
	}
	return all
}

func recompressedToEachCodec(t *testing.T, in inspector) (all []raw.Partition) {
	for target := raw.None; target <= raw.Zstd; target++ {
		setting := target.String()
		if target == raw.None {
			setting = "uncompressed"
		}
		p := in.CreateTopic(1, "compression.type="+setting).Partition(0)
		in.Produce(p, keyedBatch(manyKeys...).Compressed(target+1))
		for _, sent := range raw.Codecs {
			in.Produce(p, keyedBatch(numbered(sent.String(), 10)...).Compressed(sent))
		}
		expectFirstBatch(t, in, p, target, manyKeys)
		for _, batch := range check.Len(t, in.batches(p), 1+len(raw.Codecs)) {
			check.Equal(t, "codec under compression.type="+setting, batch.Codec, target)
		}
		all = append(all, p)
	}
	return all
}

func expectFirstBatch(t *testing.T, in inspector, p raw.Partition, codec raw.Codec, keys []string) {
	t.Helper()
	batch := in.batches(p)[0]
	check.Equal(t, "codec of the rewritten batch", batch.Codec, codec)
	var got []string
	for _, r := range batch.Records {
		got = append(got, string(r.Key))
		if !bytes.HasPrefix(r.Value, fmt.Appendf(nil, "value-of-%s-", r.Key)) {
			t.Fatalf("under %v, %s has the value %q", codec, r.Key, r.Value)
		}
	}
	expectSame(t, fmt.Sprint("keys of the batch rewritten under ", codec), got, keys)
	if codec == raw.Snappy {
		var fields kmsg.RecordBatch
		check.NoError(t, fields.ReadFrom(in.fetch(p.At(0)).RecordBatches))
		check.Equal(t, "snappy header", string(fields.Records[:len(xerialHeader)]), xerialHeader)
	}
}
