package record

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// expect validates data and demands that code, nil for acceptance, with exactly those records blamed.
func expect(t *testing.T, d *Decoder, data []byte, rules *Rules, code *kerr.Error, blamed ...int32) Batch {
	t.Helper()
	batch, rejection := d.Validate(data, rules)
	if rejection == nil {
		if code != nil || !batch.Intact() {
			t.Fatalf("accepted (intact: %v), want %v", batch.Intact(), code)
		}
		return batch
	}
	var indexes []int32
	for _, r := range rejection.Records {
		indexes = append(indexes, r.Index)
	}
	if rejection.Code != code || batch != nil || !slices.Equal(indexes, blamed) {
		t.Fatalf("got %+v, want %v for records %v", rejection, code, blamed)
	}
	return nil
}

func drawRecords(t *rapid.T) []kmsg.Record {
	blob := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 20), rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat([]byte(rapid.StringN(1, 5, 5).Draw(t, "unit")), rapid.IntRange(0, 9000).Draw(t, "times"))
	}))
	recordHeader := rapid.Custom(func(t *rapid.T) kmsg.Header {
		return kmsg.Header{Key: rapid.String().Draw(t, "key"), Value: blob.Draw(t, "value")}
	})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) kmsg.Record {
		return kmsg.Record{
			TimestampDelta64: rapid.Int64Range(-now, hour).Draw(t, "delta"),
			Key:              blob.Draw(t, "key"),
			Value:            blob.Draw(t, "value"),
			Headers:          rapid.SliceOfN(recordHeader, 0, 3).Draw(t, "headers"),
		}
	}), 1, 80).Draw(t, "records")
}

func TestValidBatchesPassAndAreSearchable(t *testing.T) {
	for _, e := range encodings {
		t.Run(e.name, rapid.MakeCheck(func(t *rapid.T) {
			var d Decoder
			records := drawRecords(t)
			h := e.header(records...)
			h.PartitionLeaderEpoch = rapid.Int32().Draw(t, "epoch")
			batch, rejection := d.Validate(seal(h), defaultRules())
			h.MaxTimestamp = 0
			for _, r := range records {
				h.MaxTimestamp = max(h.MaxTimestamp, now+r.TimestampDelta64)
			}
			if rejection != nil || !bytes.Equal(batch, seal(h)) {
				t.Fatalf("rejected, or changed beyond the max timestamp: %+v", rejection)
			}

			batch.Stamp(1000, 1)
			read := 0
			for got := range d.Records(batch) {
				want := records[read]
				if got.Offset != 1000+int64(read) || got.Timestamp != now+want.TimestampDelta64 || !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
					t.Fatalf("record %d is %+v, want %+v", read, got, want)
				}
				read++
			}
			if read != len(records) {
				t.Fatalf("read %d of %d records", read, len(records))
			}
		}))
	}
}

func TestFramingAndHeaderChecks(t *testing.T) {
	with := func(change func(*kmsg.RecordBatch)) Batch {
		h := plain.header(dated(0, 0)...)
		change(&h)
		return seal(h)
	}
	good := with(func(*kmsg.RecordBatch) {})
	patched := func(b Batch, at int, bytes ...byte) Batch {
		b = slices.Clone(b)
		copy(b[at:], bytes)
		return b
	}
	large := seal(plain.header(dated(0, 0, 0)...))
	for name, c := range map[string]struct {
		data []byte
		code *kerr.Error
	}{
		"exactly the size limit":  {good, nil},
		"a second batch's start":  {slices.Concat(good, good[:30]), nil},
		"idempotent":              {with(func(h *kmsg.RecordBatch) { h.ProducerID, h.FirstSequence = 0, 0 }), nil},
		"null":                    {nil, kerr.InvalidRecord},
		"cut short":               {good[:len(good)-1], kerr.InvalidRecord},
		"two batches":             {slices.Concat(good, good), kerr.InvalidRecord},
		"zeros after the batch":   {slices.Concat(good, make(Batch, 12)), kerr.CorruptMessage},
		"negative length":         {patched(good, lengthAt, 0xff), kerr.CorruptMessage},
		"largest length":          {patched(good, lengthAt, 0x7f, 0xff, 0xff, 0xff), kerr.InvalidRecord},
		"shorter than a header":   {patched(good, lengthAt, 0, 0, 0, 14)[:26], kerr.CorruptMessage},
		"old magic":               {patched(good, magicAt, 1), kerr.InvalidRecord},
		"unknown magic":           {patched(good, magicAt, 3), kerr.CorruptMessage},
		"zstd before the CRC":     {patched(good, flagsAt, byte(Zstd)), kerr.UnsupportedCompressionType},
		"base offset before size": {patched(large, 7, 1), kerr.InvalidRecord},
		"size before the CRC":     {patched(large, crcAt, 0, 0), kerr.MessageTooLarge},
		"CRC before the count":    {patched(good, recordCountAt, 1), kerr.CorruptMessage},
		"unknown codec":           {with(func(h *kmsg.RecordBatch) { h.Attributes = 5 }), kerr.UnsupportedCompressionType},
		"control":                 {with(func(h *kmsg.RecordBatch) { h.Attributes = 0x30 }), kerr.InvalidRecord},
		"no records":              {seal(plain.header()), kerr.InvalidRecord},
		"count against offsets":   {with(func(h *kmsg.RecordBatch) { h.LastOffsetDelta = 2 }), kerr.InvalidRecord},
		"too few records":         {with(func(h *kmsg.RecordBatch) { h.LastOffsetDelta, h.NumRecords = math.MaxInt32-1, math.MaxInt32 }), kerr.InvalidRecord},
		"too many records":        {with(func(h *kmsg.RecordBatch) { h.LastOffsetDelta, h.NumRecords = 0, 1 }), kerr.InvalidRecord},
		"id without a sequence":   {with(func(h *kmsg.RecordBatch) { h.ProducerID = 0 }), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			rules := defaultRules()
			rules.MaxBytes, rules.AllowZstd = len(good), false
			expect(t, new(Decoder), c.data, rules, c.code)
		})
	}
}

