package record

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"pandad/tests/harness/raw"
)

func lenientRules() *Rules {
	return &Rules{MaxBytes: 1 << 20, BeforeMaxMillis: hour, AfterMaxMillis: hour, Now: now, AllowZstd: true}
}

// readElsewhere decodes a batch with other code than the broker's.
func readElsewhere(t *rapid.T, b Batch) raw.Batch {
	batches, err := raw.DecodeBatches(b)
	if err != nil || len(batches) != 1 || !b.Intact() {
		t.Fatalf("%x is not one readable batch: %v", b, err)
	}
	return batches[0]
}

func drawBatch(t *rapid.T) raw.Batch {
	b := raw.NewBatch[string](now).Compressed(rapid.SampledFrom(raw.Codecs).Draw(t, "codec")).From(raw.Producer{ID: 7, Epoch: 1, Sequence: 40})
	for i := range rapid.IntRange(1, 12).Draw(t, "records") {
		b.Records = append(b.Records, raw.Record{
			Offset: int64(i), Timestamp: now + rapid.Int64Range(-500, 500).Draw(t, "time"), Key: []byte{byte(i)},
			Value: bytes.Repeat([]byte{'v', byte(i)}, rapid.SampledFrom([]int{1, 50, 20_000}).Draw(t, "size")),
		})
	}
	return b
}

func drawLevels(t *rapid.T) Levels {
	return Levels{rapid.IntRange(-1, 9).Draw(t, "gzip"), rapid.IntRange(0, 17).Draw(t, "lz4"), rapid.IntRange(-5, 5).Draw(t, "zstd")}
}

func TestFilterKeepsWhatItIsToldTo(t *testing.T) {
	var d Decoder
	rapid.Check(t, func(t *rapid.T) {
		b := Batch(drawBatch(t).Encode())
		b.Stamp(100, 3)
		kept := rapid.SliceOfN(rapid.Bool(), 12, 12).Draw(t, "kept")
		want := slices.DeleteFunc(readElsewhere(t, b).Records, func(r raw.Record) bool { return !kept[r.Offset-100] })
		maxTimestamp := int64(absent)
		for _, r := range want {
			maxTimestamp = max(maxTimestamp, r.Timestamp)
		}

		filtered := d.Filter(b, drawLevels(t), func(r Record) bool { return kept[r.Offset-100] })
		if got := readElsewhere(t, filtered).Records; len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
			t.Fatalf("kept %d records that are not the %d chosen", len(got), len(want))
		}
		if filtered.NextOffset() != b.NextOffset() || filtered.LastSequence() != b.LastSequence() || filtered.LeaderEpoch() != 3 ||
			filtered.MaxTimestamp() != maxTimestamp || len(want) > 0 && filtered.Codec() != b.Codec() {
			t.Fatalf("the header %x became %x", b[:HeaderSize], filtered[:HeaderSize])
		}
	})
}

func TestValidateRecompresses(t *testing.T) {
	var d Decoder
	rapid.Check(t, func(t *rapid.T) {
		sent, rules := drawBatch(t).Encode(), lenientRules()
		rules.Recompress, rules.Codec, rules.Levels = true, Codec(rapid.IntRange(0, int(Zstd)).Draw(t, "target")), drawLevels(t)
		stored, rejection := d.Validate(sent, rules)
		if rejection != nil || stored.Codec() != rules.Codec || !reflect.DeepEqual(readElsewhere(t, stored).Records, readElsewhere(t, sent).Records) {
			t.Fatalf("rejected, or changed beyond its codec: %+v", rejection)
		}
		// The broker's own checks of framing are those of the strictest client.
		if _, rejection := new(Decoder).Validate(stored, lenientRules()); rejection != nil {
			t.Fatal(rejection.Message)
		}
	})
}

func TestTopicRulesOnRecords(t *testing.T) {
	large := raw.NewBatch(now, make([]byte, 5000))
	for name, c := range map[string]struct {
		batch raw.Batch
		rule  func(*Rules)
		want  *kerr.Error
	}{
		"no key":                  {large, func(r *Rules) { r.RequireKeys = true }, kerr.InvalidRecord},
		"large once decompressed": {large.Compressed(raw.Gzip), func(r *Rules) { r.MaxRecordBytes = 4000 }, kerr.InvalidRecord},
		"large, never compressed": {large, func(r *Rules) { r.MaxRecordBytes = 4000 }, nil},
		"large once recompressed": {large.Compressed(raw.Gzip), func(r *Rules) { r.MaxBytes, r.Recompress = 4000, true }, kerr.MessageTooLarge},
	} {
		rules := lenientRules()
		c.rule(rules)
		if _, got := new(Decoder).Validate(c.batch.Encode(), rules); (got == nil) != (c.want == nil) || got != nil && got.Code != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
