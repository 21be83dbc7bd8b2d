package harness

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// Protocol is a version of the transaction protocol. Version 2 (KIP-890) adds partitions without a request of its own,
// and raises the epoch with each transaction.
type Protocol int

// The versions.
const (
	Version1 Protocol = iota + 1
	Version2
)

// Pick returns the value for p.
func (p Protocol) Pick[T any](version1, version2 T) T {
	if p == Version1 {
		return version1
	}
	return version2
}

// Mode is a way to run transactions.
type Mode struct {
	Protocol
	// Deferred is transaction.flush=commit.
	Deferred bool
}

// Modes are all four.
var Modes = []Mode{{Version1, false}, {Version2, false}, {Version1, true}, {Version2, true}}

// Flush returns the setting of a topic, or the property of a broker.
func (m Mode) Flush() string {
	if m.Deferred {
		return "transaction.flush=commit"
	}
	return "transaction.flush=produce"
}

func (m Mode) String() string { return fmt.Sprintf("v%d,%s", m.Protocol, m.Flush()) }

// Sender takes a request to the broker that serves it.
type Sender func(kmsg.Request) kmsg.Response

// Ask is a Sender. It retries only for Kafka, which refuses requests while it writes markers or loads a coordinator.
func (c *Client) Ask(req kmsg.Request) (resp kmsg.Response) {
	c.t.Helper()
	Eventually(c.t, "Kafka has time for "+kmsg.NameForKey(req.Key()), func() bool {
		resp = c.Call[kmsg.Response](req)
		return !OnKafka() || !HasError(resp, kerr.ConcurrentTransactions, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator)
	})
	return resp
}

// Code returns the first error in the reply to req, or 0.
func (send Sender) Code(req kmsg.Request) int16 { return firstError(send(req)) }

// Transactor is an instance of a transactional producer.
type Transactor struct {
	raw.Transactor
	Protocol
	Send Sender

	t             testing.TB
	timeoutMillis int32
	sequences     map[raw.Partition]int32
}

// NewTransactor starts an instance of a transactional id, which fences the earlier ones.
func NewTransactor(t testing.TB, send Sender, protocol Protocol, name string, timeout time.Duration) *Transactor {
	t.Helper()
	x := &Transactor{Transactor: raw.NewTransactor(name), Protocol: protocol, Send: send, t: t, timeoutMillis: int32(timeout.Milliseconds())}
	check.Code(t, "FindCoordinator", send.Code(x.FindCoordinator(raw.FindCoordinatorVersion)), nil)
	check.Code(t, "InitProducerId", x.TryInit(), nil)
	return x
}

func (x *Transactor) become(id int64, epoch int16) {
	x.ID, x.Epoch, x.sequences = id, epoch, map[raw.Partition]int32{}
}

// TryInit asks for the next epoch, as a client does to recover from an error.
func (x *Transactor) TryInit() int16 {
	x.t.Helper()
	resp := x.Send(x.Init(raw.InitProducerIDVersion, x.timeoutMillis)).(*kmsg.InitProducerIDResponse)
	if resp.ErrorCode == 0 {
		x.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode
}

// Writing returns the produce of the next batch for p.
func (x *Transactor) Writing(p raw.Partition, b raw.Batch) *kmsg.ProduceRequest {
	return x.Produce(x.Pick[int16](11, raw.ProduceVersion), p.With(x.Batch(b, x.sequences[p])))
}

// TryWrite adds p to the transaction, and produces to it.
func (x *Transactor) TryWrite(p raw.Partition, b raw.Batch) (code int16) {
	x.t.Helper()
	if x.Protocol == Version1 {
		code = x.Send.Code(x.AddPartitions(3, p))
	}
	if code == 0 {
		code = x.Send.Code(x.Writing(p, b))
	}
	if code == 0 {
		x.sequences[p] += int32(len(b.Records))
	}
	return code
}

// Write is a TryWrite that must succeed.
func (x *Transactor) Write(p raw.Partition, b raw.Batch) {
	x.t.Helper()
	check.Code(x.t, "transactional produce", x.TryWrite(p, b), nil)
}

// TryStage adds a member's offset to the transaction.
func (x *Transactor) TryStage(m raw.Member, at raw.Position) int16 {
	x.t.Helper()
	if x.Protocol == Version1 {
		if code := x.Send.Code(x.AddOffsets(4, m.Group)); code != 0 {
			return code
		}
	}
	return x.Send.Code(x.CommitOffsets(x.Pick[int16](4, 6), m.Commit(raw.OffsetsVersion, at)))
}

// Stage is a TryStage that must succeed.
func (x *Transactor) Stage(m raw.Member, at raw.Position) {
	x.t.Helper()
	check.Code(x.t, "TxnOffsetCommit", x.TryStage(m, at), nil)
}

// Ending returns the EndTxn of the current transaction.
func (x *Transactor) Ending(commit bool) *kmsg.EndTxnRequest {
	return x.End(x.Pick[int16](4, 5), commit)
}

// TryEnd commits or aborts.
func (x *Transactor) TryEnd(commit bool) int16 {
	x.t.Helper()
	resp := x.Send(x.Ending(commit)).(*kmsg.EndTxnResponse)
	if resp.ErrorCode == 0 && x.Protocol == Version2 {
		x.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode
}

// Finish is a TryEnd that must succeed. It returns when all markers are written.
func (x *Transactor) Finish(commit bool) {
	x.t.Helper()
	check.Code(x.t, "EndTxn", x.TryEnd(commit), nil)
	x.AwaitState("CompleteCommit", "CompleteAbort")
}

// Described returns what the coordinator says of the transactional id.
func (x *Transactor) Described() kmsg.DescribeTransactionsResponseTransactionState {
	x.t.Helper()
	return check.One(x.t, x.Send(x.Describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates)
}

// AwaitState waits until the transactional id is in one of the states.
func (x *Transactor) AwaitState(states ...string) {
	x.t.Helper()
	Eventually(x.t, fmt.Sprint("the transaction is ", states), func() bool { return slices.Contains(states, x.Described().State) })
}
