package storage

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
	"pandad/storage/record"
)

// A fuzzer cannot guess a checksum, so these targets also put right ones around its bytes.

func FuzzJournalWrite(f *testing.F) {
	f.Add([]byte("body"), []byte("rest"), uint16(9))
	f.Add([]byte{}, make([]byte, recordHeaderSize), uint16(400))
	f.Fuzz(func(t *testing.T, body, rest []byte, flip uint16) {
		write := slices.Concat(make([]byte, writeHeaderSize+recordHeaderSize), body, rest)
		h := writeHeader{length: len(write), salt: 7, at: 8192, durable: 4096}
		rec := recordHeader{kind: recordBatches, key: keyOf(3), sequence: 5, pos: 6, index: 7}
		h.put(write)
		rec.put(write[writeHeaderSize:len(write)-len(rest)], h.recordSeed())
		bit := int(flip) % (8 * (writeHeaderSize + recordHeaderSize))
		write[bit/8] ^= 1 << (bit % 8)

		got, valid, _ := parseWriteHeader(write, h.salt)
		var w parsedWrite
		w.parse(write, &got)
		if !valid || got != h || len(w.records) == 0 || w.records[0].recordHeader != rec || !bytes.Equal(w.records[0].body, body) {
			t.Fatalf("with bit %d flipped, got %+v and %+v", bit, got, w)
		}
		if _, valid, _ := parseWriteHeader(write, ^h.salt); valid {
			t.Fatal("another journal's write passed")
		}
		if raw, valid, _ := parseWriteHeader(rest, h.salt); valid {
			w.parse(rest, &raw)
		}
	})
}

func FuzzJournalRecord(f *testing.F) {
	f.Add(make([]byte, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < recordHeaderSize-4 {
			return
		}
		h := writeHeader{length: writeHeaderSize + 4 + len(data)}
		sum := record.Checksum(h.recordSeed(), data[:recordHeaderSize-4])
		write := append(binary.BigEndian.AppendUint32(make([]byte, writeHeaderSize), sum), data...)
		var w parsedWrite
		w.parse(write, &h)
		end := writeHeaderSize
		for _, rec := range w.records {
			end += recordHeaderSize + len(rec.body)
		}
		if w.unreadable != end && (w.unreadable >= 0 || end != len(write)) {
			t.Fatalf("the records end at %d of %d, and %d is unreadable", end, len(write), w.unreadable)
		}
	})
}

func FuzzExtent(f *testing.F) {
	for _, rec := range goldenRecords(f) {
		if rec.kind == recordExtent {
			f.Add(rec.body, rec.pos)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, pos int64) {
		e, ok := parseExtent(&journalRecord{pos: pos, body: body})
		if ok && e.end-e.start < 1<<20 && e.matches(make([]byte, e.end-e.start), int(pos-e.start)) {
			t.Fatal("blocks that were never written match an extent")
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(goldenPayload(f, keyOf(0).checkpointPath()))
	f.Add(appendSnapshotHeader(nil, keyOf(0), 0, 0, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := decodeSnapshot(data)
		if err != nil {
			return
		}
		for _, seg := range s.segments {
			encoded := seg.appendTo(nil)
			if again, ok := readSegment(&kbin.Reader{Src: encoded}); !ok || !bytes.Equal(again.appendTo(nil), encoded) {
				t.Fatalf("%+v does not survive encoding", seg)
			}
		}
	})
}

func FuzzIndex(f *testing.F) {
	file := keyOf(0).indexPath(segmentName{})
	f.Add(goldenFile(f, file), uint16(3))
	f.Fuzz(func(t *testing.T, data []byte, count uint16) {
		if marks, damage := decodeIndex(file, data, int(count)); damage == nil && len(marks) != int(count) {
			t.Fatalf("got %d of %d marks", len(marks), count)
		}
		var marks []mark
		for r := (kbin.Reader{Src: data}); len(r.Src) >= markSize; {
			marks = append(marks, readMark(&r))
		}
		if got, damage := decodeIndex(file, encodeIndex(file, 0, marks), len(marks)); damage != nil || !slices.Equal(got, marks) {
			t.Fatalf("marks do not survive encoding: %v", damage)
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add(goldenPayload(f, manifestPath))
	f.Fuzz(func(t *testing.T, data []byte) {
		if generations, ok := decodeManifest(data); ok {
			if again, ok := decodeManifest(encodeManifest(generations)); !ok || !reflect.DeepEqual(again, generations) {
				t.Fatalf("%v became %v", generations, again)
			}
		}
	})
}

func FuzzCheckedFile(f *testing.F) {
	f.Add(encodeChecked("a", []byte("payload")), uint(70))
	f.Fuzz(func(t *testing.T, data []byte, flip uint) {
		if payload, ok := decodeChecked("a", data); ok && !bytes.HasPrefix(data, encodeChecked("a", payload)) {
			t.Fatal("a file passed that was never written")
		}
		file := encodeChecked("a", data)
		if payload, ok := decodeChecked("a", file); !ok || !bytes.Equal(payload, data) {
			t.Fatal("a payload does not survive encoding")
		}
		if _, ok := decodeChecked("b", file); ok {
			t.Fatal("a file passed under another name")
		}
		file[flip/8%uint(len(file))] ^= 1 << (flip % 8)
		if _, ok := decodeChecked("a", file); ok {
			t.Fatal("a flipped bit passed")
		}
	})
}

func FuzzSegmentSpans(f *testing.F) {
	var m model
	from := mark{maxTime: NoTime}
	to := from.after(m.next(10)).after(m.next(200)).after(m.next(0))
	written := []byte(slices.Concat(m.sent...))
	f.Add(written)
	f.Add(written[:100])
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newRig(t, 1, 0)
		r.process = r.disk.Start(1)
		var reason string
		r.run(func(f *reactor.Flow) { _, reason = verifySpans(f, data, from, to) })
		if (reason == "") != bytes.Equal(data, written) {
			t.Fatalf("the verdict is %q", reason)
		}
	})
}
