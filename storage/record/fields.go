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
	timestampDelta, offsetDelta int64
	keyAt, valueAt              int
	keyLength, valueLength      int64
}

// parse reads the record at data[start:] and returns the position of the next one, or malformed.
// It takes a short cut for the usual record, which has no headers and no number wider than two bytes.
func (r *fields) parse(data []byte, start int) int {
	length, at := shortVarint(data, start)
	end := at + length
	timestampDelta, at := shortVarint(data, at+1)
	offsetDelta, at := shortVarint(data, at)
	keyLength, keyAt := shortVarint(data, at)
	valueLength, at := shortVarint(data, keyAt+max(keyLength, 0))
	headersAt := at + max(valueLength, 0)
	if min(keyLength, valueLength) < absent || headersAt != end-1 || uint(headersAt) >= uint(len(data)) || data[headersAt] != 0 {
		return r.parseAny(data, start)
	}
	r.timestampDelta, r.offsetDelta = int64(timestampDelta), int64(offsetDelta)
	r.keyAt, r.keyLength, r.valueAt, r.valueLength = keyAt, int64(keyLength), at, int64(valueLength)
	return end
}

// shortVarint reads a zigzag number of one or two bytes that is not the last byte of data. Otherwise it moves to
// the end of data, where each later read fails too.
func shortVarint(data []byte, at int) (value, next int) {
	if at+1 >= len(data) {
		return 0, len(data)
	}
	bits := int(data[at])
	if bits >= 0x80 {
		at++
		if bits = bits&0x7f | int(data[at])<<7; bits >= 0x80<<7 {
			return 0, len(data)
		}
	}
	return bits>>1 ^ -(bits & 1), at + 1
}

func (r *fields) parseAny(data []byte, at int) int {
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
	r.keyLength, r.keyAt = varint(data, at, maxVarintSize)
	r.valueLength, r.valueAt = varint(data, skip(data, r.keyAt, r.keyLength), maxVarintSize)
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
