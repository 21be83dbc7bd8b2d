package wire

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// atVersions checks a property at every version in a range.
func atVersions(t *testing.T, first, last int16, property func(*rapid.T, int16)) {
	for version := first; version <= last; version++ {
		t.Run(fmt.Sprint("v", version), rapid.MakeCheck(func(t *rapid.T) { property(t, version) }))
	}
}

func draw[T any](t *rapid.T) T { return rapid.Make[T]().Draw(t, "value") }

// few returns up to three results of element, nil for none.
func few[T any](t *rapid.T, element func() T) (list []T) {
	for range rapid.IntRange(0, 3).Draw(t, "count") {
		list = append(list, element())
	}
	return list
}

// drawBytes covers null, empty, and lengths whose compact form takes one byte or two.
func drawBytes(t *rapid.T) []byte {
	return rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 9), rapid.Just(make([]byte, 127))).Draw(t, "bytes")
}

func drawError(t *rapid.T) (*kerr.Error, int16) {
	if draw[bool](t) {
		return kerr.CorruptMessage, 2
	}
	return nil, 0
}

func drawTags(t *rapid.T) (tags kmsg.Tags) {
	few(t, func() bool {
		tags.Set(rapid.Uint32Range(10, 300).Draw(t, "tag"), drawBytes(t))
		return true
	})
	return tags
}

func nullableText(b []byte) *string {
	if b == nil {
		return nil
	}
	return new(string(b))
}

func nullableBytes(s *string) []byte {
	if s == nil {
		return nil
	}
	return []byte(*s)
}

func nullIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func topicAt(version int16, name string, id TopicID, partitions int) Topic {
	if version >= 13 {
		return Topic{ID: id, Partitions: partitions}
	}
	return Topic{Name: []byte(name), Partitions: partitions}
}

func nilIfEmpty[E any](s *[]E) {
	if len(*s) == 0 {
		*s = nil
	}
}

func equal(t rapid.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// responseFrame is the frame that kmsg would send.
func responseFrame(correlationID int32, response kmsg.Response) []byte {
	body := binary.BigEndian.AppendUint32(nil, uint32(correlationID))
	if response.IsFlexible() && response.Key() != 18 {
		body = append(body, 0)
	}
	body = response.AppendTo(body)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

type decoder interface {
	Decode(body []byte, version int16) error
}

// refusesEveryCut also leaves q dirty for the decode that follows.
func refusesEveryCut(t *rapid.T, q decoder, body []byte, version int16) {
	for cut := range body {
		equal(t, q.Decode(body[:cut], version), ErrMalformed)
	}
}
