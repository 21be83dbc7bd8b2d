package protocol

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestRepliesAndAppendsKeepRequestOrder(t *testing.T) {
	const partitions, perRound = 4, 8
	_, c := start(t)
	idle, topic := c.CreateTopic(1).Partition(0), c.CreateTopic(partitions)
	want := make([][]string, partitions)
	for round := range 4 {
		reqs := []kmsg.Request{longPoll(1, 200, idle.At(0))}
		for i := range partitions * perRound {
			// Large and small batches take different ways to the disk.
			value := fmt.Sprint(round, "-", i, filler(i%3/2*300_000))
			want[i%partitions] = append(want[i%partitions], value)
			reqs = append(reqs, raw.Produce(raw.ProduceVersion, acksAll, topic.Partition(i%partitions).With(batch(value))))
		}
		c.Send(append(reqs, raw.Metadata(raw.MetadataVersion, topic.Name))...)
		check.Equal(t, "idle fetch", fetchedValues(t, check.One(t, c.Fetched())), nil)
		for i := range partitions * perRound {
			check.Equal(t, "offset", c.Produced().BaseOffset, int64(round*perRound+i/partitions))
		}
		check.Equal(t, "topic", check.One(t, c.Receive[*kmsg.MetadataResponse]().Topics).TopicID, topic.ID)
	}
	for i := range partitions {
		check.Equal(t, "values in order", slices.Equal(c.Values(topic.Partition(i)), want[i]), true)
	}
}

func TestDeepPipelineIsAnsweredInFull(t *testing.T) {
	const depth = 1000
	_, c := start(t)
	topic := c.CreateTopic(2)
	var reqs []kmsg.Request
	for i := range depth {
		reqs = append(reqs, raw.Produce(raw.ProduceVersion, acksAll, topic.Partition(i%2).With(batch("a"))))
	}
	c.Send(reqs...)
	for i := range depth {
		check.Equal(t, "offset", c.Produced().BaseOffset, int64(i/2))
	}
}

func TestRequestMayArriveAByteAtATime(t *testing.T) {
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	slow := b.Dial(t)
	for _, octet := range raw.AppendRequest(nil, raw.Produce(raw.ProduceVersion, acksAll, p.With(batch("slow"))), 1) {
		check.NoError(t, slow.Conn.SendBytes([]byte{octet}))
		describe(t, c, p.Topic.Name) // lets the byte arrive alone
	}
	_, err := slow.Conn.ReceiveFrame()
	check.NoError(t, err)
	check.Equal(t, "values", c.Values(p), []string{"slow"})
}
