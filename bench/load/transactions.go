package load

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// unmeasuredTransactions are each producer's first and its last two, for which the run's limit keeps room.
const unmeasuredTransactions = 3

// transactionCost is what a transaction counts against the run's limit.
func (e *engine) transactionCost() int64 {
	s := &e.scenario
	return int64(s.ProducesPerTransaction) * int64(s.BatchesPerRequest) * int64(max(s.RecordsPerBatch*s.RecordBytes, e.largestBatch))
}

// prepareTransactions connects producers and consumer, and has each producer commit once.
func (e *engine) prepareTransactions() error {
	if err := e.cluster.requireTransactions(e.ctx); err != nil {
		return err
	}
	e.auditor = newAuditor(e.meter)
	for number := range e.scenario.Producers {
		if !e.spend(unmeasuredTransactions * e.transactionCost()) {
			return e.limitTooLow()
		}
		t, err := e.connectTransactor(number)
		if err != nil {
			return err
		}
		e.transactors = append(e.transactors, t)
		e.auditor.add(t)
	}
	if err := e.connectConsumer(1); err != nil {
		return err
	}
	if e.scenario.Consumers > 0 {
		if err := e.startReaders(); err != nil {
			return err
		}
	}
	return e.transactOnce(true)
}

func (e *engine) beginAll(commit bool) error {
	for _, t := range e.transactors {
		if err := t.begin(commit); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) transactOnce(commit bool) error {
	if err := e.beginAll(commit); err != nil {
		return err
	}
	return e.finishTransactions()
}

// transactFor has every producer commit back to back. It leaves their last transactions open.
func (e *engine) transactFor(span time.Duration) error {
	if !e.spend(int64(len(e.transactors)) * e.transactionCost()) {
		return e.limitTooLow()
	}
	e.closedLoop = true
	defer func() { e.closedLoop = false }()
	if err := e.beginAll(true); err != nil {
		return err
	}
	return e.runUntil(e.now()+span, func() bool { return e.exhausted })
}

// finishTransactions returns once all are answered and, by a consumer that is reading, seen.
func (e *engine) finishTransactions() error {
	if err := e.runUntil(never, e.callersAnswered); err != nil || e.readers[0].requests == 0 {
		return err
	}
	for _, t := range e.transactors {
		for len(t.unread) > 0 {
			checked := e.meter.result.Verified
			if err := e.runUntil(e.now()+e.options.Timeout, func() bool { return e.meter.result.Verified != checked }); err != nil {
				return err
			}
			if e.meter.result.Verified == checked {
				return fmt.Errorf("%w: a transaction that producer %d had ended could not be read for %s", ErrVerification, t.number, e.options.Timeout)
			}
		}
	}
	return nil
}

// measureTransactions calls the hooks while no transaction is under way, so that
// what a broker does between them is for the measured transactions, and all of it.
func (e *engine) measureTransactions() error {
	runtime.GC()
	e.enter("warming up")
	if err := e.transactFor(e.scenario.Warmup); err != nil {
		return err
	}
	if err := e.finishTransactions(); err != nil {
		return err
	}
	if err := e.timeWindow(func() error { return e.transactFor(e.scenario.Duration) }); err != nil {
		return err
	}
	e.meter.result.Capped = e.exhausted
	if err := e.finishTransactions(); err != nil {
		return err
	}
	return call(e.options.AfterWindow)
}

// verifyTransactions adds an abort and a commit of each producer, and reads to the end.
// An earlier abort would make the measured fetches search a broker's index of them.
func (e *engine) verifyTransactions() error {
	e.enter("verifying")
	e.meter.result.Verified.Readers, e.meter.result.Verified.ReadBack = 1, e.scenario.Consumers == 0
	if err := e.startReaders(); err != nil {
		return err
	}
	for _, commit := range []bool{false, true} {
		if err := e.transactOnce(commit); err != nil {
			return err
		}
	}
	ends, err := e.topic.endOffsets(e.ctx)
	if err != nil {
		return fmt.Errorf("find the ends of topic %s: %w", e.topic.name, err)
	}
	copy(e.ledger.ends, ends)
	return e.runUntil(never, e.caughtUp)
}

func (c *cluster) requireTransactions(ctx context.Context) error {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = clientID, "1"
	return c.retry(ctx, func(ctx context.Context) error {
		reply, err := request.RequestWith(ctx, c.client)
		if err == nil && !slices.ContainsFunc(reply.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
			return f.Name == "transaction.version" && f.MaxVersionLevel >= transactionVersion
		}) {
			return fmt.Errorf("the scenario needs transaction.version %d, as in Kafka 4.0 and later: %w", transactionVersion, codeName{kerr.UnsupportedVersion})
		}
		return err
	})
}

func (c *cluster) findTransactionCoordinator(ctx context.Context, id string) (addr string, err error) {
	if err := c.retry(ctx, func(ctx context.Context) error {
		found := c.admin.FindTxnCoordinators(ctx, id)
		addr = address(found[id].Host, found[id].Port)
		return found.Error()
	}); err != nil {
		return "", fmt.Errorf("find a transaction coordinator: %w", err)
	}
	return addr, nil
}
