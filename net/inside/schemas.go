package inside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/schema/catalog"
	"pandad/storage/record"
)

const (
	readWait  = 5 * time.Second
	readBytes = 1 << 20
	// leaderPause is the time between two looks for a leader.
	leaderPause = 50 * time.Millisecond
)

// SchemaLog is the catalog's log over the real topic.
type SchemaLog struct {
	image    func() *cluster.Image
	client   func() (*kgo.Client, error)
	opened   bool
	followed *cluster.Topic
}

// NewSchemaLog takes the broker's latest metadata, which is nil until it serves. It connects when it is first used.
func NewSchemaLog(way *Way, image func() *cluster.Image) *SchemaLog {
	l := &SchemaLog{image: image, opened: true}
	l.client = sync.OnceValues(func() (*kgo.Client, error) {
		if !l.opened {
			return nil, kgo.ErrClientClosed
		}
		return way.New(kgo.RequestRetries(0), kgo.RequestTimeoutOverhead(dialPatience), kgo.ProduceRequestTimeout(readWait))
	})
	return l
}

// Close is for when the log has no more users.
func (l *SchemaLog) Close() {
	l.opened = false
	if client, err := l.client(); err == nil {
		client.Close()
	}
}

func (l *SchemaLog) topic() *cluster.Topic {
	if image := l.image(); image != nil {
		return image.ByName(cluster.SchemasTopic)
	}
	return nil
}

// Exists is for the catalog's follower. It says no once for a topic that was made anew, so that the old one is forgotten.
func (l *SchemaLog) Exists() bool {
	t, before := l.topic(), l.followed
	if l.followed = nil; t != nil && (before == nil || before.ID == t.ID) {
		l.followed = t
	}
	return l.followed != nil
}

var errNotServing = errors.New("the broker is starting or stopping")

// askLeader sends what request makes to the topic's leader, and again for as long as take says that nothing was done.
// Without a topic, and without create, it sends nothing.
func (l *SchemaLog) askLeader(ctx context.Context, create bool, request func(id cluster.ID) kmsg.Request, take func(kmsg.Response) int16) error {
	client, err := l.client()
	if l.image() == nil || err != nil {
		return cmp.Or(err, errNotServing)
	}
	for {
		question := kmsg.NewPtrMetadataRequest()
		question.Topics, question.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: new(cluster.SchemasTopic)}}, create
		metadata, err := question.RequestWith(ctx, client.SeedBrokers()[0])
		if err != nil {
			return err
		}
		t := metadata.Topics[0]
		code := t.ErrorCode
		if code == kerr.UnknownTopicOrPartition.Code && !create {
			return nil
		} else if code == 0 {
			code = t.Partitions[0].ErrorCode
		}
		if code == 0 {
			if err := l.check(create); err != nil {
				return err
			}
			asked := request(t.TopicID)
			reply, err := client.Broker(int(t.Partitions[0].Leader)).Request(ctx, asked)
			if err != nil {
				client.ForceMetadataRefresh() // the broker may have another address by now
			}
			if code = kerr.LeaderNotAvailable.Code; err == nil {
				code = take(reply)
			} else if asked.Key() == kmsg.Produce.Int16() { // it may have been stored
				return err
			}
		}
		if err = kerr.ErrorForCode(code); !slices.Contains(untouched, err) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s has no leader that answers: %w", cluster.SchemasTopic, err)
		case <-time.After(leaderPause):
		}
	}
}

// untouched are the errors that pass, and that leave the log as it was.
var untouched = []error{kerr.LeaderNotAvailable, kerr.NotLeaderForPartition, kerr.OffsetNotAvailable, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID}

// check refuses to write where schemas would be lost.
func (l *SchemaLog) check(writes bool) error {
	if t := l.topic(); writes && t != nil && (t.Partitions != 1 || !t.Config().OnlyCompacted) {
		return fmt.Errorf("the topic %s must have one partition and cleanup.policy=compact", cluster.SchemasTopic)
	}
	return nil
}

func (l *SchemaLog) offset(ctx context.Context, timestamp int64) (offset int64, err error) {
	err = l.askLeader(ctx, false, func(cluster.ID) kmsg.Request {
		q := kmsg.NewPtrListOffsetsRequest()
		q.Topics = []kmsg.ListOffsetsRequestTopic{{
			Topic: cluster.SchemasTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
		}}
		return q
	}, func(reply kmsg.Response) int16 {
		answer := reply.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
		offset = answer.Offset
		return answer.ErrorCode
	})
	return offset, err
}

// End returns the committed end.
func (l *SchemaLog) End(ctx context.Context) (int64, error) { return l.offset(ctx, -1) }

// Read returns the records from an offset on, and where to read next.
func (l *SchemaLog) Read(ctx context.Context, from int64) (records []catalog.Record, next int64, err error) {
	var batches []byte
	err = l.askLeader(ctx, false, func(id cluster.ID) kmsg.Request {
		q, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		p.FetchOffset, p.PartitionMaxBytes = from, readBytes
		q.MaxWaitMillis, q.MinBytes, q.MaxBytes = int32(readWait.Milliseconds()), 1, readBytes
		q.Topics = []kmsg.FetchRequestTopic{{Topic: cluster.SchemasTopic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		return q
	}, func(reply kmsg.Response) int16 {
		answer := reply.(*kmsg.FetchResponse).Topics[0].Partitions[0]
		batches = answer.RecordBatches
		return answer.ErrorCode
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		if start, _ := l.offset(ctx, -2); start > from {
			return nil, start, nil
		}
	}
	var decoder record.Decoder
	next = from
	for batch, ok := record.Next(batches); ok; batch, ok = record.Next(batches) {
		for r := range decoder.Records(batch) {
			if r.Offset >= from && !batch.Control() {
				records = append(records, catalog.Record{Offset: r.Offset, Key: slices.Clone(r.Key), Value: slices.Clone(r.Value)})
			}
		}
		next, batches = batch.NextOffset(), batches[len(batch):]
	}
	return records, next, err
}

// Append stores records only if the log ends at expected, which the batch carries as its base offset.
func (l *SchemaLog) Append(ctx context.Context, expected int64, records ...catalog.Record) error {
	plain := make([]record.Record, len(records))
	for i, r := range records {
		plain[i] = record.Record{Key: r.Key, Value: r.Value}
	}
	batch := record.AppendBatch(nil, time.Now().UnixMilli(), plain...)
	record.Batch(batch).Stamp(expected, -1)
	err := l.askLeader(ctx, true, func(id cluster.ID) kmsg.Request {
		return &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{
			Topic: cluster.SchemasTopic, TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
		}}}
	}, func(reply kmsg.Response) int16 {
		return reply.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return catalog.ErrConflict
	}
	return err
}
