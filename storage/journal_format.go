package storage

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
	"pandad/storage/record"
)

// A journal is an endless stream of writes, kept in a ring of files. A write starts on a block boundary:
//
//	| CRC32C of the header: 4 | length: 4 | salt: 8 | at: 8 | oldest: 8 | durable: 8 | records | zeros to a block |
//
// at is the write's position in the stream. Recovery needs nothing before oldest. Everything before durable was
// wholly flushed when this write was built, so this write is its witness: a bad checksum there is damage,
// and one at or after the highest durable is a torn write that nobody was told about.
const writeHeaderSize = 40

type writeHeader struct {
	length              int
	salt                uint64
	at, oldest, durable int64
}

// A record is one log's part of a write. Its header's checksum starts from the salt and the write's position,
// so bytes left from an earlier lap of the ring never pass.
//
//	| CRC32C of the header: 4 | CRC32C of the body: 4 | body length: 4 | kind: 1 | flags: 1 | trail: 2 |
//	| topic id: 16 | partition: 4 | incarnation: 4 | sequence: 8 | pos: 8 | index or revision: 8 | body |
const recordHeaderSize = 64

type recordKind int8

const (
	// recordBatches holds whole batches, which follow index entries and start at pos. There may be none.
	recordBatches recordKind = 1
	// recordExtent stands for batches whose whole blocks went straight to the segment.
	recordExtent recordKind = 2
	// recordSnapshot holds a snapshot, and replaces the log's records up to sequence.
	recordSnapshot recordKind = 3
	// recordNote holds what consensus must remember besides the entries.
	recordNote recordKind = 4
)

// flagNewSegment marks a record whose pos is the start of a new segment.
const flagNewSegment = 1

type recordHeader struct {
	kind       recordKind
	newSegment bool
	key        Key
	sequence   uint64
	pos        int64
	// trail is one more than the entries up to the record's end that were not committed, or 0 if that is not known.
	trail uint16
	// index is the revision in a recordSnapshot.
	index uint64
}

type journalRecord struct {
	recordHeader
	body []byte
	// intact is false if the body's checksum is wrong.
	intact bool
	// offset is the record's position within its write.
	offset int
}

func journalPath(boot uint32, shard, slot int) string {
	return fmt.Sprintf("%s/%d-%d-%d", journalDir, boot, shard, slot)
}

func (h *writeHeader) padded() int64 { return int64(reactor.AlignUp(h.length)) }

func (h *writeHeader) recordSeed() uint32 {
	mixed := (h.salt ^ uint64(h.at)) * 0x9E3779B97F4A7C15
	return uint32(mixed >> 32)
}

// put fills the start of write.
func (h *writeHeader) put(write []byte) {
	dst := kbin.AppendInt32(write[:4], int32(h.length))
	for _, field := range [...]int64{int64(h.salt), h.at, h.oldest, h.durable} {
		dst = kbin.AppendInt64(dst, field)
	}
	binary.BigEndian.PutUint32(write, record.Checksum(0, dst[4:]))
}

// put fills the start of rec, whose body is in place.
func (h *recordHeader) put(rec []byte, seed uint32) {
	body := rec[recordHeaderSize:]
	dst := kbin.AppendUint32(rec[:4], record.Checksum(0, body))
	dst = kbin.AppendInt32(dst, int32(len(body)))
	var flags int8
	if h.newSegment {
		flags = flagNewSegment
	}
	dst = kbin.AppendUint16(kbin.AppendInt8(kbin.AppendInt8(dst, int8(h.kind)), flags), h.trail)
	dst = h.key.appendTo(dst)
	for _, field := range [...]int64{int64(h.sequence), h.pos, int64(h.index)} {
		dst = kbin.AppendInt64(dst, field)
	}
	binary.BigEndian.PutUint32(rec, record.Checksum(seed, dst[4:]))
}

func headerValid(header []byte, seed uint32) bool {
	return binary.BigEndian.Uint32(header) == record.Checksum(seed, header[4:])
}

// checkHeader corrects a single flipped bit in place. Without its header a record could be any log's, and no one
// partition could be taken offline for it. CRC32C keeps valid headers at least six bits apart, so the fix is certain.
func checkHeader(header []byte, seed uint32) (valid, corrected bool) {
	if headerValid(header, seed) {
		return true, false
	}
	for bit := range 8 * len(header) {
		header[bit/8] ^= 1 << (bit % 8)
		if headerValid(header, seed) {
			return true, true
		}
		header[bit/8] ^= 1 << (bit % 8)
	}
	return false, false
}

