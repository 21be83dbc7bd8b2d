package wire

import (
	"encoding/binary"
	"math"
)

// maxTags is Kafka's bound on the tagged fields of one structure.
const maxTags = 10_000

// reader consumes a request. The first failure sticks and empties it, so later reads give zeros and a decoder
// checks err only in its loops and at its end.
type reader struct {
	data     []byte
	flexible bool
	entries  int // topics and partitions announced so far
	err      error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.data = nil
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.fail(ErrMalformed)
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

var zeros TopicID

// fixed is take for a field no longer than a topic id. It always returns n bytes.
func (r *reader) fixed(n int) []byte {
	if taken := r.take(n); taken != nil {
		return taken
	}
	return zeros[:n]
}

func (r *reader) int8() int8   { return int8(r.fixed(1)[0]) }
func (r *reader) int16() int16 { return int16(binary.BigEndian.Uint16(r.fixed(2))) }
func (r *reader) int32() int32 { return int32(binary.BigEndian.Uint32(r.fixed(4))) }
func (r *reader) int64() int64 { return int64(binary.BigEndian.Uint64(r.fixed(8))) }
func (r *reader) id() TopicID  { return TopicID(r.fixed(len(zeros))) }

// uvarint reads a count, length or tag, none of which may exceed an int32.
func (r *reader) uvarint() int {
	value, n := binary.Uvarint(r.data)
	if n <= 0 || n > binary.MaxVarintLen32 || value > math.MaxInt32 {
		r.fail(ErrMalformed)
		return 0
	}
	r.data = r.data[n:]
	return int(value)
}

// length reads the size of an array or of bytes, which is negative for a null.
func (r *reader) length() int {
	if r.flexible {
		return r.uvarint() - 1
	}
	return int(r.int32())
}

func (r *reader) nullable(length int) []byte {
	if length < 0 {
		return nil
	}
	return r.take(length)
}

func (r *reader) nullableBytes() []byte { return r.nullable(r.length()) }

func (r *reader) stringLength() int {
	if !r.flexible {
		return int(r.int16())
	}
	length := r.length()
	if length > math.MaxInt16 {
		r.fail(ErrMalformed)
	}
	return length
}

func (r *reader) string() []byte         { return r.take(r.stringLength()) }
func (r *reader) nullableString() []byte { return r.nullable(r.stringLength()) }

// count reads the length of an array of topics or partitions and charges it to MaxPartitions.
func (r *reader) count() int {
	n := r.length()
	if n < 0 || n > len(r.data) {
		r.fail(ErrMalformed)
		return 0
	}
	if r.entries += n; r.entries > MaxPartitions {
		r.fail(ErrTooManyPartitions)
		return 0
	}
	return n
}

// tagCount reads the number of tagged fields that end a structure.
func (r *reader) tagCount() int {
	if !r.flexible {
		return 0
	}
	n := r.uvarint()
	if n > min(maxTags, len(r.data)) {
		r.fail(ErrMalformed)
		return 0
	}
	return n
}

// tag reads one tagged field.
func (r *reader) tag() (tag int, value []byte) {
	tag = r.uvarint()
	return tag, r.take(r.uvarint())
}

func (r *reader) skipTags() {
	for range r.tagCount() {
		r.tag()
	}
}

// require fails the request unless ok.
func (r *reader) require(ok bool) {
	if !ok {
		r.fail(ErrMalformed)
	}
}
