// Package wire owns the bytes of request and response headers and of the two hot APIs, Produce and Fetch.
// It runs on shards, keeps no state of its own and allocates nothing once a caller's structs and buffers have grown.
//
// A decoded request borrows its strings and records from the frame, so it is valid only while the frame is.
// Decoding accepts what Kafka accepts: unknown tagged fields and bytes after the last field are ignored, and a
// null is an error wherever the schema does not allow one.
package wire

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// SizeLength is the number of bytes in the size that precedes every frame.
const SizeLength = 4

// The reasons to refuse a request. Kafka's answer to each is to close the connection.
var (
	ErrMalformed          = errors.New("malformed request")
	ErrUnknownAPI         = errors.New("unknown API key")
	ErrUnsupportedVersion = errors.New("unsupported API version")
	ErrTooManyPartitions  = errors.New("too many topics and partitions in one request")
)

// Header is a request's header.
type Header struct {
	Key           int16
	Version       int16
	CorrelationID int32
	ClientID      []byte // borrowed from the frame; nil when null
}

// ParseHeader splits a frame, given without its size, into header and body. Any version of a known API passes,
// because ApiVersions must answer versions that it does not serve.
func ParseHeader(frame []byte) (header Header, body []byte, err error) {
	r := reader{data: frame}
	header = Header{Key: r.int16(), Version: r.int16(), CorrelationID: r.int32()}
	header.ClientID = r.nullableString() // never compact, even in a flexible header
	if r.err == nil && firstFlexibleVersion(header.Key) == unknownAPI {
		return header, nil, ErrUnknownAPI
	}
	r.flexible = header.Flexible()
	r.skipTags()
	return header, r.data, r.err
}

// Flexible reports whether the request and its response use compact lengths and tagged fields.
func (h *Header) Flexible() bool { return isFlexible(h.Key, h.Version) }

// AppendResponseHeader appends room for a frame's size and the header that answers h. Once the body follows,
// SetFrameSize completes the frame.
func AppendResponseHeader(dst []byte, h *Header) []byte {
	// A client reads the ApiVersions response before it knows what the broker speaks, so that header has no tags.
	w := writer{out: dst, flexible: h.Flexible() && h.Key != kmsg.ApiVersions.Int16()}
	w.int32(0)
	w.int32(h.CorrelationID)
	w.noTags()
	return w.out
}

// SetFrameSize fills in the size at the start of frame. It counts spliced bytes that are sent within the frame
// but are not in the slice.
func SetFrameSize(frame []byte, spliced int) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-SizeLength+spliced))
}

const (
	unknownAPI    = math.MaxInt32
	neverFlexible = unknownAPI - 1
)

// firstFlexibleVersions is indexed by API key. Asking kmsg for each request would allocate.
var firstFlexibleVersions = func() (first [kmsg.MaxKey + 1]int32) {
	for key := range first {
		request := kmsg.RequestForKey(int16(key))
		if request == nil {
			first[key] = unknownAPI
			continue
		}
		first[key] = neverFlexible
		for version := request.MaxVersion(); version >= 0; version-- {
			if request.SetVersion(version); request.IsFlexible() {
				first[key] = int32(version)
			}
		}
	}
	return first
}()

func firstFlexibleVersion(key int16) int32 {
	if key < 0 || key > kmsg.MaxKey {
		return unknownAPI
	}
	return firstFlexibleVersions[key]
}

func isFlexible(key, version int16) bool { return int32(version) >= firstFlexibleVersion(key) }
