package simulation

import (
	"encoding/binary"
	"fmt"

	"pandad/tests/harness/raw"
)

// Places in a batch's header. The checker frames batches itself, so that it shares no fault with the broker's parser.
const (
	lengthAt  = 8
	epochAt   = 12
	contentAt = 16 // the broker may change nothing from here on

	nowhere = -1
)

// batch is one record batch that a producer made, and what has become known of its fate.
type batch struct {
	id        int
	partition *partition
	bytes     []byte
	times     []int64 // of each record

	// stream is the sender within which order holds: a producer id, or a plain producer's connection.
	stream string
	// open counts the attempts that were not definitely refused.
	open   int
	floor  int64 // the partition's known end at the first attempt
	offset int64
	epoch  int32
}

func (b *batch) next() int64 { return b.offset + int64(len(b.times)) }

func (b *batch) String() string {
	return fmt.Sprintf("batch %d (%d records, %d bytes, from %s)", b.id, len(b.times), len(b.bytes), b.stream)
}

// encode gives b one record for each of its times. They share filler, and the batch's id is their key.
func (b *batch) encode(from raw.Producer, filler []byte) {
	built := raw.Batch{LeaderEpoch: -1, Producer: from}
	key, share := binary.BigEndian.AppendUint32(nil, uint32(b.id)), len(filler)/len(b.times)
	for i, at := range b.times {
		built.Records = append(built.Records, raw.Record{Offset: int64(i), Timestamp: at, Key: key, Value: filler[i*share:][:share]})
	}
	b.bytes = built.Encode()
}

// cutBatch splits off the first batch of a fetch's records. Kafka lets the last one be cut short.
func cutBatch(records []byte) (first, rest []byte, whole bool) {
	if len(records) < contentAt {
		return nil, nil, false
	}
	size := max(contentAt, epochAt+int(binary.BigEndian.Uint32(records[lengthAt:])))
	if size > len(records) {
		return nil, nil, false
	}
	return records[:size], records[size:], true
}
