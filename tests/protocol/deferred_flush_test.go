package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// bothKinds returns a partition for each value of transaction.flush.
func (r *txnRig) bothKinds() []raw.Partition {
	r.t.Helper()
	return []raw.Partition{r.newPartition("transaction.flush=produce"), r.newPartition("transaction.flush=commit")}
}

func TestOneTransactionOverBothKindsOfTopic(t *testing.T) {
	harness.PandadOnly(t)
	eachMode(t, func(t *testing.T, r *txnRig) {
		both, x, g := r.bothKinds(), r.newTransactor(patient), newGroup(t, r.Client)
		for i, value := range []string{"aborted", "committed"} {
			for _, p := range both {
				x.Write(p, batch(value))
			}
			x.Stage(raw.Outsider(g.id), both[0].At(int64(i)))
			check.Code(t, "EndTxn", x.TryEnd(value == "committed"), nil)
		}
		r.crash() // perhaps before the markers
		x.AwaitState("CompleteCommit")
		for _, p := range both {
			r.expectCommitted(p, "committed")
		}
		r.expectStableOffset(g.id, both[0], 1, nil)
	})
}

func TestFlushedTransactionCarriesOnAfterACrash(t *testing.T) {
	harness.PandadOnly(t)
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		p, x, g := r.newPartition(), r.newTransactor(patient), newGroup(t, r.Client)
		x.Write(p, batch("before"))
		x.Stage(raw.Outsider(g.id), p.At(7))
		r.crash()
		r.expectStableOffset(g.id, p, -1, kerr.UnstableOffsetCommit)
		check.Equal(t, "last stable offset", r.committedOffsetAt(p, raw.Latest), 0)
		x.Write(p, batch("after"))
		x.Finish(commit)
		r.expectCommitted(p, "before", "after")
		r.expectStableOffset(g.id, p, 7, nil)
	})
}

func TestDeferredTransactionAbortsWholeAfterACrash(t *testing.T) {
	harness.PandadOnly(t)
	eachMode(t, func(t *testing.T, r *txnRig) {
		for _, writesOn := range []bool{false, true} {
			both, x, g := r.bothKinds(), r.newTransactor(patient), newGroup(t, r.Client)
			for _, p := range both {
				x.Write(p, batch("lost"))
			}
			x.Stage(raw.Outsider(g.id), both[0].At(7))
			r.crash()
			if writesOn {
				r.expect("produce", x.Writing(both[1], batch("lost too")), r.Pick(kerr.InvalidProducerEpoch, kerr.TransactionAbortable))
			}
			check.Code(t, "commit", x.TryEnd(commit), r.Pick(kerr.ProducerFenced, kerr.TransactionAbortable))
			x.AwaitState("CompleteAbort")
			r.expectStableOffset(g.id, both[0], -1, nil)

			if r.Protocol == harness.Version1 {
				check.Code(t, "init", x.TryInit(), nil)
			} else {
				check.Code(t, "abort", x.TryEnd(abort), nil)
			}
			for _, p := range both {
				x.Write(p, batch("again"))
			}
			x.Finish(commit)
			for _, p := range both {
				r.expectCommitted(p, "again")
			}
		}
	})
}
