package speed

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness/check"
)

// promptClient asks again for a partition's leader every 100 ms, as the Java client and librdkafka first do.
// By default franz-go backs off from 250 ms, and keeps its metadata for at least five seconds.
var promptClient = []kgo.Opt{
	kgo.MetadataMinAge(100 * time.Millisecond),
	kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
}

// connect returns an idempotent producer with acks=all, which sends each record to the partition that it names.
func (c cluster) connect(settings []kgo.Opt) *kgo.Client {
	c.b.Helper()
	client, err := kgo.NewClient(slices.Concat(settings, []kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
	})...)
	must(c.b, err)
	c.b.Cleanup(client.Close)
	return client
}

// A round is what a partition's writer sends at once. It waits for the answers, and then rests.
type round struct {
	records, recordBytes int
	rest                 time.Duration
}

var (
	steadyRound = round{16, recordBytes, 10 * time.Millisecond}
	// Large records keep the client's share of the CPUs small.
	bulkRound = round{15, 64 << 10, 0}
)

// tally is what the application has seen.
type tally struct {
	records, bytes, errors int64
	// longestPause is the longest wait for a round's answers.
	longestPause time.Duration
}

// writers are a goroutine for each partition of a topic, around one client.
type writers struct {
	topic   replicated
	client  *kgo.Client
	cancel  context.CancelFunc
	running sync.WaitGroup

	mutex sync.Mutex
	seen  tally
	// answered is when each partition's latest answered round was sent.
	answered []time.Time
}

// write returns once every partition has answered.
func (t replicated) write(r round, settings []kgo.Opt) *writers {
	t.b.Helper()
	w := &writers{topic: t, client: t.connect(settings), answered: make([]time.Time, t.partitions)}
	var writing context.Context
	writing, w.cancel = context.WithCancel(t.b.Context())
	value := make([]byte, r.recordBytes)
	_, _ = rand.Read(value) // never fails
	for partition := range t.partitions {
		w.running.Go(func() {
			for ; writing.Err() == nil; time.Sleep(r.rest) {
				w.send(partition, r.records, value)
			}
		})
	}
	t.b.Cleanup(func() {
		w.client.Close() // after a failure, a round may be waiting for good
		w.running.Wait()
	})
	w.takePause()
	return w
}

func (w *writers) send(partition, count int, value []byte) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: w.topic.name, Partition: int32(partition), Value: value}
	}
	sent := time.Now()
	results := w.client.ProduceSync(context.Background(), records...)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.answered[partition], w.seen.longestPause = sent, max(w.seen.longestPause, time.Since(sent))
	for _, result := range results {
		if result.Err == nil {
			w.seen.records, w.seen.bytes = w.seen.records+1, w.seen.bytes+int64(len(value))
		} else if w.seen.errors++; w.seen.errors == 1 {
			w.topic.b.Log("the first error:", result.Err)
		}
	}
}

func (w *writers) tally() tally {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.seen
}

// takePause waits until every partition has answered a new round, and returns the longest pause since its last call.
func (w *writers) takePause() (longest time.Duration) {
	w.topic.b.Helper()
	now := time.Now()
	w.topic.await("every partition takes writes", func() bool {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		longest, w.seen.longestPause = max(longest, w.seen.longestPause), 0
		return !slices.ContainsFunc(w.answered, now.After)
	})
	return longest
}

// stop ends the writing, once all that was sent is answered.
func (w *writers) stop() tally {
	w.cancel()
	w.running.Wait()
	return w.seen
}

// expectRecords fails unless the topic has taken each acknowledged record once. One that got an error may be there too.
func (t replicated) expectRecords(seen tally) {
	t.b.Helper()
	ends, err := kadm.NewClient(t.connect(promptClient)).ListEndOffsets(t.b.Context(), t.name)
	must(t.b, err)
	must(t.b, ends.Error())
	var stored int64
	ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
	check.Equal(t.b, "records stored", stored, min(max(stored, seen.records), seen.records+seen.errors))
}
