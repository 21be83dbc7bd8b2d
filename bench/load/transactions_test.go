package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// smallTransactions returns a built-in scenario with little to do.
func smallTransactions(name string) Scenario {
	s := builtin(name)
	s.Producers, s.ProducesPerTransaction = min(s.Producers, 3), min(s.ProducesPerTransaction, 12)
	s.Warmup, s.Duration = 0, 30*time.Millisecond
	return s
}

func checkTransactions(t *testing.T, s Scenario, options Options) Result {
	r, err := Run(t.Context(), s, options)
	check.NoError(t, err)
	records := int64(s.ProducesPerTransaction * s.BatchesPerRequest * s.RecordsPerBatch)
	check.Equal(t, "records read", r.Verified.Records, r.Total.Records)
	check.Equal(t, "records skipped", r.Verified.Aborted, int64(s.Producers)*records)
	check.Equal(t, "transactions timed until visible", r.EndToEnd.Count(), r.Operations.Count()*int64(s.Consumers))
	check.Equal(t, "every producer committed", r.Operations.Count() >= int64(s.Producers), true)
	return r
}

func TestTransactionsOnThreeBrokers(t *testing.T) {
	cluster := harness.StartCluster(t, 3, harness.Options{Shards: 1, Memory: "256MiB"})
	_, fake := fakeCluster(t, 3)
	for name, options := range map[string]Options{
		"kfake":   fake,
		"produce": {Brokers: []string{cluster.Brokers[0].Addr}},
		"commit":  {Brokers: []string{cluster.Brokers[0].Addr}, TopicSettings: map[string]string{"transaction.flush": "commit"}},
	} {
		for _, s := range slices.DeleteFunc(Builtin(), func(s Scenario) bool { return !s.Transactional() }) {
			t.Run(name+"/"+s.Name, func(t *testing.T) { checkTransactions(t, smallTransactions(s.Name), options) })
		}
	}
}

func TestTransactionsKeepToTheByteLimit(t *testing.T) {
	_, options := fakeCluster(t, 1)
	s := smallTransactions("txn-large")
	s.Duration, s.MaxBytes = time.Hour, 5e6
	r := checkTransactions(t, s, options)
	check.Equal(t, "capped below the limit", r.Capped && r.Total.Bytes+r.Verified.Aborted*int64(s.RecordBytes) <= s.MaxBytes, true)
}

func TestConcurrentTransactionsIsRetried(t *testing.T) {
	cluster, options := fakeCluster(t, 1)
	interfere(cluster, &options, answerWith(kerr.ConcurrentTransactions.Code))
	var ends atomic.Int32
	tamper(cluster, kmsg.EndTxn, func(r *kmsg.EndTxnRequest) kmsg.Response {
		if ends.Add(1) > 1 {
			return nil
		}
		return &kmsg.EndTxnResponse{Version: r.Version, ErrorCode: kerr.ConcurrentTransactions.Code}
	})
	check.Equal(t, "retries within the window", checkTransactions(t, smallTransactions("txn-concurrent"), options).Retries, 1)
}

func TestFaultyTransactionsFailTheRun(t *testing.T) {
	for want, fault := range map[string]func(kmsg.Request) kmsg.Response{
		"was aborted, but is not listed": func(r kmsg.Request) kmsg.Response {
			if end, ok := r.(*kmsg.EndTxnRequest); ok {
				end.Commit = true
			}
			return nil
		},
		"was committed, but is listed as aborted": func(r kmsg.Request) kmsg.Response {
			if end, ok := r.(*kmsg.EndTxnRequest); ok {
				end.Commit = false
			}
			return nil
		},
		"could not be read": func(r kmsg.Request) kmsg.Response {
			if end, ok := r.(*kmsg.EndTxnRequest); ok {
				return &kmsg.EndTxnResponse{Version: end.Version, ProducerID: end.ProducerID, ProducerEpoch: end.ProducerEpoch + 1}
			}
			return nil
		},
		"while its transaction was open": func(r kmsg.Request) kmsg.Response {
			if fetch, ok := r.(*kmsg.FetchRequest); ok {
				fetch.IsolationLevel = 0
			}
			return nil
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			cluster, options := fakeCluster(t, 1)
			options.Timeout = 2 * time.Second
			tamper(cluster, kmsg.EndTxn, fault)
			tamper(cluster, kmsg.Fetch, fault)
			if _, err := Run(t.Context(), smallTransactions("txn-large"), options); !errors.Is(err, ErrVerification) || !strings.Contains(fmt.Sprint(err), want) {
				t.Fatal(err)
			}
		})
	}
}
