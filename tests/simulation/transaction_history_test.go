package simulation

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

func TestTransactionHistoryCatchesPlantedFaults(t *testing.T) {
	const producerID = 7
	for _, c := range []struct {
		want string
		// The transaction has records at the offsets 0 and 1, and a plain one follows.
		asked        bool
		fate         fate
		served       []int64
		stable       int64
		listed       bool
		groupIsStale bool
	}{
		{asked: true, fate: commits, served: []int64{0, 1}, stable: 3},
		{fate: aborts, served: []int64{0, 1}, stable: 3, listed: true},
		{asked: true, stable: 3, groupIsStale: true},
		{want: "before any commit", served: []int64{0, 1}, stable: 3},
		{want: "but it is aborted", fate: aborts, served: []int64{0, 1}, stable: 3},
		{want: "the aborted list hid", asked: true, fate: commits, served: []int64{0, 1}, stable: 3, listed: true},
		{want: "without its record at 1", asked: true, served: []int64{0}, stable: 3},
		{want: "with the stable offset 2", asked: true, served: []int64{0, 1}, stable: 2},
		{want: "older group offset", asked: true, served: []int64{0, 1}, stable: 3, groupIsStale: true},
	} {
		h := new(history)
		j := &journal{partition: h.topicCreated("journal", [16]byte{1}, 1, true).partitions[0], read: map[int64]*entry{}}
		x := h.begin("application")
		x.commitAsked, x.fate = c.asked, c.fate
		answer := kmsg.FetchResponseTopicPartition{HighWatermark: 3, LastStableOffset: c.stable}
		for offset := range int64(2) {
			e := h.newEntry(x, j, "key", []byte("value"))
			if e.given, e.Offset = offset, offset; slices.Contains(c.served, offset) {
				batch := raw.Batch{BaseOffset: offset, Producer: raw.Producer{ID: producerID}, Records: []raw.Record{e.Record}}
				answer.RecordBatches = append(answer.RecordBatches, encodeTransactional(batch)...)
			}
		}
		answer.RecordBatches = append(answer.RecordBatches, raw.Batch{BaseOffset: 2, Records: []raw.Record{{Offset: 2}}}.Encode()...)
		if c.listed {
			answer.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: producerID}}
		}
		if h.fetchedCommitted(j, 0, &answer, "reader"); c.groupIsStale {
			h.groupOffsetShown(x.owner, nowhere, []*transaction{x}, "reader")
		}
		if (h.err == nil) != (c.want == "") || h.err != nil && !strings.Contains(h.err.Error(), c.want) {
			t.Errorf("got %v, want %q", h.err, c.want)
		}
	}
}
