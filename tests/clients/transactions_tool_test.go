package clients

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const transactionsTool = "TransactionsCommand"

// An openTransaction has one record, at offset 1 of a topic of its own, whose name is also its id.
type openTransaction struct {
	raw.Partition
	id       string
	client   *kgo.Client
	producer raw.Producer
}

func (tb toolbox) openTransaction() openTransaction {
	tb.t.Helper()
	p := tb.CreateTopic(1).Partition(0)
	tb.fill(p, 1)
	client, err := kgo.NewClient(kgo.SeedBrokers(tb.broker.Addr), kgo.TransactionalID(p.Topic.Name), kgo.TransactionTimeout(5*patience))
	check.NoError(tb.t, err)
	tb.t.Cleanup(client.Close)
	check.NoError(tb.t, client.BeginTransaction())
	record, err := client.ProduceSync(tb.t.Context(), &kgo.Record{Topic: p.Topic.Name, Key: []byte("open")}).First()
	check.NoError(tb.t, err)
	return openTransaction{p, p.Topic.Name, client, raw.Producer{ID: record.ProducerID, Epoch: record.ProducerEpoch}}
}

// expectAborted checks that readers get past the transaction without its record, and that it cannot commit.
func (tb toolbox) expectAborted(open openTransaction) {
	tb.t.Helper()
	tb.Produce(open.Partition, keyedBatch("after"))
	read := readCommitted(tb.t, tb.broker, open.Topic.Name)
	harness.Eventually(tb.t, "the record after the transaction is read", func() bool { return len(read()) >= 2 })
	check.Equal(tb.t, "the second record", check.Len(tb.t, read(), 2)[1], fmt.Sprintf("after:%s", keyedBatch("after").Records[0].Value))
	if open.client.EndTransaction(tb.t.Context(), kgo.TryCommit) == nil {
		tb.t.Error("the aborted transaction was committed")
	}
}

func testTransactionsTool(t *testing.T, tb toolbox) {
	open := tb.openTransaction()
	onPartition := func(command string, args ...string) output {
		return tb.run(transactionsTool, append([]string{command, "--topic", open.Topic.Name, "--partition", "0"}, args...)...)
	}
	tb.run(transactionsTool, "list").expect(`^%s \d+ %d Ongoing$`, open.id, open.producer.ID)
	tb.run(transactionsTool, "describe", "--transactional-id", open.id).
		expect(`^\d+ %s %d %d Ongoing %d \d{13} \d+ %s-0$`, open.id, open.producer.ID, open.producer.Epoch, (5 * patience).Milliseconds(), open.Topic.Name)
	onPartition("describe-producers").expect(`^%d %d -?\d+ 0 \d{13} 1$`, open.producer.ID, open.producer.Epoch)

	// With no time allowed, the tool asks the coordinator about every open transaction. One that it knows does not hang.
	hanging := onPartition("find-hanging", "--max-transaction-timeout", "0")
	hanging.expect("^Topic Partition ProducerId ")
	check.Equal(t, "hanging transactions", hanging.count("^%s ", open.Topic.Name), 0)

	onPartition("abort", "--start-offset", "1")
	tb.expectAborted(open)
	onPartition("describe-producers").expect(`^%d \d+ -?\d+ -?\d+ \d{13} None$`, open.producer.ID)

	open = tb.openTransaction()
	tb.run(transactionsTool, "forceTerminateTransaction", "--transactionalId", open.id)
	tb.expectAborted(open)
	tb.run(transactionsTool, "list").expect(`^%s \d+ \d+ (Empty|CompleteAbort)$`, open.id)
}
