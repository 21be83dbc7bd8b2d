package protocol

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

// Positions in a batch that its checksum does not cover.
const lengthAt, magicAt = 8, 16

func patched(data []byte, at int, with ...byte) []byte {
	return slices.Replace(slices.Clone(data), at, at+len(with), with...)
}

// spoilt returns a batch of three records that is wrong despite its checksum.
func spoilt(codec raw.Codec, spoil func(*kmsg.RecordBatch)) []byte {
	fields := batch("one", "two", "three").Fields()
	spoil(&fields)
	fields.Attributes |= int16(codec.Wire())
	fields.Records = codec.Compress(fields.Records)
	return raw.Seal(fields)
}

// expectOnlyItsPartitionFails sends records between two good batches.
func expectOnlyItsPartitionFails(t *testing.T, c *harness.Client, records []byte, want *kerr.Error) {
	t.Helper()
	topic := c.CreateTopic(3)
	answers := produceAll(t, c, raw.ProduceVersion, acksAll,
		topic.Partition(0).With(batch("good")), raw.Append{Partition: topic.Partition(1), Records: records}, topic.Partition(2).With(batch("good")))
	expectFailed(t, "bad batch", answers[1], want)
	for _, i := range []int{0, 2} {
		check.Code(t, "neighbour", answers[i].ErrorCode, nil)
		check.Equal(t, "neighbour's values", c.Values(topic.Partition(i)), []string{"good"})
	}
	check.Equal(t, "next offset", c.Produce(topic.Partition(1), batch("next")), 0)
}

func TestBadBatchFailsOnlyItsPartition(t *testing.T) {
	good := batch("one", "two").Encode()
	header := func(spoil func(*kmsg.RecordBatch)) []byte { return spoilt(raw.None, spoil) }
	b, _ := start(t)
	for name, tc := range map[string]struct {
		records []byte
		want    *kerr.Error
	}{
		"flipped value":     {patched(good, len(good)-2, 'X'), kerr.CorruptMessage},
		"empty":             {[]byte{}, kerr.InvalidRecord},
		"cut in the header": {good[:30], kerr.InvalidRecord},
		"cut in a record":   {good[:len(good)-1], kerr.InvalidRecord},
		"two batches":       {slices.Concat(good, good), kerr.InvalidRecord},
		"huge length":       {patched(good, lengthAt, int32Bytes(1<<30)...), kerr.InvalidRecord},
		"old magic":         {patched(good, magicAt, 1), kerr.InvalidRecord},
		"base offset":       {header(func(f *kmsg.RecordBatch) { f.FirstOffset = 5 }), kerr.InvalidRecord},
		"control batch":     {header(func(f *kmsg.RecordBatch) { f.Attributes = raw.ControlBit }), kerr.InvalidRecord},
		"wrong last offset": {header(func(f *kmsg.RecordBatch) { f.LastOffsetDelta = 9 }), kerr.InvalidRecord},
		"negative sequence": {header(func(f *kmsg.RecordBatch) { f.ProducerID, f.ProducerEpoch = 1, 0 }), kerr.InvalidRecord},
		"no records":        {header(func(f *kmsg.RecordBatch) { f.NumRecords, f.LastOffsetDelta, f.Records = 0, -1, nil }), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) { expectOnlyItsPartitionFails(t, b.Dial(t), tc.records, tc.want) })
	}
}

// Kafka gives the same code, but to every partition of the request.
func TestUnreadableBatchHeaderFailsOnlyItsPartition(t *testing.T) {
	harness.PandadOnly(t)
	good := batch("one").Encode()
	b, _ := start(t)
	for name, records := range map[string][]byte{
		"negative length": patched(good, lengthAt, int32Bytes(-1)...),
		"tiny length":     patched(good, lengthAt, int32Bytes(5)...),
		"future magic":    patched(good, magicAt, 3),
	} {
		t.Run(name, func(t *testing.T) { expectOnlyItsPartitionFails(t, b.Dial(t), records, kerr.CorruptMessage) })
	}
}

// Kafka stores such a batch if it is not compressed, and consumers then see
// the offsets that the producer chose.
func TestRecordsThatMisnumberThemselvesAreRefused(t *testing.T) {
	harness.PandadOnly(t)
	eachCodec(t, func(t *testing.T, c *harness.Client, codec raw.Codec) {
		misnumbered := batch("one", "two", "three").Compressed(codec)
		misnumbered.Records[0].Offset = 2
		expectOnlyItsPartitionFails(t, c, misnumbered.Encode(), kerr.InvalidRecord)
	})
}

func TestRecordsAreCheckedUnderEveryCodec(t *testing.T) {
	// The first record's fields each take a byte: length, attributes, time, offset, key length, value length.
	const valueLengthAt = 5
	b, _ := start(t)
	for name, spoil := range map[string]func(*kmsg.RecordBatch){
		"fewer than claimed":        func(f *kmsg.RecordBatch) { f.NumRecords, f.LastOffsetDelta = 4, 3 },
		"more than claimed":         func(f *kmsg.RecordBatch) { f.NumRecords, f.LastOffsetDelta = 2, 1 },
		"last one cut":              func(f *kmsg.RecordBatch) { f.Records = f.Records[:len(f.Records)-2] },
		"value overruns its record": func(f *kmsg.RecordBatch) { f.Records[valueLengthAt] = 100 },
	} {
		for _, codec := range raw.Codecs {
			t.Run(name+"/"+codec.String(), func(t *testing.T) {
				expectOnlyItsPartitionFails(t, b.Dial(t), spoilt(codec, spoil), kerr.InvalidRecord)
			})
		}
	}
}

// Kafka answers these with UNKNOWN_SERVER_ERROR.
func TestUndecodableCompressionFailsOnlyItsPartition(t *testing.T) {
	harness.PandadOnly(t)
	b, _ := start(t)
	for bits := int16(1); bits <= 7; bits++ {
		want := kerr.InvalidRecord
		if bits > int16(raw.Zstd) {
			want = kerr.UnsupportedCompressionType
		}
		t.Run(fmt.Sprint("codec ", bits), func(t *testing.T) {
			notCompressed := spoilt(raw.None, func(f *kmsg.RecordBatch) { f.Attributes = bits })
			expectOnlyItsPartitionFails(t, b.Dial(t), notCompressed, want)
		})
	}
}
