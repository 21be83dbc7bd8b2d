// Package raw speaks the Kafka protocol at a chosen version, with no retries
// and no negotiation. It needs no process and shares no code with the broker,
// so a mistake in the broker's codecs cannot cancel itself out. Nothing in it
// is safe for concurrent use.
package raw

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxReply keeps a garbled size prefix from exhausting the test's memory.
const maxReply = 256 << 20

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("raw"))

// AppendRequest appends req as a frame, size prefix included.
func AppendRequest(dst []byte, req kmsg.Request, correlationID int32) []byte {
	return formatter.AppendRequest(dst, req, correlationID)
}

// HasReply reports whether a broker answers req.
func HasReply(req kmsg.Request) bool {
	produce, ok := req.(*kmsg.ProduceRequest)
	return !ok || produce.Acks != 0
}

// ReadFrame returns the next frame without its size prefix, in buf if it fits.
func ReadFrame(r io.Reader, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], 4)[:4]
	if _, err := io.ReadFull(r, buf); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(buf))
	if size > maxReply {
		return nil, fmt.Errorf("reply claims %d bytes", size)
	}
	buf = slices.Grow(buf[:0], size)[:size]
	_, err := io.ReadFull(r, buf)
	return buf, err
}

// ParseResponse decodes a frame from ReadFrame as the reply to req. The result
// aliases frame.
func ParseResponse(frame []byte, req kmsg.Request, correlationID int32) (kmsg.Response, error) {
	header := binary.BigEndian.AppendUint32(nil, uint32(correlationID))
	// A client must read this one header before it knows the broker's versions.
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		header = append(header, 0)
	}
	if len(frame) < len(header) {
		return nil, errors.New("reply is shorter than its header")
	}
	got, body := frame[:len(header)], frame[len(header):]
	if !slices.Equal(got, header) {
		return nil, fmt.Errorf("reply header is %x, want %x", got, header)
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(body); err != nil {
		return nil, err
	}
	// kmsg ignores trailing bytes, which stricter clients refuse.
	if size := len(resp.AppendTo(nil)); size != len(body) {
		return nil, fmt.Errorf("reply has %d bytes, but its fields take %d", len(body), size)
	}
	return resp, nil
}
