package load

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These are the first versions of the second transaction protocol (KIP-890), in which a produce
// joins its partitions to the transaction, and each EndTxn raises the epoch.
const (
	transactionVersion          = 2
	transactionalProduceVersion = 12
	endTxnVersion               = 5
)

const (
	noTags = 0
	// compactPartitionBytes is the most that surrounds a batch: its partition, its size and tags.
	compactPartitionBytes = 4 + binary.MaxVarintLen32 + 1
)

func appendCompactLength(dst []byte, n int) []byte { return kbin.AppendCompactArrayLen(dst, n) }

func appendCompactPartition(dst []byte, partition int32, batchBytes int) []byte {
	return appendCompactLength(kbin.AppendInt32(dst, partition), batchBytes)
}

// transactionalHeader starts a request whose first field is the transactional id.
func transactionalHeader(key kmsg.Key, version int16, id string) []byte {
	return kbin.AppendCompactString(append(appendRequestHeader(nil, key, version), noTags), id)
}

// transactionalPrefix is a Produce request up to the number of its partitions.
func transactionalPrefix(id, topic string, timeoutMillis int32) []byte {
	dst := transactionalHeader(kmsg.Produce, transactionalProduceVersion, id)
	dst = kbin.AppendInt16(dst, -1) // acks
	dst = kbin.AppendInt32(dst, timeoutMillis)
	return kbin.AppendCompactString(appendCompactLength(dst, 1), topic)
}

func endTxnPrefix(id string) []byte { return transactionalHeader(kmsg.EndTxn, endTxnVersion, id) }

func appendEndTxn(prefix []byte, who identity, commit bool) []byte {
	return append(kbin.AppendBool(kbin.AppendInt16(kbin.AppendInt64(prefix, who.id), who.epoch), commit), noTags)
}

func skipTags(r *kbin.Reader) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// parseTransactionalReply takes a Produce reply for so many partitions, and appends to dst those
// that answered CONCURRENT_TRANSACTIONS. It fails unless the others took their batches.
func parseTransactionalReply(dst []int32, body []byte, partitions int) ([]int32, error) {
	r := kbin.Reader{Src: body}
	skipTags(&r) // of the header
	topics := r.CompactArrayLen()
	r.CompactBytes() // name
	if topics != 1 || int(r.CompactArrayLen()) != partitions {
		return nil, errMalformed
	}
	for range partitions {
		switch partition, code := r.Int32(), r.Int16(); {
		case code == kerr.ConcurrentTransactions.Code && partition >= 0:
			dst = append(dst, partition)
		case code != 0:
			return nil, refusal(kmsg.Produce, partition, code)
		}
		r.Span(3 * 8) // base offset, append time, log start offset
		if recordErrors := r.CompactArrayLen(); recordErrors > 0 {
			return nil, errMalformed
		}
		r.CompactNullableBytes() // error message
		skipTags(&r)
	}
	skipTags(&r)
	r.Int32() // throttle time
	skipTags(&r)
	if !r.Ok() || len(r.Src) > 0 {
		return nil, errMalformed
	}
	return dst, nil
}

// parseEndTxnReply returns what the producer is in its next transaction.
func parseEndTxnReply(body []byte) (identity, error) {
	r := kbin.Reader{Src: body}
	skipTags(&r) // of the header
	r.Int32()    // throttle time
	code, next := r.Int16(), identity{r.Int64(), r.Int16()}
	skipTags(&r)
	if !r.Ok() || len(r.Src) > 0 {
		return next, errMalformed
	}
	if code != 0 {
		return next, fmt.Errorf("%s: %w", kmsg.EndTxn.Name(), kerr.ErrorForCode(code))
	}
	return next, nil
}