func TestMalformedRecords(t *testing.T) {
	// Zigzag: 1 is -1, 2 is 1, 3 is -2. A body is attributes, timestamp, offset, key, value and headers.
	const overlong = "\x80\x80\x80\x80\x80"
	validate := func(t *testing.T, body string, code *kerr.Error) {
		data := append(binary.AppendVarint(nil, int64(len(body))), body...)
		for _, e := range []encoding{plain, rawSnappy} {
			expect(t, new(Decoder), seal(header(e.codec, 1, e.compress(data))), defaultRules(), code)
		}
	}
	validate(t, "\x00\x00\x00\x01\x01\x02\x02k\x01", nil)
	for name, body := range map[string]string{
		"empty":                  "",
		"no header count":        "\x00\x00\x00\x01\x01",
		"a spare byte":           "\x00\x00\x00\x01\x01\x00\x00",
		"key past the end":       "\x00\x00\x00\x7e\x01\x00",
		"value past the end":     "\x00\x00\x00\x01\x04\x00",
		"length below -1":        "\x00\x00\x00\x03\x01\x00",
		"negative header count":  "\x00\x00\x00\x01\x01\x01",
		"missing header":         "\x00\x00\x00\x01\x01\x04\x02k\x01",
		"null header key":        "\x00\x00\x00\x01\x01\x02\x01\x01",
		"header value past end":  "\x00\x00\x00\x01\x01\x02\x02k\x02",
		"six-byte varint":        "\x00\x00" + overlong + "\x00\x01\x01\x00",
		"timestamp over 64 bits": "\x00" + overlong + "\x80\x80\x80\x80\x02\x00\x01\x01\x00",
	} {
		t.Run(name, func(t *testing.T) { validate(t, body, kerr.InvalidRecord) })
	}
}

func TestRecordErrors(t *testing.T) {
	var d Decoder
	rules := defaultRules()
	rules.BeforeMaxMillis = 10
	for _, e := range encodings {
		expect(t, &d, seal(e.header(dated(-10, hour, -now-1)...)), rules, nil) // the last has no timestamp
		expect(t, &d, seal(e.header(dated(-11, 0, hour+1)...)), rules, kerr.InvalidTimestamp, 0, 2)

		records := dated(0, 0, 0)
		records[1].OffsetDelta = 4
		expect(t, &d, seal(e.header(records...)), rules, kerr.InvalidRecord, 1)
		records[2].TimestampDelta64 = -11
		expect(t, &d, seal(e.header(records...)), rules, kerr.InvalidTimestamp, 1, 2)
	}

	_, rejection := d.Validate(seal(plain.header(dated(slices.Repeat([]int64{-11}, 1000)...)...)), rules)
	if rejection == nil || len(rejection.Records) != MaxRecordErrors {
		t.Fatalf("a thousand bad records gave %+v", rejection)
	}
}

func TestLogAppendTime(t *testing.T) {
	var d Decoder
	rules := defaultRules()
	rules.LogAppendTime, rules.Now = true, now+5
	h := gzipped.header(dated(0, 9*hour)...)
	b := expect(t, &d, seal(h), rules, nil)
	if !b.LogAppendTime() || b.MaxTimestamp() != now+5 || b.Codec() != Gzip {
		t.Fatalf("header %x", b[:HeaderSize])
	}
	if got := slices.Collect(d.Records(b)); got[0].Timestamp != now+5 || got[1].Timestamp != now+5 {
		t.Errorf("the records are %+v", got)
	}

	// Kafka refuses a producer's own flag on such a topic, and clears it on any other.
	h.Attributes |= logAppendTimeFlag
	expect(t, &d, seal(h), rules, kerr.InvalidTimestamp, 0, 1)
	if expect(t, &d, seal(h), defaultRules(), nil).LogAppendTime() {
		t.Error("the producer's flag survived")
	}
}

// FuzzValidate seals each input, because the fuzzer would not get past the CRC. It also tries the input bare.
func FuzzValidate(f *testing.F) {
	records := append(dated(0, 5), kmsg.Record{Key: []byte("k"), Headers: []kmsg.Header{{Key: "h"}}})
	for _, e := range encodings {
		f.Add(uint8(e.codec), uint8(len(records)), e.header(records...).Records)
	}
	f.Add(uint8(0), uint8(0), []byte(seal(plain.header(records...))))
	var d Decoder
	f.Fuzz(func(t *testing.T, attributes, count uint8, payload []byte) {
		for _, data := range []Batch{slices.Clone(payload), seal(header(Codec(attributes), int(count), payload))} {
			b, rejection := d.Validate(data, defaultRules())
			if rejection != nil {
				continue
			}
			if !b.Intact() {
				t.Fatal("an accepted batch is not intact")
			}
			readAsConsumer(t, must(d.records(b)), b.RecordCount())
			d.scratch.release()
		}
	})
}

func readAsConsumer(t *testing.T, data []byte, count int32) {
	for i := range count {
		length, n := binary.Varint(data)
		var r kmsg.Record
		if err := r.ReadFrom(data[:n+int(length)]); err != nil || r.OffsetDelta != i {
			t.Fatalf("record %d has offset delta %d: %v", i, r.OffsetDelta, err)
		}
		data = data[n+int(length):]
	}
	if len(data) > 0 {
		t.Fatalf("%d bytes follow the records", len(data))
	}
}
