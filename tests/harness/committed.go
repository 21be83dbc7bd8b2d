package harness

import (
	"iter"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// ReadCommitted yields what a read_committed consumer is shown, from a position up to the last stable offset.
func ReadCommitted(t testing.TB, send Sender, at raw.Position) iter.Seq[raw.Record] {
	return func(yield func(raw.Record) bool) {
		t.Helper()
		for {
			answer := check.One(t, check.One(t, send(raw.FetchCommitted(at)).(*kmsg.FetchResponse).Topics).Partitions)
			before, aborted := at.Offset, answer.AbortedTransactions
			for _, b := range Batches(t, answer) {
				if at.Offset = b.NextOffset; at.Offset > answer.LastStableOffset {
					t.Fatalf("the batch at %d is past the last stable offset, %d", b.BaseOffset, answer.LastStableOffset)
				}
				covers := func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
					return b.Transactional && a.ProducerID == b.Producer.ID && a.FirstOffset < b.NextOffset
				}
				if b.Control && len(b.Records) > 0 && !b.Commits() {
					aborted = slices.DeleteFunc(aborted, covers)
				}
				if b.Control || slices.ContainsFunc(aborted, covers) {
					continue
				}
				for _, r := range b.Records {
					if !yield(r) {
						return
					}
				}
			}
			if at.Offset >= answer.LastStableOffset {
				return
			}
			if at.Offset <= before {
				t.Fatalf("fetch at %d made no progress towards %d", before, answer.LastStableOffset)
			}
		}
	}
}

// CommittedValues returns those of ReadCommitted from offset 0.
func CommittedValues(t testing.TB, send Sender, p raw.Partition) (values []string) {
	t.Helper()
	for r := range ReadCommitted(t, send, p.At(0)) {
		values = append(values, string(r.Value))
	}
	return values
}
