package record

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Levels are those at which the broker compresses, numbered as in Kafka's settings. Zero is a codec's default.
type Levels struct {
	Gzip, LZ4, Zstd int
}

// FastLZ4 is Kafka's default level for lz4, at which it uses the fast compressor.
const FastLZ4 = 9

// encoder builds one batch at a time. It sets up each codec and level on first use.
// Writes to memory with valid options cannot fail, so their errors are dropped.
type encoder struct {
	output bytes.Buffer
	gzip   [gzip.BestCompression + 1]*gzip.Writer
	lz4    *lz4.Writer
	zstd   [zstd.SpeedBestCompression + 1]*zstd.Encoder
}

// encode returns a batch with b's header, and records under codec. It is valid until the next call,
// and its caller completes the header and updates the CRC.
func (e *encoder) encode(b Batch, records []byte, codec Codec, levels Levels) Batch {
	if e.output.Reset(); e.output.Cap() > maxKeptScratch {
		e.output = bytes.Buffer{}
	}
	e.output.Write(b[:HeaderSize])
	switch codec {
	case Uncompressed:
		e.output.Write(records)
	case Gzip:
		stream(e.gzipWriter(levels.Gzip), records)
	case Snappy:
		e.writeSnappy(records)
	case LZ4:
		stream(e.lz4Writer(levels.LZ4), records)
	case Zstd:
		e.output.Grow(len(records))
		e.output.Write(e.zstdEncoder(levels.Zstd).EncodeAll(records, e.output.AvailableBuffer()))
	}
	encoded := Batch(e.output.Bytes())
	encoded.putInt32(lengthAt, int32(len(encoded)-frameSize))
	encoded[flagsAt] = encoded[flagsAt]&^codecMask | byte(codec)
	return encoded
}

func stream(w io.WriteCloser, data []byte) {
	_, _ = w.Write(data)
	_ = w.Close()
}

func (e *encoder) gzipWriter(level int) *gzip.Writer {
	const usual = 6
	if level < gzip.BestSpeed {
		level = usual
	}
	if e.gzip[level] == nil {
		e.gzip[level], _ = gzip.NewWriterLevel(nil, level)
	}
	e.gzip[level].Reset(&e.output)
	return e.gzip[level]
}

func (e *encoder) lz4Writer(level int) *lz4.Writer {
	effort := lz4.Fast
	if level != 0 && level != FastLZ4 {
		effort = lz4.Level1 << (min(level, 9) - 1)
	}
	if e.lz4 == nil {
		e.lz4 = lz4.NewWriter(nil)
	}
	e.lz4.Reset(&e.output)
	_ = e.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(effort))
	return e.lz4
}

func (e *encoder) zstdEncoder(level int) *zstd.Encoder {
	effort := zstd.SpeedDefault
	if level != 0 {
		effort = zstd.EncoderLevelFromZstd(level)
	}
	if e.zstd[effort] == nil {
		e.zstd[effort], _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(effort), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
	}
	return e.zstd[effort]
}

// writeSnappy uses xerial's framing, which every client reads, with its block size.
func (e *encoder) writeSnappy(records []byte) {
	const version, blockSize = "\x00\x00\x00\x01", 32 << 10
	e.output.WriteString(xerialMagic + version + version)
	for block := range slices.Chunk(records, blockSize) {
		most := xerialLengthSize + snappy.MaxEncodedLen(len(block))
		e.output.Grow(most)
		room := e.output.AvailableBuffer()[:most]
		size := len(snappy.Encode(room[xerialLengthSize:], block))
		binary.BigEndian.PutUint32(room, uint32(size))
		e.output.Write(room[:xerialLengthSize+size])
	}
}
