package record

import "encoding/binary"

// malformed replaces a position once parsing has failed. As an unsigned number it lies beyond every slice, so
// each later read fails too and a record needs only one check, at its end.
const malformed = -1

const (
	maxVarintSize  = binary.MaxVarintLen32
	maxVarlongSize = binary.MaxVarintLen64
)

// fields holds what the broker needs of one record. All of a record's numbers are zigzag varints:
//
//	length, attributes (one byte), timestamp delta, offset delta, key, value, header count, (key, value)...
//
// Each key and value is a length, -1 for null, followed by that many bytes.
type fields struct {
	timestampDelta int64
	offsetDelta    int64
	valueAt        int
	valueLength    int64
}

// parse reads the record at data[at:] and returns the position of the next one, or malformed.
func (r *fields) parse(data []byte, at int) int {
	length, at := varint(data, at, maxVarintSize)
	if at == malformed || length < 1 || length > int64(len(data)-at) {
		return malformed
	}
	data = data[:at+int(length)]
	timestampAt := at + 1
	r.timestampDelta, at = varint(data, timestampAt, maxVarlongSize)
	if at-timestampAt == maxVarlongSize && data[at-1] > 1 {
		return malformed // wider than 64 bits
	}
	r.offsetDelta, at = varint(data, at, maxVarintSize)
	length, at = varint(data, at, maxVarintSize)
	r.valueLength, r.valueAt = varint(data, skip(data, at, length), maxVarintSize)
	headers, at := varint(data, skip(data, r.valueAt, r.valueLength), maxVarintSize)
	for ; headers > 0 && at != malformed; headers-- {
		if length, at = varint(data, at, maxVarintSize); length < 0 {
			return malformed
		}
		length, at = varint(data, skip(data, at, length), maxVarintSize)
		at = skip(data, at, length)
	}
	if headers != 0 || at != len(data) {
		return malformed
	}
	return at
}

func (r *fields) value(data []byte) []byte {
	if r.valueLength < 0 {
		return nil
	}
	end := r.valueAt + int(r.valueLength)
	return data[r.valueAt:end:end]
}

// skip passes over a key or value. Kafka reads any negative length as null, but librdkafka reads only -1 so.
func skip(data []byte, at int, length int64) int {
	if at == malformed || length < absent || length > int64(len(data)-at) {
		return malformed
	}
	return at + int(max(length, 0))
}

// varint reads a zigzag number of at most maxSize bytes. It is kept small enough to inline.
func varint(data []byte, at int, maxSize uint) (value int64, next int) {
	var bits uint64
	for shift := uint(0); shift < 7*maxSize && uint(at) < uint(len(data)); shift += 7 {
		b := data[at]
		at++
		bits |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return int64(bits>>1) ^ -int64(bits&1), at
		}
	}
	return 0, malformed
}
