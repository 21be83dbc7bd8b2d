package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const commit, abort = true, false

// route offers a request to each broker in turn, until one gives an answer that a client would not retry.
func (c cluster) route(req kmsg.Request) (resp kmsg.Response) {
	c.t.Helper()
	c.awaitOne("a broker serves "+kmsg.NameForKey(req.Key()), func(b *harness.Broker) bool {
		resp = c.ask[kmsg.Response](b, req)
		return !slices.ContainsFunc(harness.ErrorCodes(resp), func(code int16) bool { return kerr.IsRetriable(kerr.ErrorForCode(code)) })
	})
	return resp
}

func (c cluster) newTransactor(protocol harness.Protocol) *harness.Transactor {
	c.t.Helper()
	return harness.NewTransactor(c.t, c.route, protocol, "x"+harness.TopicName(), 10*time.Minute)
}

func (c cluster) coordinatorOf(x *harness.Transactor) *harness.Broker {
	c.t.Helper()
	return c.awaitOne("the transaction has a coordinator", func(b *harness.Broker) bool {
		return c.ask[*kmsg.DescribeTransactionsResponse](b, x.Describe()).TransactionStates[0].ErrorCode == 0
	})
}

func eachMode(t *testing.T, test func(*testing.T, cluster, harness.Mode)) {
	t.Helper()
	begin(t)
	for _, mode := range harness.Modes {
		t.Run(mode.String(), func(t *testing.T) { test(t, start(t), mode) })
	}
}

func TestTransactionIsWholeAfterItsCoordinatorAndLeaderFail(t *testing.T) {
	eachMode(t, func(t *testing.T, c cluster, mode harness.Mode) {
		const group = "readers"
		p, flushed, x := c.create(replicated(1, mode.Flush())).Partition(0), c.create(replicated(1)).Partition(0), c.newTransactor(mode.Protocol)
		c.route(raw.FindCoordinator(raw.FindCoordinatorVersion, group))
		x.Write(p, batch("value"))
		x.Write(flushed, batch("value"))
		for _, victim := range []func() *harness.Broker{func() *harness.Broker { return c.coordinatorOf(x) }, func() *harness.Broker { return c.leader(p) }} {
			b := victim()
			b.Kill()
			c.leader(p)
			b.Start()
			c.awaitHealth()
		}

		values, offset := []string{"value"}, int64(7)
		if staged := x.TryStage(raw.Outsider(group), p.At(offset)); !mode.Deferred {
			check.Code(t, "TxnOffsetCommit", staged, nil)
			x.Finish(commit)
		} else {
			values, offset = nil, -1
			check.Code(t, "commit", x.TryEnd(commit), mode.Pick(kerr.ProducerFenced, kerr.TransactionAbortable))
			x.AwaitState("CompleteAbort")
		}
		for _, p := range []raw.Partition{p, flushed} {
			c.expectCommittedCopies(p, values...)
		}
		_, stable := raw.FetchedOffsets(c.route(raw.FetchStableOffset(group, p)).(*kmsg.OffsetFetchResponse))
		check.Equal(t, "the group's offset", check.One(t, stable).Offset, offset)
	})
}

func TestDeferredTransactionOutlivesItsCoordinator(t *testing.T) {
	c := start(t)
	x := c.newTransactor(harness.Version2)
	c.awaitHealth()
	coordinator := c.coordinatorOf(x)
	p := c.createOn(ids(c.running(coordinator)[0]), "transaction.flush=commit")
	x.Write(p, batch("before"))
	coordinator.Kill()
	x.Write(p, batch("after"))
	x.Finish(commit)
	c.expectCommittedCopies(p, "before", "after")
}

// replicaOf reads from one broker, be it leader or follower.
func (c cluster) replicaOf(b *harness.Broker) harness.Sender {
	return func(req kmsg.Request) (resp kmsg.Response) {
		req.(*kmsg.FetchRequest).Rack = b.Rack
		harness.Eventually(c.t, "broker "+idOf(b)+" serves the partition", func() bool {
			resp = c.ask[kmsg.Response](b, req)
			return !harness.HasError(resp, kerr.NotLeaderForPartition, kerr.OffsetNotAvailable, kerr.LeaderNotAvailable)
		})
		return resp
	}
}

func (c cluster) boundsAt(b *harness.Broker, p raw.Partition) (stable, end int64) {
	answer := c.replicaOf(b)(raw.FetchCommitted(p.At(0))).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	return answer.LastStableOffset, answer.HighWatermark
}

