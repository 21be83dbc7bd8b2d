package protocol

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestOnlyRecordsAndMarkersTakeOffsets(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p := r.newPartition()
		check.Equal(t, "end", r.OffsetAt(p, raw.Latest).Offset, 0)
		check.Equal(t, "offset", r.Produce(p, batch("a", "b", "c")), 0)
		if !harness.OnKafka() {
			r.crash()
		}
		check.Equal(t, "offset", r.Produce(p, batch("d", "e", "f")), 3)
		x := r.newTransactor(patient)
		for i, outcome := range []bool{abort, commit} {
			x.Write(p, batch("g", "h", "i", "j"))
			x.Finish(outcome)
			check.Equal(t, "end", r.OffsetAt(p, raw.Latest).Offset, int64(6+5*(i+1)))
		}
		r.expectCommitted(p, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j")
	})
}

func TestReadCommittedStopsAtTheOpenTransaction(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		const maxTimestamp = -3
		for _, first := range []int64{0, 5} {
			p, x, past := r.newPartition(), r.newTransactor(patient), time.Now().UnixMilli()-60_000
			var before []string
			for range first {
				r.Produce(p, raw.NewBatch(past, "before"))
				before = append(before, "before")
			}
			x.Write(p, raw.NewBatch(past+10, "open"))
			r.Produce(p, raw.NewBatch(past+20, "plain"))

			answer := check.One(t, r.Fetch(raw.FetchCommitted(p.At(first))))
			check.Len(t, harness.Batches(t, answer), 0)
			check.Equal(t, "stable offset and high watermark", [2]int64{answer.LastStableOffset, answer.HighWatermark}, [2]int64{first, first + 2})
			check.Len(t, harness.Batches(t, check.One(t, r.Fetch(raw.FetchCommitted(p.At(first+1))))), 0)
			check.Equal(t, "values", harness.CommittedValues(t, r.send, p), before)
			check.Equal(t, "latest", r.committedOffsetAt(p, raw.Latest), first)
			for _, timestamp := range []int64{past + 10, past + 20} {
				check.Equal(t, fmt.Sprint("by time, ", timestamp-past), r.committedOffsetAt(p, timestamp), -1)
			}
			if greatest := r.committedOffsetAt(p, maxTimestamp); greatest >= first {
				t.Errorf("the greatest timestamp is at %d", greatest)
			}

			x.Finish(abort)
			r.expectCommitted(p, append(before, "plain")...)
			check.Equal(t, "by time", r.committedOffsetAt(p, past+20), first+1)
		}
	})
}

func TestCommitWakesAWaitingFetch(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, x, reader := r.newPartition(), r.newTransactor(patient), r.broker.Dial(t)
		fetch := raw.FetchCommitted(p.At(0))
		fetch.MinBytes, fetch.MaxWaitMillis = 1, forever
		reader.Send(fetch)
		x.Write(p, batch("awaited"))
		r.awaitEnd(p, 1)
		x.Finish(commit)
		check.Equal(t, "value", fetchedValues(t, check.One(t, reader.Fetched()))[0], "awaited")
	})
}

func TestOffsetsCommitDuringARebalance(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, x, g := r.newPartition(), r.newTransactor(patient), newGroup(t, r.Client)
		subscription := raw.Subscription([]string{p.Topic.Name})
		first, second := g.lead(g.member(""), subscription, raw.Assignment(p.Topic, 0)), g.member("")
		x.Stage(first, p.At(7))
		g.another(r.broker).sendJoin(&second, subscription)
		g.awaitRebalance(first)
		r.expectStableOffset(g.id, p, -1, kerr.UnstableOffsetCommit)
		check.Equal(t, "without asking for a stable one", g.offsets(p), []int64{-1})
		x.Finish(commit)
		r.expectStableOffset(g.id, p, 7, nil)
		r.crash()
		r.expectStableOffset(g.id, p, 7, nil)
	})
}

func TestAbandonedOffsetsClearAtTheTimeOut(t *testing.T) {
	eachMode(t, func(t *testing.T, r *txnRig) {
		p, g, x := r.newPartition(), newGroup(t, r.Client), r.newTransactor(hasty)
		g.commit(raw.Outsider(g.id), p.At(3))
		x.Stage(raw.Outsider(g.id), p.At(7))
		x.AwaitState("CompleteAbort")
		r.expectStableOffset(g.id, p, 3, nil)
	})
}

