package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
	"pandad/tests/history"
)

// The bank has a topic for each value of transaction.flush. Its history numbers their partitions through.
var bankTopics = []string{"produce", "commit"}

const branches = 3 // partitions of each

func placeOf(record *kgo.Record) history.Place {
	return history.Place{Partition: record.Partition + branches*int32(max(0, slices.Index(bankTopics, record.Topic))), Offset: record.Offset}
}

func bankRecord(partition int32, key, value []byte) *kgo.Record {
	return &kgo.Record{Topic: bankTopics[partition/branches], Partition: partition % branches, Key: key, Value: value}
}

// bank is the transactional clients of a round.
type bank struct {
	*workload
	books    *history.History
	tellers  []*teller
	auditors []*history.Reader
}

func (w *workload) startBank() *bank {
	b := &bank{workload: w, books: history.New()}
	for _, name := range bankTopics {
		_, err := w.admin.client.CreateTopic(w.t.Context(), branches, nodeCount, map[string]*string{"transaction.flush": &name}, name)
		check.NoError(w.t, err)
	}
	if w.seed%2 == 1 {
		w.await("group offsets are flushed at the commit", b.deferOffsets)
	}
	for _, version := range []int{1, 2} {
		b.startTeller(version, "produce", 0, 1, 2)
		b.startTeller(version, "commit", 3, 4, 5)
		b.startTeller(version, "mixed", 0, 1, 2, 3, 4, 5)
	}
	b.auditors = []*history.Reader{b.startAuditor("the leaders' auditor", ""), b.startAuditor("the rack's auditor", w.nodes[1].name)}
	return b
}

func (b *bank) deferOffsets() error {
	ctx, cancel := context.WithTimeout(b.t.Context(), attemptTime)
	defer cancel()
	if err := b.admin.client.FindGroupCoordinators(ctx, "any").Error(); err != nil { // which makes the topic
		return err
	}
	answers, err := b.admin.client.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "transaction.flush", Value: new("commit")}}, raw.OffsetsTopic)
	if err != nil {
		return err
	}
	return answers[0].Err
}

// startAuditor reads what is committed: from the replicas in a rack, or else from the leaders.
func (b *bank) startAuditor(name, rack string) *history.Reader {
	return b.startReader(b.books.Consumer(name), bankTopics, branches, kgo.Rack(rack), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

// awaitCommits demands one more of each teller.
func (b *bank) awaitCommits() {
	b.t.Helper()
	for _, t := range b.tellers {
		t.committed.Store(false)
	}
	b.await("every teller commits", func() error {
		for _, t := range b.tellers {
			if !t.committed.Load() {
				return fmt.Errorf("%s has not; its last error was: %v", t.id, t.lastErr.Load())
			}
		}
		return nil
	})
}

// closeBooks writes a plain record to each partition. Only the time-outs of the tellers' last transactions let a reader reach them.
func (b *bank) closeBooks() (ends []history.Place) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), raw.Patience)
	defer cancel()
	client := b.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	for partition := range int32(branches * len(bankTopics)) {
		write := b.books.Send("closer", partition, nil)
		record, err := client.ProduceSync(ctx, bankRecord(partition, []byte(write.Key), nil)).First()
		check.NoError(b.t, err)
		b.books.Answer(write, history.Done, record.Offset)
		ends = append(ends, placeOf(record))
	}
	return ends
}

// audit follows the end of the tellers. It reads the books from each replica, and then finds what the groups kept.
func (b *bank) audit() {
	b.t.Helper()
	ends := b.closeBooks()
	for _, n := range b.nodes {
		b.auditors = append(b.auditors, b.startAuditor("the last audit of "+n.name, n.name))
	}
	for _, reader := range slices.Backward(b.auditors) {
		b.awaitEnd(reader, ends)
	}
	b.await("the tellers' group offsets are stable", func() (err error) {
		ctx, cancel := context.WithTimeout(b.t.Context(), time.Second)
		defer cancel()
		for _, t := range b.tellers {
			err = errors.Join(err, t.restore(ctx, b.admin.client))
		}
		return err
	})
}
