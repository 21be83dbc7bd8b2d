package raw

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bits of a batch's attributes.
const (
	codecBits        = 0x07
	LogAppendTimeBit = 0x08
	TransactionalBit = 0x10
	ControlBit       = 0x20
)

// Positions in an encoded batch.
const (
	lengthAt  = 8
	lengthEnd = 12
	crcAt     = 17
	crcEnd    = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Record is one record, with its offset and time in full.
type Record struct {
	Offset    int64
	Timestamp int64
	Key       []byte
	Value     []byte
	Headers   []kmsg.Header
}

// Producer identifies an idempotent producer and its place in a partition.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32
}

// Batch is a record batch of format 2.
type Batch struct {
	BaseOffset    int64
	LeaderEpoch   int32
	Codec         Codec
	LogAppendTime bool
	Transactional bool
	Control       bool
	Producer      Producer
	Records       []Record
	// NextOffset follows a decoded batch, even if compaction has taken its last records.
	NextOffset int64
}

// NewBatch returns an uncompressed batch from no particular producer, with a
// record for each value.
func NewBatch[V string | []byte](timestamp int64, values ...V) Batch {
	b := Batch{LeaderEpoch: -1, Producer: Producer{-1, -1, -1}}
	for i, value := range values {
		b.Records = append(b.Records, Record{Offset: int64(i), Timestamp: timestamp, Value: []byte(value)})
	}
	return b
}

// Compressed returns b under another codec.
func (b Batch) Compressed(codec Codec) Batch {
	b.Codec = codec
	return b
}

// From returns b as sent by an idempotent producer.
func (b Batch) From(producer Producer) Batch {
	b.Producer = producer
	return b
}

// Encode returns b, which must have a record, as it travels.
func (b Batch) Encode() []byte { return Seal(b.Fields()) }

// Fields returns b's wire fields, for a test to spoil before it calls Seal.
func (b Batch) Fields() kmsg.RecordBatch {
	fields := kmsg.RecordBatch{
		FirstOffset:          b.BaseOffset,
		PartitionLeaderEpoch: b.LeaderEpoch,
		Magic:                2,
		Attributes:           int16(b.Codec.Wire()),
		LastOffsetDelta:      int32(len(b.Records) - 1),
		FirstTimestamp:       b.Records[0].Timestamp,
		MaxTimestamp:         b.Records[0].Timestamp,
		ProducerID:           b.Producer.ID,
		ProducerEpoch:        b.Producer.Epoch,
		FirstSequence:        b.Producer.Sequence,
		NumRecords:           int32(len(b.Records)),
	}
	if b.LogAppendTime {
		fields.Attributes |= LogAppendTimeBit
	}
	if b.Transactional {
		fields.Attributes |= TransactionalBit
	}
	if b.Control {
		fields.Attributes |= ControlBit
	}
	var records, body []byte
	for _, r := range b.Records {
		fields.MaxTimestamp = max(fields.MaxTimestamp, r.Timestamp)
		record := kmsg.Record{
			TimestampDelta64: r.Timestamp - fields.FirstTimestamp,
			OffsetDelta:      int32(r.Offset - b.BaseOffset),
			Key:              r.Key,
			Value:            r.Value,
			Headers:          r.Headers,
		}
		// The length is not known yet; its zero takes the first byte.
		body = record.AppendTo(body[:0])
		records = append(binary.AppendVarint(records, int64(len(body)-1)), body[1:]...)
	}
	fields.Records = b.Codec.Compress(records)
	return fields
}

// Seal encodes fields with the right length and checksum.
func Seal(fields kmsg.RecordBatch) []byte {
	data := fields.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data)-lengthEnd))
	binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[crcEnd:], castagnoli))
	return data
}

// DecodeBatches checks and decodes the batches of a fetch reply. Like any
// client, it ignores a last batch that a size limit cut short.
func DecodeBatches(data []byte) ([]Batch, error) {
	var batches []Batch
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break
		}
		batch, err := decodeBatch(data[:size])
		if err != nil {
			return nil, fmt.Errorf("batch at offset %d: %w", binary.BigEndian.Uint64(data), err)
		}
		batches, data = append(batches, batch), data[size:]
	}
	return batches, nil
}

func decodeBatch(data []byte) (Batch, error) {
	var fields kmsg.RecordBatch
	if err := fields.ReadFrom(data); err != nil {
		return Batch{}, err
	}
	if fields.Magic != 2 || uint32(fields.CRC) != crc32.Checksum(data[crcEnd:], castagnoli) {
		return Batch{}, errors.New("wrong magic or checksum")
	}
	b := Batch{
		BaseOffset:    fields.FirstOffset,
		LeaderEpoch:   fields.PartitionLeaderEpoch,
		Codec:         Codec(fields.Attributes & codecBits),
		LogAppendTime: fields.Attributes&LogAppendTimeBit != 0,
		Transactional: fields.Attributes&TransactionalBit != 0,
		Control:       fields.Attributes&ControlBit != 0,
		NextOffset:    fields.FirstOffset + int64(fields.LastOffsetDelta) + 1,
		Producer:      Producer{fields.ProducerID, fields.ProducerEpoch, fields.FirstSequence},
	}
	records, err := b.Codec.decompress(fields.Records)
	if err != nil {
		return Batch{}, err
	}
	for len(records) > 0 {
		length, n := binary.Varint(records)
		if n <= 0 || length < 0 || length > int64(len(records)-n) {
			return Batch{}, errors.New("record overruns its batch")
		}
		var r kmsg.Record
		if err := r.ReadFrom(records[:n+int(length)]); err != nil {
			return Batch{}, err
		}
		timestamp := fields.FirstTimestamp + r.TimestampDelta64
		if b.LogAppendTime {
			timestamp = fields.MaxTimestamp
		}
		b.Records = append(b.Records, Record{b.BaseOffset + int64(r.OffsetDelta), timestamp, r.Key, r.Value, r.Headers})
		records = records[n+int(length):]
	}
	if len(b.Records) != int(fields.NumRecords) {
		return Batch{}, fmt.Errorf("holds %d records, claims %d", len(b.Records), fields.NumRecords)
	}
	return b, nil
}
