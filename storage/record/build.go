package record

import (
	"encoding/binary"
	"iter"
)

// AppendBatch appends an uncompressed batch without a producer id: one keyless record for each value, all dated
// timestamp. A nil value is a null. It panics without values, because such a batch would span no offsets.
func AppendBatch(dst []byte, timestamp int64, values ...[]byte) []byte {
	if len(values) == 0 {
		panic("record: a batch needs at least one value")
	}
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	for i, value := range values {
		dst = appendRecord(dst, int64(i), value)
	}
	b := Batch(dst[start:])
	b.Stamp(0, absent)
	b.putInt32(lengthAt, int32(len(b)-frameSize))
	b[magicAt] = magic
	b.putInt32(lastOffsetDeltaAt, int32(len(values)-1))
	b.putInt64(baseTimestampAt, timestamp)
	b.putInt64(maxTimestampAt, timestamp)
	b.putInt64(producerIDAt, absent)
	b[producerEpochAt], b[producerEpochAt+1] = 0xff, 0xff
	b.putInt32(baseSequenceAt, absent)
	b.putInt32(recordCountAt, int32(len(values)))
	b.updateCRC()
	return dst
}

func appendRecord(dst []byte, offsetDelta int64, value []byte) []byte {
	valueLength := int64(len(value))
	if value == nil {
		valueLength = absent
	}
	head := make([]byte, 2, 3+2*binary.MaxVarintLen64) // the attributes and the timestamp delta are zero
	head = binary.AppendVarint(head, offsetDelta)
	head = binary.AppendVarint(head, absent) // the key
	head = binary.AppendVarint(head, valueLength)

	const noHeaders = 0
	dst = binary.AppendVarint(dst, int64(len(head)+len(value)+1))
	dst = append(dst, head...)
	dst = append(dst, value...)
	return append(dst, noHeaders)
}

// Values yields the value of each record of a whole, intact, uncompressed batch. The values are slices of b.
func (b Batch) Values() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var r fields
		for at := HeaderSize; at < len(b); {
			if at = r.parse(b, at); at == malformed || !yield(r.value(b)) {
				return
			}
		}
	}
}
