package record

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Marker ends a producer's transaction in one partition. It is Kafka's control record, whose value goes on with two
// fields that clients pass over.
//
//	key:   | version: 2 | commit: 2 |
//	value: | version: 2 | coordinator epoch: 4 | number: 8 | first: 8 |
type Marker struct {
	ProducerID       int64
	Epoch            int16
	Commit           bool
	CoordinatorEpoch int32
	// Number counts the transactions of a transactional id. It is 0 where a partition has aborted an orphan by itself.
	Number uint64
	// First is the offset of the transaction's first batch, or -1 if it wrote none.
	First int64
}

const (
	// MarkerSize is that of a marker's whole batch.
	MarkerSize = markerValueAt + 23

	markerKeyAt   = HeaderSize + 5
	markerValueAt = markerKeyAt + 5
)

// AppendMarker appends the batch of m.
func AppendMarker(dst []byte, timestamp int64, m *Marker) []byte {
	var key [4]byte
	var value [22]byte
	kbin.AppendBool(key[:3], m.Commit)
	kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt32(value[:2], m.CoordinatorEpoch), int64(m.Number)), m.First)
	start := len(dst)
	dst = AppendBatch(dst, timestamp, Record{Key: key[:], Value: value[:]})
	dst[start+flagsAt] = controlFlag
	Batch(dst[start:]).MakeTransactional(m.ProducerID, m.Epoch, absent)
	return dst
}

// MarkLogAppendTime gives a whole marker the timestamp type of a topic that has that one.
func (b Batch) MarkLogAppendTime() { b.setMaxTimestamp(b.MaxTimestamp(), true) }

// MakeTransactional gives a whole batch to a producer's transaction.
func (b Batch) MakeTransactional(producerID int64, epoch int16, sequence int32) {
	b[flagsAt] |= transactionalFlag
	b.putInt64(producerIDAt, producerID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(epoch))
	b.putInt32(baseSequenceAt, sequence)
	b.updateCRC()
}

// SummarySize is how much of the batch a log's state is built from: its header, or all of a marker.
func (b Batch) SummarySize() int {
	if b.Control() && b.Size() == MarkerSize {
		return MarkerSize
	}
	return HeaderSize
}

// Marker reads one from a batch's summary, and reports whether it is one.
func (b Batch) Marker() (Marker, bool) {
	if !b.Control() || len(b) != MarkerSize {
		return Marker{}, false
	}
	return Marker{
		ProducerID: b.ProducerID(), Epoch: b.ProducerEpoch(), Commit: b[markerKeyAt+3] != 0,
		CoordinatorEpoch: b.int32At(markerValueAt + 2), Number: uint64(b.int64At(markerValueAt + 6)), First: b.int64At(markerValueAt + 14),
	}, true
}
