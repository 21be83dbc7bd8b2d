package speed

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var fullSize = flag.Bool("full", false, "run the benchmarks of many partitions and of catching up at full size, which writes over 10 GB, instead of at a tenth")

func scaled(full int) int {
	if *fullSize {
		return full
	}
	return full / 10
}

// span is some partitions of one topic, which travel in one request.
type span []raw.Partition

// createSpans creates so many partitions, in topics of a thousand, without touching them.
func createSpans(b *testing.B, c *harness.Client, partitions, width int) (spans []span) {
	b.Helper()
	const perTopic = 1000
	for i := range partitions / perTopic {
		request := raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(fmt.Sprint("wide-", i), perTopic))
		created := check.One(b, c.Call[*kmsg.CreateTopicsResponse](request).Topics)
		check.Code(b, "CreateTopics", created.ErrorCode, nil)
		all := make(span, perTopic)
		for index := range all {
			all[index] = raw.Topic{Name: created.Topic, ID: created.TopicID}.Partition(index)
		}
		spans = slices.AppendSeq(spans, slices.Chunk(all, width))
	}
	return spans
}

// produce sends each partition the same batch.
func (s span) produce(batch []byte) *kmsg.ProduceRequest {
	appends := make([]raw.Append, len(s))
	for i, p := range s {
		appends[i] = raw.Append{Partition: p, Records: batch}
	}
	return raw.Produce(raw.ProduceVersion, -1, appends...)
}

// ends returns the partitions' end offsets.
func (s span) ends(b *testing.B, c *harness.Client) []int64 {
	b.Helper()
	request := raw.ListOffsets(raw.ListOffsetsVersion, s[0], raw.Latest)
	asked := slices.Repeat(request.Topics[0].Partitions, len(s))
	for i, p := range s {
		asked[i].Partition = p.Index
	}
	request.Topics[0].Partitions = asked
	ends := make([]int64, len(s))
	for _, p := range check.Len(b, check.One(b, c.Call[*kmsg.ListOffsetsResponse](request).Topics).Partitions, len(s)) {
		check.Code(b, "ListOffsets", p.ErrorCode, nil)
		ends[p.Partition-s[0].Index] = p.Offset
	}
	return ends
}
