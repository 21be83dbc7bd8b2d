package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const writeTxnMarkersVersion = 2

// The steps are those of kafka-transactions.sh.
func TestOperatorAbortsWhatHoldsAPartitionBack(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, other, x := r.newPartition(), r.newPartition(), r.newTransactor(patient)
		x = r.successorOf(x)
		r.Produce(p, batch("before"))
		x.Write(p, batch("stuck"))
		x.Write(other, batch("stuck"))
		r.Produce(p, batch("after"))

		described := r.Call[*kmsg.DescribeProducersResponse](&kmsg.DescribeProducersRequest{
			Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.Topic.Name, Partitions: []int32{p.Index}}},
		})
		holder := check.One(t, described.Topics[0].Partitions[0].ActiveProducers)
		check.Equal(t, "its first offset", holder.CurrentTxnStartOffset, 1)
		listed := r.send(&kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{holder.ProducerID}}).(*kmsg.ListTransactionsResponse)
		check.Equal(t, "its transaction", check.One(t, listed.TransactionStates),
			kmsg.ListTransactionsResponseTransactionState{TransactionalID: x.Name, ProducerID: x.ID, TransactionState: "Ongoing"})
		check.Len(t, x.Described().Topics, 2)

		stuck := raw.Transactor{ID: holder.ProducerID, Epoch: int16(holder.ProducerEpoch)}
		r.expect("an abort in an old epoch", raw.Transactor{ID: stuck.ID, Epoch: stuck.Epoch - 1}.Abort(writeTxnMarkersVersion, p), kerr.InvalidProducerEpoch)
		r.expect("the abort", stuck.Abort(writeTxnMarkersVersion, p), nil)
		r.expectCommitted(p, "before", "after")

		harness.PandadOnly(t) // Kafka would now commit the rest
		check.Code(t, "the producer's commit", x.TryEnd(commit), r.Pick(kerr.ProducerFenced, kerr.InvalidTxnState))
		x.AwaitState("CompleteAbort")
		r.expectCommitted(other)
	})
}

func TestOperatorCannotCommit(t *testing.T) {
	harness.PandadOnly(t)
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		p, x := r.newPartition(), r.newTransactor(patient)
		x.Write(p, batch("half"))
		req := x.Abort(writeTxnMarkersVersion, p)
		req.Markers[0].Committed = true
		r.expect("WriteTxnMarkers", req, kerr.InvalidRequest)
		check.Equal(t, "log", r.log(p), []string{"half"})
	})
}

func TestTransactionMetrics(t *testing.T) {
	harness.PandadOnly(t)
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		await := func(metric, label string, want float64) {
			t.Helper()
			harness.Eventually(t, metric+label+" is right", func() bool { return r.broker.Total("pandad_"+metric, label) == want })
		}
		p, deferred := r.newPartition(), r.newPartition("transaction.flush=commit")
		open := func(x *harness.Transactor, p raw.Partition) *harness.Transactor {
			x.Write(p, batch("value"))
			return x
		}
		lost := open(r.newTransactor(patient), deferred)
		r.crash()
		lost.TryEnd(commit)
		open(r.newTransactor(hasty), p)
		open(r.newTransactor(patient), p).Finish(abort)
		r.successorOf(open(r.newTransactor(patient), p))
		r.expect("an operator's abort", open(r.newTransactor(patient), p).Abort(writeTxnMarkersVersion, p), nil)
		x := open(r.newTransactor(patient), p)
		for _, cause := range []string{"writes_lost", "timeout", "client", "replaced", "operator"} {
			await("transaction_aborts_total", `cause="`+cause+`"`, 1)
		}
		await("open_transactions", "", 1)
		harness.Eventually(t, "the open one has an age", func() bool { return r.broker.Total("pandad_oldest_open_transaction_seconds", "") > 0 })
		await("transaction_commit_seconds_count", "", 0)

		x.Finish(commit)
		await("transaction_commit_seconds_count", "", 1)
		await("open_transactions", "", 0)
		await("oldest_open_transaction_seconds", "", 0)
	})
}
