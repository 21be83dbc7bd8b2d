package replica

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/storage/record"
	"pandad/tests/harness/check"
)

func batchAt(offset int64, epoch int32) []byte {
	batch := record.Batch(record.AppendBatch(nil, 1, record.Record{Value: []byte("value")}))
	batch.Stamp(offset, epoch)
	return batch
}

// appendOf returns an append after entry 10 of term 2: the first batch, a leader's blank of term 3, and the others.
func appendOf(batches ...[]byte) []byte {
	e := envelope{kind: pb.MsgApp, term: 3, logTerm: 2, index: 10}
	body := kbin.AppendArrayLen(kbin.AppendInt32(e.appendTo(nil), int32(len(batches)+1)), 1)
	return slices.Concat((&blank{index: 12, term: 3}).appendTo(body), slices.Concat(batches...))
}

func TestAppendGivesEachEntryItsTermAndBatch(t *testing.T) {
	a, err := readArrival(NewID(1, 0), NewID(2, 0), appendOf(batchAt(5, 2), batchAt(6, 3), batchAt(7, 3)))
	check.NoError(t, err)
	var terms []uint64
	for _, e := range a.message.Entries {
		terms = append(terms, e.GetTerm())
	}
	check.Equal(t, "terms", terms, []uint64{2, 3, 3, 3})
	check.Equal(t, "the offset of entry 14", a.batch(14).BaseOffset(), 7)
}

func TestMalformedAppendsAreRefused(t *testing.T) {
	damaged := batchAt(6, 3)
	damaged[len(damaged)-2] ^= 1
	for name, body := range map[string][]byte{
		"a gap":           appendOf(batchAt(5, 2), batchAt(7, 3)),
		"another epoch":   appendOf(batchAt(5, 2), batchAt(6, 2)),
		"a bad checksum":  appendOf(batchAt(5, 2), damaged),
		"trailing bytes":  append(appendOf(batchAt(5, 2)), 0),
		"a local message": (&envelope{kind: pb.MsgProp, term: 1}).appendTo(nil),
	} {
		if _, err := readArrival(NewID(1, 0), NewID(2, 0), body); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestTableMapsIndexesToBatches(t *testing.T) {
	entries := table{{index: 4, term: 1, batches: 3}, {index: 5, term: 2, batches: 3}, {index: 8, term: 3, batches: 5}}
	for index, batches := range map[uint64]uint64{4: 3, 5: 3, 6: 4, 7: 5, 8: 5, 9: 6} {
		check.Equal(t, "batches", entries.batchesThrough(index), batches)
	}
	for batches, index := range map[uint64]uint64{0: 4, 3: 4, 4: 6, 5: 7, 6: 9} {
		check.Equal(t, "index", entries.indexOf(batches), index)
	}
}

func FuzzArrival(f *testing.F) {
	members := Members{Voters: []ID{NewID(1, 0)}, Learners: []ID{NewID(2, 4)}}
	f.Add(appendOf(batchAt(5, 2), batchAt(6, 3)))
	f.Add((&snapshot{members, 3, 9}).appendTo((&envelope{kind: pb.MsgSnap, term: 2, index: 5}).appendTo(nil)))
	f.Add((&Lead{Epoch: 1, InSync: []int32{1, 2}}).appendTo(nil))
	f.Add(members.appendTo([]byte{entrySettle}))
	f.Fuzz(func(t *testing.T, body []byte) {
		if lead, err := ReadLead(append([]byte{KindLead}, body...)); err == nil && len(lead.InSync) > 0 && !bytes.Equal(lead.appendTo(nil)[1:], body) {
			t.Error("a lead changed on its way")
		}
		if members, _, err := (&blank{data: body}).meaning(); err == nil && members != nil && len(members.Voters) == 0 {
			t.Error("a group without voters was accepted")
		}
		a, err := readArrival(NewID(1, 0), NewID(2, 0), body)
		for i := 0; err == nil && i < len(a.message.Entries); i++ {
			if e := a.message.Entries[i]; isBatch(e) && !a.batch(e.GetIndex()).Intact() {
				t.Errorf("entry %d has no batch", i)
			}
		}
	})
}
