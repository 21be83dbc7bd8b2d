package record

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// minLength is the least that the length field holds in any message format, version 0 included.
const minLength = 14

// Validate checks what a Produce request sends to one partition, in Kafka's order and with its error codes.
// The batch that it returns is a slice of records, with its max timestamp, timestamp type and CRC corrected in
// place, or a copy under the topic's codec that is valid until d's next call. As in Kafka, the start of a further
// batch that is cut short is dropped.
//
// It is stricter than Kafka where a consumer could not read the result, or only a rewrite of the records would
// make it readable. Such a batch is an INVALID_RECORD:
//   - offset deltas do not count up from zero;
//   - a length is below -1, a varint overflows, or a compressed record's length disagrees with its fields;
//   - the compressed stream is damaged, or bytes follow it.
//
// An unknown codec is an UNSUPPORTED_COMPRESSION_TYPE, and records beyond MaxDecompressedBytes a MESSAGE_TOO_LARGE.
func (d *Decoder) Validate(records []byte, rules *Rules) (Batch, *Rejection) {
	batch, rejection := onlyBatch(records, rules)
	if rejection != nil {
		rejection.Unframed = true
		return nil, rejection
	}
	if rejection = checkHeader(batch, rules); rejection != nil {
		return nil, rejection
	}
	defer d.scratch.release()
	d.scratch.lowered = rules.MaxInflated
	data, err := d.records(batch)
	if errors.Is(err, errTooLarge) {
		rejection = reject(kerr.MessageTooLarge, "The batch decompresses to more than %d bytes.", d.scratch.limit())
		rejection.Inflates = rules.MaxInflated > 0
		return nil, rejection
	} else if err != nil {
		return nil, reject(kerr.InvalidRecord, "The batch cannot be decompressed: %v.", err)
	}
	maxTimestamp, rejection := checkRecords(batch, data, rules)
	if rejection != nil {
		return nil, rejection
	}
	if rules.LogAppendTime {
		maxTimestamp = rules.Now
	}
	batch.setMaxTimestamp(maxTimestamp, rules.LogAppendTime)
	if rules.Recompress && batch.Codec() != rules.Codec {
		if batch = d.encoder.encode(batch, data, rules.Codec, rules.Levels); len(batch) > rules.MaxBytes {
			return nil, reject(kerr.MessageTooLarge, "Under the topic's compression.type the batch has %d bytes; max.message.bytes is %d.", len(batch), rules.MaxBytes)
		}
		batch.updateCRC()
	}
	return batch, nil
}

