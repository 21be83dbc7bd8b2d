package record

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestShortCutAgreesWithTheFullParser(t *testing.T) {
	for _, record := range []kmsg.Record{
		{},
		{Key: []byte("key"), Value: []byte{0, 0}},
		{TimestampDelta64: -100, OffsetDelta: 70, Value: make([]byte, 70)},
		{Headers: []kmsg.Header{{Value: []byte{0}}}},
	} {
		data := encodeRecords(record, record)
		for at, original := range data {
			for changed := range 256 {
				data[at] = byte(changed)
				for _, input := range [][]byte{data, data[:len(data)/2], data[:at+1]} {
					var short, full fields
					got, want := short.parse(input, 0), full.parseAny(input, 0)
					if got != want || got != malformed && short != full {
						t.Fatalf("%x: got %d %+v, want %d %+v", input, got, short, want, full)
					}
				}
			}
			data[at] = original
		}
	}
}
