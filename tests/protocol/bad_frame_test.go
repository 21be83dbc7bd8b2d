package protocol

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func int32Bytes(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

func framed(parts ...[]byte) []byte {
	payload := slices.Concat(parts...)
	return append(int32Bytes(len(payload)), payload...)
}

// requestHeader has correlation id 1, a null client id and no tagged fields.
func requestHeader(key kmsg.Key, version int16) []byte {
	return []byte{byte(key >> 8), byte(key), byte(version >> 8), byte(version), 0, 0, 0, 1, 0xff, 0xff}
}

// unframed returns a request without its size prefix.
func unframed(req kmsg.Request) []byte { return raw.AppendRequest(nil, req, 1)[4:] }

func expectClosedBy(t *testing.T, b *harness.Broker, data []byte) {
	t.Helper()
	c := b.Dial(t)
	check.NoError(t, c.Conn.SendBytes(data))
	c.ExpectClosed()
}

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	harness.PandadOnly(t)
	b, bystander := start(t)
	endless := slices.Repeat([]byte{0xff}, 12)
	frames := map[string][]byte{
		"empty":                  framed(),
		"negative size":          int32Bytes(-1),
		"oversized":              int32Bytes(100<<20 + 1),
		"largest size":           int32Bytes(math.MaxInt32),
		"HTTP":                   []byte("GET / HTTP/1.1\r\n\r\n"),
		"half a header":          framed([]byte{0, 3, 0}),
		"client id overruns":     framed(requestHeader(kmsg.Metadata, 1)[:8], []byte{0x7f, 0xff, 'a'}),
		"unknown key":            framed(requestHeader(9999, 0)),
		"negative key":           framed(requestHeader(-1, 0)),
		"array overruns":         framed(requestHeader(kmsg.Metadata, 1), int32Bytes(math.MaxInt32)),
		"endless varint":         framed(requestHeader(kmsg.Metadata, 12), []byte{0}, endless),
		"header tag overruns":    framed(requestHeader(kmsg.Metadata, 12), []byte{1, 0, 0x7f}),
		"produce array overruns": framed(requestHeader(kmsg.Produce, 3), []byte{0xff, 0xff, 0, 1}, int32Bytes(0), int32Bytes(math.MaxInt32)),
		"fetch array overruns":   framed(requestHeader(kmsg.Fetch, 4), make([]byte, 17), int32Bytes(math.MaxInt32)),
	}
	for key, versions := range advertised(bystander.Call[*kmsg.ApiVersionsResponse](apiVersions(3))) {
		if key == kmsg.ApiVersions {
			continue // answers any version
		}
		for _, version := range []int16{max(versions[0], served[key].oldest) - 1, versions[1] + 1} {
			req := key.Request()
			req.SetVersion(version)
			frames[fmt.Sprint(key.Name(), " v", version)] = framed(unframed(req))
		}
	}
	for name, frame := range frames {
		t.Run(name, func(t *testing.T) { expectClosedBy(t, b, frame) })
	}
	expectServed(t, bystander)
}

func TestRequestCutAtAnyByteClosesItsConnection(t *testing.T) {
	harness.PandadOnly(t)
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	for _, req := range []kmsg.Request{
		raw.Produce(3, acksAll, p.With(batch("cut"))),
		raw.Produce(raw.ProduceVersion, acksAll, p.With(batch("cut"))),
		raw.Fetch(4, p.At(0)),
		raw.Fetch(raw.FetchVersion, p.At(0)),
		raw.ListOffsets(raw.ListOffsetsVersion, p, raw.Latest),
		raw.Metadata(raw.MetadataVersion, p.Topic.Name),
		raw.DeleteTopics(raw.DeleteTopicsVersion, raw.Topic{ID: p.Topic.ID}),
		raw.Outsider("g").Commit(raw.OffsetsVersion, p.At(1)),
	} {
		t.Run(fmt.Sprint(kmsg.NameForKey(req.Key()), " v", req.GetVersion()), func(t *testing.T) {
			payload := unframed(req)
			for size := range payload {
				expectClosedBy(t, b, framed(payload[:size]))
			}
		})
	}
	check.Equal(t, "next offset", c.Produce(p, batch("whole")), 0)
}

func TestClientThatLeavesInMidFrameStoresNothing(t *testing.T) {
	harness.PandadOnly(t)
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	frame := framed(unframed(raw.Produce(raw.ProduceVersion, acksAll, p.With(batch(filler(500_000))))))
	for _, size := range []int{2, 4, 100, len(frame) - 1} {
		leaver := b.Dial(t)
		check.NoError(t, leaver.Conn.SendBytes(frame[:size]))
		check.NoError(t, leaver.Conn.Conn.(*net.TCPConn).CloseWrite())
		leaver.ExpectClosed()
	}
	check.Equal(t, "next offset", c.Produce(p, batch("whole")), 0)
}
