package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Decoder reads and rewrites the records of batches under any codec. It has one user at a time and starts no goroutine.
// Its zero value is ready, and it sets up each codec on first use.
type Decoder struct {
	scratch scratch
	source  bytes.Reader
	probe   [1]byte // a field, because a local would escape through io.Reader
	gzip    *gzip.Reader
	lz4     *lz4.Reader
	zstd    *zstd.Decoder

	encoder encoder
	kept    []byte // by Filter
}

var (
	errUnknownCodec = errors.New("unknown codec")
	errFraming      = errors.New("the compressed stream is cut short or badly framed")
	errLZ4Linked    = errors.New("lz4 blocks must be independent")
)

// Lend has the next batch decompressed into room, if it fits.
func (d *Decoder) Lend(room []byte) { d.scratch.data = room[:0] }

// records returns the uncompressed records of b, which are valid until the scratch is released.
func (d *Decoder) records(b Batch) ([]byte, error) {
	src := b[HeaderSize:]
	var err error
	switch b.Codec() {
	case Uncompressed:
		return src, nil
	case Gzip:
		err = d.decodeGzip(src)
	case Snappy:
		err = d.decodeSnappy(src)
	case LZ4:
		err = d.decodeLZ4(src)
	case Zstd:
		err = d.decodeZstd(src)
	default:
		err = errUnknownCodec
	}
	d.source.Reset(nil) // the batch is only borrowed
	return d.scratch.data, err
}

// drain reads a stream to its end.
func (d *Decoder) drain(stream io.Reader) error {
	for {
		// A whole lz4 block of the usual size fits, which spares its reader a copy.
		room, err := d.scratch.room(min(minScratch, d.scratch.limit()-len(d.scratch.data)))
		if err != nil {
			return err
		}
		full := len(room) == 0
		if full {
			room = d.probe[:]
		}
		n, err := stream.Read(room)
		if full && n > 0 {
			return errTooLarge
		}
		d.scratch.advance(n)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a stream cut short
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (d *Decoder) decodeGzip(src []byte) error {
	if d.gzip == nil {
		d.gzip = new(gzip.Reader)
	}
	d.source.Reset(src)
	if err := d.gzip.Reset(&d.source); err != nil {
		return err
	}
	return d.drain(d.gzip)
}

// Java clients wrap snappy blocks as the xerial library does: this magic, a version and the oldest compatible
// version, then each block after its length. All three numbers are big-endian int32s. Other clients send one bare block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = len(xerialMagic) + 8
	xerialLengthSize = 4

	// maxSnappyExpansion follows from the densest element, which copies 64 bytes and takes 3.
	maxSnappyExpansion = 22
)

func (d *Decoder) decodeSnappy(src []byte) error {
	if len(src) < xerialHeaderSize || string(src[:len(xerialMagic)]) != xerialMagic {
		return d.decodeSnappyBlock(src)
	}
	if version := int32(binary.BigEndian.Uint32(src[len(xerialMagic):])); version < 1 {
		return errFraming
	}
	for src = src[xerialHeaderSize:]; len(src) > 0; {
		if len(src) < xerialLengthSize {
			return errFraming
		}
		length := binary.BigEndian.Uint32(src)
		if src = src[xerialLengthSize:]; int64(length) > int64(len(src)) {
			return errFraming
		}
		if err := d.decodeSnappyBlock(src[:length]); err != nil {
			return err
		}
		src = src[length:]
	}
	return nil
}

func (d *Decoder) decodeSnappyBlock(block []byte) error {
	claimed, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	if claimed/maxSnappyExpansion > len(block) {
		return errFraming
	}
	room, err := d.scratch.room(claimed)
	if err != nil {
		return err
	}
	// snappy.Decode would also take the S2 extensions, which most consumers cannot read.
	if _, err = snappy.DecodeStrict(room, block); err != nil {
		return err
	}
	d.scratch.advance(claimed)
	return nil
}

func (d *Decoder) decodeLZ4(src []byte) error {
	if err := checkLZ4Frame(src); err != nil {
		return err
	}
	if d.lz4 == nil {
		d.lz4 = lz4.NewReader(nil)
	}
	d.source.Reset(src)
	d.lz4.Reset(&d.source)
	return d.drain(d.lz4)
}

// checkLZ4Frame demands exactly one frame of independent blocks. The library reads more than that, but Java
// consumers do not. The checksums and the rest of the descriptor are left to the library.
func checkLZ4Frame(src []byte) error {
	const (
		frameMagic      = 0x184d2204
		wordSize        = 4 // the magic, a block's length or a checksum
		descriptorSize  = 3
		contentSizeSize = 8

		independentFlag     = 0x20
		blockChecksumFlag   = 0x10
		contentSizeFlag     = 0x08
		contentChecksumFlag = 0x04
		storedBlockFlag     = 1 << 31
	)
	at := int64(wordSize + descriptorSize)
	if int64(len(src)) < at || binary.LittleEndian.Uint32(src) != frameMagic {
		return errFraming
	}
	flags := src[wordSize]
	if flags&independentFlag == 0 {
		return errLZ4Linked
	}
	optional := func(flag byte, size int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	for at += optional(contentSizeFlag, contentSizeSize); at+wordSize <= int64(len(src)); {
		length := binary.LittleEndian.Uint32(src[at:])
		at += wordSize
		if length&^storedBlockFlag == 0 {
			// Java takes an empty stored block for the end mark too, and other readers do not.
			if length == 0 && at+optional(contentChecksumFlag, wordSize) == int64(len(src)) {
				return nil
			}
			break
		}
		at += int64(length&^storedBlockFlag) + optional(blockChecksumFlag, wordSize)
	}
	return errFraming
}

const (
	// maxZstdWindow is the largest window that libzstd reads by default. It costs no memory here.
	maxZstdWindow = 128 << 20
	// maxZstdExpansion follows from the densest block, which repeats one byte to 128 KiB and takes 4.
	maxZstdExpansion = 32 << 10
)

// decodeZstd decodes in one call, starting over in more room when it runs out. The library's stream reader
// would allocate whatever window a frame's header names.
func (d *Decoder) decodeZstd(src []byte) (err error) {
	var header zstd.Header
	if err = header.Decode(src); err != nil {
		return err
	}
	if header.FrameContentSize > uint64(d.scratch.limit()) {
		return errTooLarge
	}
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return err
		}
	}
	for need := 1; (need-1)/maxZstdExpansion < len(src); {
		room, err := d.scratch.room(need)
		if err != nil {
			return err
		}
		out, err := d.zstd.DecodeAll(src, room[:0])
		if err == nil {
			d.scratch.data = out
			return nil
		}
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return err
		}
		need = len(room) + 1
	}
	return errFraming
}
