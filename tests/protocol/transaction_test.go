package protocol

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestRepeatedCommitSucceeds(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, x := r.newPartition(), r.newTransactor(patient)
		x.Write(p, batch("once"))
		again, contrary := x.Ending(commit), x.Ending(abort)
		x.Finish(commit)
		for _, interruption := range []func(){r.reconnect, r.crash} {
			interruption()
			resp := r.send(again).(*kmsg.EndTxnResponse)
			check.Code(t, "the repeated commit", resp.ErrorCode, nil)
			check.Equal(t, "its epoch", resp.ProducerEpoch, r.Pick(-1, x.Epoch))
			r.expect("an abort after it", contrary, kerr.InvalidTxnState)
			check.Equal(t, "log", r.log(p), []string{"once", "COMMIT"})
		}
	})
}

func TestCommitOfNothingIsRefused(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		x := r.newTransactor(patient)
		check.Code(t, "commit", x.TryEnd(commit), kerr.InvalidTxnState)
		check.Code(t, "abort", x.TryEnd(abort), r.Pick(kerr.InvalidTxnState, nil))
	})
}

func TestTransactionOutlivesItsConnection(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, x := r.newPartition(), r.newTransactor(patient)
		x.Write(p, batch("saved"))
		r.reconnect()
		x.Finish(commit)
		r.expectCommitted(p, "saved")
	})
}

// Kafka would abort it.
func TestFencedInstanceCannotAbortItsSuccessor(t *testing.T) {
	harness.PandadOnly(t)
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		p, old := r.newPartition(), r.newTransactor(patient)
		successor := r.successorOf(old)
		successor.Write(p, batch("new"))
		check.Code(t, "the old instance's init", old.TryInit(), kerr.ProducerFenced)
		successor.Finish(commit)
		r.expectCommitted(p, "new")
	})
}

func TestNewInstanceTakesOverAnOpenTransaction(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, old, g := r.newPartition(), r.newTransactor(patient), newGroup(t, r.Client)
		old.Write(p, batch("old"))
		successor := r.successorOf(old)
		successor.Write(p, batch("new"))
		successor.Finish(commit)

		check.Code(t, "commit", old.TryEnd(commit), kerr.ProducerFenced)
		check.Code(t, "init", old.TryInit(), kerr.ProducerFenced)
		r.expect("produce", old.Writing(p, batch("late")), kerr.InvalidProducerEpoch)
		r.expect("offsets", old.CommitOffsets(r.Pick[int16](4, 6), raw.Outsider(g.id).Commit(raw.OffsetsVersion, p.At(1))), kerr.InvalidProducerEpoch)
		check.Equal(t, "the group", g.state(), " ")
		check.Equal(t, "log", r.log(p), []string{"old", "ABORT", "new", "COMMIT"})
		r.expectCommitted(p, "new")
	})
}

func TestProduceAfterATimeOut(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, x := r.newPartition(), r.newTransactor(hasty)
		x.Write(p, batch("slow"))
		x.AwaitState("CompleteAbort")
		r.expect("produce", x.Writing(p, batch("late")), kerr.InvalidProducerEpoch)
		r.expectCommitted(p)

		check.Code(t, "init with the old epoch", x.TryInit(), nil)
		x.Write(p, batch("next"))
		x.Finish(commit)
		r.expectCommitted(p, "next")
	})
}

func TestLateWriteLeavesNothingHanging(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, neverAdded, x := r.newPartition(), r.newPartition(), r.newTransactor(patient)
		x.Write(p, batch("aborted"))
		late, stray := x.Writing(p, batch("late")), x.Writing(neverAdded, batch("stray"))
		x.Finish(abort)
		want := r.Pick(kerr.TransactionAbortable, kerr.InvalidProducerEpoch)
		for _, req := range []*kmsg.ProduceRequest{late, stray} {
			r.expect("produce", req, want)
			if r.Protocol == harness.Version1 {
				req.Version = 10
				r.expect("an older client's produce", req, kerr.InvalidTxnState)
			}
		}
		check.Equal(t, "log", r.log(p), []string{"aborted", "ABORT"})
		r.expectCommitted(p)
		check.Equal(t, "the other log", r.log(neverAdded), nil)
	})
}

func TestDelayedEndTxnSparesTheNextTransaction(t *testing.T) {
	inModes(t, modesWhere(func(m harness.Mode) bool { return m.Protocol == harness.Version2 }), func(t *testing.T, r *txnRig) {
		for _, first := range []bool{commit, abort} {
			p, x := r.newPartition(), r.newTransactor(patient)
			x.Write(p, batch("first"))
			delayed := x.Ending(first)
			x.Finish(first)
			x.Write(p, batch("second"))
			r.expect("the delayed EndTxn", delayed, kerr.ProducerFenced)
			check.Equal(t, "state", x.Described().State, "Ongoing")
			x.Write(p, batch("third"))
			x.Finish(!first)
			r.expectCommitted(p, map[bool][]string{commit: {"first"}, abort: {"second", "third"}}[first]...)
		}
	})
}

