package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
	"pandad/tests/history"
)

// newValue is mostly small, and sometimes large enough to go straight to a segment.
func newValue(dice *rand.Rand) []byte {
	size := 1 + dice.IntN(1000)
	if dice.IntN(60) == 0 {
		size = 70_000 + dice.IntN(100_000)
	}
	value := make([]byte, size)
	for i := range value {
		value[i] = byte(dice.Uint32())
	}
	return value
}

// producer is idempotent and retries for ever, so each of its records must get through, once and in order.
type producer struct {
	*workload
	name   string
	client *kgo.Client
}

func (w *workload) newProducer(name string, opts ...kgo.Opt) *producer {
	return &producer{w, name, w.newClient(append(opts,
		kgo.DefaultProduceTopic(topicName),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.UnknownTopicRetries(-1),
		kgo.StopProducerOnDataLossDetected(),
	)...)}
}

func (w *workload) startProducer(name string, codec kgo.CompressionCodec) {
	p, dice := w.newProducer(name, kgo.ProducerBatchCompression(codec)), w.newDice()
	w.producers = append(w.producers, p)
	w.writers.every(15*time.Millisecond, func(context.Context) {
		p.send(dice.Int32N(partitions), newValue(dice), func(history.Place) {})
	})
}

func (p *producer) send(partition int32, value []byte, acknowledged func(history.Place)) {
	write := p.history.Send(p.name, partition, value)
	record := &kgo.Record{Partition: partition, Key: []byte(write.Key), Value: value}
	p.client.Produce(context.Background(), record, func(record *kgo.Record, err error) {
		if err == nil {
			p.history.Answer(write, history.Done, record.Offset)
			acknowledged(history.Place{Partition: partition, Offset: record.Offset})
		} else if !errors.Is(err, kgo.ErrClientClosed) {
			p.failf("%s to partition %d: %w", write.Key, partition, err)
		}
	})
}

// refusals are the errors which promise that a batch was not stored.
var refusals = []error{
	kerr.NotLeaderForPartition, kerr.NotEnoughReplicas, kerr.LeaderNotAvailable, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition,
}

// startProber writes to one node whatever that leads, with acks=1 and no retries. So it goes on asking a deposed
// leader, and it alone learns of refusals and unknown outcomes.
func (w *workload) startProber(n *node) {
	broker := w.newClient(kgo.SeedBrokers(n.kafkaAddr()), kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())).SeedBrokers()[0]
	dice := w.newDice()
	w.writers.every(25*time.Millisecond, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, attemptTime)
		defer cancel()
		partition, value := w.topic.Partition(dice.IntN(partitions)), newValue(dice)
		write := w.history.Send("prober-"+n.name, partition.Index, value)
		batch := raw.NewBatch(time.Now().UnixMilli(), value)
		batch.Records[0].Key = []byte(write.Key)

		resp, err := broker.Request(ctx, raw.Produce(raw.ProduceVersion, 1, partition.With(batch)))
		if err != nil {
			if cause, ok := errors.AsType[*net.OpError](err); ok && cause.Op == "dial" {
				w.history.Answer(write, history.Failed, -1)
			}
			return
		}
		answer, outcome := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0], history.Unknown
		switch err := kerr.ErrorForCode(answer.ErrorCode); {
		case err == nil:
			outcome = history.Done
		case slices.Contains(refusals, err):
			outcome = history.Failed
		case !kerr.IsRetriable(err):
			w.failf("%s to partition %d: %w", write.Key, partition.Index, err)
		}
		w.history.Answer(write, outcome, answer.BaseOffset)
	})
}
