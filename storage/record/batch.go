// Package record owns Kafka's version 2 batch format: reading and stamping headers, building the broker's own
// batches, validating produced ones and rewriting them. It runs on shards and keeps no state outside
// a Decoder.
//
// A batch is this big-endian header followed by its records, which the codec compresses as one stream:
//
//	 0 base offset       int64
//	 8 length            int32   of all that follows
//	12 leader epoch      int32
//	16 magic             int8    2
//	17 CRC32C            uint32  of all that follows
//	21 attributes        int16   codec (bits 0-2), log append time, transactional, control, delete horizon
//	23 last offset delta int32
//	27 base timestamp    int64
//	35 max timestamp     int64
//	43 producer id       int64
//	51 producer epoch    int16
//	53 base sequence     int32
//	57 record count      int32
package record

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

const (
	// HeaderSize is the number of bytes before a batch's first record.
	HeaderSize = 61
	// PrefixSize is the number of bytes that the batch's CRC does not cover, the CRC field included.
	PrefixSize = 21

	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = PrefixSize
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	recordCountAt     = 57

	// frameSize is the number of bytes that the length field does not count.
	frameSize = leaderEpochAt
	magic     = 2

	// All of these are in the low byte of the attributes.
	flagsAt           = attributesAt + 1
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	reservedFlag      = 0x80

	// absent stands for a missing timestamp, producer id, epoch or sequence.
	absent = -1
)

// Codec is the compression of a batch's records.
type Codec uint8

// The codecs, numbered as in a batch's attributes.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// Batch is one encoded batch. Its methods need only the first HeaderSize bytes unless they say otherwise.
type Batch []byte

// Next frames the first batch of data, which may be any bytes. It fails when data is cut short or does not start
// with a version 2 header. It does not check the CRC.
func Next(data []byte) (batch Batch, ok bool) {
	if len(data) < HeaderSize || data[magicAt] != magic {
		return nil, false
	}
	size := Batch(data).Size()
	if size < HeaderSize || size > len(data) {
		return nil, false
	}
	return data[:size:size], true
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum extends the CRC32C seed with data. A new checksum starts from zero.
func Checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// Intact reports whether b, which may be any bytes, is exactly one batch whose length, magic and CRC agree.
func (b Batch) Intact() bool {
	framed, ok := Next(b)
	return ok && len(framed) == len(b) && b.storedCRC() == b.computedCRC()
}

// Stamp sets the two fields that the broker assigns. The CRC covers neither.
func (b Batch) Stamp(baseOffset int64, leaderEpoch int32) {
	b.putInt64(0, baseOffset)
	b.putInt32(leaderEpochAt, leaderEpoch)
}

// BaseOffset is the offset of the first record.
func (b Batch) BaseOffset() int64 { return b.int64At(0) }

// NextOffset is the offset that follows the batch's last.
func (b Batch) NextOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) + 1 }

// Size is the number of bytes that the header claims for the whole batch. It is never negative: a negative
// length field gives zero, which like every size below HeaderSize marks a damaged header.
func (b Batch) Size() int {
	length := int64(b.int32At(lengthAt))
	if length < 0 {
		return 0
	}
	return int(min(frameSize+length, math.MaxInt))
}

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// LastOffsetDelta is the distance from the base offset to the last offset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// MaxTimestamp is the latest record time, in milliseconds since the Unix epoch.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is negative unless the producer is idempotent or transactional.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch is the epoch of ProducerID.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence is the first record's sequence number, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence is the last record's sequence number, or -1. Sequences wrap from math.MaxInt32 to zero.
func (b Batch) LastSequence() int32 {
	base := b.BaseSequence()
	if base == absent {
		return absent
	}
	return (base + b.LastOffsetDelta()) & math.MaxInt32
}

// RecordCount may be less than the offsets that the batch spans, or zero, after compaction.
func (b Batch) RecordCount() int32 { return b.int32At(recordCountAt) }

// Transactional reports whether the batch belongs to a transaction.
func (b Batch) Transactional() bool { return b[flagsAt]&transactionalFlag != 0 }

// Control reports whether the batch holds a marker instead of data.
func (b Batch) Control() bool { return b[flagsAt]&controlFlag != 0 }

// Codec is the compression of the records. It exceeds Zstd only in a batch that was never validated.
func (b Batch) Codec() Codec { return Codec(b[flagsAt] & codecMask) }

// LogAppendTime reports whether MaxTimestamp replaces the time of every record.
func (b Batch) LogAppendTime() bool { return b[flagsAt]&logAppendTimeFlag != 0 }

func (b Batch) baseTimestamp() int64 { return b.int64At(baseTimestampAt) }
func (b Batch) storedCRC() uint32    { return binary.BigEndian.Uint32(b[crcAt:]) }
func (b Batch) computedCRC() uint32  { return Checksum(0, b[PrefixSize:]) }
func (b Batch) updateCRC()           { binary.BigEndian.PutUint32(b[crcAt:], b.computedCRC()) }

func (b Batch) int32At(at int) int32         { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64         { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, value int32) { binary.BigEndian.PutUint32(b[at:], uint32(value)) }
func (b Batch) putInt64(at int, value int64) { binary.BigEndian.PutUint64(b[at:], uint64(value)) }
