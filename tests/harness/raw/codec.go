package raw

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a way to compress a batch's records. Up to Zstd, its value is the
// one in the batch's attributes and its name the one in clients' settings.
type Codec int16

// The codecs. Xerial is snappy in the framing that the Java client writes.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
	Xerial
)

// Codecs lists every Codec.
var Codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd, Xerial}

func (c Codec) String() string {
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd", "xerial"}[c]
}

// Wire returns the codec that a batch's attributes name for c.
func (c Codec) Wire() Codec {
	if c == Xerial {
		return Snappy
	}
	return c
}

// Compress returns data under c.
func (c Codec) Compress(data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch c {
	case None:
		return data
	case Snappy:
		return snappy.Encode(nil, data)
	case Xerial:
		return xerial.Encode(nil, data)
	case Zstd:
		return zstd.EncodeTo(nil, data)
	case Gzip:
		w = gzip.NewWriter(&out)
	case LZ4:
		w = lz4.NewWriter(&out)
	}
	_, err := w.Write(data)
	if err = errors.Join(err, w.Close()); err != nil {
		panic(err) // a write to memory cannot fail
	}
	return out.Bytes()
}

func (c Codec) decompress(data []byte) ([]byte, error) {
	switch c {
	case None:
		return data, nil
	case Snappy:
		return xerial.Decode(data) // reads unframed snappy too
	case Zstd:
		return zstd.DecodeTo(nil, data)
	case LZ4:
		return io.ReadAll(lz4.NewReader(bytes.NewReader(data)))
	case Gzip:
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	default:
		return nil, fmt.Errorf("unknown codec %d", int16(c))
	}
}
