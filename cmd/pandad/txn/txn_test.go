package txn

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestBlockingNamesTheOldestOpenTransaction(t *testing.T) {
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{})
	topic := b.Dial(t).CreateTopic(1).Name
	begin := func(id string) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr), kgo.TransactionalID(id), kgo.DefaultProduceTopic(topic))
		check.NoError(t, err)
		t.Cleanup(client.Close)
		check.NoError(t, client.BeginTransaction())
		check.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord(id)).FirstErr())
		return client
	}
	blocking := func(args ...string) string {
		return harness.Run(t, append([]string{"txn", "blocking", "--brokers", b.Addr}, args...)...)
	}
	check.Equal(t, "with none", blocking(), "No transaction is holding a partition back.\n")

	first, _ := begin("first\x1b[2J"), begin("second")
	if table := blocking(topic); !regexp.MustCompile(topic + ` +0 +0 +2 +\d+ +\S+ +\S+ +"?first[^\x1b]*$`).MatchString(table) {
		t.Errorf("the table is %q", table)
	}
	check.NoError(t, first.EndTransaction(t.Context(), kgo.TryCommit))
	harness.Eventually(t, "the second is the oldest", func() bool {
		var blockers []blocker
		check.NoError(t, json.Unmarshal([]byte(blocking("--json")), &blockers))
		oldest := check.One(t, blockers)
		return oldest.TransactionalID == "second" && oldest.Offset == 1 && oldest.Held == 2
	})
}
