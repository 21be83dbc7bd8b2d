package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// load is an idempotent producer that writes to each partition of a topic without pause, and must never see an error.
type load struct {
	c          cluster
	topic      raw.Topic
	partitions int
	producer   *kgo.Client

	rounds   atomic.Int64 // acknowledged; each adds roundSize records to each partition
	stopping atomic.Bool
	done     chan struct{}
	err      error // set before done closes
}

const roundSize = 4

func (c cluster) startLoad(topic raw.Topic, partitions int) *load {
	c.t.Helper()
	l := &load{c: c, topic: topic, partitions: partitions, done: make(chan struct{})}
	l.producer = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected())
	go func() {
		defer close(l.done)
		for pace := time.Tick(5 * time.Millisecond); l.err == nil && !l.stopping.Load(); <-pace {
			l.err = l.round(c.t.Context())
		}
	}()
	l.advance()
	return l
}

func loadValue(partition int32, offset int64) string {
	return fmt.Sprintf("%d/%-500d", partition, offset)
}

func (l *load) round(ctx context.Context) error {
	var records []*kgo.Record
	for p := range int32(l.partitions) {
		for i := range int64(roundSize) {
			records = append(records, &kgo.Record{Topic: l.topic.Name, Partition: p, Value: []byte(loadValue(p, l.rounds.Load()*roundSize+i))})
		}
	}
	for _, result := range l.producer.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return result.Err
		}
		if r := result.Record; string(r.Value) != loadValue(r.Partition, r.Offset) {
			return fmt.Errorf("record %.20s was acknowledged at offset %d", r.Value, r.Offset)
		}
	}
	l.rounds.Add(1)
	return nil
}

func (l *load) ended() bool {
	l.c.t.Helper()
	select {
	case <-l.done:
		check.NoError(l.c.t, l.err)
		return true
	default:
		return false
	}
}

// advance waits until every partition has taken more records.
func (l *load) advance() {
	l.c.t.Helper()
	goal := l.rounds.Load() + 20
	harness.Eventually(l.c.t, "the load goes on", func() bool { return !l.ended() && l.rounds.Load() >= goal })
}

// verify ends the load, and reads all that it wrote from every replica that runs.
func (l *load) verify() {
	l.c.t.Helper()
	l.advance()
	l.stopping.Store(true)
	harness.Eventually(l.c.t, "the load ends", l.ended)
	for p := range l.partitions {
		want := make([]string, l.rounds.Load()*roundSize)
		for offset := range want {
			want[offset] = loadValue(int32(p), int64(offset))
		}
		l.c.expectCopies(l.topic.Partition(p), want...)
	}
}
