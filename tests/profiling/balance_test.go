package profiling

import (
	"strings"
	"testing"
	"time"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

func TestHotShardGivesAPartitionAway(t *testing.T) {
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 2})
	topic, costly := costlyTopic(t, b, 4), costlyBatch()
	for _, onFirstShard := range []int{0, 2} {
		produce(t, b, "heavy", topic.Partition(onFirstShard).With(costly))
	}
	harness.Eventually(t, "a move", func() bool { return strings.Contains(b.Stderr(), "moved a partition") })

	c := b.Dial(t)
	for _, index := range []int{0, 2} {
		if offset := c.Produce(topic.Partition(index), raw.NewBatch(time.Now().UnixMilli(), "after")); offset == 0 {
			t.Errorf("partition %d lost its records", index)
		}
	}
}
