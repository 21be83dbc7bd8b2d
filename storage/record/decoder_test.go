package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// jsonRecords compress about as well as typical events do.
func jsonRecords(count, size int) []kmsg.Record {
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]kmsg.Record, count)
	for i := range records {
		var value []byte
		for len(value) < size {
			value = fmt.Appendf(value, `{"user":%d,"action":"view","page":"/items/%d"}`, random.IntN(1e6), random.IntN(1e3))
		}
		records[i].Value = value[:size]
	}
	return records
}

func TestDamagedStreams(t *testing.T) {
	for _, e := range compressed {
		t.Run(e.name, func(t *testing.T) {
			var d Decoder
			h := e.header(jsonRecords(3, 100)...)
			try := func(payload []byte, code *kerr.Error) {
				t.Helper()
				expect(t, &d, seal(header(e.codec, 3, payload)), defaultRules(), code)
			}
			for cut := range h.Records {
				try(h.Records[:cut], kerr.InvalidRecord)
			}
			for extra := range 12 {
				try(slices.Concat(h.Records, make([]byte, extra+1)), kerr.InvalidRecord)
			}
			try(h.Records, nil)
		})
	}
}

func TestStreamsThatOnlyGoLibrariesRead(t *testing.T) {
	data := encodeRecords(jsonRecords(50, 1000)...)
	// One record whose value is nine times x. The second copy has offset zero, which S2 reads as "the last again".
	const repeatedOffset = "\x10" + "\x18\x1e\x00\x00\x00\x01\x12x" + "\x01\x01" + "\x01\x00" + "\x00\x00"
	if got := must(snappy.Decode(nil, []byte(repeatedOffset))); !bytes.Equal(got, encodeRecords(kmsg.Record{Value: []byte("xxxxxxxxx")})) {
		t.Fatalf("the lenient decoder reads %q", got)
	}
	linked := javaLZ4.compress(data)
	linked[4] &^= 0x20
	for name, h := range map[string]kmsg.RecordBatch{
		"S2 extensions":     header(Snappy, 1, []byte(repeatedOffset)),
		"two lz4 frames":    header(LZ4, 50, slices.Concat(javaLZ4.compress(data[:9]), javaLZ4.compress(data[9:]))),
		"linked lz4 blocks": header(LZ4, 50, linked),
	} {
		t.Run(name, func(t *testing.T) { expect(t, new(Decoder), seal(h), defaultRules(), kerr.InvalidRecord) })
	}
}

func TestScratchGrowsThroughEverySize(t *testing.T) {
	for _, e := range []encoding{javaSnappy, javaLZ4, sizedZstd, javaZstd} {
		var d Decoder
		for _, count := range []int{63, 65, 300, 1100, 4200} {
			expect(t, &d, seal(e.header(jsonRecords(count, 1024)...)), defaultRules(), nil)
		}
	}
}

func TestDecompressionLimit(t *testing.T) {
	const overhead = 13 // of one record with a value this long
	value := make([]byte, MaxDecompressedBytes-overhead+1)
	atLimit, beyond := encodeRecords(kmsg.Record{Value: value[1:]}), encodeRecords(kmsg.Record{Value: value})
	if len(atLimit) != MaxDecompressedBytes {
		t.Fatalf("the record has %d bytes", len(atLimit))
	}
	var d Decoder
	for _, e := range []encoding{gzipped, rawSnappy, javaSnappy, javaLZ4, sizedZstd, javaZstd} {
		t.Run(e.name, func(t *testing.T) {
			expect(t, &d, seal(header(e.codec, 1, e.compress(atLimit))), defaultRules(), nil)
			expect(t, &d, seal(header(e.codec, 1, e.compress(beyond))), defaultRules(), kerr.MessageTooLarge)
			if cap(d.scratch.data) > maxKeptScratch || d.scratch.borrowed != nil {
				t.Errorf("the decoder keeps %d bytes", cap(d.scratch.data))
			}
		})
	}
}

func TestClaimedSizesAreNotAllocated(t *testing.T) {
	zstdClaiming := func(size uint32) []byte {
		return append(binary.LittleEndian.AppendUint32([]byte("\x28\xb5\x2f\xfd\xa0"), size), "\x09\x00\x00x"...)
	}
	for name, h := range map[string]kmsg.RecordBatch{
		"snappy":            header(Snappy, 1, append(binary.AppendUvarint(nil, 60<<20), 0, 'x')),
		"zstd":              header(Zstd, 1, zstdClaiming(60<<20)),
		"zstd beyond limit": header(Zstd, 1, zstdClaiming(1<<30)),
	} {
		var d Decoder
		if _, err := d.records(seal(h)); err == nil || cap(d.scratch.data) > 1<<20 {
			t.Errorf("%s: %d bytes of scratch, error %v", name, cap(d.scratch.data), err)
		}
	}
}

func TestZstdWithTheLargestWindow(t *testing.T) {
	data := encodeRecords(dated(0)...)
	const window128MiB, lastRawBlock = 17 << 3, 1
	frame := slices.Concat([]byte("\x28\xb5\x2f\xfd\x00"), []byte{window128MiB, byte(len(data))<<3 | lastRawBlock, 0, 0}, data)
	expect(t, new(Decoder), seal(header(Zstd, 1, frame)), defaultRules(), nil)
}

// BenchmarkValidate counts the bytes of the records before compression.
func BenchmarkValidate(b *testing.B) {
	run := func(e encoding, count, size int) {
		b.Run(fmt.Sprintf("%s/%dx%dB", e.name, count, size), func(b *testing.B) {
			var d Decoder
			records := jsonRecords(count, size)
			batch, rules := seal(e.header(records...)), defaultRules()
			b.SetBytes(int64(len(encodeRecords(records...))))
			b.ReportAllocs()
			for b.Loop() {
				if _, rejection := d.Validate(batch, rules); rejection != nil {
					b.Fatal(rejection)
				}
			}
		})
	}
	run(plain, 1, 100)
	run(plain, 1200, 100)
	for _, e := range encodings {
		run(e, 120, 1024)
	}
}
