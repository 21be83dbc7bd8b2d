package record

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	now  = int64(1_800_000_000_000)
	hour = int64(3_600_000)
)

func defaultRules() *Rules {
	return &Rules{MaxBytes: math.MaxInt32, BeforeMaxMillis: math.MaxInt64, AfterMaxMillis: hour, Now: now, AllowZstd: true}
}

// encoding is one way in which clients compress records.
type encoding struct {
	name     string
	codec    Codec
	compress func([]byte) []byte
}

var (
	plain       = encoding{"none", Uncompressed, slices.Clone[[]byte]}
	gzipped     = encoding{"gzip", Gzip, streamed(gzip.NewWriter(nil))}
	rawSnappy   = encoding{"snappy", Snappy, func(b []byte) []byte { return snappy.Encode(nil, b) }}
	javaSnappy  = encoding{"xerial", Snappy, func(b []byte) []byte { return xerial.Encode(nil, b) }}
	javaLZ4     = encoding{"lz4", LZ4, lz4With(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))}
	checkedLZ4  = encoding{"lz4-checksums", LZ4, lz4With(lz4.BlockChecksumOption(true))}
	zstdEncoder = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))
	sizedZstd   = encoding{"zstd", Zstd, func(b []byte) []byte { return zstdEncoder.EncodeAll(b, nil) }}
	javaZstd    = encoding{"zstd-stream", Zstd, streamed(unsized{zstdEncoder})}

	compressed = []encoding{gzipped, rawSnappy, javaSnappy, javaLZ4, checkedLZ4, sizedZstd, javaZstd}
	encodings  = append([]encoding{plain}, compressed...)
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// unsized flushes before it closes, so that the frame's header cannot state the content size.
type unsized struct{ *zstd.Encoder }

func (u unsized) Close() error {
	check(u.Flush())
	return u.Encoder.Close()
}

func streamed(w compressor) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w.Reset(&out)
		must(w.Write(data))
		check(w.Close())
		return out.Bytes()
	}
}

func lz4With(options ...lz4.Option) func([]byte) []byte {
	w := lz4.NewWriter(nil)
	check(w.Apply(options...))
	return streamed(w)
}

// encodeRecords fills in each record's length and adds its index to its offset delta.
func encodeRecords(records ...kmsg.Record) (data []byte) {
	for i, r := range records {
		r.OffsetDelta += int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		data = r.AppendTo(data)
	}
	return data
}

// header describes count records dated from now, around a payload that is already compressed.
func header(codec Codec, count int, payload []byte) kmsg.RecordBatch {
	return kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec), LastOffsetDelta: int32(count - 1), NumRecords: int32(count),
		FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: payload,
	}
}

func (e encoding) header(records ...kmsg.Record) kmsg.RecordBatch {
	return header(e.codec, len(records), e.compress(encodeRecords(records...)))
}

// seal encodes a batch with a correct length and CRC, without the code under test.
func seal(b kmsg.RecordBatch) Batch {
	b.Length = int32(49 + len(b.Records))
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func dated(deltas ...int64) (records []kmsg.Record) {
	for _, delta := range deltas {
		records = append(records, kmsg.Record{TimestampDelta64: delta, Value: []byte("value")})
	}
	return records
}
