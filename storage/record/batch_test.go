package record

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func TestAccessorsAgreeWithKmsg(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.SliceOfN(rapid.Byte(), HeaderSize, HeaderSize).Draw(t, "header")
		b := Batch(data)
		b.putInt32(lengthAt, HeaderSize-frameSize)
		var k kmsg.RecordBatch
		check(k.ReadFrom(data))
		got := []any{
			b.BaseOffset(), b.NextOffset(), b.Size(), b.LeaderEpoch(), b.MaxTimestamp(), b.ProducerID(), b.ProducerEpoch(),
			b.BaseSequence(), b.Codec(), b.LogAppendTime(), b.Transactional(), b.Control(),
		}
		want := []any{
			k.FirstOffset, k.FirstOffset + int64(k.LastOffsetDelta) + 1, HeaderSize, k.PartitionLeaderEpoch, k.MaxTimestamp,
			k.ProducerID, k.ProducerEpoch, k.FirstSequence, Codec(k.Attributes & 7), k.Attributes&8 != 0,
			k.Attributes&16 != 0, k.Attributes&32 != 0,
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestLastSequenceWraps(t *testing.T) {
	for base, want := range map[int32]int32{-1: -1, 0: 2, math.MaxInt32 - 2: math.MaxInt32, math.MaxInt32 - 1: 0, math.MaxInt32: 1} {
		h := header(Uncompressed, 3, nil)
		h.FirstSequence = base
		if got := seal(h).LastSequence(); got != want {
			t.Errorf("three records from %d end at %d, want %d", base, got, want)
		}
	}
}

func TestAppendBatchRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 200))
		values := rapid.SliceOfN(value, 1, 80).Draw(t, "values")
		var records []kmsg.Record
		var ours []Record
		for i, v := range values {
			key := value.Draw(t, "key")
			records = append(records, kmsg.Record{Key: key, Value: v})
			ours = append(ours, Record{Offset: int64(i), Timestamp: now, Key: key, Value: v})
		}
		want := plain.header(records...)
		want.PartitionLeaderEpoch = -1

		b := Batch(AppendBatch([]byte("xy"), now, ours...)[2:])
		if !bytes.Equal(b, seal(want)) {
			t.Fatalf("got %x, want %x", b, seal(want))
		}
		if got := slices.Collect(new(Decoder).Records(b)); !reflect.DeepEqual(got, ours) {
			t.Fatalf("read back %v", got)
		}
	})
}

func TestIntactCoversAllButTheStamp(t *testing.T) {
	b := Batch(AppendBatch(nil, now, Record{Value: []byte("a")}, Record{Value: []byte("b")}))
	b.Stamp(40, 7)
	if !b.Intact() || b.NextOffset() != 42 || b.LeaderEpoch() != 7 {
		t.Fatalf("after Stamp: %x", b)
	}
	for at := range b {
		damaged := slices.Clone(b)
		damaged[at] ^= 0x80
		stamped := at < lengthAt || at >= leaderEpochAt && at < magicAt
		if damaged.Intact() != stamped || b[:at].Intact() {
			t.Errorf("a flip or a cut at byte %d is misjudged", at)
		}
	}
	if append(b, 0).Intact() {
		t.Error("a batch with a byte too many is intact")
	}
}

func FuzzNext(f *testing.F) {
	f.Add(AppendBatch(AppendBatch(nil, now, Record{Key: []byte("a")}, Record{}), now, Record{Value: []byte("b")}))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, ok := Next(data)
		if !ok {
			if Batch(data).Intact() {
				t.Fatal("intact, but cannot be framed")
			}
			return
		}
		if len(b) != b.Size() || len(b) < HeaderSize || !bytes.HasPrefix(data, b) {
			t.Fatalf("framed %d bytes of a batch of %d", len(b), b.Size())
		}
		total := 0
		for r := range new(Decoder).Records(b) {
			total += len(r.Key) + len(r.Value)
		}
		if b.Codec() == Uncompressed && total > len(b)-HeaderSize {
			t.Fatalf("%d bytes of values in a batch of %d", total, len(b))
		}
	})
}
