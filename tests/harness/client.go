package harness

import (
	"crypto/rand"
	"errors"
	"io"
	"iter"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// Client is a raw connection that ends its test on any transport error, and
// fails it on any UNKNOWN_SERVER_ERROR from pandad.
type Client struct {
	Conn *raw.Conn
	t    testing.TB
}

// Dial opens a connection that lasts until t ends. With Options.Login it is the superuser's.
func (b *Broker) Dial(t testing.TB) *Client {
	t.Helper()
	return b.DialAs(t, b.Operator())
}

// Send pipelines requests.
func (c *Client) Send(reqs ...kmsg.Request) {
	c.t.Helper()
	check.NoError(c.t, c.Conn.Send(reqs...))
}

// Receive returns the reply to the oldest unanswered request.
func (c *Client) Receive[R kmsg.Response]() R {
	c.t.Helper()
	resp, err := c.Conn.Receive()
	check.NoError(c.t, err)
	if !OnKafka() && HasError(resp, kerr.UnknownServerError) {
		c.t.Errorf("%s answered UNKNOWN_SERVER_ERROR", kmsg.NameForKey(resp.Key()))
	}
	return resp.(R)
}

// Call sends a request and returns its reply.
func (c *Client) Call[R kmsg.Response](req kmsg.Request) R {
	c.t.Helper()
	c.Send(req)
	return c.Receive[R]()
}

// ExpectClosed fails unless the broker closes the connection without a reply.
func (c *Client) ExpectClosed() {
	c.t.Helper()
	frame, err := c.Conn.ReceiveFrame()
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("want the connection closed, got %d bytes and error %v", len(frame), err)
	}
}

// TopicName returns a name that no other test uses, even on a shared broker.
func TopicName() string { return "t-" + rand.Text()[:12] }

// CreateTopic creates a topic under a new name. Each config is "name=value".
func (c *Client) CreateTopic(partitions int, configs ...string) raw.Topic {
	c.t.Helper()
	return c.Create(raw.NewTopic(TopicName(), partitions, configs...))
}

// Create creates a topic that is usable on return.
func (c *Client) Create(spec kmsg.CreateTopicsRequestTopic) raw.Topic {
	c.t.Helper()
	created := check.One(c.t, c.Call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, spec)).Topics)
	check.Code(c.t, "create "+spec.Topic, created.ErrorCode, nil)
	topic := raw.Topic{Name: spec.Topic, ID: created.TopicID}
	for i := range int(created.NumPartitions) {
		c.Settle("the partition has a leader", func() bool {
			return c.Fetch(raw.Fetch(raw.FetchVersion, topic.Partition(i).At(0)))[0].ErrorCode == 0
		})
	}
	return topic
}

// Settle waits for Kafka, which answers a change of metadata before it has
// applied it. pandad must not need the wait, and gets none.
func (c *Client) Settle(what string, done func() bool) {
	c.t.Helper()
	if OnKafka() {
		Eventually(c.t, what, done)
	}
}

// DeleteTopic deletes a topic.
func (c *Client) DeleteTopic(topic raw.Topic) {
	c.t.Helper()
	resp := c.Call[*kmsg.DeleteTopicsResponse](raw.DeleteTopics(raw.DeleteTopicsVersion, raw.Topic{ID: topic.ID}))
	check.Code(c.t, "delete "+topic.Name, check.One(c.t, resp.Topics).ErrorCode, nil)
	c.Settle("the topic is gone", func() bool {
		return c.Fetch(raw.Fetch(raw.FetchVersion, topic.Partition(0).At(0)))[0].ErrorCode == kerr.UnknownTopicID.Code
	})
}

// NewProducer returns a new idempotent producer at sequence 0.
func (c *Client) NewProducer() raw.Producer {
	c.t.Helper()
	var resp *kmsg.InitProducerIDResponse
	Eventually(c.t, "the broker has producer ids", func() bool {
		resp = c.Call[*kmsg.InitProducerIDResponse](raw.InitProducerID(raw.InitProducerIDVersion))
		return !OnKafka() || resp.ErrorCode != kerr.CoordinatorLoadInProgress.Code
	})
	check.Code(c.t, "InitProducerId", resp.ErrorCode, nil)
	return raw.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
}

// Produced returns the answer to the oldest request, a produce to one partition.
func (c *Client) Produced() kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	return check.One(c.t, check.One(c.t, c.Receive[*kmsg.ProduceResponse]().Topics).Partitions)
}

// TryProduce produces with acks=all and returns the partition's answer.
func (c *Client) TryProduce(a raw.Append) kmsg.ProduceResponseTopicPartition {
	c.t.Helper()
	c.Send(raw.Produce(raw.ProduceVersion, -1, a))
	return c.Produced()
}

// Produce stores a batch with acks=all and returns its base offset.
func (c *Client) Produce(p raw.Partition, batch raw.Batch) int64 {
	c.t.Helper()
	answer := c.TryProduce(p.With(batch))
	check.Code(c.t, "produce", answer.ErrorCode, nil)
	return answer.BaseOffset
}

// Fetched returns the partitions in the reply to the oldest request, a fetch.
func (c *Client) Fetched() []kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	resp := c.Receive[*kmsg.FetchResponse]()
	check.Code(c.t, "fetch", resp.ErrorCode, nil)
	var partitions []kmsg.FetchResponseTopicPartition
	for _, topic := range resp.Topics {
		partitions = append(partitions, topic.Partitions...)
	}
	return partitions
}

// Fetch sends a fetch and returns the partitions in its reply.
func (c *Client) Fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	c.Send(req)
	return c.Fetched()
}

// Batches decodes a partition's answer to a fetch, which must be a success.
func Batches(t testing.TB, answer kmsg.FetchResponseTopicPartition) []raw.Batch {
	t.Helper()
	check.Code(t, "fetch", answer.ErrorCode, nil)
	batches, err := raw.DecodeBatches(answer.RecordBatches)
	check.NoError(t, err)
	return batches
}

// Read yields a partition's batches from a position up to its high watermark.
func (c *Client) Read(from raw.Position) iter.Seq[raw.Batch] {
	return func(yield func(raw.Batch) bool) {
		c.t.Helper()
		for at := from; ; {
			answer := check.One(c.t, c.Fetch(raw.Fetch(raw.FetchVersion, at)))
			before := at.Offset
			for _, batch := range Batches(c.t, answer) {
				if !yield(batch) {
					return
				}
				at.Offset = batch.NextOffset
			}
			if at.Offset >= answer.HighWatermark {
				return
			}
			if at.Offset <= before {
				c.t.Fatalf("fetch at %d made no progress towards %d", before, answer.HighWatermark)
			}
		}
	}
}

// Values returns all of a partition's values, whose offsets must count from 0.
func (c *Client) Values(p raw.Partition) []string {
	c.t.Helper()
	var values []string
	for batch := range c.Read(p.At(0)) {
		for _, record := range batch.Records {
			check.Equal(c.t, "offset", record.Offset, int64(len(values)))
			values = append(values, string(record.Value))
		}
	}
	return values
}

// OffsetAt returns the answer of ListOffsets, which must be a success.
func (c *Client) OffsetAt(p raw.Partition, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	c.t.Helper()
	answer := c.Call[*kmsg.ListOffsetsResponse](raw.ListOffsets(raw.ListOffsetsVersion, p, timestamp)).Topics[0].Partitions[0]
	check.Code(c.t, "list offsets", answer.ErrorCode, nil)
	return answer
}
