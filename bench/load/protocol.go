package load

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These versions have fixed-width fields and allow every codec.
const (
	produceVersion = 7
	fetchVersion   = 11

	metadataVersion        = 8
	offsetCommitVersion    = 7
	joinGroupVersion       = 5
	syncGroupVersion       = 3
	heartbeatVersion       = 3
	describeLogDirsVersion = 1
)

const (
	clientID      = "pandad-bench"
	sizeBytes     = 4 // of a frame's length prefix
	correlationAt = 8
	null          = -1
)

var errMalformed = errors.New("malformed reply")

// appendRequestHeader leaves the size and the correlation id to sealRequest.
func appendRequestHeader(dst []byte, key kmsg.Key, version int16) []byte {
	dst = kbin.AppendInt32(dst, 0)
	dst = kbin.AppendInt16(dst, key.Int16())
	dst = kbin.AppendInt16(dst, version)
	dst = kbin.AppendInt32(dst, 0)
	return kbin.AppendString(dst, clientID)
}

func sealRequest(start []byte, frameBytes int, correlation int32) {
	binary.BigEndian.PutUint32(start, uint32(frameBytes-sizeBytes))
	binary.BigEndian.PutUint32(start[correlationAt:], uint32(correlation))
}

func appendOnlyTopic(dst []byte, topic string, partitions int) []byte {
	dst = kbin.AppendArrayLen(dst, 1)
	dst = kbin.AppendString(dst, topic)
	return kbin.AppendArrayLen(dst, partitions)
}

// producePrefix is a Produce request up to its first partition.
func producePrefix(topic string, partitions int, acks int16, timeoutMillis int32) []byte {
	dst := appendRequestHeader(nil, kmsg.Produce, produceVersion)
	dst = kbin.AppendInt16(dst, null) // transactional id
	dst = kbin.AppendInt16(dst, acks)
	dst = kbin.AppendInt32(dst, timeoutMillis)
	return appendOnlyTopic(dst, topic, partitions)
}

// The Java consumer's defaults, but for its limit of 50 MiB a reply, which
// makes no difference up to 16 partitions.
const (
	fetchWaitMillis     = 500
	fetchPartitionBytes = 1 << 20
	fetchReplyBytes     = 16 << 20
)

// appendFetch asks for partitions from their offsets. It starts the list at
// another one each time, since a full reply leaves out the last.
func appendFetch(dst []byte, correlation int32, topic string, partitions []int32, offsets []int64, committed bool) []byte {
	start := len(dst)
	dst = appendRequestHeader(dst, kmsg.Fetch, fetchVersion)
	dst = kbin.AppendInt32(dst, null) // replica id
	dst = kbin.AppendInt32(dst, fetchWaitMillis)
	dst = kbin.AppendInt32(dst, 1) // min bytes
	dst = kbin.AppendInt32(dst, fetchReplyBytes)
	dst = kbin.AppendBool(dst, committed) // isolation level
	dst = kbin.AppendInt32(dst, 0)        // session id
	dst = kbin.AppendInt32(dst, null)     // session epoch: no session
	dst = appendOnlyTopic(dst, topic, len(partitions))
	first := int(uint32(correlation)) * (fetchReplyBytes / fetchPartitionBytes)
	for i := range partitions {
		partition := partitions[(first+i)%len(partitions)]
		dst = kbin.AppendInt32(dst, partition)
		dst = kbin.AppendInt32(dst, null) // leader epoch
		dst = kbin.AppendInt64(dst, offsets[partition])
		dst = kbin.AppendInt64(dst, null) // log start offset
		dst = kbin.AppendInt32(dst, fetchPartitionBytes)
	}
	dst = kbin.AppendArrayLen(dst, 0) // forgotten topics
	dst = kbin.AppendString(dst, "")  // rack
	sealRequest(dst[start:], len(dst)-start, correlation)
	return dst
}

func refusal(api kmsg.Key, partition int32, code int16) error {
	return fmt.Errorf("%s for partition %d: %w", api.Name(), partition, kerr.ErrorForCode(code))
}

// parseProduceReply succeeds when so many partitions took their batches.
func parseProduceReply(body []byte, partitions int) error {
	r := kbin.Reader{Src: body}
	topics := r.Int32()
	r.Span(int(r.Int16()))
	if topics != 1 || int(r.ArrayLen()) != partitions {
		return errMalformed
	}
	for range partitions {
		if partition, code := r.Int32(), r.Int16(); code != 0 {
			return refusal(kmsg.Produce, partition, code)
		}
		r.Span(3 * 8) // base offset, append time, log start offset
	}
	r.Int32() // throttle time
	if !r.Ok() || len(r.Src) > 0 {
		return errMalformed
	}
	return nil
}

// fetched is one partition's share of a Fetch reply, whose memory it borrows.
type fetched struct {
	partition int32
	records   []byte
	aborted   []byte // pairs of a producer id and a first offset
}

// parseFetchReply appends the partitions that have records to dst. Their
// numbers are below partitions.
func parseFetchReply(dst []fetched, body []byte, partitions int) ([]fetched, error) {
	r := kbin.Reader{Src: body}
	r.Int32() // throttle time
	if code := r.Int16(); code != 0 {
		return nil, fmt.Errorf("%s: %w", kmsg.Fetch.Name(), kerr.ErrorForCode(code))
	}
	r.Int32() // session id
	for range r.ArrayLen() {
		r.Span(int(r.Int16()))
		for range r.ArrayLen() {
			partition, code := r.Int32(), r.Int16()
			if code != 0 {
				return nil, refusal(kmsg.Fetch, partition, code)
			}
			r.Span(3 * 8) // high watermark, last stable offset, log start offset
			aborted := r.Span(2 * 8 * max(0, int(r.Int32())))
			r.Int32() // preferred replica
			records := r.NullableBytes()
			if !r.Ok() || partition < 0 || int(partition) >= partitions {
				return nil, errMalformed
			}
			if len(records) > 0 {
				dst = append(dst, fetched{partition, records, aborted})
			}
		}
	}
	if !r.Ok() || len(r.Src) > 0 {
		return nil, errMalformed
	}
	return dst, nil
}
