package wire

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeadersOfEveryAPIAndVersion(t *testing.T) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	for key := range int16(kmsg.MaxKey + 1) {
		request := kmsg.RequestForKey(key)
		if request == nil || key == kmsg.ControlledShutdown.Int16() { // gone from Kafka, and its first header had no client id
			continue
		}
		for version := range request.MaxVersion() + 2 {
			request.SetVersion(version)
			header, body, err := ParseHeader(formatter.AppendRequest(nil, request, 77)[SizeLength:])
			must(t, err)
			equal(t, header, Header{Key: key, Version: version, CorrelationID: 77, ClientID: []byte("client")})
			equal(t, body, request.AppendTo([]byte{}))

			response := request.ResponseKind()
			frame := response.AppendTo(AppendResponseHeader(nil, &header))
			SetFrameSize(frame, 0)
			equal(t, frame, responseFrame(77, response))
		}
	}
}

func TestUnusualHeaders(t *testing.T) {
	const flexibleProduce = "\x00\x00\x00\x09\x00\x00\x00\x01"
	for frame, want := range map[string]error{
		flexibleProduce + "\xff\xff\x01\x05\x02ab":           nil,
		flexibleProduce + "\xff\xff\x01\x05\x03ab":           ErrMalformed,
		flexibleProduce + "\xff\xff\xff\xff\xff\xff\x07":     ErrMalformed,
		flexibleProduce + "\xff\xff\x80\x80\x80\x80\x80\x00": ErrMalformed,
		flexibleProduce + "\x00\x05ab":                       ErrMalformed,
		flexibleProduce:                                      ErrMalformed,
		"\x7f\x00\x00\x00\x00\x00\x00\x01\xff\xff":           ErrUnknownAPI,
		"\xff\xff\x00\x00\x00\x00\x00\x01\xff\xff":           ErrUnknownAPI,
	} {
		_, body, err := ParseHeader([]byte(frame))
		equal(t, []any{frame, err, len(body)}, []any{frame, want, 0})
	}
}

func FuzzParseHeader(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x09\x00\x00\x00\x01\x00\x01c\x01\x05\x02abbody"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		header, body, err := ParseHeader(frame)
		if err == nil && (!bytes.HasSuffix(frame, body) || 10+len(header.ClientID)+len(body) > len(frame)) {
			t.Fatalf("header %+v and body %x", header, body)
		}
	})
}
