package record

import "encoding/binary"

// AppendBatch appends an uncompressed batch without a producer id, of the records' keys and values, all dated
// timestamp. It panics without records, because such a batch would span no offsets.
func AppendBatch(dst []byte, timestamp int64, records ...Record) []byte {
	if len(records) == 0 {
		panic("record: a batch needs at least one record")
	}
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	for i := range records {
		dst = appendRecord(dst, int64(i), &records[i])
	}
	Batch(dst[start:]).finish(timestamp, int32(len(records)))
	return dst
}

// EmptyBatch returns one that only takes up an offset, as compaction leaves them.
func EmptyBatch(offset int64, leaderEpoch int32) Batch {
	b := make(Batch, HeaderSize)
	b.finish(absent, 0)
	b.Stamp(offset, leaderEpoch)
	return b
}

func (b Batch) finish(timestamp int64, records int32) {
	b.Stamp(0, absent)
	b.putInt32(lengthAt, int32(len(b)-frameSize))
	b[magicAt] = magic
	b.putInt32(lastOffsetDeltaAt, max(0, records-1))
	b.putInt64(baseTimestampAt, timestamp)
	b.putInt64(maxTimestampAt, timestamp)
	b.putInt64(producerIDAt, absent)
	b[producerEpochAt], b[producerEpochAt+1] = 0xff, 0xff
	b.putInt32(baseSequenceAt, absent)
	b.putInt32(recordCountAt, records)
	b.updateCRC()
}

func appendRecord(dst []byte, offsetDelta int64, r *Record) []byte {
	var head, middle [2 + 2*binary.MaxVarintLen64]byte
	beforeKey := appendLength(binary.AppendVarint(head[:2], offsetDelta), r.Key) // the attributes and the timestamp delta are zero
	beforeValue := appendLength(middle[:0], r.Value)

	const noHeaders = 0
	dst = binary.AppendVarint(dst, int64(len(beforeKey)+len(r.Key)+len(beforeValue)+len(r.Value)+1))
	dst = append(append(dst, beforeKey...), r.Key...)
	dst = append(append(dst, beforeValue...), r.Value...)
	return append(dst, noHeaders)
}

func appendLength(dst, nullable []byte) []byte {
	if nullable == nil {
		return binary.AppendVarint(dst, absent)
	}
	return binary.AppendVarint(dst, int64(len(nullable)))
}