// On pandad nothing here is retried, so any CONCURRENT_TRANSACTIONS fails it.
func TestBackToBackTransactionsNeverBackOff(t *testing.T) {
	harness.PandadOnly(t)
	eachMode(t, func(t *testing.T, r *txnRig) {
		topic, x, g := r.CreateTopic(2), r.newTransactor(patient), newGroup(t, r.Client)
		var want []string
		const rounds = 60
		for i := range rounds {
			value := fmt.Sprint(i)
			x.Write(topic.Partition(0), batch(value))
			x.Write(topic.Partition(1), batch(value))
			x.Stage(raw.Outsider(g.id), topic.Partition(0).At(int64(i)))
			switch i % 4 {
			case 0:
				x = r.successorOf(x)
			case 1:
				check.Code(t, "abort", x.TryEnd(abort), nil)
			default:
				check.Code(t, "commit", x.TryEnd(commit), nil)
				want = append(want, value)
			}
		}
		x.AwaitState("CompleteCommit")
		r.expectCommitted(topic.Partition(0), want...)
		r.expectCommitted(topic.Partition(1), want...)
		r.expectStableOffset(g.id, topic.Partition(0), rounds-1, nil)
	})
}

// raiseEpoch pipelines new instances on many connections, so that they share flushes.
func (r *txnRig) raiseEpoch(x *harness.Transactor, epoch int16) *harness.Transactor {
	const connections = 128
	var conns []*harness.Client
	for range connections {
		conns = append(conns, r.broker.Dial(r.t))
	}
	for left := int(epoch - x.Epoch - 1); left > 0; left -= connections {
		busy := conns[:min(left, connections)]
		for _, c := range busy {
			c.Send(raw.NewTransactor(x.Name).Init(raw.InitProducerIDVersion, int32(patient.Milliseconds())))
		}
		for _, c := range busy {
			check.Code(r.t, "InitProducerId", c.Receive[*kmsg.InitProducerIDResponse]().ErrorCode, nil)
		}
	}
	x = r.successorOf(x)
	check.Equal(r.t, "epoch", x.Epoch, epoch)
	return x
}

func TestExhaustedEpochGivesANewProducerID(t *testing.T) {
	harness.PandadOnly(t)
	inModes(t, []harness.Mode{{Protocol: harness.Version1}, {Protocol: harness.Version2, Deferred: true}}, func(t *testing.T, r *txnRig) {
		p, x := r.newPartition(), r.raiseEpoch(r.newTransactor(patient), math.MaxInt16-1)
		x.Write(p, batch("last"))
		exhausted, late := x.Transactor, x.Writing(p, batch("late"))
		again := kmsg.Request(x.Ending(commit))
		check.Code(t, "commit", x.TryEnd(commit), nil)
		if r.Protocol == harness.Version1 {
			again = x.Init(raw.InitProducerIDVersion, int32(patient.Milliseconds()))
			check.Code(t, "init", x.TryInit(), nil)
		}
		if x.ID == exhausted.ID || x.Epoch != 0 {
			t.Fatalf("after %+v comes %+v", exhausted, x.Transactor)
		}
		r.crash()
		r.expect("the repeated request", again, nil)
		r.expect("a late produce", late, kerr.InvalidProducerEpoch)
		x.Write(p, batch("first"))
		x.Finish(commit)
		r.expectCommitted(p, "last", "first")
	})
}

func TestLastEpochCanBeFenced(t *testing.T) {
	harness.PandadOnly(t)
	inModes(t, harness.Modes[:1], func(t *testing.T, r *txnRig) {
		p, old := r.newPartition(), r.raiseEpoch(r.newTransactor(patient), math.MaxInt16-1)
		old.Write(p, batch("old"))
		successor := r.successorOf(old)
		check.Equal(t, "epoch", successor.Epoch, 0)
		check.Code(t, "the old instance's init", old.TryInit(), kerr.ProducerFenced)
		successor.Write(p, batch("new"))
		successor.Finish(commit)
		r.expectCommitted(p, "new")
	})
}

func TestIdleTransactionalIDExpires(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		p, busy := r.newPartition(), r.newTransactor(patient)
		busy.Write(p, batch("busy"))
		idle := r.newTransactor(patient)
		idle.Write(p, batch("idle"))
		check.Code(t, "commit", idle.TryEnd(commit), nil)
		harness.Eventually(t, "the id has expired", func() bool { return idle.Described().ErrorCode == kerr.TransactionalIDNotFound.Code })
		check.Code(t, "its next write", idle.TryWrite(p, batch("forgotten")), kerr.InvalidProducerIDMapping)

		r.crash()
		check.Code(t, "after a restart", idle.Described().ErrorCode, kerr.TransactionalIDNotFound)
		check.Equal(t, "the open one", busy.Described().State, "Ongoing")
		busy.Finish(commit)
		if successor := r.successorOf(idle); successor.ID == idle.ID {
			t.Error("the producer id was given out again")
		}
		r.expectCommitted(p, "busy", "idle")
	}, fmt.Sprint("transactional.id.expiration.ms=", hasty.Milliseconds()))
}
