package record

import (
	"cmp"
	"errors"

	"github.com/valyala/bytebufferpool"
)

// MaxDecompressedBytes bounds the records of one batch once decompressed. Kafka has no such bound: its
// max.decompressed.message.bytes is for one record and defaults to 2 GiB, which would stall a shard for seconds.
const MaxDecompressedBytes = 64 << 20

const (
	// The scratch grows by scratchGrowth from minScratch, which leads to maxKeptScratch and MaxDecompressedBytes.
	minScratch     = 64 << 10
	scratchGrowth  = 4
	maxKeptScratch = 4 << 20
)

var errTooLarge = errors.New("the records exceed the decompression limit")

// scratch holds one batch's decompressed records. It keeps a buffer of ordinary size for good, because the pool
// discards sizes that it finds rare and would make a mixed load allocate. Larger ones rest in the pool, from
// where the collector takes them once they go unused.
type scratch struct {
	data     []byte // the output so far, in kept or in borrowed
	kept     []byte
	borrowed *bytebufferpool.ByteBuffer
	pool     bytebufferpool.Pool
	// lowered, unless it is 0, takes the place of MaxDecompressedBytes until release.
	lowered int
}

func (s *scratch) limit() int { return cmp.Or(s.lowered, MaxDecompressedBytes) }

// room returns the space after data, having grown it to at least n bytes.
func (s *scratch) room(n int) ([]byte, error) {
	if n > s.limit()-len(s.data) {
		return nil, errTooLarge
	}
	if need := len(s.data) + n; need > cap(s.data) {
		size := minScratch
		for size < need {
			size *= scratchGrowth
		}
		s.data = append(s.emptyBuffer(size), s.data...)
	}
	end := min(cap(s.data), s.limit())
	return s.data[len(s.data):end:end], nil
}

// advance adds to data the n bytes that were written at the start of the room.
func (s *scratch) advance(n int) { s.data = s.data[:len(s.data)+n] }

func (s *scratch) emptyBuffer(size int) []byte {
	if size <= maxKeptScratch {
		s.kept = make([]byte, 0, size)
		return s.kept
	}
	if s.borrowed == nil {
		s.borrowed = s.pool.Get()
	}
	if cap(s.borrowed.B) < size {
		s.borrowed.B = make([]byte, size)
	}
	s.borrowed.B = s.borrowed.B[:cap(s.borrowed.B)] // the pool judges a buffer by its length
	return s.borrowed.B[:0]
}

// release ends the life of data.
func (s *scratch) release() {
	s.data, s.lowered = s.kept, 0
	if s.borrowed != nil {
		s.pool.Put(s.borrowed)
		s.borrowed = nil
	}
}