var eagerCompaction = []string{"cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0"}

// awaitCleaned waits until a value is gone from the log. Kafka ends a segment only when a batch arrives, so it gets some.
func (r *txnRig) awaitCleaned(p raw.Partition, value string) {
	r.t.Helper()
	harness.Eventually(r.t, value+" is compacted away", func() bool {
		if harness.OnKafka() {
			r.Produce(p, harness.Keyed("filler", ""))
		}
		return !slices.Contains(r.log(p), value)
	})
}

// awaitCleaner returns when what has been written has had its chance to be compacted.
func (r *txnRig) awaitCleaner() {
	r.t.Helper()
	witness := r.newPartition(eagerCompaction...)
	r.Produce(witness, harness.Keyed("k", "superseded", "k", "kept"))
	r.awaitCleaned(witness, "superseded")
}

// committedKeyed leaves out the tombstones.
func (r *txnRig) committedKeyed(p raw.Partition) []string {
	r.t.Helper()
	return append([]string(nil), slices.DeleteFunc(harness.CommittedValues(r.t, r.send, p), func(value string) bool { return value == "" })...)
}

func TestEndOfACompactedLogStaysInReach(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		for _, last := range []struct {
			value   string
			outcome bool
			want    []string
		}{{"last", commit, []string{"last"}}, {"last", abort, []string{"second"}}, {"", commit, nil}} {
			p, x := r.newPartition(eagerCompaction...), r.newTransactor(patient)
			for _, value := range []string{"first", "second"} {
				x.Write(p, harness.Keyed("k", value))
				x.Finish(commit)
			}
			x.Write(p, harness.Keyed("k", last.value))
			x.Finish(last.outcome)
			r.awaitCleaned(p, "first")
			r.awaitCleaned(p, map[bool]string{commit: "second", abort: "last"}[last.outcome])
			if !harness.OnKafka() && last.want == nil {
				harness.Eventually(t, "the log is empty", func() bool { return len(r.log(p)) == 0 })
			}
			check.Equal(t, "values", r.committedKeyed(p), last.want)
		}
	})
}

func TestCompactionKeepsOutcomes(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *txnRig) {
		p, x := r.newPartition(eagerCompaction...), r.newTransactor(patient)
		r.Produce(p, harness.Keyed("k", "superseded"))
		x.Write(p, harness.Keyed("k", "committed"))
		x.Finish(commit)
		r.awaitCleaned(p, "superseded")
		x.Write(p, harness.Keyed("k", "aborted"))
		r.awaitCleaner() // so a segment ends within the transaction
		x.Write(p, harness.Keyed("k", "aborted"))
		x.Finish(abort)
		x.Write(p, harness.Keyed("k", "open"))
		r.Produce(p, harness.Keyed("other", "later"))
		r.awaitCleaner()
		check.Equal(t, "values", r.committedKeyed(p), []string{"committed"})

		r.crash()
		check.Equal(t, "values after a restart", r.committedKeyed(p), []string{"committed"})
		x.Finish(abort)
		r.awaitCleaned(p, "aborted")
		r.awaitCleaned(p, "open")
		r.crash()
		r.expectCommitted(p, "committed", "later")
	})
}

// Kafka would delete the open transaction's records.
func TestRetentionWaitsForAnOpenTransaction(t *testing.T) {
	harness.PandadOnly(t)
	eachMode(t, func(t *testing.T, r *txnRig) {
		brief := []string{"retention.ms=200", "segment.ms=100"}
		p, witness, x := r.newPartition(brief...), r.newPartition(brief...), r.newTransactor(patient)
		r.Produce(p, batch("expires"))
		awaitStart(t, r.Client, p, 1)
		x.Write(p, batch("open"))
		r.Produce(p, batch("behind it"))
		for i := range int64(2) {
			r.Produce(witness, batch("later"))
			awaitStart(t, r.Client, witness, i+1)
		}
		check.Equal(t, "start", r.OffsetAt(p, raw.Earliest).Offset, 1)
		check.Equal(t, "values", fetchedValues(t, check.One(t, r.Fetch(raw.Fetch(raw.FetchVersion, p.At(1))))), []string{"open", "behind it"})
		x.Finish(commit)
		awaitStart(t, r.Client, p, 4)
	})
}
