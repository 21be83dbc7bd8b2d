package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/storage/record"
)

// Where the fields that differ between sends lie in a batch's header.
const (
	crcAt           = 17
	baseTimestampAt = 27
	maxTimestampAt  = 35
	producerIDAt    = 43
	producerEpochAt = 51
	baseSequenceAt  = 53
)

const transactionalFlag = 0x10

// templateCount different bodies take turns, so that a body stored under
// another batch's header is likely to fail its checksum.
const templateCount = 3

var codecs = map[string]func() kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression,
	"snappy": kgo.SnappyCompression,
	"lz4":    kgo.Lz4Compression,
	"zstd":   kgo.ZstdCompression,
}

// template is a batch encoded ahead of time. Every send shares its body and
// gets a header of its own.
//
// CRC32C is affine in its seed: Checksum(seed, body) is Checksum(0, body) xor a
// linear function of seed. With that function in a table, a new header's
// checksum costs four look-ups however long the body is.
type template struct {
	header  []byte
	body    []byte
	bodyCRC uint32
	seedCRC [4][256]uint32 // by the seed's bytes
}

func newTemplate(s Scenario, schemaID uint32, random *rand.ChaCha8) (*template, error) {
	var body []byte
	for i := range s.RecordsPerBatch {
		r := kmsg.Record{OffsetDelta: int32(i)}
		if format := orderFormats[s.Payload]; format != nil {
			r.Value = format.value(schemaID, s.RecordBytes-s.KeyBytes, random)
		} else {
			r.Value = payload(s.Payload, s.RecordBytes-s.KeyBytes, random)
		}
		if s.KeyBytes > 0 {
			r.Key = payload("random", s.KeyBytes, random)
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1) // a length of zero takes one byte
		body = r.AppendTo(body)
	}
	codec := kgo.CodecNone
	if choose, ok := codecs[s.Compression]; ok {
		compressor, err := kgo.DefaultCompressor(choose())
		if err != nil {
			return nil, err
		}
		if body, codec = compressor.Compress(new(bytes.Buffer), body); codec == kgo.CodecError {
			return nil, fmt.Errorf("cannot compress the records with %s", s.Compression)
		}
	}
	attributes := int16(codec)
	if s.Transactional() {
		attributes |= transactionalFlag
	}
	const uncountedBytes = 12 // the base offset and the length itself
	header := kmsg.RecordBatch{
		Length:               int32(record.HeaderSize - uncountedBytes + len(body)),
		PartitionLeaderEpoch: -1,
		Magic:                2,
		Attributes:           attributes,
		LastOffsetDelta:      int32(s.RecordsPerBatch - 1),
		NumRecords:           int32(s.RecordsPerBatch),
	}
	t := &template{header: header.AppendTo(nil), body: body, bodyCRC: record.Checksum(0, body)}
	for position := range t.seedCRC {
		table := &t.seedCRC[position]
		for value := uint32(1); value < 256; value++ {
			if lowest := uint32(1) << bits.TrailingZeros32(value); lowest != value {
				table[value] = table[lowest] ^ table[value^lowest]
			} else {
				table[value] = record.Checksum(value<<(8*position), body) ^ t.bodyCRC
			}
		}
	}
	return t, nil
}

func (t *template) size() int { return len(t.header) + len(t.body) }

// appendHeader appends the header that makes the body a valid batch.
func (t *template) appendHeader(dst []byte, from identity, sequence int32, timestamp int64) []byte {
	dst = append(dst, t.header...)
	header := dst[len(dst)-record.HeaderSize:]
	binary.BigEndian.PutUint64(header[baseTimestampAt:], uint64(timestamp))
	binary.BigEndian.PutUint64(header[maxTimestampAt:], uint64(timestamp))
	binary.BigEndian.PutUint64(header[producerIDAt:], uint64(from.id))
	binary.BigEndian.PutUint16(header[producerEpochAt:], uint16(from.epoch))
	binary.BigEndian.PutUint32(header[baseSequenceAt:], uint32(sequence))
	seed := record.Checksum(0, header[record.PrefixSize:])
	crc := t.bodyCRC ^ t.seedCRC[0][byte(seed)] ^ t.seedCRC[1][byte(seed>>8)] ^ t.seedCRC[2][byte(seed>>16)] ^ t.seedCRC[3][seed>>24]
	binary.BigEndian.PutUint32(header[crcAt:], crc)
	return dst
}

// payload returns size bytes of noise or, for "json", of click events cut to size.
func payload(kind string, size int, source *rand.ChaCha8) []byte {
	data := make([]byte, size)
	if kind != "json" {
		_, _ = source.Read(data) // never fails
		return data
	}
	random := rand.New(source)
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for data = data[:0]; len(data) < size; {
		data = fmt.Appendf(data, `{"time":%d,"user":"u%06d","action":%q,"page":"/%s/%d","country":%q,"millis":%d}`+"\n",
			1_800_000_000_000+random.Int64N(1e6), random.IntN(1e6), pick("view", "click", "search", "add-to-cart", "buy"),
			pick("books", "garden", "kitchen", "toys"), random.IntN(1e4), pick("BR", "DE", "IN", "JP", "US"), random.IntN(2000))
	}
	return data[:size]
}
