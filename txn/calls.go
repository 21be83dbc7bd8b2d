package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/replica"
)

// AwaitInit gives a transactional id its next producer, and aborts what the last one left open.
// expected is the caller's own, or NoProducer for a new instance.
func (s *Service) AwaitInit(f *reactor.Flow, id string, timeoutMillis int32, expected Producer) (given Producer, code *kerr.Error) {
	if timeoutMillis <= 0 || time.Duration(timeoutMillis)*time.Millisecond > s.node.Settings.Transactions.MaxTimeout {
		return NoProducer, kerr.InvalidTransactionTimeout
	}
	code = s.await(f, id, func(c *coordinator, k *call) {
		t := c.byID[id]
		switch {
		case (t == nil || t.nearlyExhausted()) && k.spareID < 0:
			k.finish(errNeedsID)
			return
		case (t == nil || t.phase != ongoing) && c.log.DiskFull():
			k.finish(kerr.CoordinatorNotAvailable)
			return
		case t == nil && !c.makeRoom(id):
			c.shard.Log.Warn("refusing a new transactional id: those in use fill their share of memory; raise --memory", zap.Int("bytes", c.bytes))
			c.answer(k, kerr.PolicyViolation)
			return
		case t == nil:
			t = c.add(id, state{producer: Producer{producerIDAt(c.address.Partition, k.spareID), 0}, previous: NoProducer, formerID: -1})
		case t.phase == staged:
			t.park(k)
			return
		case expected == NoProducer || t.is(expected):
			if t.phase == ongoing {
				t.forceAbort(Replaced)
			}
			if expected == NoProducer || t.is(expected) { // a caller that has aborted its own transaction takes the marker's epoch
				t.raiseEpoch()
			}
			t.previous = expected
		case !t.was(expected) || t.phase == ongoing:
			t.answer(k, kerr.ProducerFenced)
			return
		}
		t.renewIfExhausted(k.spareID)
		t.phase, t.timeoutMillis, t.startedAt, given = empty, timeoutMillis, -1, t.producer
		t.change()
		t.answer(k, nil)
	})
	if code != nil {
		return NoProducer, code
	}
	return given, nil
}

// awaitWith runs step on an id that p has had, once its last transaction has an outcome.
func (s *Service) awaitWith(f *reactor.Flow, id string, p Producer, step func(*transaction, *call)) *kerr.Error {
	if id == "" {
		return kerr.InvalidRequest
	}
	return s.await(f, id, func(c *coordinator, k *call) {
		switch t := c.byID[id]; {
		case t == nil:
			c.answer(k, kerr.InvalidProducerIDMapping)
		case t.ending():
			t.park(k)
		case p.ID != t.producer.ID && !t.was(p):
			t.answer(k, kerr.InvalidProducerIDMapping)
		default:
			step(t, k)
		}
	})
}

// AwaitAdd makes partitions part of p's transaction. It returns once they have the markers of the earlier ones: in
// version 1 the epoch stays, so until then a partition would take the next batch for the last transaction's.
func (s *Service) AwaitAdd(f *reactor.Flow, id string, p Producer, partitions []replica.Address) *kerr.Error {
	return s.awaitWith(f, id, p, func(t *transaction, k *call) {
		if !t.is(p) {
			t.answer(k, kerr.ProducerFenced)
		} else if code := t.join(partitions...); code != nil || !slices.ContainsFunc(partitions, func(at replica.Address) bool { return t.owing(at) != nil }) {
			t.answer(k, code)
		} else if t.c.shard.Now() >= k.deadline {
			k.finish(kerr.ConcurrentTransactions)
		} else {
			t.park(k)
		}
	})
}

// AwaitEnd commits or aborts p's transaction. In version 2 of the protocol it returns the producer of the next one.
func (s *Service) AwaitEnd(f *reactor.Flow, id string, p Producer, commit, version2 bool) (next Producer, code *kerr.Error) {
	code = s.awaitWith(f, id, p, func(t *transaction, k *call) {
		if version2 && t.nearlyExhausted() && k.spareID < 0 {
			k.finish(errNeedsID)
			return
		}
		if t.is(p) && (t.phase == ongoing || version2 && !commit) {
			if t.end(commit, version2, k.spareID); t.ending() {
				t.park(k)
				return
			}
		}
		why := t.outcome(p, commit, version2)
		if why == nil && version2 && t.producer.Epoch == lastEpoch {
			t.renewIfExhausted(k.spareID)
			t.change()
		}
		next = t.producer
		t.answer(k, why)
	})
	if code != nil {
		return NoProducer, code
	}
	return next, nil
}

// outcome returns nil if p's transaction has ended as it asks.
func (t *transaction) outcome(p Producer, commit, version2 bool) *kerr.Error {
	ended := t.phase == committed || t.phase == aborted
	switch {
	case !t.is(p) && (!version2 || !ended || !t.was(p)):
		return kerr.ProducerFenced
	case t.phase == aborted && t.cause == Replaced:
		return kerr.ProducerFenced
	case !ended || version2 && t.is(p):
		return kerr.InvalidTxnState
	case commit == (t.phase == committed):
		return nil
	case version2 && commit && t.cause == WritesLost:
		return kerr.TransactionAbortable // so that the client aborts and goes on
	}
	return kerr.InvalidTxnState
}
