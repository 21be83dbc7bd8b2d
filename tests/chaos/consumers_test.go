package chaos

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/history"
)

const pollPause = 20 * time.Millisecond

// startConsumer reads every partition from its start: from the replicas in a rack, or else from the leaders.
func (w *workload) startConsumer(name, rack string) *history.Reader {
	return w.startReader(w.history.Consumer(name), []string{topicName}, partitions, kgo.Rack(rack))
}

func (w *workload) startReader(reader *history.Reader, topics []string, partitions int32, opts ...kgo.Opt) *history.Reader {
	starts := map[string]map[int32]kgo.Offset{}
	for _, topic := range topics {
		starts[topic] = map[int32]kgo.Offset{}
		for partition := range partitions {
			starts[topic][partition] = kgo.NewOffset().At(0)
		}
	}
	client := w.newConsumer(append(opts, kgo.ConsumePartitions(starts))...)
	w.readers.every(pollPause, func(ctx context.Context) { w.poll(ctx, reader.Name(), client, reader) })
	return reader
}

// startGroup starts two members, which commit what they have read.
func (w *workload) startGroup(protocol string, opts ...kgo.Opt) *history.Reader {
	name := protocol + "-group"
	reader := w.history.Group(name)
	for range 2 {
		client := w.newConsumer(append(opts,
			kgo.ConsumerGroup(name),
			kgo.ConsumeTopics(topicName),
			kgo.SessionTimeout(6*time.Second),
			kgo.RebalanceTimeout(6*time.Second),
			kgo.HeartbeatInterval(500*time.Millisecond),
			kgo.AutoCommitInterval(250*time.Millisecond),
		)...)
		w.readers.every(5*pollPause, func(ctx context.Context) { w.poll(ctx, name, client, reader) })
	}
	return reader
}

func (w *workload) newConsumer(opts ...kgo.Opt) *kgo.Client {
	return w.newClient(append(opts,
		kgo.ConsumeStartOffset(kgo.NewOffset().At(0)),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(500*time.Millisecond),
	)...)
}

func (w *workload) poll(ctx context.Context, name string, client *kgo.Client, reader *history.Reader) {
	fetches := client.PollFetches(ctx)
	for record := range fetches.RecordsAll() {
		reader.Read(placeOf(record), string(record.Key), record.Value)
	}
	fetches.EachError(func(_ string, partition int32, err error) {
		if ctx.Err() == nil && !isHarmless(err) {
			w.failf("%s, partition %d: %w", name, partition, err)
		}
	})
}

// isHarmless holds for an error that an outage explains. OFFSET_OUT_OF_RANGE, a truncated log and a bad batch are none.
func isHarmless(err error) bool {
	if code, answered := errors.AsType[*kerr.Error](err); answered {
		switch code {
		case kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedMemberEpoch, kerr.StaleMemberEpoch:
			return true
		}
		return code.Retriable && code != kerr.CorruptMessage
	}
	_, sessionEnded := errors.AsType[*kgo.ErrGroupSession](err)
	_, network := errors.AsType[net.Error](err)
	return sessionEnded || network || kgo.IsRetryableBrokerErr(err)
}
