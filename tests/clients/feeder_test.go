package clients

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness"
)

// feedKeys each get one record in every transaction of a feeder.
var feedKeys = numbered("key-", 16)

// lastValue is that of a feeder's last transaction.
const lastValue = "last"

// A feeder writes to a topic without pause while brokers fail, and aborts every third transaction.
type feeder struct {
	options []kgo.Opt
	client  *kgo.Client // nil after an error
	stop    func()

	commits   atomic.Int64 // of records
	committed []string     // "key:value" lines, to be read after stop
	inDoubt   []string     // the same, of the commits whose outcome is not known
}

// quickRetries keeps a franz-go client from waiting for seconds after a broker has died.
func quickRetries(b deployment) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(b.addrs()...), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}
}

func startFeeder(t *testing.T, b deployment, topic string) *feeder {
	f := &feeder{options: append(quickRetries(b), kgo.DefaultProduceTopic(topic), kgo.TransactionalID("feeder"))}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	f.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(func() {
		f.stop()
		f.disconnect()
	})
	running.Go(func() {
		for i, pace := 0, time.Tick(50*time.Millisecond); ctx.Err() == nil; i++ {
			if err := f.transact(t.Context(), fmt.Sprint("value-", i), i%3 != 1); err != nil {
				t.Logf("the feeder starts anew after transaction %d: %v", i, err)
			}
			<-pace
		}
	})
	return f
}

// finish needs brokers that no longer fail. They may still move a leader, which aborts under transaction.flush=commit.
func (f *feeder) finish(t *testing.T) {
	t.Helper()
	f.stop()
	doubts := len(f.inDoubt)
	harness.Eventually(t, "the last transaction commits", func() bool {
		err := f.transact(t.Context(), lastValue, true)
		if len(f.inDoubt) > doubts {
			t.Fatalf("the last commit has no known outcome: %v", err)
		}
		return err == nil
	})
}

func (f *feeder) disconnect() {
	if f.client != nil {
		f.client.Close()
		f.client = nil
	}
}

func (f *feeder) transact(ctx context.Context, value string, commit bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer func() {
		if cancel(); err != nil {
			f.disconnect()
		}
	}()
	if f.client == nil {
		if f.client, err = kgo.NewClient(f.options...); err != nil {
			return err
		}
	}
	var records []*kgo.Record
	var lines []string
	for _, key := range feedKeys {
		records, lines = append(records, kgo.KeyStringRecord(key, value)), append(lines, key+":"+value)
	}
	if err := f.client.BeginTransaction(); err != nil {
		return err
	}
	if err := f.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	err = f.client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	if commit && err == nil {
		f.committed = append(f.committed, lines...)
		f.commits.Add(int64(len(lines)))
	} else if commit && !errors.Is(err, kerr.TransactionAbortable) {
		f.inDoubt = append(f.inDoubt, lines...)
	}
	return err
}

// expectStored fails unless a committed read of the topic agrees with what the feeder was told.
func (f *feeder) expectStored(t *testing.T, read []string) {
	t.Helper()
	want := slices.Clone(f.committed)
	for transaction := range slices.Chunk(f.inDoubt, len(feedKeys)) {
		if slices.Contains(read, transaction[0]) {
			want = append(want, transaction...)
		}
	}
	expectSame(t, "the input", read, want)
}