// expectCommittedCopies checks that no transaction stays open on any replica, and what each shows a read_committed consumer.
func (c cluster) expectCommittedCopies(p raw.Partition, want ...string) {
	c.t.Helper()
	_, end := c.boundsAt(c.leader(p), p)
	for _, id := range c.describe(c.leader(p), p).Replicas {
		if b := c.Broker(id); b.Running() {
			harness.Eventually(c.t, "all is stable on broker "+idOf(b), func() bool {
				stable, _ := c.boundsAt(b, p)
				return stable == end
			})
			check.Equal(c.t, "committed values on broker "+idOf(b), harness.CommittedValues(c.t, c.replicaOf(b), p), want)
		}
	}
}

func TestFollowerServesOnlyWhatIsCommitted(t *testing.T) {
	c := start(t)
	p, x := c.create(replicated(1)).Partition(0), c.newTransactor(harness.Version2)
	x.Write(p, batch("committed"))
	x.Finish(commit)
	x.Write(p, batch("aborted"))
	x.Finish(abort)
	x.Write(p, batch("open"))
	c.produce(p, batch("plain"))

	follower := c.follower(p)
	harness.Eventually(t, "the follower has all", func() bool {
		stable, end := c.boundsAt(follower, p)
		return stable == 4 && end == 6
	})
	check.Equal(t, "values", harness.CommittedValues(t, c.replicaOf(follower), p), []string{"committed"})

	waiting, fetch := follower.Dial(t), raw.FetchCommitted(p.At(4))
	fetch.Rack, fetch.MinBytes, fetch.MaxWaitMillis = follower.Rack, 1, 2*int32(raw.Patience.Milliseconds())
	waiting.Send(fetch)
	x.Finish(commit)
	check.Len(t, waiting.Fetched(), 1)
	c.expectCommittedCopies(p, "committed", "open", "plain")
}

func TestStableOffsetNeverFallsWhileLeadershipMoves(t *testing.T) {
	eachMode(t, func(t *testing.T, c cluster, mode harness.Mode) {
		p, x := c.create(replicated(1, mode.Flush())).Partition(0), c.newTransactor(mode.Protocol)
		var committed []string
		watch := c.watchStableOffset(p)
		for round := range 6 {
			value, outcome := fmt.Sprint(round), round%3 != 1
			code, next := x.TryWrite(p, batch(value)), c.follower(p)
			if round%2 == 0 {
				c.elect(p, next)
			}
			if code == 0 {
				code = x.TryEnd(outcome)
			}
			// A deferred transaction may have lost its leader before its marker, and then its producer is told.
			if mode.Deferred && among(code, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.TransactionAbortable) {
				check.Code(t, "init", x.TryInit(), nil)
			} else if check.Code(t, "the transaction", code, nil); outcome {
				committed = append(committed, value)
			}
			c.elect(p, next) // in the other rounds, with the markers on their way
			if seen := harness.CommittedValues(t, c.route, p); len(seen) > len(committed) || !slices.Equal(seen, committed[:len(seen)]) {
				t.Fatalf("a consumer saw %v, but only %v were committed", seen, committed)
			}
		}
		x.AwaitState("Empty", "CompleteCommit", "CompleteAbort")
		check.NoError(t, watch())
		c.expectCommittedCopies(p, committed...)
	})
}

// watchStableOffset asks every broker for it without pause, until stop returns the first fault.
func (c cluster) watchStableOffset(p raw.Partition) (stop func() error) {
	var conns []*raw.Conn
	for _, b := range c.Brokers {
		conns = append(conns, b.Dial(c.t).Conn)
	}
	stopped, fault := make(chan struct{}), make(chan error, 1)
	watch := func() error {
		for i, highest, pace := 0, int64(0), time.Tick(time.Millisecond); ; i++ {
			select {
			case <-stopped:
				return nil
			case <-pace:
			}
			conn := conns[i%len(conns)]
			if err := conn.Send(raw.ListCommitted(p, raw.Latest)); err != nil {
				return err
			}
			resp, err := conn.Receive()
			if err != nil {
				return err
			}
			answer := resp.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
			if answer.ErrorCode == 0 && answer.Offset < highest {
				return fmt.Errorf("the last stable offset fell from %d to %d", highest, answer.Offset)
			}
			highest = max(highest, answer.Offset)
		}
	}
	go func() { fault <- watch() }()
	return func() error {
		close(stopped)
		return <-fault
	}
}
