package protocol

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

// On Kafka the tests of time-outs need a short transaction.abort.timed.out.transaction.cleanup.interval.ms.

const (
	commit, abort = true, false
	// patient outlasts a test.
	patient = 10 * time.Minute
	// hasty ends only when a test waits for it, unless the machine stalls.
	hasty = 2 * time.Second
)

// txnRig is a broker of its own in one mode, and a connection that follows it over restarts.
type txnRig struct {
	*harness.Client
	harness.Mode
	t      *testing.T
	broker *harness.Broker
}

func inModes(t *testing.T, modes []harness.Mode, test func(*testing.T, *txnRig), properties ...string) {
	t.Helper()
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			if t.Parallel(); mode.Deferred || len(properties) > 0 {
				harness.PandadOnly(t)
			}
			small := []string{mode.Flush(), "offsets.topic.num.partitions=4", "transaction.state.log.num.partitions=4"}
			b := harness.Start(t, harness.Options{Shards: 2, Memory: "128MiB", Set: slices.Concat(quickGroups, small, properties)})
			test(t, &txnRig{b.Dial(t), mode, t, b})
		})
	}
}

func eachMode(t *testing.T, test func(*testing.T, *txnRig), properties ...string) {
	t.Helper()
	inModes(t, harness.Modes, test, properties...)
}

// eachProtocol is for what does not depend on transaction.flush.
func eachProtocol(t *testing.T, test func(*testing.T, *txnRig), properties ...string) {
	t.Helper()
	inModes(t, modesWhere(func(m harness.Mode) bool { return !m.Deferred }), test, properties...)
}

func modesWhere(wanted func(harness.Mode) bool) []harness.Mode {
	return slices.DeleteFunc(slices.Clone(harness.Modes), func(m harness.Mode) bool { return !wanted(m) })
}

func (r *txnRig) send(req kmsg.Request) kmsg.Response { return r.Ask(req) }

func (r *txnRig) expect(what string, req kmsg.Request, want *kerr.Error) {
	r.t.Helper()
	check.Code(r.t, what, harness.Sender(r.send).Code(req), want)
}

func (r *txnRig) reconnect() {
	check.NoError(r.t, r.Conn.Close())
	r.Client = r.broker.Dial(r.t)
}

func (r *txnRig) crash() { r.Client = restart(r.t, r.broker, r.broker.Kill) }

func (r *txnRig) newPartition(configs ...string) raw.Partition {
	r.t.Helper()
	return r.CreateTopic(1, configs...).Partition(0)
}

func (r *txnRig) newTransactor(timeout time.Duration) *harness.Transactor {
	r.t.Helper()
	return harness.NewTransactor(r.t, r.send, r.Protocol, "x"+harness.TopicName(), timeout)
}

func (r *txnRig) successorOf(x *harness.Transactor) *harness.Transactor {
	r.t.Helper()
	return harness.NewTransactor(r.t, r.send, r.Protocol, x.Name, patient)
}

func (r *txnRig) committedOffsetAt(p raw.Partition, timestamp int64) int64 {
	r.t.Helper()
	answer := r.Call[*kmsg.ListOffsetsResponse](raw.ListCommitted(p, timestamp)).Topics[0].Partitions[0]
	check.Code(r.t, "list offsets", answer.ErrorCode, nil)
	return answer.Offset
}

// awaitEnd waits for batches that were acknowledged from memory.
func (r *txnRig) awaitEnd(p raw.Partition, end int64) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint("the partition ends at ", end), func() bool { return r.OffsetAt(p, raw.Latest).Offset == end })
}

// expectCommitted checks that no transaction is open in p, and what a read_committed consumer finds there.
func (r *txnRig) expectCommitted(p raw.Partition, want ...string) {
	r.t.Helper()
	check.Equal(r.t, "last stable offset", r.committedOffsetAt(p, raw.Latest), r.OffsetAt(p, raw.Latest).Offset)
	check.Equal(r.t, "committed values", harness.CommittedValues(r.t, r.send, p), want)
}

// log returns all of p's values and markers.
func (r *txnRig) log(p raw.Partition) (entries []string) {
	r.t.Helper()
	for b := range r.Read(p.At(0)) {
		for _, record := range b.Records {
			switch {
			case !b.Control:
				entries = append(entries, string(record.Value))
			case b.Commits():
				entries = append(entries, "COMMIT")
			default:
				entries = append(entries, "ABORT")
			}
		}
	}
	return entries
}

func (r *txnRig) expectStableOffset(group string, p raw.Partition, want int64, err *kerr.Error) {
	r.t.Helper()
	code, answers := raw.FetchedOffsets(r.send(raw.FetchStableOffset(group, p)).(*kmsg.OffsetFetchResponse))
	check.Code(r.t, "OffsetFetch", code, nil)
	check.Code(r.t, "the stable offset", check.One(r.t, answers).ErrorCode, err)
	check.Equal(r.t, "the stable offset", answers[0].Offset, want)
}