// parseWriteHeader reads the header at the start of data, if it is one of the journal with this salt.
func parseWriteHeader(data []byte, salt uint64) (h writeHeader, valid, corrected bool) {
	if len(data) < writeHeaderSize || bits.OnesCount64(binary.BigEndian.Uint64(data[8:])^salt) > 1 {
		return h, false, false
	}
	valid, corrected = checkHeader(data[:writeHeaderSize], 0)
	r := kbin.Reader{Src: data[4:]}
	h = writeHeader{length: int(r.Int32()), salt: uint64(r.Int64()), at: r.Int64(), oldest: r.Int64(), durable: r.Int64()}
	sound := h.salt == salt && h.length >= writeHeaderSize && 0 <= h.oldest && h.oldest <= h.durable && h.durable <= h.at
	return h, valid && sound, corrected
}

// parsedWrite is the records of one write.
type parsedWrite struct {
	records []journalRecord
	// corrected and unreadable are the positions within the write of a header that had a bit flipped,
	// and of one that ends the parse. Each is -1 if there is none.
	corrected, unreadable int
}

func (w *parsedWrite) intact() bool {
	for i := range w.records {
		if !w.records[i].intact {
			return false
		}
	}
	return w.unreadable < 0
}

// parse reads the records of write, which starts with h.
func (w *parsedWrite) parse(write []byte, h *writeHeader) {
	*w = parsedWrite{records: w.records[:0], corrected: -1, unreadable: -1}
	write = write[:min(h.length, len(write))]
	for offset := writeHeaderSize; offset < h.length; {
		rest := write[offset:]
		if len(rest) < recordHeaderSize {
			w.unreadable = offset
			return
		}
		valid, corrected := checkHeader(rest[:recordHeaderSize], h.recordSeed())
		r := kbin.Reader{Src: rest[4:]}
		checksum, length, kind, flags, trail := r.Uint32(), r.Int32(), recordKind(r.Int8()), r.Int8(), r.Uint16()
		header := recordHeader{
			kind: kind, newSegment: flags&flagNewSegment != 0, trail: trail, key: readKey(&r),
			sequence: uint64(r.Int64()), pos: r.Int64(), index: uint64(r.Int64()),
		}
		body := r.Span(int(length))
		if !valid || !r.Ok() {
			w.unreadable = offset
			return
		}
		if corrected {
			w.corrected = offset
		}
		w.records = append(w.records, journalRecord{header, body, checksum == record.Checksum(0, body), offset})
		offset += recordHeaderSize + len(body)
	}
}

// extent is the body of a recordExtent. The segment's blocks from start to the last batch's end were written
// with the record. Kafka's CRCs in the headers cover the batches there, and lead covers the bytes before them.
//
//	| segment's base offset: 8 | segment's pos: 8 | start: 8 | lead CRC32C: 4 | count: 4 |
//	| count times: length 4, the batch's first bytes | the bytes after the last whole block |
type extent struct {
	segmentOffset, segmentPos int64
	start                     int64
	lead                      uint32
	headers                   []record.Batch
	remainder                 []byte
	// end is the position after the last batch.
	end int64
}

const (
	extentFixedSize = 32
	extentEntrySize = 4 + record.HeaderSize
)

func parseExtent(rec *journalRecord) (extent, bool) {
	r := kbin.Reader{Src: rec.body}
	e := extent{segmentOffset: r.Int64(), segmentPos: r.Int64(), start: r.Int64(), lead: r.Uint32(), end: rec.pos}
	for count := r.Int32(); count > 0; count-- {
		header := record.Batch(r.Bytes())
		if len(header) < record.HeaderSize || header.Size() < len(header) {
			return e, false
		}
		e.headers = append(e.headers, header)
		e.end += int64(header.Size())
	}
	e.remainder = r.Src
	sound := 0 <= e.segmentPos && e.segmentPos <= e.start && e.start <= rec.pos && rec.pos < reactor.AlignDown(e.end) &&
		(e.segmentPos|e.start)%reactor.BlockSize == 0 && int64(len(e.remainder)) == e.end%reactor.BlockSize
	return e, r.Ok() && sound
}
