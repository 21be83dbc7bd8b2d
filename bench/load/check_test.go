package load

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pandad/storage/record"
)

func wholeBatch(t *template, from identity, sequence int32, timestamp int64) record.Batch {
	return append(t.appendHeader(nil, from, sequence, timestamp), t.body...)
}

func TestPatchedBatchesAreValid(t *testing.T) {
	var decoder record.Decoder
	rapid.Check(t, func(t *rapid.T) {
		s := Scenario{
			RecordsPerBatch: rapid.IntRange(1, 80).Draw(t, "records"),
			RecordBytes:     rapid.IntRange(1, 300).Draw(t, "bytes"),
			Payload:         rapid.SampledFrom([]string{"random", "json"}).Draw(t, "payload"),
			Compression:     rapid.SampledFrom([]string{"none", "gzip", "snappy", "lz4", "zstd"}).Draw(t, "codec"),
		}
		s.KeyBytes = rapid.IntRange(0, s.RecordBytes).Draw(t, "key")
		template, err := newTemplate(s, 0, rand.NewChaCha8([32]byte{}))
		if err != nil {
			t.Fatal(err)
		}
		from := identity{rapid.Int64Min(0).Draw(t, "id"), rapid.Int16Min(0).Draw(t, "epoch")}
		sequence, timestamp := rapid.Int32Min(0).Draw(t, "sequence"), rapid.Int64Range(0, 1<<50).Draw(t, "time")
		batch, rejection := decoder.Validate(wholeBatch(template, from, sequence, timestamp),
			&record.Rules{MaxBytes: math.MaxInt32, Now: timestamp, AllowZstd: true})
		if rejection != nil {
			t.Fatal(rejection.Message)
		}
		if (identity{batch.ProducerID(), batch.ProducerEpoch()}) != from || batch.BaseSequence() != sequence ||
			batch.MaxTimestamp() != timestamp || recordCount(batch) != int64(s.RecordsPerBatch) ||
			(batch.Codec() == record.Uncompressed) != (s.Compression == "none") {
			t.Fatalf("the header is %x", []byte(batch[:record.HeaderSize]))
		}
	})
}

func TestCheckerCatchesPlantedFaults(t *testing.T) {
	const records = 3
	shape, random := Scenario{RecordsPerBatch: records, RecordBytes: 20}, rand.NewChaCha8([32]byte{})
	template, err := newTemplate(shape, 0, random)
	if err != nil {
		t.Fatal(err)
	}
	type log = []record.Batch
	renumber := func(l log) log {
		for i := range l {
			l[i] = slices.Clone(l[i])
			l[i].Stamp(int64(i*records), 0)
		}
		return l
	}
	faults := []struct {
		name  string
		plant func(log) log
		want  string
	}{
		{"none", func(l log) log { return l }, ""},
		{"loss in the middle", func(l log) log { return renumber(slices.Delete(l, 2, 3)) }, "lost or out of order"},
		{"loss at the end", func(l log) log { return l[:5] }, "9 records acknowledged, but 6 were read"},
		{"skipped offsets", func(l log) log { return slices.Delete(l, 2, 3) }, "offset 9 came where 6 was next"},
		{"stored twice", func(l log) log { return renumber(append(l, l[5])) }, "duplicated"},
		{"served twice", func(l log) log { return slices.Insert(l, 1, l[0]) }, "offset 0 came where 3 was next"},
		{"reordered", func(l log) log { l[0], l[2] = l[2], l[0]; return renumber(l) }, "lost or out of order"},
		{"flipped payload bit", func(l log) log { l[3][len(l[3])-5] ^= 1; return l }, "corrupt"},
		{"flipped header bit", func(l log) log { l[3][baseSequenceAt] ^= 1; return l }, "corrupt"},
		{"stranger", func(l log) log { return renumber(append(l, wholeBatch(template, identity{99, 0}, 0, 0))) }, "not of this run"},
	}
	for kind, producers := range map[string][2]identity{"idempotent": {{7, 0}, {8, 0}}, "acks=1": {{null, 0}, {null, 1}}} {
		for _, fault := range faults {
			t.Run(kind+"/"+fault.name, func(t *testing.T) {
				ledger := newLedger(1)
				sources := []*source{ledger.add(producers[0]), ledger.add(producers[1])}
				var written log
				for i := range 6 {
					from := sources[i%2]
					written = append(written, wholeBatch(template, from.identity, sequenceAfter(from.acknowledged[0]), 0))
					ledger.acknowledge(from, 0, records)
				}
				err := checkAll(newChecker(ledger), fault.plant(renumber(written)))
				if fault.want == "" && err != nil || fault.want != "" && (!errors.Is(err, ErrVerification) || !strings.Contains(err.Error(), fault.want)) {
					t.Fatalf("got %v, want %q", err, fault.want)
				}
			})
		}
	}
}

func checkAll(c *checker, batches []record.Batch) error {
	for _, batch := range batches {
		if _, _, err := c.check(0, batch); err != nil {
			return err
		}
	}
	return c.finish()
}