// onlyBatch frames the one batch that records must hold. It may still be shorter than a header.
func onlyBatch(records []byte, rules *Rules) (Batch, *Rejection) {
	batch, rejection := anyFormatBatch(records)
	switch {
	case rejection != nil:
		return nil, rejection
	case batch == nil:
		return nil, reject(kerr.InvalidRecord, "The partition's data holds no whole batch.")
	case batch[magicAt] != magic:
		return nil, reject(kerr.InvalidRecord, "The batch has magic %d; only %d is accepted.", batch[magicAt], magic)
	case batch.Codec() == Zstd && !rules.AllowZstd:
		return nil, reject(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later.")
	}
	second, rejection := anyFormatBatch(records[len(batch):])
	if second != nil {
		return nil, reject(kerr.InvalidRecord, "The partition's data holds more than one batch.")
	}
	return batch, rejection
}

// anyFormatBatch frames a batch of this or an older message format. It returns neither result when data is cut short.
func anyFormatBatch(data Batch) (Batch, *Rejection) {
	if len(data) < frameSize {
		return nil, nil
	}
	size := data.Size()
	switch {
	case size < frameSize+minLength:
		return nil, reject(kerr.CorruptMessage, "A batch cannot have length %d.", data.int32At(lengthAt))
	case len(data) > magicAt && data[magicAt] > magic:
		return nil, reject(kerr.CorruptMessage, "A batch cannot have magic %d.", data[magicAt])
	case len(data) < size:
		return nil, nil
	}
	return data[:size:size], nil
}

func checkHeader(b Batch, rules *Rules) *Rejection {
	switch {
	case b.BaseOffset() != 0:
		return reject(kerr.InvalidRecord, "The batch has base offset %d instead of 0.", b.BaseOffset())
	case len(b) > rules.MaxBytes:
		return reject(kerr.MessageTooLarge, "The batch has %d bytes; max.message.bytes is %d.", len(b), rules.MaxBytes)
	case !b.Intact():
		return reject(kerr.CorruptMessage, "The batch does not match its CRC.")
	case b.Codec() > Zstd:
		return reject(kerr.UnsupportedCompressionType, "The batch has the unknown codec %d.", b.Codec())
	case b.RecordCount() <= 0 || b.RecordCount()-1 != b.LastOffsetDelta():
		return reject(kerr.InvalidRecord, "The batch counts %d records and has last offset delta %d.",
			b.RecordCount(), b.LastOffsetDelta())
	case b.Control():
		return reject(kerr.InvalidRecord, "Only the broker writes control batches.")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return reject(kerr.InvalidRecord, "The batch of producer %d has sequence %d.", b.ProducerID(), b.BaseSequence())
	}
	return nil
}

// checkRecords walks data, the uncompressed records of b, and returns their latest timestamp.
func checkRecords(b Batch, data []byte, rules *Rules) (maxTimestamp int64, rejection *Rejection) {
	var (
		r      fields
		blamed blame
		at     int
	)
	count, times := b.RecordCount(), b.times()
	maxTimestamp = absent
	maxSize := len(data)
	if b.Codec() != Uncompressed && rules.MaxRecordBytes > 0 {
		maxSize = rules.MaxRecordBytes
	}
	for i := range count {
		start := at
		if at = r.parse(data, at); at == malformed {
			return 0, reject(kerr.InvalidRecord, "Record %d of %d is malformed or missing.", i, count)
		}
		if at-start > maxSize { // the limit is on what follows the length
			if size, _ := varint(data, start, maxVarintSize); size > int64(maxSize) {
				return 0, reject(kerr.InvalidRecord, "Record %d has %d bytes; max.decompressed.message.bytes is %d.", i, size, maxSize)
			}
		}
		timestamp := times.of(&r)
		maxTimestamp = max(maxTimestamp, timestamp)
		dated := !rules.LogAppendTime && timestamp != absent
		switch {
		case r.keyLength < 0 && rules.RequireKeys:
			blamed.keyless(i)
		case dated && (rules.Now-timestamp > rules.BeforeMaxMillis || timestamp-rules.Now > rules.AfterMaxMillis):
			blamed.outOfRange(i, timestamp, rules)
		case !dated && times.logAppendTime:
			blamed.timestampType(i)
		case r.offsetDelta != int64(i):
			blamed.offsetDelta(i, r.offsetDelta)
		case rules.Contract != nil:
			if why := rules.Contract.Breach(nullable(data, r.keyAt, r.keyLength), nullable(data, r.valueAt, r.valueLength)); why != "" && blamed.countAndHasRoom() {
				blamed.list(i, why)
			}
		}
	}
	if at != len(data) {
		return 0, reject(kerr.InvalidRecord, "%d bytes follow the batch's last record.", len(data)-at)
	}
	return maxTimestamp, blamed.rejection(count)
}

// blame collects bad records. It words only those that it lists, so that millions cost no more than a few.
type blame struct {
	listed       []RecordError
	count        int
	badTimestamp bool
}

func (b *blame) outOfRange(index int32, timestamp int64, rules *Rules) {
	b.badTimestamp = true
	if b.countAndHasRoom() {
		b.list(index, fmt.Sprintf("Timestamp %d is more than %d ms before or %d ms after the broker's time, %d.",
			timestamp, rules.BeforeMaxMillis, rules.AfterMaxMillis, rules.Now))
	}
}

func (b *blame) timestampType(index int32) {
	b.badTimestamp = true
	if b.countAndHasRoom() {
		b.list(index, "Only the broker sets the timestamp type LogAppendTime.")
	}
}

func (b *blame) keyless(index int32) {
	if b.countAndHasRoom() {
		b.list(index, "A record of a compacted topic needs a key.")
	}
}

func (b *blame) offsetDelta(index int32, delta int64) {
	if b.countAndHasRoom() {
		b.list(index, fmt.Sprintf("The offset delta is %d instead of %d.", delta, index))
	}
}

func (b *blame) countAndHasRoom() bool {
	b.count++
	return b.count <= MaxRecordErrors
}

func (b *blame) list(index int32, message string) {
	b.listed = append(b.listed, RecordError{Index: index, Message: message})
}

func (b *blame) rejection(records int32) *Rejection {
	if b.count == 0 {
		return nil
	}
	code := kerr.InvalidRecord
	if b.badTimestamp {
		code = kerr.InvalidTimestamp
	}
	rejection := reject(code, "%d of the batch's %d records are invalid. Record %d: %s", b.count, records, b.listed[0].Index, b.listed[0].Message)
	rejection.Records = b.listed
	return rejection
}
