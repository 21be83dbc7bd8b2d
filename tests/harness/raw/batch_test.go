package raw

import (
	"testing"

	"pandad/tests/harness/check"
)

func TestBatchesSurviveEveryCodec(t *testing.T) {
	for _, codec := range Codecs {
		sent := NewBatch(1000, "one", "two").From(Producer{7, 1, 40})
		sent.Records[1].Timestamp, sent.Records[1].Key = 900, []byte("key")
		data := sent.Compressed(codec).Encode()

		got, err := DecodeBatches(append(data, data[:20]...))
		check.NoError(t, err)
		sent.NextOffset = 2
		check.Equal(t, codec.String(), got, []Batch{sent.Compressed(codec.Wire())})

		data[len(data)-1] ^= 1
		if _, err := DecodeBatches(data); err == nil {
			t.Errorf("%v: a flipped bit went unnoticed", codec)
		}
	}
}
